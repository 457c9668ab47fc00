// Draws keys, harmonies, cadences, phrases and respellings on an excerpt of the engraving.

import { createElement } from "./dom.js";

const CHARACTER_WIDTH_PX = 7;
export const ORIGINS = {
  person: "corrected by a person",
  imported: "imported",
  computed: "computed",
};

export function describeOrigin({ origin, source }) {
  return ORIGINS[origin] + (source && origin !== "person" ? ` (${source})` : "");
}

export function drawChips(excerpt, { passage, labels, selectedItem, onPick }) {
  const last = passage.measures[excerpt.end - 1];
  const [start, end] = [
    passage.measures[excerpt.first].onset_tick,
    last.onset_tick + last.duration_ticks,
  ];
  const chips = [];
  const occupiedUntilX = { harmony: -Infinity, signs: -Infinity };
  for (const label of labels) {
    const isPhrase = label.kind === "phrase";
    if (label.onset_tick >= end || (isPhrase ? label.end_tick : label.onset_tick) < start) continue;
    const text = isPhrase ? "" : label.kind === "key" ? `${label.label}:` : (label.label ?? "?");
    const chip = createElement(
      "button",
      {
        className: `chip ${label.kind} ${label.origin}`,
        title: `${label.kind} ${isPhrase ? "" : label.label}, ${describeOrigin(label)}`,
        ariaPressed: label === selectedItem,
        tabIndex: -1,
        onclick: () => onPick(label),
      },
      text,
    );
    let x = label.onset_tick < start ? 0 : excerpt.toX(label.onset_tick);
    if (isPhrase) {
      chip.classList.toggle("continued", label.onset_tick < start);
      chip.classList.toggle("continues", label.end_tick >= end);
      chip.style.width = `${Math.max((label.end_tick >= end ? excerpt.width : excerpt.toX(label.end_tick) - 2) - x, 8)}px`;
    } else if (label.kind !== "harmony") {
      x = Math.max(x, occupiedUntilX.signs);
      occupiedUntilX.signs = x + text.length * CHARACTER_WIDTH_PX + 14;
    } else if (x < occupiedUntilX.harmony) chip.classList.add("lower");
    else occupiedUntilX.harmony = x + text.length * CHARACTER_WIDTH_PX + 8;
    chip.style.left = `${x}px`;
    chips.push(chip);
  }
  for (const { note, x, y } of excerpt.heads) {
    const { spelling, spelling_origin: origin } = note.annotation ?? {};
    if (!origin || (origin !== "person" && spelling === formatSpelling(note))) continue;
    chips.push(
      createElement(
        "span",
        { className: `chip spelling ${origin}`, style: `left: ${x}px; top: ${y}px` },
        spelling,
      ),
    );
  }
  excerpt.layer.replaceChildren(...chips);
}

export function formatSpelling({ step, alter, octave }) {
  return step + (alter > 0 ? "#" : "b").repeat(Math.abs(alter)) + octave;
}
