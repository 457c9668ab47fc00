// DOM and array functions. Text only ever enters the page as text nodes.

export function createElement(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child != null));
  return node;
}

export const createDiv = (className, ...children) =>
  createElement("div", { className }, ...children);

/** Turn columns, as Python sends them, into a list of objects, each with its `index`. */
export function toRows(columns) {
  const names = Object.keys(columns);
  return columns[names[0]].map((_, index) => {
    const row = { index };
    for (const name of names) row[name] = columns[name][index];
    return row;
  });
}

export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

/** Return the index of the last item whose `key` is at most `value`, or 0. */
export function findFloorIndex(items, value, key = (item) => item) {
  let [low, high] = [0, items.length - 1];
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (key(items[middle]) <= value) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** Return the piecewise linear function at `x`, extrapolating past the ends of ascending `xs`. */
export function interpolate(xs, ys, x) {
  if (xs.length < 2) return ys[0];
  const index = Math.min(findFloorIndex(xs, x), xs.length - 2);
  return (
    ys[index] + ((ys[index + 1] - ys[index]) * (x - xs[index])) / (xs[index + 1] - xs[index] || 1)
  );
}

export function minBy(items, cost) {
  return items.reduce((best, item) => (!best || cost(item) < cost(best) ? item : best), null);
}

const PITCH_NAMES = ["C", "C♯", "D", "E♭", "E", "F", "F♯", "G", "A♭", "A", "B♭", "B"];
export const formatPitch = (pitch) => PITCH_NAMES[pitch % 12] + (Math.floor(pitch / 12) - 1);

export function createLegend(entries) {
  const createSwatch = (colour) => createElement("i", { style: `background: var(--${colour})` });
  return createDiv(
    "legend",
    ...Object.entries(entries).map(([colour, text]) =>
      createElement("span", {}, createSwatch(colour), text),
    ),
  );
}
