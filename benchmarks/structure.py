"""Score the structure analyses beside simple baselines, and time them beside music21.

    python -m benchmarks.structure DATA STORE FOLDS [PART...]

DATA holds batik/, weimar/ and motifs/jkupdd/. STORE has the datasets batik, with the DCML labels,
and vienna4x22. FOLDS is the directory that `corpus fit-analysis tonal --on batik --folds 4` wrote.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.measuring import measure_cpu_time
from corpus.formats.scores import read_score
from corpus.formats.solos import read_notes
from corpus.music.annotations import ScoreLabels
from corpus.music.melody import find_top_voice
from corpus.music.score import Measures, Score, WrittenNotes
from corpus.store import Store
from corpus.store.tables.analyses import compute_mean_velocities, get_score_works
from corpus.store.tables.notes import load_score
from corpus.structure.analysis import analyze_score
from corpus.structure.melody import MelodyLine, describe_other_voices, find_melody
from corpus.structure.model import load_melody_model, load_tonal_model
from corpus.structure.motifs import find_motifs
from corpus.structure.numerals import format_key
from corpus.structure.segments import (
    compute_boundary_strengths,
    find_segment_starts,
    pick_boundary_peaks,
)
from corpus.structure.tonal import compute_tonal_labels
from corpus.structure.training.melody import average_bar_velocities
from corpus.structure.training.metrics import compute_agreement_metrics, count_agreement
from corpus.workflows.analyze import list_set_score_ids
from corpus.workflows.analyze_fitting import evaluate_held_out, load_labelled_scores

DEVELOPMENT_WORKS = {"Mozart K. 281", "Mozart K. 330", "Mozart K. 457"}
# The melody was developed on two more, and fitted on ASAP, which has K. 332.
SEEN_BY_MELODY = DEVELOPMENT_WORKS | {"Mozart K. 279", "Mozart K. 284", "Mozart K. 332"}
JKUPDD_TICKS_PER_QUARTER = 96


def print_metrics(name: str, values: dict[str, float | None]) -> None:
    print(
        f"  {name}:", ", ".join(f"{key} {value:.3f}" for key, value in values.items()), flush=True
    )


def strip_notation(score: Score) -> Score:
    """Keep pitches, times, barlines and metre: no voices, staves, marks, ids, repeats or key."""
    of_notes = (
        "measure_index",
        "onset_tick",
        "duration_ticks",
        "pitch",
        "grace_order",
        "tied_from",
    )
    of_bars = ("bar", "onset_tick", "duration_ticks", "start_in_bar_ticks", "beats", "beat_type")
    count = len(score.notes)
    notes = WrittenNotes.from_arrays(
        **{name: getattr(score.notes, name) for name in of_notes},
        **{name: [""] * count for name in ("note_id", "step")},
        **{name: [0] * count for name in ("alter", "octave")},
    )
    measures = Measures.from_arrays(**{name: getattr(score.measures, name) for name in of_bars})
    return Score(score.ticks_per_quarter, measures, notes, labels=score.labels)


def report_tonal(options: argparse.Namespace) -> None:
    labelled = load_labelled_scores(Store(options.store), "batik")
    unseen = [item for item in labelled if item.work not in DEVELOPMENT_WORKS]
    print_metrics("9 sonatas", evaluate_held_out(unseen, options.folds))
    stripped = [replace(item, score=strip_notation(item.score)) for item in unseen]
    print_metrics("9 sonatas, bare notes", evaluate_held_out(stripped, options.folds))
    print_metrics("all 12", evaluate_held_out(labelled, options.folds))
    counts: Counter[str] = Counter()
    for score in (item.score for item in unseen):
        counts.update(
            count_agreement(label_tonic_throughout(score), score.labels, score.ticks_per_quarter)
        )
    print_metrics("baseline, 9 sonatas", compute_agreement_metrics(counts))


def label_tonic_throughout(score: Score) -> ScoreLabels:
    """The signature's key and its tonic chord, with a PAC on every fourth downbeat."""
    measures, rows = score.measures, []
    for tick, fifths, mode in zip(
        measures.onset_tick, measures.key_fifths, measures.key_mode, strict=True
    ):
        is_minor = mode == "minor"
        key = format_key((7 * fifths + 9 * is_minor) % 12 * 2 + is_minor, fifths)
        rows += [("key", tick, tick, key), ("harmony", tick, tick, "i" if is_minor else "I")]
    for tick in measures.onset_tick[measures.start_in_bar_ticks == 0][3::4]:
        rows += [("cadence", tick, tick, "PAC"), ("phrase", tick, tick, "")]
    return ScoreLabels.from_rows(("kind", "onset_tick", "end_tick", "label"), rows)


