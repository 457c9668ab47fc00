"""Viewing and correcting stored beats, with the notes, audio excerpts and curves beside them."""

from collections.abc import Sequence
from functools import lru_cache
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from corpus.formats.audio import AudioExcerptReader
from corpus.formats.time_labels import BEAT, DOWNBEAT
from corpus.music.columns import Floats
from corpus.music.curves import compute_beat_period
from corpus.music.performance import Performance
from corpus.music.score import Measures
from corpus.store import Store
from corpus.store.tables.catalogue import find_performance
from corpus.store.tables.extraction import AUDIO, fetch_beat_curve
from corpus.store.tables.items import list_audio_performances
from corpus.store.tables.labels import Label, LabelOwner
from corpus.store.tables.notes import load_recording, load_score
from corpus.store.tables.sources import StoredFile, list_files, load_files
from corpus.workflows.curation.editing import EditResult, check_not_stale, get_edit_scope, open_edit
from corpus.workflows.curation.labels import LabelEdit, find_time_key

_TOLERANCE_SEC = 0.001
_DECIBELS_PER_DECADE = 40  # Of velocity, in General MIDI.
_MIDDLE_VELOCITY = 64


def load_performance(store: Store, performance: str) -> Performance:
    """Return the notes and pedals of the stored `performance`."""
    with store.read() as session:
        return load_recording(session, find_performance(session, performance).recording_id)


def load_beats(store: Store, performance: str) -> tuple[pa.Table, int]:
    """Return the performance's rows of `beat_curves`, and the store's last revision."""
    with store.read() as session:
        row = find_performance(session, performance)
        return fetch_beat_curve(session, row.performance_id), session.get_last_revision()


def change_beats(
    store: Store,
    performance: str,
    removed_sec: Sequence[float],
    added: Sequence[tuple[float, bool]],
    *,
    seen: int | None = None,
) -> EditResult:
    """Remove beats and add (time, is_downbeat) beats in one revision, and return that.

    If as many are added as removed, each added beat inherits a removed beat's score position.
    """
    with open_edit(store) as revision:
        row = find_performance(revision, performance)
        check_not_stale(revision, get_edit_scope(row), seen)
        edit = LabelEdit(
            revision, LabelOwner.for_performance(row.performance_id), row.performance, BEAT
        )
        quarters = [
            edit.pop_label(sec, None, _TOLERANCE_SEC)[1].value for sec in sorted(removed_sec)
        ]
        if len(quarters) != len(added):
            quarters = [None] * len(added)
        for (sec, is_downbeat), quarter in zip(sorted(added), quarters, strict=True):
            label = Label(None, DOWNBEAT if is_downbeat else BEAT, quarter)
            edit.put_label(find_time_key(edit.labels, BEAT, sec), label)
        verb = "Change" if added and removed_sec else "Add" if added else "Remove"
        return edit.save(f"{verb} {len(added) or len(removed_sec)} beat(s)")


def find_audio_file(store: Store, performance: str) -> StoredFile | None:
    """Return the audio file of `performance`, or None if it has notes instead."""
    with store.read() as session:
        row = find_performance(session, performance)
        files = [] if row.note_count else list_files(session, [row.dataset])
    return next((f for f in files if (f.performance, f.role) == (row.performance, AUDIO)), None)


@lru_cache(maxsize=1)
def open_stored_audio(path: Path, file: StoredFile) -> AudioExcerptReader:
    """Return a reader of excerpts. It is cached by `file`, so editing beats does not reload it."""
    with Store(path).read() as session:
        return AudioExcerptReader(BytesIO(next(load_files(session, [file]))[1]))


def compute_peaks(
    sound: AudioExcerptReader, start_sec: float, length_sec: float, count: int
) -> Floats:
    """Return the greatest amplitude in each of `count` equal parts, up to the recording's end."""
    samples = sound.read(start_sec, length_sec)
    first = (np.arange(count) * length_sec * sound.rate_hz / count).astype(np.int64)
    return np.maximum.reduceat(np.abs(samples), first[first < len(samples)]).astype(float)


def list_pieces_with_audio(store: Store) -> set[int | None]:
    """Return the ids of the pieces that have an audio performance."""
    with store.read() as session:
        return {row.piece_id for row in list_audio_performances(session)}


def add_audio_curves(
    store: Store, piece_id: int, by_bar: bool, curves: pd.DataFrame
) -> pd.DataFrame:
    """Return `curves` plus the tempo and loudness of the piece's score-aligned recordings.

    A recording's level is arbitrary, so its loudness is scaled to the mean of `curves`.
    """
    level = curves["loudness"].mean() if len(curves) else _MIDDLE_VELOCITY
    parts = [curves] if len(curves) else []
    with store.read() as session:
        for row in (row for row in list_audio_performances(session) if row.piece_id == piece_id):
            beats = fetch_beat_curve(session, row.performance_id).to_pandas()
            beats = beats.dropna(subset=["onset_quarter", "bar"])
            if row.score_id and len(beats) > 1:
                audio_curves = _compute_curves(
                    beats, load_score(session, row.score_id).measures, by_bar
                )
                audio_curves["loudness"] *= level / audio_curves["loudness"].mean()
                parts.append(audio_curves.assign(performance=row.performance, articulation=np.nan))
    return pd.concat(parts, ignore_index=True) if parts else curves


def _compute_curves(beats: pd.DataFrame, measures: Measures, by_bar: bool) -> pd.DataFrame:
    lengths = dict(zip(measures.bar, 4 * measures.beats / measures.beat_type, strict=True))
    quarter, bar_quarters = beats["onset_quarter"], beats["bar"].map(lengths)
    downbeat = quarter.where(beats["is_downbeat"]).ffill().bfill().fillna(0)
    has_tempo = beats["tempo_qpm"].notna()
    steps = pd.DataFrame(
        {
            "bar": (beats["bar"] + (quarter - downbeat) / bar_quarters % 1).round(4),
            "quarters": -quarter.diff(-1).where(has_tempo),
            "sec": -beats["time_sec"].diff(-1).where(has_tempo),
            "loudness": 10 ** (beats["loudness_db"] / _DECIBELS_PER_DECADE),
        }
    )
    if by_bar:
        is_new = beats["is_downbeat"] | (beats["bar"].diff() != 0)
        aggregations = {"bar": "first", "quarters": "sum", "sec": "sum", "loudness": "mean"}
        steps = steps.groupby(is_new.cumsum()).agg(aggregations)
        if not measures.start_in_bar_ticks[0]:  # The first bar may open with a rest.
            steps.loc[steps.index[0], "bar"] = beats["bar"].iloc[0]
    tempo = 60 / compute_beat_period(steps["sec"].to_numpy(), steps["quarters"].to_numpy())
    return steps[["bar", "loudness"]].assign(tempo=tempo, time=steps.groupby("bar").cumcount() + 1)
