// The notes of one performance that a rule covers, to see and to hear.

import { createDiv, createElement, createLegend } from "./dom.js";
import { ScoreView } from "./score-view.js";

const COLOURS = { hit: "green", miss: "red", neutral: "orange" };
const OUTCOME_DESCRIPTIONS = {
  hit: "a hit, played as the rule says",
  miss: "a miss, played the other way",
  neutral: "covered, but played neither way",
};
const POST_ROLL_SEC = 1.5;

export default class RuleNotes {
  constructor(root, { performance, outcomes }, host) {
    const scoreView = (this.scoreView = new ScoreView(root, host));
    this.outcomes = new Map(Object.entries(outcomes));
    root.style.cssText = "--roll-height: clamp(130px, 100vh - 590px, 400px)";
    Object.assign(scoreView, {
      showsScoreRoll: false,
      getStyle: (note) => ({ colour: COLOURS[this.getOutcome(note)] ?? "plain" }),
      describe: (note) =>
        [scoreView.passage.describeNote(note), OUTCOME_DESCRIPTIONS[this.getOutcome(note)]]
          .filter(Boolean)
          .join(": "),
    });
    const { controls } = scoreView;
    this.playCheckbox = createElement("input", { type: "checkbox" });
    const toolbar = createDiv(
      "toolbar",
      controls.createButton("Next hit", ["h"], "Go to the next hit", () => this.visit("hit", 1)),
      controls.createButton("Next miss", ["m"], "Go to the next miss", () => this.visit("miss", 1)),
      createElement("label", {}, this.playCheckbox, "Play each"),
      createDiv("spacer"),
      ...scoreView.createTransportControls(),
    );
    controls.bindKeys(["Shift+h"], "The hit before", () => this.visit("hit", -1));
    controls.bindKeys(["Shift+m"], "The miss before", () => this.visit("miss", -1));
    const key = createLegend({ green: "hit", red: "miss", orange: "neither" });
    root.append(
      toolbar,
      controls.help,
      scoreView.frame,
      createDiv("status", scoreView.readout, scoreView.message, key),
    );
    scoreView.start(async () => {
      await scoreView.load({ performance });
      if (scoreView.abortController.signal.aborted) return;
      const covered = scoreView.passage.scoreNotes.filter((note) => this.getOutcome(note));
      scoreView.overview.marks = covered.map((note) => ({
        sec: note.onset,
        colour: COLOURS[this.getOutcome(note)],
      }));
      scoreView.selectAndReveal(
        covered.find((note) => this.getOutcome(note) === "hit") ?? covered[0],
      );
    });
  }

  destroy() {
    this.scoreView.destroy();
  }

  getOutcome(note) {
    return this.outcomes.get(
      (note.isScore ? note : note.link?.kind === "match" && note.link.score)?.id,
    );
  }

  visit(outcome, direction) {
    const { scoreView } = this;
    const notes = scoreView.passage.scoreNotes.filter((note) => this.getOutcome(note) === outcome);
    scoreView.showMessage(notes.length ? "" : `This performance has no ${outcome}.`);
    if (!notes.length) return;
    scoreView.player.stop();
    scoreView.selectNextOf(notes, direction);
    if (this.playCheckbox.checked)
      scoreView.togglePlay(undefined, scoreView.selection.focus.offset + POST_ROLL_SEC);
  }
}
