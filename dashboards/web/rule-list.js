// A model's rules as sentences. The one that is clicked becomes the component's state.

import { createDiv, createElement } from "./dom.js";

export default class RuleList {
  constructor(root, data, host) {
    Object.assign(this, { root, host });
    root.className = "rules";
    this.update(data);
  }

  update({ rules, selected }) {
    const content = JSON.stringify(rules);
    if (content !== this.content)
      this.root.replaceChildren(...rules.map((rule) => this.createCard(rule)));
    this.content = content;
    this.markSelected(selected);
  }

  markSelected(selected) {
    for (const card of this.root.children) card.ariaPressed = card.value === selected;
  }

  createCard({ rule, sentence, coverage, precision }) {
    const onclick = () => {
      this.markSelected(rule);
      this.host.setState(rule);
    };
    const metrics = createDiv(
      "metrics",
      createElement("b", {}, rule),
      createMeter("coverage", coverage),
      createMeter("precision", precision),
    );
    return createElement(
      "button",
      { type: "button", value: rule, onclick },
      createDiv("", sentence),
      metrics,
    );
  }
}

function createMeter(name, fraction) {
  const text = fraction === null ? "–" : `${(100 * fraction).toFixed(fraction < 0.1 ? 1 : 0)}%`;
  return createElement("span", { style: `--fraction: ${100 * fraction}%` }, `${name} ${text}`);
}
