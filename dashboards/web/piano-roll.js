// Piano rolls, one under another on one time axis, with bars, pedal and lines between notes.
//
// A lane is {title, notes, pedal?}; a note {onset, offset, pitch, velocity?}; a pedal movement
// {time_sec, depth}; a bar {sec, label}. Times are in seconds.

import { Canvas, trackDrag } from "./canvas.js";
import { clamp, minBy, formatPitch, findFloorIndex } from "./dom.js";

const RULER_PX = 18;
const PEDAL_PX = 14;
const GAP_PX = 8;
const HIT_RADIUS_PX = 7;
const BLACK_KEYS = new Set([1, 3, 6, 8, 10]);

export class PianoRoll {
  lanes = [];
  bars = [];
  /** Thin lines: {sec, colour?, isDownbeat?, isSelected?}. */
  beats = [];
  /** {colour, isHollow?, ring?, flag?}, where colours are names in base.css. */
  getStyle = () => ({ colour: "accent" });
  /** The lines that start at a note: {to, colour, alpha?, width?, isDashed?}. */
  getLines = () => [];
  onPick = () => {};
  onHover = () => {};
  /** If set, dragging from a note to one in another lane calls it with both. */
  onJoin = null;
  /** If set, dragging with Shift calls it with the notes in the box. */
  onBox = null;

  constructor(view, signal) {
    this.view = view;
    this.canvas = new Canvas("roll", (...args) => this.paint(...args), signal);
    this.element = this.canvas.element;
    view.onChange(() => this.canvas.redraw());
    view.bindWheel(this.element);
    this.element.onpointerdown = (event) => event.button === 0 && this.handlePointerDown(event);
    this.element.onpointermove = (event) => {
      const note = this.findNoteAt(this.canvas.getPoint(event));
      this.element.style.cursor = note ? "pointer" : "";
      this.onHover(note);
    };
    this.element.onpointerleave = () => this.onHover(null);
  }

  setLanes(lanes) {
    this.lanes = lanes;
    for (const lane of lanes) for (const note of lane.notes) note.lane = lane;
    this.canvas.redraw();
  }

  toX(sec) {
    return ((sec - this.view.startSec) / this.view.spanSec) * this.width;
  }

  toSec(x) {
    return this.view.startSec + (x / this.width) * this.view.spanSec;
  }

  getNoteBox({ lane, onset, offset, pitch }) {
    const height = Math.max(lane.keyPx - 0.5, 4);
    const x = this.toX(onset);
    return {
      x,
      y: this.toY(lane, pitch) - height / 2,
      width: Math.max(this.toX(offset) - x - 1, 4),
      height,
    };
  }

  toY(lane, pitch) {
    return lane.top + (this.highPitch - pitch + 0.5) * lane.keyPx;
  }

  findNoteAt({ x, y }) {
    const distance = (note) => {
      const box = this.getNoteBox(note);
      const horizontalDelta = Math.max(box.x - x, x - box.x - box.width, 0);
      // Of two notes under the pointer, prefer the one that starts nearer.
      return Math.hypot(horizontalDelta, box.y + box.height / 2 - y) + Math.abs(x - box.x) / 1000;
    };
    const nearest = minBy(
      this.lanes.flatMap((lane) => lane.visible ?? []),
      distance,
    );
    return nearest && distance(nearest) <= HIT_RADIUS_PX + nearest.lane.keyPx / 2 ? nearest : null;
  }

  handlePointerDown(event) {
    const from = this.canvas.getPoint(event);
    const note = this.findNoteAt(from);
    const pick = () => this.onPick(note, event, this.toSec(from.x));
    const isBox = event.shiftKey && this.onBox;
    if (!isBox && !(note && this.onJoin)) return this.view.startPan(event, this.width, pick);
    const dragPreview = (next) => {
      this.dragPreview = next && { from, to: this.canvas.getPoint(next), isBox };
      this.canvas.redraw();
    };
    trackDrag(event, dragPreview, (last, hasMoved) => {
      dragPreview(null);
      const to = this.canvas.getPoint(last);
      if (!hasMoved) return pick();
      if (isBox) return this.onBox(this.findNotesInBox(from, to));
      const other = this.findNoteAt(to);
      if (other && other.lane !== note.lane) this.onJoin(note, other);
    });
  }

