// The component of the Matches page.

import { createSelect } from "./controls.js";
import { createDiv, createLegend } from "./dom.js";
import { EditQueue } from "./edit-queue.js";
import { ScoreView } from "./score-view.js";
import { getSavedRevisions } from "./undo-history.js";

const COLOURS = { deletion: "red", insertion: "orange", ornament: "purple" };
const KIND_DESCRIPTIONS = {
  deletion: "omitted",
  insertion: "an insertion",
  ornament: "an ornament of",
  match: "linked to",
};
const MAX_CANDIDATES = 8;
const SEMITONE_COST_SEC = 1.5;

/** Whether `link` is a deletion of a tied or unison note, which needs no key press. */
const isSilent = (link) =>
  link.kind === "deletion" && (link.is_unison || link.score?.written.tied_from >= 0);

export default class MatchEditor {
  constructor(root, data, host) {
    Object.assign(this, { root, host });
    this.open(data);
  }

  update(data) {
    if (data.performance !== this.data.performance) {
      this.destroy();
      return this.open(data);
    }
    this.data = data;
    this.scoreView.start(() => this.load());
  }

  destroy() {
    this.scoreView.destroy();
  }

  open(data) {
    this.data = data;
    const root = createDiv("");
    this.root.replaceChildren(root);
    const scoreView = (this.scoreView = new ScoreView(root, this.host));
    const revisions = (this.revisions = getSavedRevisions("matches", data.performance));
    this.queue = new EditQueue(
      scoreView,
      (response) => {
        if (response.saved_revision) revisions.push(response.saved_revision);
        return this.apply(scoreView, response);
      },
      () => scoreView.load(),
    );
    this.noteFilter = "doubtful";
    this.overlayNoteIds = null;
    Object.assign(scoreView, {
      getStyle: (note) => this.getStyle(note),
      describe: (note, isAlone) => this.describe(note, isAlone),
      onLoad: () => this.bindEvents(),
      onRepaint: () => this.updateNoteCount(),
      idleText:
        "Press N for the next doubtful note, or click any note. Drag from a note to its partner to link them.",
    });
    this.noteCount = createDiv("note-count");
    const key = createLegend({
      red: "omitted",
      orange: "insertion",
      purple: "ornament",
      green: "corrected",
      doubt: "doubtful",
      teal: "other alignment",
    });
    this.overlayLegend = key.lastChild;
    root.append(
      this.createToolbar(),
      scoreView.controls.help,
      scoreView.frame,
      createDiv("status", scoreView.readout, this.noteCount),
      createDiv("status", scoreView.message, key),
    );
    scoreView.start(async () => {
      await this.load();
      const note = scoreView.passage.scoreNotes.find(({ id }) => id === data.note);
      if (note) scoreView.selectAndReveal(note);
      else if (data.bar) scoreView.goToBar(data.bar);
    });
  }

  async load() {
    const { performance, overlay } = this.data;
    this.overlayNoteIds = overlay
      ? await this.host.call("get_overlay", { performance, alignment: overlay })
      : null;
    this.overlayLegend.hidden = this.filterSelect.lastChild.hidden = !overlay;
    this.filterSelect.value = this.noteFilter = overlay ? "disputed" : "doubtful";
    await this.scoreView.load({ performance });
  }

