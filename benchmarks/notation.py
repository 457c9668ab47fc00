"""Accuracy and speed of score extraction. Times are CPU seconds."""

import argparse
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import measure_cpu_time
from corpus.beats.tracker import BeatHints, track_beats
from corpus.formats.musicxml_writer import write_musicxml
from corpus.music.alignment import MATCH, ORNAMENT
from corpus.notation.spelling import spell_notes
from corpus.notation.transcription import transcribe_notes
from corpus.pretrained.registry import PRETRAINED_MODELS
from training.datasets import (
    AnnotatedPerformance,
    NotatedRhythm,
    compute_written_fifths,
    load_asap_performances,
    load_batik_performances,
    mask_staccato_chords,
)


def list_voice_successions(notes, onset) -> set[tuple[int, int]]:
    """Return the pairs of rows that follow one another in a voice, a chord as its top note."""
    order = np.lexsort((notes.pitch, onset, notes.voice))
    order = order[~notes.is_grace[order]]
    tops = order[np.diff(onset[order], append=np.inf) != 0]
    # Notes that a bar's silence parts say nothing about the voices.
    goes_on = (np.diff(notes.voice[tops]) == 0) & (np.diff(onset[tops]) <= 4)
    return set(zip(tops[:-1][goes_on].tolist(), tops[1:][goes_on].tolist(), strict=True))


def count_agreements(case: AnnotatedPerformance) -> Counter:
    """Count, given the right beats, the notes that are written as in the real score."""
    reference = NotatedRhythm.from_performance(case)
    score, alignment = transcribe_notes(case.performance.notes, reference.beats)
    links = alignment.links.take(np.argsort(alignment.links.played_index)).take(reference.played)
    ours, real = score.notes.take(links.written_index), case.score.notes.take(reference.written)
    beat_ticks = score.ticks_per_quarter * reference.beats.metre.beat_quarters
    late = ours.onset_tick / beat_ticks - reference.onset_beat
    fifths = spell_notes(case.performance.notes)[0][reference.played]
    fractions = {
        "spelling": fifths == compute_written_fifths(case.score)[reference.written],
        "kept": ours.pitch == real.pitch,  # Not so for the upper note of what we take for a trill.
        "staff": ours.staff == real.staff,
        "position": np.abs(late - np.median(late)) < 1e-3,  # The two count from different beats.
        "length": np.abs(ours.duration_ticks / beat_ticks - reference.length_beats) < 1e-3,
        "signature": score.measures.key_fifths[ours.measure_index]
        == case.score.measures.key_fifths[real.measure_index],
    }
    counts = Counter(
        {name: is_right.sum() for name, is_right in fractions.items()}, notes=len(real)
    )
    is_staccato = mask_staccato_chords(score.notes)[links.written_index]
    marked = {
        "voices": [
            list_voice_successions(notes, reference.onset_beat.round(3)) for notes in (ours, real)
        ],
        "graces": [set(np.flatnonzero(notes.is_grace)) for notes in (ours, real)],
        "staccato": [set(np.flatnonzero(marks)) for marks in (is_staccato, reference.is_staccato)],
    }
    for name, (predicted, expected) in marked.items():
        counts.update({(name, "both"): len(predicted & expected)})
        counts.update({(name, "found"): len(predicted), (name, "real"): len(expected)})
    # A real match may give the written note to any stroke of a trill.
    is_real = real.has_mark("trill-mark")
    trills = np.unique(alignment.links.written_index[alignment.links.kind == ORNAMENT])
    counts["trills", "both"] = np.isin(trills, links.written_index[is_real]).sum()
    counts["trills", "found"], counts["trills", "real"] = len(trills), is_real.sum()
    return counts


def compute_accuracy(cases: list[AnnotatedPerformance]) -> dict[str, str]:
    total = sum(map(count_agreements, cases), Counter())
    fractions = ("spelling", "kept", "staff", "position", "length", "signature")
    metrics = {name: f"{total[name] / total['notes']:.4f}" for name in fractions}
    for name in ("voices", "graces", "staccato", "trills"):
        precision, recall = (
            total[name, "both"] / max(total[name, n], 1) for n in ("found", "real")
        )
        metrics[f"{name}: precision, recall"] = f"{precision:.2f}, {recall:.2f}"
    return metrics


def extract_score(case: AnnotatedPerformance):
    return transcribe_notes(case.performance.notes, track_beats(case.performance, BeatHints()))


def report_readers(cases: list[AnnotatedPerformance]) -> None:
    import partitura
    import verovio

    verovio.enableLog(verovio.LOG_OFF)
    whole = opened = 0
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "score.musicxml")
        for case in cases:
            score, alignment = extract_score(case)
            path.write_bytes(write_musicxml(score))
            read = partitura.load_musicxml(path).note_array()
            lost = (alignment.links.kind == MATCH).sum() - len(read)
            whole += not lost
            if lost:
                print(f"{case.piece}: partitura loses {lost} note(s).")
            toolkit = verovio.toolkit()
            toolkit.setOptions({"breaks": "none"})
            opened += toolkit.loadFile(str(path))
    print(f"Of {len(cases)} scores, partitura reads all notes of {whole}; verovio opens {opened}.")


def report_speed(cases: list[AnnotatedPerformance]) -> None:
    from partitura import musicanalysis

    extract_score(cases[0])
    for case in cases:
        played = case.performance.notes
        array = np.rec.fromarrays(
            [played.onset_sec, played.offset_sec - played.onset_sec, played.pitch, played.velocity],
            names="onset_sec,duration_sec,pitch,velocity",
        ).view(np.ndarray)
        (score, _), ours = measure_cpu_time(extract_score, case)
        whole_sec = ours + measure_cpu_time(write_musicxml, score)[1]
        steps = ("time", "key", "spelling", "voices")
        theirs = {
            s: measure_cpu_time(getattr(musicanalysis, f"estimate_{s}"), array)[1] for s in steps
        }
        print(
            f"{case.piece}, {len(played)} notes: {played.offset_sec.max() / whole_sec:.0f}× real "
            f"time with writing; {ours:.2f} s without, {sum(theirs.values()) / ours:.0f}× as fast "
            f"as partitura ({', '.join(f'{step} {sec:.1f} s' for step, sec in theirs.items())})"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="directory with asap and batik")
    data = parser.parse_args().data
    warnings.simplefilter("ignore")
    asap, batik = load_asap_performances(data / "asap"), load_batik_performances(data / "batik")
    training_works = PRETRAINED_MODELS["rhythm"].training_works.names
    unseen = [case for case in asap if case.work not in training_works]
    columns = {
        "Batik": compute_accuracy(batik),
        # The rhythm network has seen most of these works, so only what it doesn't touch counts.
        "ASAP": {
            k: v
            for k, v in compute_accuracy(asap).items()
            if k in ("spelling", "staff", "signature")
        },
        f"ASAP, {len(unseen)} unseen": compute_accuracy(unseen),
    }
    print(pd.DataFrame(columns).fillna("").to_string())
    report_speed([batik[0], asap[0]])
    report_readers(asap)


if __name__ == "__main__":
    main()
