// Toolbar buttons and keyboard shortcuts.

import { createDiv, createElement } from "./dom.js";

const KEY_NAMES = {
  " ": "Space",
  ArrowLeft: "←",
  ArrowRight: "→",
  ArrowUp: "↑",
  ArrowDown: "↓",
  Escape: "Esc",
};

export class Controls {
  actions = new Map();
  help = createElement("dl", { className: "help", hidden: true });
  isReady = () => true;

  /** Keys work anywhere on the page, unless they are being typed into a field. */
  constructor(root, signal) {
    const handleKeyDown = (event) => {
      const [target] = event.composedPath();
      const isField = target.closest?.(
        "input, textarea, select, [role=dialog], [role=listbox], .stDataFrame",
      );
      const pressesButton =
        target.closest?.("button, a, summary") && [" ", "Enter"].includes(event.key);
      const action = this.actions.get(getShortcut(event));
      if (!action || isField || pressesButton || !root.offsetParent) return;
      event.preventDefault();
      event.stopImmediatePropagation(); // Streamlit has keys of its own.
      if (this.isReady()) action(event);
    };
    addEventListener("keydown", handleKeyDown, { capture: true, signal });
    // A click moves the focus to `root`, so that no field or button intercepts shortcuts.
    root.tabIndex = -1;
    root.addEventListener("pointerup", (event) => {
      if (!event.target.closest("input, select, label")) root.focus({ preventScroll: true });
    });
    root.addEventListener(
      "change",
      ({ target }) =>
        target.matches("select, [type=checkbox]") && root.focus({ preventScroll: true }),
    );
  }

  /** Bind keys, such as "l", "Shift+n" or "Ctrl+z", and list them in the help. */
  bindKeys(keys, text, action) {
    for (const shortcut of keys) this.actions.set(shortcut, action);
    if (text) this.addHelp(keys.map(formatShortcut).join(", "), text);
  }

  addHelp(gesture, text) {
    this.help.append(
      createDiv("", createElement("dt", {}, gesture), createElement("dd", {}, text)),
    );
  }

  createButton(label, keys, text, action) {
    this.bindKeys(keys, keys.length ? text : "", action);
    const hint =
      keys[0]?.length === 1 && keys[0] !== label
        ? createElement("kbd", { ariaHidden: true }, formatShortcut(keys[0]))
        : null;
    const title = keys.length ? `${text} (${formatShortcut(keys[0])})` : text;
    return createElement(
      "button",
      { type: "button", title, onclick: (event) => this.isReady() && action(event) },
      createElement("span", {}, label),
      hint,
    );
  }

  createHelpButton() {
    const button = this.createButton("Keys", ["?"], "Show or hide this list", () => {
      this.help.hidden = !this.help.hidden;
      button.ariaPressed = !this.help.hidden;
    });
    return button;
  }
}

export function createSelect(label, options, onChange) {
  const items = Object.entries(options).map(([value, text]) =>
    createElement("option", { value }, text),
  );
  const select = createElement(
    "select",
    { ariaLabel: label, title: label, onchange: () => onChange(select.value) },
    ...items,
  );
  return select;
}

export function createSpeedSelect(player) {
  const speeds = { "1.0": "1×", 0.75: "¾×", 0.5: "½×" };
  return createSelect("Playing speed", speeds, (speed) => (player.speed = Number(speed)));
}

export function createZoomButtons(controls, view, aroundSec = () => undefined) {
  controls.bindKeys(["PageDown"], "Move on", () => view.set(view.startSec + view.spanSec * 0.8));
  controls.bindKeys(["PageUp"], "Move back", () => view.set(view.startSec - view.spanSec * 0.8));
  controls.addHelp("Drag, Shift+wheel", "Pan");
  controls.addHelp("Ctrl+wheel, pinch", "Zoom");
  return [
    controls.createButton("−", ["-"], "Zoom out", () => view.zoom(1.4, aroundSec())),
    controls.createButton("+", ["+", "="], "Zoom in", () => view.zoom(1 / 1.4, aroundSec())),
  ].map((button) => (button.querySelector("kbd")?.remove(), button));
}

function getShortcut({ key, ctrlKey, metaKey, shiftKey, altKey }) {
  const isSymbol = key.length === 1 && key.toLowerCase() === key.toUpperCase();
  if (isSymbol && altKey) return key; // Many keyboards need Alt or AltGr for a bracket.
  const modifiers = [
    (ctrlKey || metaKey) && "Ctrl",
    altKey && "Alt",
    shiftKey && !isSymbol && "Shift",
  ];
  return [...modifiers.filter(Boolean), key.length === 1 ? key.toLowerCase() : key].join("+");
}

function formatShortcut(keys) {
  return keys.replace(/(Arrow\w+|Escape| |\b[a-z])$/, (key) => KEY_NAMES[key] ?? key.toUpperCase());
}