def report_melody(options: argparse.Namespace) -> None:
    store, model = Store(options.store), load_melody_model()
    for dataset in ("batik", "vienna4x22"):
        score_ids = list_set_score_ids(store, dataset)
        with store.read() as session:
            works = get_score_works(session, score_ids)
            scores = {k: load_score(session, k) for k in works if works[k] not in SEEN_BY_MELODY}
            velocities = [
                compute_mean_velocities(session, k, len(s.notes)) for k, s in scores.items()
            ]
        leads, baseline_leads, counts = [], [], Counter[str]()
        for score, velocity in zip(scores.values(), velocities, strict=True):
            first, predicted = find_top_voice(score.notes), find_melody(score, model)
            new, old = (
                average_bar_velocities(score, np.flatnonzero(m), velocity)
                for m in (predicted & ~first, first)
            )
            leads += (new - old)[np.isfinite(new - old)].tolist()
            for other in describe_other_voices(score, first):
                lead = average_bar_velocities(score, other.rows, velocity) - old
                baseline_leads += lead[np.isfinite(lead)].tolist()
            counts.update(bars=len(new), filled=int((np.isfinite(new) & np.isnan(old)).sum()))
            stripped, reference = strip_notation(score), list_note_points(score, first)
            for name, mask in [
                ("ours", find_melody(stripped, model)),
                ("skyline", find_top_voice(stripped.notes)),
            ]:
                counts[name] += 2 * len(list_note_points(score, mask) & reference)
                counts[f"{name} all"] += len(list_note_points(score, mask)) + len(reference)
        print(f"  {dataset}: {counts['bars']} bars, {len(leads)} moved, {counts['filled']} filled")
        for name, values in [("the new melody", leads), ("baseline, any voice", baseline_leads)]:
            if values:
                louder = np.mean(np.array(values) > 0)
                print_metrics(name, {"louder than voice 1": louder, "mean lead": np.mean(values)})
        print_metrics(
            "F1, no voices", {n: counts[n] / counts[f"{n} all"] for n in ("ours", "skyline")}
        )


def list_note_points(score: Score, mask: np.ndarray) -> set[tuple[int, int]]:
    return set(zip(score.notes.onset_tick[mask], score.notes.pitch[mask], strict=True))


def report_segments(options: argparse.Namespace) -> None:
    """Find Weimar's phrase starts from played times. Thresholds come from the other players."""
    solos = defaultdict(list)
    for path in sorted((options.data / "weimar/mcsv_melody").glob("*.csv")):
        notes = read_notes(path.read_bytes())[0]
        onset_ms, end_ms = np.round([(1e3 * n.time_sec, 1e3 * n.offset_sec) for n in notes]).T
        end_ms[:-1] = np.minimum(end_ms[:-1], onset_ms[1:])
        line = MelodyLine.from_arrays(
            onset_tick=onset_ms, end_tick=end_ms, pitch=[note.pitch for note in notes]
        )
        starts = {i for i in range(1, len(notes)) if notes[i].phrase != notes[i - 1].phrase}
        solos[path.name.split("_")[0]].append((line, starts))
    methods = {
        "LBDM as in analyze": (
            [0],
            lambda line, _: find_segment_starts(
                compute_boundary_strengths(line), np.zeros(len(line))
            )[1:],
        ),
        "LBDM, phrase threshold": (
            np.arange(0.5, 3.1, 0.25),
            lambda line, deviations: pick_boundary_peaks(
                compute_boundary_strengths(line), deviations
            )[1:],
        ),
        "baseline, long IOI": (
            np.arange(2, 8.1, 0.5),
            lambda line, ratio: (
                1 + np.flatnonzero(line.ioi_ticks[:-1] > ratio * np.median(line.ioi_ticks))
            ),
        ),
        "baseline, long rest": (
            np.arange(100, 1001, 50),
            lambda line, ms: 1 + np.flatnonzero(line.onset_tick[1:] - line.end_tick[:-1] > ms),
        ),
    }
    for name, (settings, find) in methods.items():
        # (player, setting, [hits, found, true])
        counts = np.zeros((len(solos), len(settings), 3))
        for player, player_solos in enumerate(solos.values()):
            for column, setting in enumerate(settings):
                for line, starts in player_solos:
                    predicted = set(find(line, setting).tolist())
                    counts[player, column] += len(predicted & starts), len(predicted), len(starts)
        others = counts.sum(axis=0) - counts
        best = (others[..., 0] / others[..., 1:].sum(axis=-1)).argmax(axis=1)
        hits, predicted, true = counts[range(len(solos)), best].sum(axis=0)
        print_metrics(
            name, {"P": hits / predicted, "R": hits / true, "F1": 2 * hits / (predicted + true)}
        )


