// A score and a performance on one time axis, from `passages.get_passage`.
//
// Score notes get their times by interpolation between matches, so a correct link is vertical.

import { interpolate, formatPitch, findFloorIndex, toRows } from "./dom.js";

const GRACE_SEC = 0.07;

export function parsePlayedNotes(columns) {
  const { onset_sec: onset, offset_sec: offset, ...rest } = columns;
  return toRows({ onset, offset, ...rest });
}

export class Passage {
  constructor(data) {
    const { performance, score, knots } = data;
    Object.assign(this, { performance, score, knots });
    this.measures = toRows(data.measures);
    this.written = toRows(data.written);
    this.pedal = toRows(data.pedal);
    this.played = parsePlayedNotes(data.played);
    this.passes = toRows(data.passes);
    for (const pass of this.passes) {
      pass.measure = this.measures[pass.measure_index];
      pass.sec = this.toSec(pass.onset_tick);
      pass.label = `${pass.measure.bar}${pass.pass_number > 1 ? ` (${pass.pass_number}.)` : ""}`;
      (pass.measure.passes ??= []).push(pass);
    }
    this.scoreNotes = toRows(data.score_notes);
    for (const note of this.scoreNotes) {
      const written = this.written[note.written_index];
      const onset = this.toSec(note.onset_tick) - written.grace_order * GRACE_SEC;
      const offset = Math.max(
        this.toSec(note.onset_tick + written.duration_ticks) * !written.grace_order,
        onset + GRACE_SEC / 2,
      );
      Object.assign(note, { written, onset, offset, pitch: written.pitch, isScore: true });
      (written.passes ??= []).push(note);
    }
    this.firstSec = Math.min(knots.secs[0], this.played[0]?.onset ?? Infinity);
    this.lastSec = this.played.reduce(
      (last, note) => Math.max(last, note.offset),
      knots.secs.at(-1),
    );
    this.setLinks(data);
  }

  /** Give each note its `link`, and each score note its `ornaments`. */
  setLinks({ links, revision, layout }) {
    Object.assign(this, { revision, layout, links: toRows(links) });
    for (const note of this.played) note.link = null;
    for (const note of this.scoreNotes) Object.assign(note, { link: null, ornaments: [] });
    for (const link of this.links) {
      [link.score, link.played] = [this.scoreNotes[link.score], this.played[link.played]];
      link.note = link.kind === "ornament" ? link.played : (link.score ?? link.played);
      if (link.kind === "ornament") link.score?.ornaments.push(link.played);
      // A file may list a note both with a partner and without one. The match takes precedence.
      for (const note of [link.note, link.played])
        if (note && note.link?.kind !== "match") note.link = link;
    }
  }

  toSec(unfoldedTick) {
    return interpolate(this.knots.ticks, this.knots.secs, unfoldedTick);
  }

  findPassAt(sec) {
    return this.passes[findFloorIndex(this.passes, sec + 0.001, (pass) => pass.sec)];
  }

  /** Return the written measure and tick at the time `sec`. */
  findWrittenPosition(sec) {
    const { measure, onset_tick } = this.findPassAt(sec);
    const offsetTicks = interpolate(this.knots.secs, this.knots.ticks, sec) - onset_tick;
    return {
      measure,
      tick: measure.onset_tick + Math.max(0, Math.min(offsetTicks, measure.duration_ticks)),
    };
  }

  findMeasureAt(writtenTick) {
    return this.measures[
      findFloorIndex(this.measures, writtenTick, (measure) => measure.onset_tick)
    ];
  }

  /** Return every time at which `writtenTick` is played. */
  getPlayedTimes(writtenTick) {
    const measure = this.findMeasureAt(writtenTick);
    return (measure.passes ?? []).map((pass) =>
      this.toSec(pass.onset_tick + writtenTick - measure.onset_tick),
    );
  }

  formatPosition(writtenTick) {
    const { bar, onset_tick, start_in_bar_ticks, beat_type } = this.findMeasureAt(writtenTick);
    const beat =
      1 +
      ((writtenTick - onset_tick + start_in_bar_ticks) * beat_type) /
        4 /
        this.score.ticks_per_quarter;
    return `bar ${bar}, beat ${Number(beat.toFixed(2))}`;
  }

  getPartner(note) {
    return note.isScore ? note.link?.played : note.link?.score;
  }

  describeNote(note) {
    if (!note.isScore)
      return `Played ${formatPitch(note.pitch)} at ${note.onset.toFixed(2)} s, velocity ${note.velocity}`;
    const { step, alter, octave, onset_tick } = note.written;
    const spelling = step + (alter > 0 ? "♯" : "♭").repeat(Math.abs(alter)) + octave;
    return `Score ${spelling} in ${this.formatPosition(onset_tick)} (${note.id})`;
  }
}