  createToolbar() {
    const { controls, selection } = this.scoreView;
    const edit = (label, keys, text, action) =>
      controls.createButton(label, keys, text, () => this.edit(action));
    const kinds = {
      doubtful: "doubtful",
      unmatched: "unmatched",
      corrected: "corrected",
      disputed: "disputed",
    };
    this.filterSelect = createSelect("Which notes to visit", kinds, (noteFilter) => {
      this.noteFilter = noteFilter;
      this.scoreView.repaint();
    });
    const next = controls.createButton("Next", ["n"], "Go to the next doubtful note", () =>
      this.visit(1),
    );
    controls.bindKeys(["Shift+n"], "Go to the one before", () => this.visit(-1));
    controls.bindKeys(["k"], "Add a likely partner to the selection; again for the next", () =>
      this.selectNextCandidate(),
    );
    controls.bindKeys(["s"], "Switch between the score and the performance", () => {
      if (selection.focus)
        this.scoreView.selectAndReveal(
          this.scoreView.passage.getPartner(selection.focus) ??
            this.findCandidates(selection.focus)[0],
        );
    });
    controls.addHelp("Drag from a note", "Link it to the note where you let go");
    return createDiv(
      "toolbar",
      next,
      this.filterSelect,
      createDiv("gap"),
      controls.createButton("Link", ["l"], "Link two notes, or one to its likeliest partner", () =>
        this.link(),
      ),
      edit(
        "Unlink",
        ["u", "Delete", "Backspace"],
        "Separate the notes from their partners",
        "unlink",
      ),
      edit("Omission", ["o"], "Mark score notes as not played", "omission"),
      edit("Insertion", ["i"], "Mark played notes as not in the score", "insertion"),
      edit("Ornament", ["t"], "Mark played notes as an ornament of a score note", "ornament"),
      edit("Confirm", ["c"], "Confirm the notes as correctly matched", "confirm"),
      createDiv("gap"),
      controls.createButton(
        "Re-align",
        ["a"],
        "Match the passage in view again, around your corrections",
        () => this.realign(),
      ),
      edit("Undo", ["Ctrl+z", "z"], "Undo your last edit on this page", "undo"),
      edit("Redo", ["Ctrl+Shift+z", "Ctrl+y", "y"], "Redo", "redo"),
      createDiv("spacer"),
      ...this.scoreView.createTransportControls(),
    );
  }

  bindEvents() {
    const { roll, passage, selection } = this.scoreView;
    const byId = new Map(passage.scoreNotes.map((note) => [note.id, note]));
    for (const note of passage.played)
      note.overlayNote = this.overlayNoteIds && byId.get(this.overlayNoteIds[note.index]);
    roll.getLines = (note) => this.getLines(note);
    roll.onJoin = (...pair) => {
      selection.set(pair);
      this.link();
    };
  }

  async apply(scoreView, response) {
    if (response.layout !== scoreView.passage.layout) return scoreView.load();
    scoreView.passage.setLinks(response);
    scoreView.repaint();
  }

  isDisputed(note) {
    return (
      Boolean(this.overlayNoteIds) &&
      note.overlayNote !== (note.link?.kind === "match" ? note.link.score : undefined)
    );
  }

  getFilteredNotes() {
    const { links, played } = this.scoreView.passage;
    if (this.noteFilter === "disputed") return played.filter((note) => this.isDisputed(note));
    const tests = {
      doubtful: (link) => link.doubt,
      unmatched: (link) =>
        link.kind === "insertion" || (link.kind === "deletion" && !isSilent(link)),
      corrected: (link) => link.is_corrected,
    };
    return links
      .filter((link) => link.note?.link === link && tests[this.noteFilter](link))
      .map((link) => link.note);
  }

  visit(direction) {
    const notes = this.getFilteredNotes();
    if (notes.length) this.scoreView.selectNextOf(notes, direction);
    else this.scoreView.showMessage(`There are no ${this.noteFilter} notes.`);
  }

  updateNoteCount() {
    const notes = this.getFilteredNotes();
    const colour = { doubtful: "doubt", unmatched: "red", corrected: "green", disputed: "teal" }[
      this.noteFilter
    ];
    this.scoreView.overview.marks = notes.map((note) => ({ sec: note.onset, colour }));
    this.noteCount.textContent = `${notes.length.toLocaleString("en")} ${this.noteFilter}`;
  }

  /** Return notes of the other lane, the likeliest partner first. One without a partner is likelier. */
  findCandidates(note) {
    const { scoreNotes, played } = this.scoreView.passage;
    const isConfident = ({ link }) => link?.kind === "match" && !link.doubt;
    const cost = (other) =>
      Math.abs(other.onset - note.onset) +
      Math.abs(other.pitch - note.pitch) * SEMITONE_COST_SEC +
      0.2 * isConfident(other);
    return (note.isScore ? played : scoreNotes)
      .toSorted((a, b) => cost(a) - cost(b))
      .slice(0, MAX_CANDIDATES);
  }

  selectNextCandidate() {
    const [note, previousCandidate] = this.scoreView.selection.notes;
    if (!note) return this.scoreView.showMessage("Select a note first.", "error");
    const candidates = this.findCandidates(note);
    this.scoreView.selectAndReveal(
      note,
      candidates[(candidates.indexOf(previousCandidate) + 1) % candidates.length],
    );
  }

