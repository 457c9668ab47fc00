// The engraved score as a strip that follows a viewport. Excerpts are fetched on demand.

import { clamp, createDiv, interpolate, minBy, findFloorIndex } from "./dom.js";
import { parseEngraving } from "./safe-svg.js";

const SCALE = 0.45;
const BELOW_PX = 42;
const GAP_PX = 6;
const HIT_RADIUS_PX = 14;
const MAX_CACHED_EXCERPTS = 16;

export class Engraving {
  /** For a written note: {colour?, ring?}. */
  getStyle = () => ({});
  /** Gets the written note or null, and the event. */
  onPick = () => {};
  onHover = () => {};
  /** Gets each excerpt when it is drawn or repainted, to add things to its `layer`. */
  decorate = () => {};
  abovePx = 50;
  excerpts = new Map();

  constructor(passage, view, host, signal) {
    Object.assign(this, { passage, view, host, signal });
    this.cursor = createDiv("cursor");
    this.element = createDiv("engraving", this.cursor);
    view.bindWheel(this.element);
    this.element.onpointerdown = (event) =>
      event.button === 0 &&
      !event.target.closest("button") &&
      view.startPan(event, this.element.clientWidth, () =>
        this.onPick(this.findNoteAt(event), event),
      );
    this.element.onpointermove = (event) => {
      const note = this.findNoteAt(event);
      this.element.style.cursor = note ? "pointer" : "";
      this.onHover(note);
    };
    this.element.onpointerleave = () => this.onHover(null);
    const observer = new ResizeObserver(() => this.followViewport());
    observer.observe(this.element);
    signal.addEventListener("abort", () => observer.disconnect());
    view.onChange(() => this.followViewport());
  }

  /** Centre the excerpt at the middle of the viewport, and position its neighbours. */
  followViewport() {
    const width = this.element.clientWidth;
    if (!width || this.signal.aborted) return;
    const starts = this.passage.score.excerpt_starts;
    const isFocused = this.focusSec > this.view.startSec && this.focusSec < this.view.endSec;
    const position = this.passage.findWrittenPosition(this.view.middleSec);
    const anchor = this.getExcerpt(findFloorIndex(starts, position.measure.index));
    if (!anchor) return;
    // Keep the selection visible, even where the rolls show more bars than fit here.
    const focus =
      isFocused && this.view.cursorSec === null
        ? this.passage.findWrittenPosition(this.focusSec)
        : position;
    this.updateLayout(anchor, width / 2 - anchor.toX(position.tick), width);
    const focusX = this.toX(focus);
    if (!(focusX > 30 && focusX < width - 30)) {
      const focusExcerpt = this.getExcerpt(findFloorIndex(starts, focus.measure.index));
      if (focusExcerpt)
        this.updateLayout(
          focusExcerpt,
          clamp(focusX ?? width / 2, 120, width - 120) - focusExcerpt.toX(focus.tick),
          width,
        );
    }
    const cursorX =
      this.view.cursorSec === null
        ? undefined
        : this.toX(this.passage.findWrittenPosition(this.view.cursorSec));
    this.cursor.hidden = cursorX === undefined;
    this.cursor.style.left = `${cursorX}px`;
  }

  updateLayout(anchor, left, width) {
    const count = this.passage.score.excerpt_starts.length;
    const row = [Object.assign(anchor, { left })];
    for (
      let next;
      row[0].left > 0 &&
      row[0].excerptIndex > 0 &&
      (next = this.getExcerpt(row[0].excerptIndex - 1));
    ) {
      row.unshift(Object.assign(next, { left: row[0].left - next.width }));
    }
    const shift = row[0].excerptIndex === 0 ? Math.max(row[0].left, 0) : 0;
    for (const item of row) item.left -= shift;
    for (
      let last = row.at(-1), next;
      last.left + last.width < width && last.excerptIndex + 1 < count;
      last = next
    ) {
      if (!(next = this.getExcerpt(last.excerptIndex + 1))) break;
      row.push(Object.assign(next, { left: last.left + last.width }));
    }
    if (row.at(-1).excerptIndex + 1 < count) this.getExcerpt(row.at(-1).excerptIndex + 1);
    this.row = row;
    for (const [excerptIndex, item] of this.excerpts) {
      if (!item) continue;
      item.element.style.transform = row.includes(item)
        ? `translateX(${Math.round(item.left)}px)`
        : "translateX(-99999px)";
      if (
        this.excerpts.size > MAX_CACHED_EXCERPTS &&
        Math.abs(excerptIndex - anchor.excerptIndex) > MAX_CACHED_EXCERPTS / 2
      ) {
        item.element.remove();
        this.excerpts.delete(excerptIndex);
      }
    }
  }

  toX({ measure, tick }) {
    const excerpt = this.row.find(
      (item) => item.first <= measure.index && measure.index < item.end,
    );
    return excerpt && excerpt.left + excerpt.toX(tick);
  }

