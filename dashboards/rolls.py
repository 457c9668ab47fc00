"""Piano rolls that can be played, for any page."""

from collections.abc import Mapping, Sequence
from typing import Any

from corpus.dashboards.component import mount
from corpus.music.columns import Floats
from corpus.music.performance import SUSTAIN_PEDAL, Pedals, Performance, PlayedNotes


def show_rolls(
    performances: Mapping[str, Performance],
    *,
    key: str,
    bars: Sequence[tuple[float, str]] = (),
    beats: Sequence[float] | Floats = (),
    click: bool = False,
) -> None:
    """Show a roll for each title on one time axis, with a button to play each.

    `bars` are times in seconds with their labels. With `click`, bars and beats can be heard too.
    """
    lanes = [
        {
            "title": title,
            "played": serialize_notes(performance.notes),
            "pedal": serialize_pedal(performance.pedals),
        }
        for title, performance in performances.items()
    ]
    mount("rolls", {"lanes": lanes, "bars": bars, "beats": beats, "click": click}, key=key)


def serialize_notes(notes: PlayedNotes) -> dict[str, Any]:
    """Return the columns of `notes` that a piano roll draws."""
    return {name: getattr(notes, name) for name in ("onset_sec", "offset_sec", "pitch", "velocity")}


def serialize_pedal(pedals: Pedals) -> dict[str, Any]:
    """Return the sustain pedal in eight levels: sensor noise would outweigh the notes."""
    sustain = pedals.take(pedals.controller == SUSTAIN_PEDAL)
    level = sustain.value // 16
    is_change = level != [-1, *level[:-1]][: len(level)]
    return {"time_sec": sustain.time_sec[is_change], "depth": level[is_change] / 7}
