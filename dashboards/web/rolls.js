// The component of `rolls.show_rolls`: performances to look at and to hear.

import { Controls, createSpeedSelect, createZoomButtons } from "./controls.js";
import { createDiv, createElement, formatPitch, toRows } from "./dom.js";
import { Overview } from "./overview.js";
import { parsePlayedNotes } from "./passage.js";
import { PianoRoll } from "./piano-roll.js";
import { Player } from "./player.js";
import { Viewport } from "./viewport.js";

const LANE_PX = 190;

export default class Rolls {
  abortController = new AbortController();

  constructor(root, data) {
    const { signal } = this.abortController;
    const lanes = data.lanes.map(({ title, played, pedal }) => ({
      title,
      notes: parsePlayedNotes(played),
      pedal: toRows(pedal),
    }));
    const notes = lanes.flatMap((lane) => lane.notes);
    const firstSec = notes.reduce(
      (first, note) => Math.min(first, note.onset),
      notes[0]?.onset ?? 0,
    );
    const view = new Viewport(
      firstSec,
      notes.reduce((last, note) => Math.max(last, note.offset), firstSec + 1),
      15,
    );
    const [roll, player, controls] = [
      new PianoRoll(view, signal),
      new Player(view, signal),
      new Controls(root, signal),
    ];
    const readout = createDiv("faint");
    roll.element.style.height = `${LANE_PX * lanes.length + 40}px`;
    roll.bars = data.bars.map(([sec, label]) => ({ sec, label }));
    roll.beats = data.beats.map((sec) => ({ sec }));
    roll.getStyle = () => ({ colour: "plain" });
    roll.onHover = (note) => {
      readout.textContent = note
        ? `${formatPitch(note.pitch)} at ${note.onset.toFixed(2)} s, velocity ${note.velocity}`
        : "";
    };
    roll.setLanes(lanes);

    const clickCheckbox = createElement("input", { type: "checkbox", checked: data.click });
    const clicks = [...roll.beats, ...roll.bars.map(({ sec }) => ({ sec, isDownbeat: true }))];
    const play = (lane, fromSec) =>
      player.play(lane, { fromSec, clicks: clickCheckbox.checked ? clicks : [] });
    const buttons = lanes.map((lane) =>
      controls.createButton(
        lanes.length > 1 ? `▶ ${lane.title}` : "▶ Play",
        [],
        "Play from the left edge",
        () => play(lane, view.cursorSec ?? Math.max(view.startSec, firstSec)),
      ),
    );
    const stop = Object.assign(
      controls.createButton("■ Stop", [], "Stop", () => player.stop()),
      { disabled: true },
    );
    player.onChange = () => (stop.disabled = !player.isPlaying);
    const clickChoice = data.click
      ? createElement("label", {}, clickCheckbox, "Click on beats")
      : null;
    root.append(
      createDiv(
        "toolbar",
        ...buttons,
        stop,
        createSpeedSelect(player),
        clickChoice,
        createDiv("spacer"),
        readout,
        ...createZoomButtons(controls, view),
      ),
      createDiv("frame", roll.element, new Overview(view, signal).element),
    );
  }

  destroy() {
    this.abortController.abort();
  }
}