def report_motifs(options: argparse.Namespace) -> None:
    from mir_eval import pattern

    def read(path: Path) -> np.ndarray:
        rows = np.loadtxt(path, delimiter=",", ndmin=2)
        rows[:, 0::3] *= JKUPDD_TICKS_PER_QUARTER
        return np.round(rows).astype(np.int64)

    results = defaultdict(list)
    for directory in sorted(options.data.glob("motifs/jkupdd/groundTruth/*/monophonic")):
        onset, pitch, _, length = read(next(directory.glob("csv/*.csv"))).T[:4]
        line = MelodyLine(onset, np.minimum(onset + length, np.append(onset[1:], 2**62)), pitch)
        notes = list(zip(onset.tolist(), pitch.tolist(), strict=True))
        reference = [
            [list(map(tuple, read(path)[:, :2].tolist())) for path in at.glob("occurrences/csv/*")]
            for at in sorted(directory.glob("repeatedPatterns/*/*"))
        ]
        for name, groups in find_patterns(line).items():
            predicted = [[notes[first:past] for first, past in group] for group in groups]
            results[name].append(
                [
                    *pattern.establishment_FPR(reference, predicted),
                    pattern.occurrence_FPR(reference, predicted, thres=0.75)[0],
                    pattern.three_layer_FPR(reference, predicted)[0],
                ]
            )
    names = ("establishment F", "P", "R", "occurrence F", "three-layer F")
    for name, rows in results.items():
        print_metrics(name, dict(zip(names, np.mean(rows, axis=0), strict=True)))


def find_patterns(line: MelodyLine) -> dict[str, list[list[tuple[int, int]]]]:
    starts = find_segment_starts(compute_boundary_strengths(line), np.zeros(len(line)))
    spans = list(zip(starts, [*starts[1:], len(line)], strict=True))
    predicted = find_motifs(line, starts)

    def group_repeats(among: list[tuple[int, int]]) -> list[list[tuple[int, int]]]:
        by_intervals = defaultdict(list)
        for first, past in among:
            by_intervals[tuple(np.diff(line.pitch[first:past]))].append((first, past))
        return sorted((g for g in by_intervals.values() if len(g) > 1), key=len, reverse=True)

    return {
        "ours": [
            [spans[row] for row in np.flatnonzero(predicted.category == category)]
            for category in range(len(predicted.prototypes))
        ],
        "baseline, segments with equal intervals": group_repeats(
            [s for s in spans if s[1] - s[0] > 2]
        ),
        "baseline, 20 commonest runs of 8": group_repeats(
            [(i, i + 8) for i in range(len(line) - 7)]
        )[:20],
    }


def report_speed(options: argparse.Namespace) -> None:
    paths = sorted((options.data / "batik/scores").glob("*.musicxml"))
    scores = [read_score(path.read_bytes(), path.name) for path in paths]
    spent_sec = sum(measure_cpu_time(analyze_score, score)[1] for score in scores)
    print(f"  all analyses of {len(scores)} scores: {spent_sec:.2f} CPU s")
    with tempfile.TemporaryDirectory() as directory:
        copy = shutil.copy(options.store, directory)
        for name, arguments in [
            ("analyze --on batik", ["--on", "batik"]),
            ("the same again", ["--on", "batik"]),
            (f"analyze {paths[0].name}", [str(paths[0])]),
        ]:
            before = os.times()
            command = [sys.executable, "-m", "corpus", "--db", copy, "analyze", *arguments]
            subprocess.run(command, check=True, capture_output=True)
            spent = np.subtract(os.times(), before)
            print(f"  {name}: {spent[2:4].sum():.2f} CPU s, {spent[4]:.2f} s", flush=True)


def report_music21(options: argparse.Namespace) -> None:
    """Time keys and chords on the first sonatas' middle movements. Parsing is not counted."""
    import music21

    seconds: Counter[str] = Counter()
    model = load_tonal_model()
    for path in sorted((options.data / "batik/scores").glob("*_2.musicxml"))[:5]:
        score = read_score(path.read_bytes(), path.name)
        stream = music21.converter.parse(path, forceSource=True, storePickle=False)
        stream.remove(list(stream[music21.harmony.Harmony]), recurse=True)
        ours_sec = measure_cpu_time(compute_tonal_labels, score, model, ScoreLabels.from_arrays())[
            1
        ]
        start = time.process_time()
        key = stream.analyze("key")
        for chord in stream.chordify()[music21.chord.Chord]:
            music21.roman.romanNumeralFromChord(chord, key)
        seconds.update(ours=ours_sec, music21=time.process_time() - start)
    print_metrics("CPU s", {**seconds, "ratio": seconds["music21"] / seconds["ours"]})


PARTS = {
    part.__name__.removeprefix("report_"): part
    for part in (
        report_tonal,
        report_melody,
        report_segments,
        report_motifs,
        report_speed,
        report_music21,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for argument in ("data", "store", "folds"):
        parser.add_argument(argument, type=Path)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    arguments = parser.parse_args()
    for part in arguments.parts or PARTS:
        print(part)
        PARTS[part](arguments)
