"""Agreement between predicted and reference tonal labels."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from corpus.music.annotations import ScoreLabels
from corpus.music.columns import Bools, Ints
from corpus.structure.numerals import parse_key, strip_changes

_DURATION_METRICS = ("key", "numeral", "numeral_with_suspensions")
_EVENT_METRICS = ("cadence", "cadence_with_type", "phrase_end")


def count_agreement(
    predicted: ScoreLabels, reference: ScoreLabels, ticks_per_quarter: int
) -> Counter[str]:
    """Return one score's agreement counts, which can be summed over scores."""
    counts: Counter[str] = Counter()
    chords = reference.take(reference.kind == "harmony")
    edges = np.unique(
        np.concatenate([predicted.onset_tick, reference.onset_tick, reference.end_tick])
    )
    edges = edges[(edges >= chords.onset_tick.min()) & (edges <= chords.end_tick.max())]

    def compare_labels(kind: str, normalize: Callable[[str], object]) -> Bools:
        sides = [
            _look_up_labels(labels, kind, edges[:-1], normalize)
            for labels in (predicted, reference)
        ]
        return np.asarray(sides[0] == sides[1])

    # A numeral means nothing without its key, so both must be right.
    key = compare_labels("key", parse_key)
    agreement_masks = (
        key,
        key & compare_labels("harmony", strip_changes),
        key & compare_labels("harmony", str),
    )
    counts["ticks"] = int(edges[-1] - edges[0]) * 1000 // ticks_per_quarter
    for name, is_correct in zip(_DURATION_METRICS, agreement_masks, strict=True):
        counts[name] = int(np.diff(edges)[is_correct].sum()) * 1000 // ticks_per_quarter
    for name, kind in zip(_EVENT_METRICS, ("cadence", "cadence", "phrase"), strict=True):
        predicted_events, reference_events = (
            labels.take(labels.kind == kind) for labels in (predicted, reference)
        )
        counts[f"{name} labels"] = len(predicted_events) + len(reference_events)
        if name == "cadence_with_type":
            pairs = [
                (
                    predicted_events.end_tick[predicted_events.label == label],
                    reference_events.end_tick[reference_events.label == label],
                )
                for label in set(reference_events.label)
            ]
        else:
            pairs = [(predicted_events.end_tick, reference_events.end_tick)]
        counts[name] = sum(count_hits(*pair, ticks_per_quarter) for pair in pairs)
    return counts


def compute_agreement_metrics(counts: Counter[str]) -> dict[str, float | None]:
    """Return accuracies by duration, and F1 scores with a tolerance of a quarter note."""
    fractions = {name: (counts[name], counts["ticks"]) for name in _DURATION_METRICS}
    fractions |= {
        f"{name}_f1": (2 * counts[name], counts[f"{name} labels"]) for name in _EVENT_METRICS
    }
    return {name: part / whole if whole else None for name, (part, whole) in fractions.items()}


def count_hits(predicted: Ints, reference: Ints, tolerance: int) -> int:
    """Return the size of a maximum one-to-one matching of positions within `tolerance`."""
    pending, hits = sorted(reference.tolist(), reverse=True), 0
    for position in sorted(predicted.tolist()):
        while pending and pending[-1] < position - tolerance:
            pending.pop()
        if pending and pending[-1] <= position + tolerance:
            pending.pop()
            hits += 1
    return hits


def _look_up_labels(
    labels: ScoreLabels, kind: str, ticks: Ints, normalize: Callable[[str], object]
) -> np.ndarray:
    labels = labels.take(labels.kind == kind)
    values = np.array([None, *map(normalize, labels.label)], dtype=object)
    return values[np.searchsorted(labels.onset_tick, ticks, side="right")]
