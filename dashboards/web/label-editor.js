// The component of the Annotations page.

import { createDiv, createElement, minBy, createLegend, toRows } from "./dom.js";
import { EditQueue } from "./edit-queue.js";
import { drawChips, describeOrigin } from "./label-chips.js";
import { ScoreView } from "./score-view.js";
import { getSavedRevisions } from "./undo-history.js";

const COLOURS = { person: "green", imported: "teal", computed: "purple" };
const FIELDS = {
  spelling: ["Spelling", "e", "F#4"],
  key: ["Key", "k", "Eb, f#"],
  harmony: ["Harmony", "h", "V65"],
  cadence: ["Cadence", "c", "PAC"],
};
const BEAT_HIT_RADIUS_PX = 7;
const NUDGE_SEC = 0.01;

export default class LabelEditor {
  labels = [];
  beats = [];
  /** The label or the beat that was clicked, if any. */
  selectedItem = null;
  fields = {};

  constructor(root, { score_id, performance }, host) {
    const scoreView = (this.scoreView = new ScoreView(root, host));
    this.subject = { score_id, performance };
    this.revisions = getSavedRevisions("annotations", `${score_id}/${performance}`);
    this.queue = new EditQueue(
      scoreView,
      (response) => this.apply(response),
      () => this.refresh(),
    );
    Object.assign(scoreView, {
      showsScoreRoll: false,
      getStyle: (note) => this.getStyle(note),
      describe: (note) => this.describe(note),
      onLoad: (annotations) => {
        this.bindEvents();
        this.apply(annotations);
      },
      onRepaint: () => this.fillFields(),
      clicks: () => (this.clickCheckbox.checked ? this.scoreView.roll.beats : []),
    });
    const key = createLegend({
      selected: "melody",
      purple: "computed",
      teal: "imported",
      green: "corrected",
    });
    root.append(
      ...this.createToolbars(),
      scoreView.controls.help,
      scoreView.frame,
      createDiv("status", scoreView.readout),
      createDiv("status", scoreView.message, key),
    );
    scoreView.start(() => scoreView.load(this.subject, host.call("get_annotations", this.subject)));
  }

  destroy() {
    this.scoreView.destroy();
  }

  async refresh() {
    this.apply(await this.scoreView.host.call("get_annotations", this.subject));
  }

  createToolbars() {
    const { controls } = this.scoreView;
    const createButton = (...args) => controls.createButton(...args);
    const createGroupLabel = (text) => createElement("span", { className: "group" }, text);
    this.clickCheckbox = createElement("input", { type: "checkbox" });
    controls.bindKeys([","], "Move the beat 10 ms earlier", () => this.nudge(-NUDGE_SEC));
    controls.bindKeys(["."], "Move the beat 10 ms later", () => this.nudge(NUDGE_SEC));
    const beatControls = [
      createGroupLabel("Beat"),
      createButton("Add", ["b"], "Add a beat at the selected played note", () => this.addBeat()),
      createButton("Move", ["v"], "Move the nearest beat to the selected played note", () =>
        this.moveBeat(),
      ),
      createButton("Downbeat", ["d"], "Make the selected beat a downbeat, or no longer one", () =>
        this.toggleDownbeat(),
      ),
      createElement("label", {}, this.clickCheckbox, "Click when playing"),
    ];
    return [
      createDiv(
        "toolbar",
        createButton("Melody", ["m"], "Put the notes into the melody, or take them out", () =>
          this.toggleMelody(),
        ),
        ...Object.keys(FIELDS).map((kind) => this.createField(kind)),
        createDiv("spacer"),
        ...this.scoreView.createTransportControls(),
      ),
      createDiv(
        "toolbar",
        createButton("Remove", ["Delete", "Backspace"], "Remove the selected label or beat", () =>
          this.remove(),
        ),
        createButton("Undo", ["Ctrl+z", "z"], "Undo your last edit on this page", () =>
          this.stepHistory("undo"),
        ),
        createButton("Redo", ["Ctrl+Shift+z", "Ctrl+y", "y"], "Redo", () =>
          this.stepHistory("redo"),
        ),
        createGroupLabel("Phrase"),
        createButton("New", ["f"], "Add a phrase from the first to the last selected note", () =>
          this.addPhrase(),
        ),
        createButton("Start here", ["["], "Move the nearest start of a phrase to the note", () =>
          this.movePhrase("onset_tick", "to"),
        ),
        createButton("End here", ["]"], "Move the nearest end of a phrase to the note", () =>
          this.movePhrase("end_tick", "end"),
        ),
        ...(this.subject.performance ? beatControls : []),
      ),
    ];
  }