  findNotesInBox(one, other) {
    const isBetween = (value, a, b) => (value - a) * (value - b) <= 0;
    return this.lanes
      .flatMap((lane) => lane.visible)
      .filter((note) => {
        const { x, y, height } = this.getNoteBox(note);
        return isBetween(x + 2, one.x, other.x) && isBetween(y + height / 2, one.y, other.y);
      });
  }

  updateLayout(width, height) {
    this.width = width;
    let [low, high] = [127, 0];
    for (const lane of this.lanes) {
      lane.visible = lane.notes.filter(
        (note) => note.offset >= this.view.startSec && note.onset <= this.view.endSec,
      );
      for (const { pitch } of lane.visible)
        [low, high] = [Math.min(low, pitch), Math.max(high, pitch)];
    }
    if (low > high) [low, high] = [this.lowPitch ?? 48, this.highPitch ?? 84];
    // The range changes only when it has to, so that notes don't jump while the view moves.
    const fits =
      low >= this.lowPitch &&
      high <= this.highPitch &&
      this.highPitch - this.lowPitch < high - low + 16;
    if (!fits) [this.lowPitch, this.highPitch] = [low - 2, high + 4];
    const getPedalHeight = (lane) => (lane.pedal?.length ? PEDAL_PX : 0);
    const reservedPx = this.lanes.reduce(
      (sum, lane) => sum + getPedalHeight(lane) + GAP_PX,
      RULER_PX - GAP_PX,
    );
    let top = RULER_PX;
    for (const lane of this.lanes) {
      Object.assign(lane, { top, height: (height - reservedPx) / this.lanes.length });
      lane.keyPx = lane.height / (this.highPitch - this.lowPitch + 1);
      top += lane.height + getPedalHeight(lane) + GAP_PX;
    }
  }

  paint(context, width, height) {
    this.updateLayout(width, height);
    for (const lane of this.lanes) this.paintKeys(context, lane);
    this.paintGrid(context, height);
    for (const lane of this.lanes) this.paintLines(context, lane);
    for (const lane of this.lanes) {
      this.paintPedal(context, lane);
      for (const note of lane.visible) this.paintNote(context, note);
      this.paintTag(
        context,
        lane.title,
        width - context.measureText(lane.title).width - 8,
        lane.top + 12,
      );
      for (
        let pitch = Math.ceil((this.lowPitch + 2) / 12) * 12;
        pitch < this.highPitch;
        pitch += 12
      ) {
        this.paintTag(context, formatPitch(pitch), 3, this.toY(lane, pitch) + 4);
      }
    }
    this.paintCursor(context, height);
    if (this.dragPreview) {
      const { from, to, isBox } = this.dragPreview;
      if (isBox) context.strokeRect(from.x, from.y, to.x - from.x, to.y - from.y);
      else stroke(context, from, to, 2);
    }
  }

  paintCursor(context, height) {
    this.canvas.setColour("selected");
    if (this.view.cursorSec !== null)
      context.fillRect(this.toX(this.view.cursorSec) - 1, 0, 2, height);
  }

  paintTag(context, text, x, y) {
    this.canvas.setColour("paper", 0.8);
    context.fillRect(x - 3, y - 10, context.measureText(text).width + 6, 13);
    this.canvas.setColour("ink", 0.7);
    context.fillText(text, x, y);
  }

