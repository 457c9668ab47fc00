// Plays a recording, or notes with a small synthesised piano, and moves a viewport's cursor along.

import { findFloorIndex } from "./dom.js";

const LOOKAHEAD_SEC = 1.2; // A tab in the background gets one timer call a second.
const LEAD_IN_SEC = 0.08;
export const CLIP_SEC = 4;
const HALF_PEDAL = 0.5;
const PARTIALS = [0, 1, 0.55, 0.3, 0.22, 0.11, 0.08, 0.04, 0.03];

let audio = null;

export class Player {
  speed = 1;
  onChange = () => {};

  constructor(view, signal) {
    this.view = view;
    signal.addEventListener("abort", () => this.stop());
  }

  get isPlaying() {
    return Boolean(this.output);
  }

  /** Play a lane of the piano roll. `clicks` are {sec, isDownbeat}.
   *
   * A recording's lane has `clip(startSec)`, which returns a promise of an AudioBuffer or null.
   */
  play({ notes, pedal = [], clip }, { fromSec, toSec = this.view.lastSec, clicks = [] }) {
    this.stop();
    audio ??= new AudioContext();
    audio.resume();
    const output = (this.output = new GainNode(audio, { gain: 0.5 }));
    output.connect(new DynamicsCompressorNode(audio)).connect(audio.destination);
    const wave = new PeriodicWave(audio, { imag: PARTIALS });
    const [startTime, speed] = [audio.currentTime + LEAD_IN_SEC, this.speed];
    const toAudioTime = (sec) => startTime + (sec - fromSec) / speed;
    const getCurrentSec = () => fromSec + (audio.currentTime - startTime) * speed;
    const clips = Array.from(
      { length: clip ? Math.ceil((toSec - fromSec) / CLIP_SEC) : 0 },
      (_, index) => fromSec + index * CLIP_SEC,
    );
    const pending = [
      ...clips.map((sec) => [
        Math.max(sec - CLIP_SEC / 2, fromSec),
        async () => scheduleClip(output, await clip(sec), toAudioTime(sec), speed),
      ]),
      ...notes.map((note) => [
        note.onset,
        () =>
          scheduleNote(
            output,
            wave,
            note,
            toAudioTime(note.onset),
            toAudioTime(getReleaseSec(note, pedal)),
          ),
      ]),
      ...clicks.map(({ sec, isDownbeat }) => [
        sec,
        () => scheduleClick(output, toAudioTime(sec), isDownbeat),
      ]),
    ]
      .filter(([sec]) => sec >= fromSec && sec <= toSec)
      .sort((a, b) => b[0] - a[0]);

    const schedule = () => {
      while (pending.at(-1)?.[0] < getCurrentSec() + LOOKAHEAD_SEC * speed) pending.pop()[1]();
      if (getCurrentSec() > toSec + 0.3) this.stop();
    };
    const updateCursor = () => {
      if (this.output !== output) return;
      const { view } = this;
      view.cursorSec = Math.max(getCurrentSec() - (audio.outputLatency ?? 0) * speed, fromSec);
      if (view.cursorSec > view.middleSec && toSec > view.endSec) view.centreOn(view.cursorSec);
      else view.notifyListeners();
      requestAnimationFrame(updateCursor);
    };
    this.timer = setInterval(schedule, 100);
    schedule();
    updateCursor();
    this.onChange();
  }

  stop() {
    if (!this.output) return;
    const { output } = this;
    output.gain.setTargetAtTime(0, audio.currentTime, 0.04);
    setTimeout(() => output.disconnect(), 400);
    clearInterval(this.timer);
    this.output = this.view.cursorSec = null;
    this.view.notifyListeners();
    this.onChange();
  }
}

/** Return when the sound ends: at the key's release, or at the next release of the pedal. */
function getReleaseSec({ offset }, pedal) {
  let index = findFloorIndex(pedal, offset, (move) => move.time_sec);
  if (!(pedal[index]?.time_sec <= offset)) return offset;
  while (pedal[index]?.depth >= HALF_PEDAL) index++;
  return Math.min(Math.max(pedal[index]?.time_sec ?? Infinity, offset), offset + 8);
}

function scheduleNote(output, wave, { pitch, velocity }, start, end) {
  const frequency = 440 * 2 ** ((pitch - 69) / 12);
  const normalizedVelocity = (velocity || 64) / 127;
  const decaySec = 1.4 * 2 ** ((60 - pitch) / 30);
  const oscillator = new OscillatorNode(audio, { frequency, periodicWave: wave });
  const filter = new BiquadFilterNode(audio, {
    frequency: Math.min(frequency * (2 + 8 * normalizedVelocity) + 400, 16000),
    Q: 0,
  });
  const envelope = new GainNode(audio, { gain: 0 });
  filter.frequency.setTargetAtTime(Math.min(frequency * 2 + 200, 16000), start, decaySec / 2);
  envelope.gain
    .setValueAtTime(0, start)
    .linearRampToValueAtTime(0.6 * normalizedVelocity ** 1.8, start + 0.004);
  envelope.gain
    .setTargetAtTime(0, start + 0.005, decaySec)
    .setTargetAtTime(0, Math.max(end, start + 0.02), 0.04);
  oscillator.connect(filter).connect(envelope).connect(output);
  oscillator.start(start);
  oscillator.stop(Math.max(end, start) + 0.3);
}

/** A clip that arrives late loses its start, and so stays in time with the clicks. */
function scheduleClip(output, buffer, start, speed) {
  if (!buffer) return;
  const source = new AudioBufferSourceNode(audio, { buffer, playbackRate: speed });
  const startTime = Math.max(start, audio.currentTime + LEAD_IN_SEC / 2);
  source.connect(output);
  source.start(startTime, (startTime - start) * speed);
}

function scheduleClick(output, start, isDownbeat) {
  const oscillator = new OscillatorNode(audio, { frequency: isDownbeat ? 2000 : 1400 });
  const envelope = new GainNode(audio, { gain: 0.5 });
  envelope.gain.setTargetAtTime(0, start, 0.012);
  oscillator.connect(envelope).connect(output);
  oscillator.start(start);
  oscillator.stop(start + 0.1);
}