  /** Return a cached excerpt. Otherwise request it, and return nothing. */
  getExcerpt(excerptIndex) {
    const pending = [...this.excerpts.values()].filter((item) => !item).length;
    if (!this.excerpts.has(excerptIndex) && pending < 3) {
      this.excerpts.set(excerptIndex, null);
      this.fetchExcerpt(excerptIndex);
    }
    return this.excerpts.get(excerptIndex);
  }

  async fetchExcerpt(excerptIndex) {
    const { id, checksum, excerpt_starts: starts } = this.passage.score;
    const excerpt = {
      excerptIndex,
      first: starts[excerptIndex],
      end: starts[excerptIndex + 1] ?? this.passage.measures.length,
    };
    Object.assign(excerpt, { layer: createDiv("layer"), heads: [], width: 500, toX: () => 250 });
    excerpt.element = this.element.appendChild(createDiv("excerpt"));
    try {
      const svg = parseEngraving(
        await this.host.call("engrave_excerpt", { score_id: id, checksum, excerpt: excerptIndex }),
      );
      if (this.signal.aborted) return;
      this.measureExcerpt(excerpt, svg);
    } catch (error) {
      excerpt.element.replaceChildren(createDiv("failed", error.message));
    }
    this.excerpts.set(excerptIndex, excerpt);
    this.paint(excerpt);
    this.followViewport();
  }

  /** Fit the staves into the strip, and record the coordinates of bars and note heads. */
  measureExcerpt(excerpt, svg) {
    const { element, first, end } = excerpt;
    const sheet = createDiv("notation", svg);
    element.append(sheet, excerpt.layer);
    const measureElements = [...svg.querySelectorAll("g.measure")].slice(0, end - first);
    const getStaffLines = (measure) =>
      [...measure.querySelectorAll(":scope > g.staff > path")].map((line) =>
        line.getBoundingClientRect(),
      );
    const resize = (scale) => (svg.style.width = `${svg.viewBox.baseVal.width * scale}px`);
    resize(SCALE);
    const stavesPx =
      getStaffLines(measureElements[0]).at(-1).bottom - getStaffLines(measureElements[0])[0].top;
    resize(SCALE * Math.min(1, (this.element.clientHeight - this.abovePx - BELOW_PX) / stavesPx));
    const origin = element.getBoundingClientRect();
    svg.style.marginTop = `${origin.top + this.abovePx - getStaffLines(measureElements[0])[0].top}px`;

    const xs = new Map();
    for (const group of svg.querySelectorAll("g.note")) {
      const note = /^w\d+$/.test(group.id) && this.passage.written[group.id.slice(1)];
      const box = group.querySelector(".notehead")?.getBoundingClientRect();
      if (!note || note.measure_index >= end) group.removeAttribute("id");
      if (!group.id || !box?.width) continue;
      const [x, y] = [
        box.left + box.width / 2 - origin.left,
        box.top + box.height / 2 - origin.top,
      ];
      excerpt.heads.push({ note, group, x, y });
      if (!note.grace_order) xs.set(note.onset_tick, Math.min(x, xs.get(note.onset_tick) ?? x));
    }
    const barNumbers = measureElements.map((item, offset) => {
      const { bar, onset_tick } = this.passage.measures[first + offset];
      const left = getStaffLines(item)[0].left - origin.left;
      if (!xs.has(onset_tick)) xs.set(onset_tick, left + 12);
      return Object.assign(createDiv("bar-number", String(bar)), { style: `left: ${left}px` });
    });
    const last = this.passage.measures[end - 1];
    const right = getStaffLines(measureElements.at(-1))[0].right - origin.left;
    xs.set(last.onset_tick + last.duration_ticks, right);
    const ticks = [...xs.keys()].sort((a, b) => a - b);
    const xPositions = ticks.map((tick) => xs.get(tick));
    excerpt.rings = createDiv("layer");
    element.append(...barNumbers, excerpt.rings);
    sheet.style.width = `${right + 1}px`;
    Object.assign(excerpt, {
      width: right + GAP_PX,
      toX: (tick) => interpolate(ticks, xPositions, tick),
    });
  }

  findNoteAt(event) {
    const box = this.element.getBoundingClientRect();
    const candidates = (this.row ?? []).flatMap(({ heads, left }) =>
      heads.map(({ note, x, y }) => ({
        note,
        distancePx: Math.hypot(box.left + left + x - event.clientX, box.top + y - event.clientY),
      })),
    );
    const nearest = minBy(candidates, (head) => head.distancePx);
    return nearest?.distancePx <= HIT_RADIUS_PX ? nearest.note : null;
  }

  repaint() {
    for (const excerpt of this.excerpts.values()) if (excerpt) this.paint(excerpt);
  }

  paint(excerpt) {
    const rings = [];
    for (const head of excerpt.heads) {
      const { colour, ring } = this.getStyle(head.note);
      if (colour !== head.colour)
        head.group.style.color = colour && colour !== "plain" ? `var(--${colour})` : "";
      head.colour = colour;
      if (ring)
        rings.push(
          Object.assign(createDiv("ring"), {
            style: `left: ${head.x}px; top: ${head.y}px; color: var(--${ring})`,
          }),
        );
    }
    excerpt.rings?.replaceChildren(...rings);
    if (excerpt.rings) this.decorate(excerpt);
  }
}
