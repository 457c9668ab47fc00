// Streamlit calls this on every run of a page. It keeps one instance of the component alive.

const slots = new WeakMap();

export default function ({ data, parentElement, setStateValue }) {
  if (!slots.has(parentElement)) slots.set(parentElement, { queue: Promise.resolve() });
  const slot = slots.get(parentElement);
  slot.setStateValue = setStateValue;
  slot.queue = slot.queue
    .then(() => show(slot, parentElement, data))
    .catch((error) => {
      parentElement.append(`This view failed: ${error.message}`);
      console.error(error);
    });
  return () => slot.queue.then(() => clear(slot));
}

async function show(slot, parent, { base, module, styles, json }) {
  dispatchEvent(new Event("corpus-restyle")); // A change of theme calls this too.
  if (slot.instance && slot.json === json) return;
  slot.json = json;
  if (slot.instance?.update) return slot.instance.update(JSON.parse(json));
  clear(slot);
  const directoryUrl = `${location.origin}${base}/web`;
  const [{ default: Component }, ...sheets] = await Promise.all([
    import(`${directoryUrl}/${module}.js`),
    ...styles.map((name) => loadStyleSheet(`${directoryUrl}/${name}.css`)),
  ]);
  parent.adoptedStyleSheets = sheets;
  slot.root = parent.appendChild(document.createElement("div"));
  slot.instance = new Component(slot.root, JSON.parse(json), {
    call: (name, values) => call(`${base}/call/${name}`, values),
    setState: (value) => slot.setStateValue("state", value),
  });
}

function clear(slot) {
  slot.instance?.destroy?.();
  slot.root?.remove();
  slot.instance = null;
}

async function loadStyleSheet(url) {
  return new CSSStyleSheet().replace(await (await fetch(url)).text());
}

async function call(url, values = {}) {
  const request = { method: "POST", body: JSON.stringify(values) };
  const response = await fetch(url, request).catch(() => {
    throw new Error("The dashboard doesn't answer. Start it again with `corpus dashboard`.");
  });
  const body = await response.json().catch(() => ({
    error: "The dashboard failed. Its terminal has the details.",
  }));
  if (body.error) throw Object.assign(new Error(body.error), { kind: body.kind });
  return body.result;
}
