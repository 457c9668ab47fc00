// A minimap of the whole piece, with the viewport and marked notes. A click scrolls to its time.

import { Canvas, trackDrag } from "./canvas.js";

export class Overview {
  /** {sec, colour} */
  marks = [];

  constructor(view, signal) {
    this.view = view;
    this.canvas = new Canvas("overview", (...args) => this.paint(...args), signal);
    this.element = this.canvas.element;
    this.element.title = "The whole piece. Click or drag to move through it.";
    view.onChange(() => this.canvas.redraw());
    const centreOnPointer = (event) => {
      const fraction = this.canvas.getPoint(event).x / this.element.clientWidth;
      view.centreOn(view.firstSec + fraction * (view.lastSec - view.firstSec));
    };
    this.element.onpointerdown = (event) => {
      centreOnPointer(event);
      trackDrag(event, centreOnPointer);
    };
  }

  paint(context, width, height) {
    const { firstSec, lastSec, startSec, endSec } = this.view;
    const toX = (sec) => ((sec - firstSec) / (lastSec - firstSec)) * width;
    for (const { sec, colour } of this.marks) {
      this.canvas.setColour(colour, 0.75);
      context.fillRect(toX(sec), 3, 1.5, height - 6);
    }
    const viewRectangle = [
      toX(startSec),
      0.5,
      Math.max(toX(endSec) - toX(startSec), 3),
      height - 1,
    ];
    this.canvas.setColour("selected", 0.2);
    context.fillRect(...viewRectangle);
    this.canvas.setColour("selected");
    context.strokeRect(...viewRectangle);
  }
}