  link() {
    const { selection } = this.scoreView;
    if (selection.notes.length === 1)
      selection.set([this.findCandidates(selection.focus)[0], selection.focus]);
    this.edit("link");
  }

  edit(action) {
    const { selection, passage } = this.scoreView;
    let { score, played } = selection;
    // If only notes of the other lane are selected, apply the action to their partners.
    const getPartners = (notes) => notes.map((note) => passage.getPartner(note)).filter(Boolean);
    if (action === "omission" && !score.length) score = getPartners(played);
    if (action === "insertion" && !played.length) played = getPartners(score);
    const requiresAnyNote = [score.length + played.length, "Select a note first."];
    const [isSelectionValid, hint] = {
      link: [
        score.length === 1 && played.length === 1,
        "Select one score note and, with Shift, one played note.",
      ],
      ornament: [
        score.length === 1 && played.length,
        "Select one score note and, with Shift, the played notes of its ornament.",
      ],
      omission: [score.length, "Select the score notes that were not played."],
      insertion: [played.length, "Select the played notes that are not in the score."],
      unlink: requiresAnyNote,
      confirm: requiresAnyNote,
    }[action] ?? [true];
    if (!isSelectionValid) return this.scoreView.showMessage(hint, "error");
    const notes = { score: score.map((note) => note.id), played: played.map((note) => note.index) };
    const { revisions } = this;
    this.queue.add("edit_matches", {
      performance: passage.performance,
      action,
      revisions,
      ...notes,
    });
  }

  realign() {
    const { view, passage } = this.scoreView;
    this.queue.add("realign_range", {
      performance: passage.performance,
      start_sec: Math.max(view.startSec, 0),
      end_sec: view.endSec,
    });
  }

  getStyle(note) {
    const { link } = note;
    if (!link || isSilent(link)) return { colour: "plain", isHollow: true };
    return {
      colour: COLOURS[link.kind] ?? (link.is_corrected ? "green" : "plain"),
      isHollow: link.kind === "deletion",
      flag: link.doubt ? "doubt" : link.is_corrected && link.kind !== "match" ? "green" : undefined,
    };
  }

  getLines(note) {
    const { link } = note;
    const { selected, passage } = this.scoreView;
    const to = passage.getPartner(note);
    const lines =
      !note.isScore && note.overlayNote && this.isDisputed(note)
        ? [{ to: note.overlayNote, colour: "teal", width: 1.8, isDashed: true }]
        : [];
    // A line is drawn from its played end, unless that is out of view.
    if (
      !to ||
      (note.isScore &&
        to.offset >= this.scoreView.view.startSec &&
        to.onset <= this.scoreView.view.endSec)
    )
      return lines;
    if (selected.has(note) || selected.has(to)) lines.push({ to, colour: "selected", width: 2 });
    else if (link.doubt) lines.push({ to, colour: "doubt", width: 1.5 });
    else if (!note.isScore && this.isDisputed(note)) lines.push({ to, colour: "ink", alpha: 0.7 });
    else
      lines.push({ to, colour: this.getStyle(note).colour, alpha: link.is_corrected ? 0.8 : 0.3 });
    return lines;
  }

  describe(note, isAlone) {
    const { passage } = this.scoreView;
    const { link } = note;
    if (!link || !isAlone) return passage.describeNote(note);
    const partner = passage.getPartner(note);
    const describeInLowerCase = (other) =>
      passage.describeNote(other).replace(/^./, (letter) => letter.toLowerCase());
    const state = isSilent(link)
      ? link.is_unison
        ? "struck with another voice"
        : "tied over"
      : `${KIND_DESCRIPTIONS[link.kind]}${partner ? ` ${describeInLowerCase(partner)}` : ""}`;
    const details = [
      link.is_corrected
        ? "Corrected."
        : link.confidence > 0 && `Confidence ${Math.floor(link.confidence * 100)}%.`,
      link.doubt && `Doubtful: ${link.doubt}.`,
      !note.isScore &&
        this.isDisputed(note) &&
        `The other alignment has ${note.overlayNote?.id ?? "no match"}.`,
    ];
    return [`${passage.describeNote(note)}: ${state}.`, ...details.filter(Boolean)].join(" ");
  }
}