  paintKeys(context, lane) {
    this.canvas.setColour("ink", 0.025);
    context.fillRect(0, lane.top, this.width, lane.height);
    this.canvas.setColour("ink", 0.25);
    if (lane !== this.lanes[0]) context.fillRect(0, lane.top - GAP_PX / 2, this.width, 1);
    for (let pitch = this.lowPitch; pitch <= this.highPitch; pitch++) {
      const y = this.toY(lane, pitch) - lane.keyPx / 2;
      this.canvas.setColour("ink", 0.035);
      if (BLACK_KEYS.has(pitch % 12)) context.fillRect(0, y, this.width, lane.keyPx);
    }
  }

  paintGrid(context, height) {
    let labelEndX = -Infinity;
    for (const { sec, label } of this.bars) {
      const x = Math.round(this.toX(sec));
      if (x < -40 || x > this.width || x < labelEndX) continue;
      this.canvas.setColour("ink", 0.22);
      context.fillRect(x, 3, 1, height);
      this.canvas.setColour("ink", 0.85);
      context.fillText(label, x + 4, 13);
      labelEndX = x + context.measureText(label).width + 14;
    }
    const beats = this.beats.filter(
      ({ sec }) => sec >= this.view.startSec && sec <= this.view.endSec,
    );
    if (beats.length > this.width / 4) return;
    for (const { sec, colour = "teal", isDownbeat, isSelected } of beats) {
      const [x, top] = [this.toX(sec), this.lanes.at(-1).top];
      this.canvas.setColour(
        isSelected ? "selected" : colour,
        isSelected || isDownbeat ? 0.95 : 0.55,
      );
      context.fillRect(x - 0.5, top, isSelected ? 3 : isDownbeat ? 2 : 1, height - top);
    }
  }

  paintLines(context, lane) {
    if (lane.visible.length > this.width) return;
    const getStartPoint = (note) => ({
      x: this.toX(note.onset) + 1,
      y: this.toY(note.lane, note.pitch),
    });
    for (const note of lane.visible) {
      for (const { to, colour, alpha = 1, width = 1, isDashed } of this.getLines(note)) {
        this.canvas.setColour(colour, alpha);
        context.setLineDash(isDashed ? [4, 3] : []);
        stroke(context, getStartPoint(note), getStartPoint(to), width);
      }
    }
    context.setLineDash([]);
  }

  paintNote(context, note) {
    const { x, y, width, height } = this.getNoteBox(note);
    const { colour, isHollow, ring, flag } = this.getStyle(note);
    this.canvas.setColour(
      colour,
      note.velocity && colour === "plain" ? clamp(0.3 + note.velocity / 120, 0, 1) : 1,
    );
    context.lineWidth = 1.3;
    if (isHollow) context.strokeRect(x, y, width, height);
    else context.fillRect(x, y, width, height);
    if (flag) {
      this.canvas.setColour(flag);
      context.fill(new Path2D(`M${x - 2} ${y - 9}h8l-4 7z`));
    }
    if (ring) {
      this.canvas.setColour(ring);
      context.lineWidth = 2;
      context.strokeRect(x - 2.5, y - 2.5, width + 5, height + 5);
    }
  }

  paintPedal(context, { pedal, top, height }) {
    if (!pedal?.length) return;
    const y = top + height + 2;
    this.canvas.setColour("plain", 0.55);
    let index = findFloorIndex(pedal, this.view.startSec, (move) => move.time_sec);
    for (; index < pedal.length && pedal[index].time_sec < this.view.endSec; index++) {
      const x = this.toX(pedal[index].time_sec);
      const end = this.toX(pedal[index + 1]?.time_sec ?? this.view.lastSec);
      context.fillRect(x, y, end - x, pedal[index].depth * (PEDAL_PX - 2));
    }
    this.paintTag(context, "Pedal", 3, y + 10);
  }
}

function stroke(context, from, to, width) {
  context.lineWidth = width;
  context.beginPath();
  context.moveTo(from.x, from.y);
  context.lineTo(to.x, to.y);
  context.stroke();
}
