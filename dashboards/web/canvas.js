// A canvas that fills its box at device resolution, follows the theme, and paints at most once a frame.

import { createElement } from "./dom.js";

export class Canvas {
  /** `paint(context, width, height)` draws everything. `signal` removes the listeners. */
  constructor(className, paint, signal) {
    this.element = createElement("canvas", { className });
    this.paint = paint;
    this.colours = new Map();
    const observer = new ResizeObserver(() => this.redraw());
    observer.observe(this.element);
    signal.addEventListener("abort", () => observer.disconnect());
    const restyle = () => {
      this.colours.clear();
      this.redraw();
    };
    addEventListener("corpus-restyle", restyle, { signal });
  }

  /** Return the colour `--name` of base.css. */
  getColour(name) {
    if (!this.colours.has(name)) {
      this.colours.set(name, getComputedStyle(this.element).getPropertyValue(`--${name}`));
    }
    return this.colours.get(name);
  }

  setColour(name, alpha = 1) {
    const context = this.element.getContext("2d");
    context.fillStyle = context.strokeStyle = this.getColour(name);
    context.globalAlpha = alpha;
  }

  getPoint(event) {
    const box = this.element.getBoundingClientRect();
    return { x: event.clientX - box.left, y: event.clientY - box.top };
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      const { clientWidth: width, clientHeight: height } = this.element;
      if (!width) return;
      const size = {
        width: Math.round(width * devicePixelRatio),
        height: Math.round(height * devicePixelRatio),
      };
      if (size.width !== this.element.width || size.height !== this.element.height)
        Object.assign(this.element, size);
      const context = this.element.getContext("2d");
      context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
      context.clearRect(0, 0, width, height);
      context.font = `11px ${this.getColour("st-font")}`;
      this.paint(context, width, height);
    });
  }
}

/** Track a pressed pointer. `move` and `end` get the event; `end` also gets whether it moved. */
export function trackDrag(event, move, end = () => {}) {
  const controller = new AbortController();
  let hasMoved = false;
  const handleMove = (next) => {
    hasMoved ||= Math.hypot(next.clientX - event.clientX, next.clientY - event.clientY) > 4;
    if (hasMoved) move(next);
  };
  const handleRelease = (last) => {
    controller.abort();
    end(last, hasMoved);
  };
  addEventListener("pointermove", handleMove, { signal: controller.signal });
  addEventListener("pointerup", handleRelease, { signal: controller.signal });
  addEventListener("pointercancel", () => controller.abort(), { signal: controller.signal });
}
