// The visible time range and the playback cursor, which the parts of a component share.

import { trackDrag } from "./canvas.js";
import { clamp } from "./dom.js";

const MIN_SPAN_SEC = 0.5;

export class Viewport {
  constructor(firstSec, lastSec, spanSec = 10) {
    Object.assign(this, { firstSec, lastSec, cursorSec: null, listeners: [] });
    this.set(-Infinity, spanSec);
  }

  get endSec() {
    return this.startSec + this.spanSec;
  }

  get middleSec() {
    return this.startSec + this.spanSec / 2;
  }

  onChange(listener) {
    this.listeners.push(listener);
  }

  notifyListeners() {
    for (const listener of this.listeners) listener();
  }

  set(startSec, spanSec = this.spanSec) {
    this.spanSec = clamp(spanSec, MIN_SPAN_SEC, (this.lastSec - this.firstSec) * 1.1 + 1);
    const margin = this.spanSec * 0.05;
    this.startSec = clamp(startSec, this.firstSec - margin, this.lastSec + margin - this.spanSec);
    this.notifyListeners();
  }

  centreOn(sec) {
    this.set(sec - this.spanSec / 2);
  }

  /** Move only if `sec` is out of view or close to an edge. */
  reveal(sec) {
    if (Math.abs(sec - this.middleSec) > this.spanSec * 0.35) this.centreOn(sec);
  }

  zoom(factor, aroundSec = this.middleSec) {
    const spanSec = Math.max(this.spanSec * factor, MIN_SPAN_SEC);
    this.set(aroundSec - ((aroundSec - this.startSec) * spanSec) / this.spanSec, spanSec);
  }

  /** Sideways or with Shift the wheel pans; with Ctrl, or as a pinch, it zooms. */
  bindWheel(target) {
    const handleWheel = (event) => {
      const box = target.getBoundingClientRect();
      const horizontalDelta = event.shiftKey ? event.deltaX || event.deltaY : event.deltaX;
      if (event.ctrlKey || event.metaKey) {
        const sec = this.startSec + ((event.clientX - box.left) / box.width) * this.spanSec;
        this.zoom(Math.exp(clamp(event.deltaY, -30, 30) / 120), sec);
      } else if (event.shiftKey || Math.abs(horizontalDelta) > Math.abs(event.deltaY)) {
        this.set(this.startSec + (horizontalDelta / box.width) * this.spanSec);
      } else return;
      event.preventDefault();
    };
    target.addEventListener("wheel", handleWheel, { passive: false });
  }

  /** Pan while the pointer is down. If it never moves, that was a click. */
  startPan(event, widthPx, onClick) {
    const startSec = this.startSec;
    const move = (next) =>
      this.set(startSec - ((next.clientX - event.clientX) / widthPx) * this.spanSec);
    trackDrag(event, move, (last, hasMoved) => hasMoved || onClick(last));
  }
}
