// The selected notes, and moving among notes by keyboard.

import { minBy } from "./dom.js";

const CHORD_SEC = 0.035;

export class Selection {
  notes = [];
  onChange = () => {};

  /** The note that was selected last. */
  get focus() {
    return this.notes.at(-1);
  }

  get score() {
    return this.notes.filter((note) => note.isScore);
  }

  get played() {
    return this.notes.filter((note) => !note.isScore);
  }

  has(note) {
    return this.notes.includes(note);
  }

  set(notes) {
    this.notes = [...new Set(notes.filter(Boolean))];
    this.onChange();
  }

  toggle(note) {
    this.set(this.has(note) ? this.notes.filter((other) => other !== note) : [...this.notes, note]);
  }
}

/** Return the note of the next chord in `direction`, 1 or -1, that is nearest in pitch. */
export function findAdjacentNote(note, direction) {
  const getOffsetSec = (other) => (other.onset - note.onset) * direction;
  const later = note.lane.notes.filter((other) => getOffsetSec(other) > CHORD_SEC);
  const next = minBy(later, getOffsetSec);
  const chord = later.filter((other) => getOffsetSec(other) <= getOffsetSec(next) + CHORD_SEC);
  return minBy(chord, (other) => Math.abs(other.pitch - note.pitch));
}

/** Return the next note up or down in the same chord. Unisons come one after the other. */
export function findChordNeighbour(note, direction) {
  const chord = note.lane.notes.filter((other) => Math.abs(other.onset - note.onset) <= CHORD_SEC);
  chord.sort((a, b) => a.pitch - b.pitch || a.index - b.index);
  return chord[chord.indexOf(note) + direction];
}
