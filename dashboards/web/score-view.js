// The engraved score above the piano rolls, with selection, playback and navigation.
// The match editor, the label editor and the view of a rule's notes each contain one.

import { Controls, createSpeedSelect, createZoomButtons } from "./controls.js";
import { createDiv, createElement, minBy } from "./dom.js";
import { Engraving } from "./engraving.js";
import { Overview } from "./overview.js";
import { Passage } from "./passage.js";
import { PianoRoll } from "./piano-roll.js";
import { Player } from "./player.js";
import { Selection, findChordNeighbour, findAdjacentNote } from "./selection.js";
import { Viewport } from "./viewport.js";

const ONSETS_IN_VIEW = 42;

export class ScoreView {
  abortController = new AbortController();
  selection = new Selection();
  view = new Viewport(0, 1);
  player = new Player(this.view, this.abortController.signal);
  frame = createDiv("frame", createDiv("loading", "Loading…"));
  readout = createDiv("readout");
  message = Object.assign(createDiv("message"), { role: "status" });
  /** A note's {colour, isHollow?, flag?}. */
  getStyle = () => ({ colour: "plain" });
  describe = (note) => this.passage.describeNote(note);
  /** Runs when the passage has been loaded, and each time it is reloaded. */
  onLoad = () => {};
  onRepaint = () => {};
  clicks = () => [];
  showsScoreRoll = true;
  idleText = "Click a note.";

  constructor(root, host) {
    Object.assign(this, { root, host });
    root.className = "score-view";
    root.scoreView = this; // For tests, which need to know where a note is drawn.
    this.controls = new Controls(root, this.abortController.signal);
    this.selection.onChange = () => this.repaint();
    this.bindSelectionKeys();
  }

  destroy() {
    this.abortController.abort();
    this.loadController?.abort();
  }

  /** Run `task` now, with its failure as a message. Until a passage is loaded, keys do nothing. */
  async start(task) {
    this.controls.isReady = () => Boolean(this.passage);
    await task().catch((error) => {
      this.frame.replaceChildren();
      this.showMessage(error.message, "error");
    });
  }

  /**
   * Load {performance} or {score_id}. Loading the same again keeps the viewport and the selection.
   * `onLoad` gets what the promise `extraRequest` gives.
   */
  async load(source = this.source, extraRequest = null) {
    const [data, extraData] = await Promise.all([
      this.host.call("get_passage", source),
      extraRequest,
    ]);
    const passage = new Passage(data);
    if (this.abortController.signal.aborted) return;
    const isFirst = !this.passage;
    this.view.listeners = [];
    this.loadController?.abort();
    const { signal } = (this.loadController = new AbortController());
    Object.assign(this, { source, passage });
    const onsets = new Set(passage.scoreNotes.map((note) => note.onset_tick)).size;
    const { firstSec, lastSec } = passage;
    Object.assign(this.view, { firstSec, lastSec });
    if (isFirst) this.view.set(-Infinity, ((lastSec - firstSec) / onsets) * ONSETS_IN_VIEW);
    this.overview = new Overview(this.view, signal);
    this.createRoll(signal);
    this.createEngraving(signal);
    this.frame.replaceChildren(this.engraving.element, this.roll.element, this.overview.element);
    this.onLoad(extraData);
    const findReloaded = (note) =>
      note.isScore
        ? passage.scoreNotes.find(({ id }) => id === note.id)
        : passage.played[note.index];
    this.selection.set(this.selection.notes.map(findReloaded));
    this.root.dataset.ready = "true";
  }

  createRoll(signal) {
    const { passage } = this;
    const roll = (this.roll = new PianoRoll(this.view, signal));
    this.scoreLane = { title: "Score", notes: passage.scoreNotes };
    this.playedLane = { title: "Performance", notes: passage.played, pedal: passage.pedal };
    roll.setLanes([this.scoreLane, this.playedLane]);
    if (!passage.played.length) roll.setLanes([this.scoreLane]);
    else if (!this.showsScoreRoll) roll.setLanes([this.playedLane]);
    roll.bars = passage.passes.filter(
      (pass, index) => pass.label !== passage.passes[index - 1]?.label,
    );
    roll.getStyle = (note) => ({ ...this.getStyle(note), ring: this.getRingColour(note) });
    roll.onPick = (note, event) => this.pick(note, event);
    roll.onBox = (notes) => this.selection.set([...this.selection.notes, ...notes]);
    roll.onHover = (note) => this.showReadout(note);
  }

  createEngraving(signal) {
    const engraving = (this.engraving = new Engraving(this.passage, this.view, this.host, signal));
    engraving.getStyle = (written) => {
      const note = this.findScoreNote(written);
      if (!note) return {};
      const { colour, flag } = this.getStyle(note);
      return {
        colour: colour === "plain" ? flag : colour,
        ring: written.passes && this.getRingColour(note),
      };
    };
    engraving.onPick = (written, event) => this.pick(written && this.findScoreNote(written), event);
    engraving.onHover = (written) => this.showReadout(written && this.findScoreNote(written));
    // On a repeat the same heads stand for other notes.
    this.view.onChange(() => {
      const pass = this.passage.findPassAt(this.view.middleSec);
      if (pass !== this.middlePass) engraving.repaint();
      this.middlePass = pass;
    });
  }

  /** Return the pass through `written` that is nearest to the viewport. */
  findScoreNote(written) {
    const passes = written.passes ?? this.passage.written[written.tied_from]?.passes ?? [];
    return minBy(passes, (note) => Math.abs(note.onset - this.view.middleSec));
  }

  getRingColour(note) {
    if (this.selected.has(note)) return "selected";
    return this.selected.has(this.passage.getPartner(note)) ? "partner" : undefined;
  }

