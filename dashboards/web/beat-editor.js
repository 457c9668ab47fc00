// The Beats page's component. Each edit is saved at once, in the order in which it was made.

import { trackDrag } from "./canvas.js";
import { Controls, createSpeedSelect, createZoomButtons } from "./controls.js";
import { createDiv, minBy, createLegend, toRows } from "./dom.js";
import { Overview } from "./overview.js";
import { parsePlayedNotes } from "./passage.js";
import { PianoRoll } from "./piano-roll.js";
import { Player } from "./player.js";
import { getSavedRevisions } from "./undo-history.js";
import { Viewport } from "./viewport.js";
import { Recording, Waveform } from "./waveform.js";

const HIT_RADIUS_PX = 6;
const NUDGE_SEC = 0.01;
const SNAP_SEC = 0.06;
const COLOURS = { computed: "teal", imported: "purple", person: "orange" };

export default class BeatEditor {
  abortController = new AbortController();
  queue = Promise.resolve();
  beats = [];
  taps = [];
  selectedSec = null;

  constructor(root, data, { call }) {
    const { signal } = this.abortController;
    this.call = (name, values) => call(name, { performance: data.performance, ...values });
    this.revisions = getSavedRevisions("beats", data.performance);
    if (data.played) {
      this.lane = { title: "", notes: parsePlayedNotes(data.played), pedal: toRows(data.pedal) };
      this.view = new Viewport(
        0,
        this.lane.notes.reduce((last, note) => Math.max(last, note.offset), 1),
        15,
      );
      this.roll = new PianoRoll(this.view, signal);
    } else {
      const recording = new Recording(
        this.call,
        (error) => (this.status.textContent = error.message),
      );
      this.lane = { title: "", notes: [], clip: (sec) => recording.clip(sec) };
      this.view = new Viewport(0, data.sound_sec, 15);
      this.roll = new Waveform(this.view, signal, recording);
    }
    this.player = new Player(this.view, signal);
    this.status = Object.assign(createDiv("faint"), { role: "status" });
    this.roll.element.style.height = "380px";
    this.roll.getStyle = () => ({ colour: "plain" });
    this.roll.setLanes([this.lane]);
    this.roll.element.onpointerdown = (event) =>
      event.button === 0 && this.handlePointerDown(event);
    this.roll.element.ondblclick = (event) =>
      this.findBeatAt(event) || this.addBeat(this.getTimeAt(event));

    const controls = new Controls(root, signal);
    const play = controls.createButton("▶ Play", [" "], "Play with clicks, or stop", () =>
      this.playOrStop(),
    );
    this.player.onChange = () => {
      play.firstChild.textContent = this.player.isPlaying ? "■ Stop" : "▶ Play";
      if (!this.player.isPlaying) this.saveTaps();
    };
    controls.addHelp("Click, drag a beat", "Select it, move it");
    controls.addHelp("Double-click", "Add a beat");
    controls.bindKeys(["ArrowLeft"], "Move the beat 10 ms earlier", () =>
      this.replaceSelectedBeat((beat) => [[beat.sec - NUDGE_SEC, beat.isDownbeat]]),
    );
    controls.bindKeys(["ArrowRight"], "Move the beat 10 ms later", () =>
      this.replaceSelectedBeat((beat) => [[beat.sec + NUDGE_SEC, beat.isDownbeat]]),
    );
    const track = (factor) => () =>
      this.enqueue("track_beats", () => ({ factor, seen_revision: this.revision }), "Tracking…");
    const undo = (is_redo) => () =>
      this.enqueue(
        "undo_beats",
        () => ({ is_redo, seen_revision: this.revision, revisions: this.revisions }),
        "Saving…",
      );
    controls.bindKeys(["Ctrl+Shift+z", "Shift+z"], "Redo", undo(true));
    root.append(
      createDiv(
        "toolbar",
        play,
        createSpeedSelect(this.player),
        controls.createButton(
          "Tap",
          ["t"],
          "Tap beats while it plays; they are saved when it stops",
          () => this.tap(),
        ),
        controls.createButton("Downbeat", ["d"], "Make the beat a downbeat, or a plain one", () =>
          this.replaceSelectedBeat((beat) => [[beat.sec, !beat.isDownbeat]]),
        ),
        controls.createButton("Delete", ["Delete", "Backspace"], "Delete the beat", () =>
          this.replaceSelectedBeat(() => []),
        ),
        controls.createButton(
          "Track",
          ["r"],
          "Track the beats, through those that you have set",
          track(1),
        ),
        controls.createButton("Halve", [], "Track at half the tempo", track(0.5)),
        controls.createButton("Double", [], "Track at twice the tempo", track(2)),
        controls.createButton(
          "Undo",
          ["Ctrl+z", "z"],
          "Undo your last edit on this page",
          undo(false),
        ),
        createDiv("spacer"),
        ...createZoomButtons(controls, this.view),
        controls.createHelpButton(),
      ),
      controls.help,
      createDiv("frame", this.roll.element, new Overview(this.view, signal).element),
      createDiv(
        "toolbar",
        this.status,
        createDiv("spacer"),
        createLegend({ teal: "Computed", purple: "Imported", orange: "Yours" }),
      ),
    );
    this.enqueue("get_beats", () => ({}), "Loading…");
  }

