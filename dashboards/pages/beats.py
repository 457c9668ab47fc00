"""The Beats page: beats over the piano roll or the waveform, to hear and to correct."""

from base64 import b64encode
from typing import Any

import numpy as np

from corpus.dashboards import text, widgets
from corpus.dashboards.component import endpoint, mount
from corpus.dashboards.context import get_store, read
from corpus.dashboards.registry import page
from corpus.dashboards.rolls import serialize_notes, serialize_pedal
from corpus.errors import NotFoundError
from corpus.formats.audio import AudioExcerptReader
from corpus.music.columns import Floats
from corpus.workflows.beats import browse
from corpus.workflows.beats.browse import change_beats, load_beats, load_performance
from corpus.workflows.beats.files import parse_hints
from corpus.workflows.beats.stored import track_performance_beats
from corpus.workflows.browse.passages import check_unchanged
from corpus.workflows.curation.editing import EditResult
from corpus.workflows.curation.history import list_revisions, step_page_history


@page("Beats", icon="av_timer", order=35)
def show() -> None:
    performance = widgets.choose_performance(label_visibility="collapsed")
    data: dict[str, Any] = {"performance": performance}
    if read(browse.find_audio_file, performance):
        data["sound_sec"] = _open_audio(performance).duration_sec
    else:
        played = read(load_performance, performance)
        data |= {"played": serialize_notes(played.notes), "pedal": serialize_pedal(played.pedals)}
    mount("beat-editor", data, key="beat-editor")


@endpoint
def get_audio_clip(performance: str, start_sec: float, length_sec: float) -> dict[str, Any]:
    """Return 16-bit samples. The browser's own decoder would shift an MP3 against its beats."""
    audio = _open_audio(performance)
    samples = (audio.read(start_sec, length_sec).clip(-1, 1) * 32767).astype("<i2")
    return {"rate_hz": audio.rate_hz, "samples": b64encode(samples.tobytes()).decode()}


@endpoint
def get_audio_peaks(performance: str, start_sec: float, length_sec: float, count: int) -> Floats:
    """Return `count` peak amplitudes of a time range."""
    return browse.compute_peaks(_open_audio(performance), start_sec, length_sec, count)


def _open_audio(performance: str) -> AudioExcerptReader:
    file = read(browse.find_audio_file, performance)
    if file is None:
        raise NotFoundError(f"{performance} has no recording any more. Reload this page.")
    return browse.open_stored_audio(get_store().path, file)


@endpoint
def get_beats(performance: str) -> dict[str, Any]:
    """Return the stored beats, and their revision."""
    rows, revision = load_beats(get_store(), performance)
    return {
        "beats": rows.select(["time_sec", "is_downbeat", "bar", "origin"]).to_pylist(),
        "revision": revision,
    }


@endpoint
def save_beats(
    performance: str, removed: list[float], added: list[tuple[float, bool]], seen_revision: int
) -> dict[str, Any]:
    """Edit beats in one revision, and return all beats. `added` has (time_sec, is_downbeat)."""
    result = change_beats(get_store(), performance, removed, added, seen=seen_revision)
    return _build_edit_response(performance, result)


@endpoint
def undo_beats(
    performance: str, is_redo: bool, seen_revision: int, revisions: list[int]
) -> dict[str, Any]:
    """Undo or redo one of this page's `revisions`, and return all beats."""
    result = step_page_history(
        get_store(), revisions, performance, is_redo=is_redo, seen_revision=seen_revision
    )
    return _build_edit_response(performance, result)


def _build_edit_response(performance: str, result: EditResult) -> dict[str, Any]:
    revision = result.revision if result.is_changed else None
    return get_beats(performance) | {
        "message": text.describe_edit(result),
        "saved_revision": revision,
    }


@endpoint
def track_beats(performance: str, factor: float, seen_revision: int) -> dict[str, Any]:
    """Track at `factor` times the current tempo, and return all beats.

    At a `factor` of 1, beats that came from a score are tracked with that score again.
    """
    check_unchanged(get_store(), performance, seen_revision)
    rows, _ = load_beats(get_store(), performance)
    tempi = rows["tempo_bpm"].drop_null().to_numpy()
    has_score = len(rows["onset_quarter"].drop_null()) > 0
    is_free = len(tempi) < 8 or (factor == 1 and has_score)
    hints = parse_hints(None if is_free else factor * float(np.median(tempi)), None)
    message = "Tracked {beats:,} beats in {metre}, about {beats_per_minute:.0f} a minute."
    summary = track_performance_beats(get_store(), performance, hints)
    revision = list_revisions(get_store(), performance=performance, limit=1)[0]["revision"]
    saved_revision = revision if revision > seen_revision else None
    return get_beats(performance) | {
        "message": message.format_map(summary),
        "saved_revision": saved_revision,
    }
