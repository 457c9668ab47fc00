// A recording's waveform in place of a piano roll. Only what is seen or heard is fetched.

import { PianoRoll } from "./piano-roll.js";
import { CLIP_SEC } from "./player.js";

const TILE_SEC = 20;
const PEAKS_PER_SEC = 250;
const TILE_PEAKS = TILE_SEC * PEAKS_PER_SEC;
const CONTRAST = 0.7; // Under 1, so that soft attacks show beside loud ones.
const CLOCK_STEPS_SEC = [0.1, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800];

export class Recording {
  /** `call` reaches the page's endpoints. */
  constructor(call, onError) {
    Object.assign(this, { call, onError });
  }

  /** Return a promise of a clip. The last one is cached, so that playback can prefetch it. */
  clip(startSec) {
    if (this.last?.startSec !== startSec)
      this.last = { startSec, buffer: this.fetchClip(startSec) };
    return this.last.buffer;
  }

  async fetchClip(start_sec) {
    const span = { start_sec, length_sec: CLIP_SEC };
    const response = await this.call("get_audio_clip", span).catch(this.onError);
    if (!response?.samples) return null;
    const bytes = atob(response.samples);
    const buffer = new AudioBuffer({ length: bytes.length / 2, sampleRate: response.rate_hz });
    const samples = buffer.getChannelData(0);
    for (let index = 0; index < samples.length; index++)
      samples[index] =
        ((bytes.charCodeAt(2 * index + 1) << 24) | (bytes.charCodeAt(2 * index) << 16)) / 2 ** 31;
    return buffer;
  }

  fetchPeaks(tile) {
    const span = { start_sec: tile * TILE_SEC, length_sec: TILE_SEC, count: TILE_PEAKS };
    return this.call("get_audio_peaks", span).catch((error) => (this.onError(error), []));
  }
}

export class Waveform extends PianoRoll {
  tiles = [];
  maxPeak = 1e-4;

  constructor(view, signal, recording) {
    super(view, signal);
    Object.assign(this, { signal, recording });
  }

  /** Fetch one tile at a time, so that scrolling leaves no obsolete requests. */
  async fetchNext() {
    const { startSec, endSec, lastSec } = this.view;
    const last = Math.floor(Math.min(endSec + TILE_SEC / 2, lastSec) / TILE_SEC);
    let tile = Math.floor(Math.max(startSec, 0) / TILE_SEC);
    while (this.tiles[tile]) tile++;
    this.element.ariaBusy = tile <= last;
    if (tile > last || this.isFetching || this.signal.aborted) return;
    this.isFetching = true;
    this.tiles[tile] = Float32Array.from(await this.recording.fetchPeaks(tile));
    this.maxPeak = Math.max(this.maxPeak, ...this.tiles[tile]);
    this.isFetching = false;
    this.canvas.redraw();
  }

  getPeakBetween(fromSec, toSec) {
    let [peak, index] = [0, Math.floor(fromSec * PEAKS_PER_SEC)];
    const end = Math.max(Math.floor(toSec * PEAKS_PER_SEC), index + 1);
    for (index = Math.max(index, 0); index < end; index++)
      peak = Math.max(peak, this.tiles[Math.floor(index / TILE_PEAKS)]?.[index % TILE_PEAKS] ?? 0);
    return peak;
  }

  paint(context, width, height) {
    this.updateLayout(width, height);
    this.fetchNext();
    const [lane] = this.lanes;
    this.canvas.setColour("ink", 0.025);
    context.fillRect(0, lane.top, width, lane.height);
    this.canvas.setColour("plain", 0.75);
    for (let x = 0; x < width; x++) {
      const fraction = this.getPeakBetween(this.toSec(x), this.toSec(x + 1)) / this.maxPeak;
      const barHeight = 0.9 * lane.height * fraction ** CONTRAST;
      context.fillRect(x, lane.top + (lane.height - barHeight) / 2, 1, barHeight);
    }
    this.paintGrid(context, height);
    this.paintClock(context, height);
    this.paintCursor(context, height);
  }

  paintClock(context, height) {
    const { startSec, endSec, spanSec, lastSec } = this.view;
    const step = CLOCK_STEPS_SEC.find((sec) => sec >= spanSec / 10);
    const end = Math.min(endSec, lastSec);
    for (let count = Math.ceil(Math.max(startSec, 0) / step); count * step <= end; count++) {
      const sec = count * step;
      const rest = (sec % 60).toFixed(step < 1 ? 1 : 0).padStart(step < 1 ? 4 : 2, "0");
      this.paintTag(context, `${Math.floor(sec / 60)}:${rest}`, this.toX(sec) + 3, height - 4);
    }
  }
}
