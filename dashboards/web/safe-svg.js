// Verovio's SVG holds text from users' files, so only an allowlist of drawing elements is kept.

const ALLOWED_ELEMENTS = new Set(
  "svg g defs symbol use path rect circle ellipse line polygon polyline text tspan".split(" "),
);
const isSafe = ({ name, value }) =>
  name.endsWith("href") ? value.startsWith("#") : !/^(on|style$|color$)/i.test(name);

let hasFont = false;

export function parseEngraving(text) {
  const svg = new DOMParser().parseFromString(text, "image/svg+xml").documentElement;
  if (svg.localName !== "svg") throw new Error("These bars can't be engraved.");
  loadMusicFont(svg);
  for (const node of [svg, ...svg.querySelectorAll("*")]) {
    if (!ALLOWED_ELEMENTS.has(node.localName)) node.remove();
    for (const attribute of [...node.attributes])
      if (!isSafe(attribute)) node.removeAttributeNode(attribute);
  }
  return svg;
}

/** Tempo marks use a font that comes inside the SVG, and a shadow tree can't declare one. */
function loadMusicFont(svg) {
  const styles = [...svg.querySelectorAll("style")].map((style) => style.textContent).join("");
  const source = !hasFont && styles.match(/url\(data:[\w/;=,+-]+\)/);
  if (!source) return;
  document.fonts.add(new FontFace("Leipzig", source[0]));
  hasFont = true;
}