  pick(note, event) {
    const isAdding = event.shiftKey || event.ctrlKey || event.metaKey;
    if (!isAdding) this.selection.set([note]);
    else if (note) this.selection.toggle(note);
  }

  /** Select notes and bring the last into view. */
  selectAndReveal(...notes) {
    if (!notes.at(-1)) return;
    this.selection.set(notes);
    this.engraving.focusSec = notes.at(-1).onset;
    this.view.reveal(notes.at(-1).onset);
    this.engraving.followViewport();
  }

  goToBar(text) {
    const passes = this.roll.bars.filter((pass) => String(pass.measure.bar) === text.trim());
    if (!passes.length) return this.showMessage(`No bar ${text} is played here.`, "error");
    // Asking again for a repeated bar goes to its next pass.
    this.requestedPass = passes[(passes.indexOf(this.requestedPass) + 1) % passes.length];
    this.engraving.focusSec = this.requestedPass.sec;
    this.view.set(this.requestedPass.sec - this.view.spanSec / 3);
    this.selection.set([]);
  }

  /** Go to the next of `notes` after the selection, or else after the left edge, and wrap round. */
  selectNextOf(notes, direction) {
    const { focus } = this.selection;
    const isInView = focus?.onset >= this.view.startSec && focus.onset <= this.view.endSec;
    const origin = isInView
      ? focus
      : { onset: direction > 0 ? this.view.startSec : this.view.endSec, pitch: 0, index: 0 };
    const compareNotes = (a, b) =>
      direction *
      (a.onset - b.onset || a.pitch - b.pitch || !a.isScore - !b.isScore || a.index - b.index);
    const sorted = notes.toSorted(compareNotes);
    this.selectAndReveal(sorted.find((note) => compareNotes(note, origin) > 0) ?? sorted[0]);
  }

  bindSelectionKeys() {
    const { controls, selection } = this;
    const createMoveHandler = (find, direction) => (event) => {
      const first = () =>
        minBy(this.roll.lanes[0].notes, (note) => Math.abs(note.onset - this.view.middleSec));
      const next = selection.focus ? find(selection.focus, direction) : first();
      this.selectAndReveal(
        ...(event.shiftKey ? selection.notes.filter((note) => note !== next) : []),
        next,
      );
    };
    const arrows = {
      Left: [findAdjacentNote, -1],
      Right: [findAdjacentNote, 1],
      Up: [findChordNeighbour, 1],
      Down: [findChordNeighbour, -1],
    };
    for (const [name, move] of Object.entries(arrows))
      controls.bindKeys([`Arrow${name}`, `Shift+Arrow${name}`], "", createMoveHandler(...move));
    controls.addHelp("← → ↑ ↓", "Select the neighbouring note; with Shift, add it");
    controls.addHelp("Shift+click, Shift+drag", "Add a note, or a box of notes");
    controls.bindKeys(["Escape"], "Select nothing", () => selection.set([]));
  }

  /** Play from just before the selection if it is in view, and otherwise from the left edge. */
  togglePlay(lane, toSec) {
    if (this.player.isPlaying) return this.player.stop();
    const { startSec, endSec, firstSec } = this.view;
    const onset = Math.min(...this.selection.notes.map((note) => note.onset));
    const fromSec = Math.max(onset > startSec && onset < endSec ? onset - 1.5 : startSec, firstSec);
    lane ??= this.passage.played.length ? this.playedLane : this.scoreLane;
    this.player.play(lane, { fromSec, toSec, clicks: this.clicks() });
  }

  /** Return the controls for playback and navigation. */
  createTransportControls() {
    const { controls } = this;
    const play = Object.assign(
      controls.createButton("▶ Play", [" "], "Play or stop", () => this.togglePlay()),
      { className: "play" },
    );
    play.querySelector("kbd").remove();
    this.player.onChange = () =>
      (play.firstChild.textContent = this.player.isPlaying ? "■ Stop" : "▶ Play");
    controls.bindKeys(["p"], "Play the score's notes instead", () =>
      this.togglePlay(this.scoreLane),
    );
    const bar = createElement("input", {
      className: "bar",
      placeholder: "Bar",
      ariaLabel: "Go to bar",
      inputMode: "numeric",
    });
    bar.onkeydown = ({ key }) => {
      if (key === "Enter") this.goToBar(bar.value);
      if (key === "Enter" || key === "Escape") this.root.focus({ preventScroll: true });
    };
    controls.bindKeys(["g"], "Go to a bar", () => (bar.focus(), bar.select()));
    const getZoomCentre = () => {
      const sec = this.selection.focus?.onset;
      return sec > this.view.startSec && sec < this.view.endSec ? sec : undefined;
    };
    return [
      play,
      createSpeedSelect(this.player),
      bar,
      ...createZoomButtons(controls, this.view, getZoomCentre),
      controls.createHelpButton(),
    ];
  }

  showMessage(text, kind = "") {
    this.message.textContent = text;
    this.message.className = `message ${kind}`;
  }

  showReadout(hovered) {
    const { notes } = this.selection;
    const described = hovered ? [hovered] : notes;
    const summary = `${this.selection.score.length} score notes and ${this.selection.played.length} played notes selected`;
    this.readout.textContent =
      described.length > 2
        ? summary
        : described.map((note) => this.describe(note, described.length === 1)).join("   +   ") ||
          this.idleText;
  }

  repaint() {
    if (!this.passage) return;
    this.selected = new Set(this.selection.notes);
    this.onRepaint();
    this.roll.canvas.redraw();
    this.overview.canvas.redraw();
    this.engraving.repaint();
    this.showReadout();
  }
}