  createField(kind) {
    const [text, key, example] = FIELDS[kind];
    const input = (this.fields[kind] = createElement("input", {
      type: "text",
      title: `Such as ${example}. Enter saves it. (${key.toUpperCase()})`,
    }));
    input.onkeydown = (event) => {
      if (event.key === "Enter") this.submit(kind, input.value.trim());
      if (event.key === "Enter" || event.key === "Escape")
        this.scoreView.root.focus({ preventScroll: true });
    };
    this.scoreView.controls.bindKeys(
      [key],
      `Type the ${kind} at the selected note`,
      () => (input.focus(), input.select()),
    );
    return createElement("label", { className: "group" }, text, input);
  }

  bindEvents() {
    const { engraving, roll, selection, passage } = this.scoreView;
    engraving.abovePx = 72;
    engraving.decorate = (excerpt) =>
      drawChips(excerpt, {
        passage,
        labels: this.labels,
        selectedItem: this.selectedItem,
        onPick: (label) => this.selectItem(label),
      });
    roll.onPick = (note, event, sec) => {
      const beat = minBy(this.beats, (candidate) => Math.abs(candidate.sec - sec));
      if (!note && beat && Math.abs(roll.toX(beat.sec) - roll.toX(sec)) <= BEAT_HIT_RADIUS_PX)
        this.selectItem(beat);
      else this.scoreView.pick(note, event);
    };
    selection.onChange = () => {
      this.scoreView.root.getRootNode().activeElement?.blur(); // Or a field would keep the last note's text.
      this.selectedItem = null;
      this.scoreView.repaint();
    };
  }

  selectItem(labelOrBeat) {
    this.scoreView.selection.notes = [];
    this.selectedItem = labelOrBeat;
    this.scoreView.repaint();
  }

  apply({ notes, labels, beats, revision, saved_revision }) {
    const { passage, overview } = this.scoreView;
    passage.revision = revision;
    for (const row of toRows(notes)) passage.written[row.index].annotation = row;
    this.labels = toRows(labels);
    this.beats = toRows(beats).map((beat) => ({
      ...beat,
      kind: "beat",
      sec: beat.time_sec,
      isDownbeat: beat.label === "downbeat",
      colour: COLOURS[beat.origin],
    }));
    const { selectedItem } = this;
    const isSameBeat = ({ sec }) => Math.abs(sec - selectedItem.sec) < 1e-4;
    // While edits are pending, the selected beat keeps its optimistic time.
    if (selectedItem && this.queue.pending.length <= 1) {
      this.selectedItem =
        selectedItem.kind === "beat"
          ? this.beats.find(isSameBeat)
          : this.findLabelAt(selectedItem.kind, selectedItem.onset_tick);
    }
    const correctedSecs = this.labels
      .filter((label) => label.origin === "person")
      .flatMap((label) => passage.getPlayedTimes(label.onset_tick));
    overview.marks = correctedSecs.map((sec) => ({ sec, colour: "green" }));
    if (saved_revision) this.revisions.push(saved_revision);
    this.scoreView.repaint();
  }

  findLabelAt(kind, tick) {
    return this.labels.find((label) => label.kind === kind && label.onset_tick === tick);
  }

  /** The written notes that are selected, in the score or through their played notes. */
  get notes() {
    const { selection, passage } = this.scoreView;
    return selection.notes
      .map((note) => (note.isScore ? note : passage.getPartner(note))?.written)
      .filter(Boolean);
  }

  get tick() {
    return this.selectedItem?.onset_tick ?? this.notes.at(-1)?.onset_tick;
  }

  toQuarters(tick) {
    return tick / this.scoreView.passage.score.ticks_per_quarter;
  }

  fillFields() {
    const { scoreView, selectedItem, tick } = this;
    for (const [kind, input] of Object.entries(this.fields)) {
      if (input.matches(":focus")) continue;
      const isSpelling = kind === "spelling";
      input.value =
        (isSpelling
          ? this.notes.at(-1)?.annotation?.spelling
          : this.findLabelAt(kind, tick)?.label) ?? "";
      input.disabled = isSpelling ? !this.notes.length : tick === undefined;
      const activeLabel =
        ["key", "harmony"].includes(kind) &&
        this.labels.findLast((label) => label.kind === kind && label.onset_tick <= tick);
      input.placeholder = activeLabel?.label ?? "";
    }
    scoreView.roll.beats = this.beats.map((beat) => ({
      ...beat,
      isSelected: beat === selectedItem,
    }));
    const position =
      selectedItem &&
      (selectedItem.kind === "beat"
        ? `at ${selectedItem.sec.toFixed(3)} s`
        : `in ${scoreView.passage.formatPosition(tick)}`);
    const name =
      selectedItem &&
      (selectedItem.kind === "beat"
        ? selectedItem.label
        : `${selectedItem.kind} ${selectedItem.kind === "phrase" ? "" : selectedItem.label}`.trim());
    scoreView.idleText = selectedItem
      ? `The ${name} ${position}: ${describeOrigin(selectedItem)}.`
      : "Click a note, a label or a beat. Type into a field and press Enter to save.";
    if (!selectedItem && !this.labels.length)
      scoreView.idleText =
        "This score has no labels yet. Analyze it, or click a note and add your own.";
  }