  /** Queue a request. `values` is called just before sending; if it returns nothing, none is sent. */
  enqueue(name, values, text) {
    this.queue = this.queue.then(async () => {
      const payload = values();
      if (!payload) return;
      this.status.textContent = text;
      try {
        this.showBeats(await this.call(name, payload));
      } catch (error) {
        await this.call("get_beats").then(
          (state) => this.showBeats(state),
          () => {},
        );
        this.status.textContent = error.message;
      }
    });
  }

  showBeats({ beats, revision, message, saved_revision }) {
    if (saved_revision) this.revisions.push(saved_revision);
    this.revision = revision;
    this.beats = beats.map((beat) => ({
      sec: beat.time_sec,
      isDownbeat: beat.is_downbeat,
      bar: beat.bar,
      colour: COLOURS[beat.origin],
    }));
    this.status.textContent =
      message ?? (beats.length ? `${beats.length} beats.` : "No beats yet. Press Track.");
    this.draw();
  }

  get selected() {
    return this.beats.find(
      ({ sec }) => this.selectedSec !== null && Math.abs(sec - this.selectedSec) < 0.001,
    );
  }

  draw(draggedSec) {
    const { selected } = this;
    const drawnBeats = this.beats.map((beat) =>
      beat === selected ? { ...beat, sec: draggedSec ?? beat.sec, isSelected: true } : beat,
    );
    this.roll.beats = [...drawnBeats, ...this.taps.map((sec) => ({ sec, colour: "red" }))];
    this.roll.bars = this.beats
      .filter((beat) => beat.isDownbeat)
      .map(({ sec, bar }, index) => ({ sec, label: String(bar ?? index + 1) }));
    this.roll.canvas.redraw();
  }

  getTimeAt(event) {
    return Math.max(this.roll.toSec(this.roll.canvas.getPoint(event).x), 0);
  }

  findBeatAt(event) {
    const { x } = this.roll.canvas.getPoint(event);
    const distance = ({ sec }) => Math.abs(this.roll.toX(sec) - x);
    const beat = minBy(this.beats, distance);
    return beat && distance(beat) <= HIT_RADIUS_PX ? beat : null;
  }

  /** Return the onset within SNAP_SEC of `sec`, or `sec`: a click is less exact than the playing. */
  snapToOnset(sec) {
    const note = minBy(this.lane.notes, ({ onset }) => Math.abs(onset - sec));
    return note && Math.abs(note.onset - sec) <= SNAP_SEC ? note.onset : sec;
  }

  handlePointerDown(event) {
    const beat = this.findBeatAt(event);
    this.selectedSec = beat?.sec ?? null;
    this.draw();
    if (!beat) return this.view.startPan(event, this.roll.width, () => {});
    const drop = (last, hasMoved) => {
      const sec = this.snapToOnset(this.getTimeAt(last));
      if (hasMoved) this.replaceSelectedBeat(() => [[sec, beat.isDownbeat]]);
    };
    trackDrag(event, (next) => this.draw(this.getTimeAt(next)), drop);
  }

  saveBeats(edit) {
    this.enqueue(
      "save_beats",
      () => {
        const values = edit();
        if (values) this.selectedSec = values.added[0]?.[0] ?? null;
        return values && { ...values, seen_revision: this.revision };
      },
      "Saving…",
    );
  }

  /** Replace the selected beat by the beats that `replacements` gives for it. */
  replaceSelectedBeat(replacements) {
    this.saveBeats(
      () => this.selected && { removed: [this.selected.sec], added: replacements(this.selected) },
    );
  }

  addBeat(sec) {
    this.saveBeats(() => ({ removed: [], added: [[this.snapToOnset(sec), false]] }));
  }

  async playOrStop() {
    if (this.player.isPlaying) return this.player.stop();
    const fromSec = this.selectedSec ?? Math.max(this.view.startSec, 0);
    await this.lane.clip?.(fromSec);
    if (!this.abortController.signal.aborted)
      this.player.play(this.lane, { fromSec, clicks: this.beats });
  }

  tap() {
    if (!this.player.isPlaying) return this.playOrStop();
    this.taps.push(this.snapToOnset(this.view.cursorSec));
    this.draw();
  }

  /** Replace the beats in the tapped range. A tap near a downbeat becomes a downbeat. */
  saveTaps() {
    const taps = [...new Set(this.taps.splice(0))];
    if (!taps.length) return;
    const margin = taps.length > 1 ? (taps.at(-1) - taps[0]) / (taps.length - 1) / 2 : SNAP_SEC;
    this.saveBeats(() => {
      const replaced = this.beats.filter(
        ({ sec }) => sec >= taps[0] - margin && sec <= taps.at(-1) + margin,
      );
      const isDownbeat = (tap) =>
        replaced.some((beat) => beat.isDownbeat && Math.abs(beat.sec - tap) <= margin);
      return {
        removed: replaced.map(({ sec }) => sec),
        added: taps.map((tap) => [tap, isDownbeat(tap)]),
      };
    });
  }

  destroy() {
    this.abortController.abort();
  }
}