  edit(action, values) {
    this.queue.add("edit_labels", { ...this.subject, action, values });
  }

  showHint(text) {
    this.scoreView.showMessage(text, "error");
  }

  stepHistory(action) {
    this.edit(action, { revisions: this.revisions });
  }

  submit(kind, label) {
    if (kind === "spelling")
      return this.edit("spelling", { note: this.notes.at(-1).note_id, spelling: label });
    const position = { kind, at: this.toQuarters(this.tick) };
    if (label) this.edit("add", { ...position, label });
    else if (this.findLabelAt(kind, this.tick)) this.edit("remove", position);
  }

  toggleMelody() {
    const { notes } = this;
    if (!notes.length) return this.showHint("Select a note first.");
    const isMelody = !notes.every((note) => note.annotation.is_melody);
    for (const note of notes) note.annotation.is_melody = isMelody; // So that a second press reverses it.
    this.edit("melody", { notes: notes.map((note) => note.note_id), is_melody: isMelody });
  }

  remove() {
    const { selectedItem } = this;
    if (!selectedItem) return this.showHint("Click a label or a beat first.");
    if (selectedItem.kind === "beat") this.edit("remove_beat", { time_sec: selectedItem.sec });
    else
      this.edit("remove", {
        kind: selectedItem.kind,
        at: this.toQuarters(selectedItem.onset_tick),
        which: selectedItem.label,
      });
  }

  addPhrase() {
    const positions = this.notes.map((note) => this.toQuarters(note.onset_tick));
    if (new Set(positions).size < 2)
      return this.showHint("Select the phrase's first note and, with Shift, its last.");
    this.edit("add", { kind: "phrase", at: Math.min(...positions), end: Math.max(...positions) });
  }

  movePhrase(side, argument) {
    if (!this.notes.length) return this.showHint("Select a note first.");
    const isEligible = (label) =>
      side === "end_tick" ? label.onset_tick < this.tick : label.end_tick > this.tick;
    const phrase = minBy(
      this.labels.filter((label) => label.kind === "phrase" && isEligible(label)),
      (label) => Math.abs(label[side] - this.tick),
    );
    if (!phrase) return this.showHint("No phrase can be moved there. Add a new one.");
    this.edit("change", {
      kind: "phrase",
      at: this.toQuarters(phrase.onset_tick),
      [argument]: this.toQuarters(this.tick),
    });
  }

  /** The onset of the selected played note. */
  get selectedOnsetSec() {
    const { selection, passage } = this.scoreView;
    const note = selection.focus?.isScore ? passage.getPartner(selection.focus) : selection.focus;
    if (!note) this.showHint("Select a played note first.");
    return note?.onset;
  }

  addBeat() {
    const sec = this.selectedOnsetSec;
    if (sec === undefined) return;
    this.selectItem({ kind: "beat", sec, label: "beat", origin: "person" });
    this.edit("add_beat", { time_sec: sec });
  }

  moveBeat() {
    const sec = this.selectedOnsetSec;
    if (sec === undefined) return;
    const beat = minBy(this.beats, (candidate) => Math.abs(candidate.sec - sec));
    if (beat) this.edit("change_beat", { time_sec: beat.sec, to_sec: sec });
    else this.showHint("This performance has no beats to move. Add one.");
  }

  changeSelectedBeat(change) {
    if (this.selectedItem?.kind !== "beat")
      return this.showHint("Click a beat's line in the piano roll first.");
    const values = { time_sec: this.selectedItem.sec, ...change(this.selectedItem) };
    this.selectedItem = {
      ...this.selectedItem,
      sec: values.to_sec ?? values.time_sec,
      label: values.label ?? this.selectedItem.label,
    };
    this.edit("change_beat", values);
  }

  nudge(bySec) {
    this.changeSelectedBeat(({ sec }) => ({ to_sec: sec + bySec }));
  }

  toggleDownbeat() {
    this.changeSelectedBeat(({ label }) => ({ label: label === "downbeat" ? "beat" : "downbeat" }));
  }

  getStyle(note) {
    const written = (note.isScore ? note : note.link?.kind === "match" && note.link.score)?.written;
    const { is_melody: isMelody, melody_origin: origin } = written?.annotation ?? {};
    return { colour: isMelody ? (origin === "person" ? "green" : "selected") : "plain" };
  }

  describe(note) {
    const { passage } = this.scoreView;
    const annotation = (note.isScore ? note : passage.getPartner(note))?.written.annotation;
    if (!annotation) return passage.describeNote(note);
    const describeSource = (origin, fallback) => (origin ? describeOrigin({ origin }) : fallback);
    const melody = `${annotation.is_melody ? "melody" : "not melody"} (${describeSource(annotation.melody_origin, "by the top voice")})`;
    return `${passage.describeNote(note)}: ${melody}, spelled ${annotation.spelling} (${describeSource(annotation.spelling_origin, "as in the score")}).`;
  }
}
