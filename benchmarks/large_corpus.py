"""Write a large synthetic corpus: Batik's and ASAP's performances, each varied many times.

    python -m benchmarks.large_corpus DATA_DIRECTORY TARGET_DIRECTORY [PERFORMANCES]

A variant has its own tempo, rubato, onset noise and velocities, and all of its source's pedal
events. It has every file that ASAP publishes for a performance, in ASAP's layout.
"""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from corpus.formats.alignments.asap import write_note_alignment
from corpus.formats.alignments.parangonada import write_parangonada
from corpus.formats.match import read_match, write_match
from corpus.formats.midi import write_midi
from corpus.formats.musicxml import read_musicxml
from corpus.formats.time_labels import BEAT, DOWNBEAT, write_beats
from corpus.music.alignment import Alignment
from corpus.music.annotations import TimeLabels
from corpus.music.beat_positions import compute_beat_grid, compute_time_map
from corpus.music.performance import Performance, PlayedNotes
from corpus.music.score import Score
from corpus.music.unfolding import compute_measure_passes
from corpus.runtime.executor import parallel_map


def vary_performance(performance: Performance, rng: np.random.Generator) -> Performance:
    notes, pedals = performance.notes, performance.pedals
    tempo, depth_sec, phase = rng.uniform((0.85, 0.0, 0.0), (1.15, 0.5, 6.3))

    def warp(time_sec: np.ndarray) -> np.ndarray:
        return 1 + time_sec * tempo + depth_sec * np.sin(time_sec / 4 + phase)

    noise_sec = rng.normal(0, 0.004, len(notes))
    varied = replace(
        notes,
        onset_sec=warp(notes.onset_sec) + noise_sec,
        offset_sec=warp(notes.offset_sec) + noise_sec,
        velocity=np.clip(notes.velocity + rng.integers(-3, 4, len(notes)), 1, 127),
    )
    return Performance(varied, replace(pedals, time_sec=warp(pedals.time_sec)))


def label_beats(score: Score, played: PlayedNotes, alignment: Alignment) -> TimeLabels:
    """Return the beats along the alignment's path, timed by its matched notes."""
    quarters = compute_beat_grid(score, alignment)
    bar_ticks = compute_measure_passes(score.measures, alignment.path).onset_tick
    return TimeLabels.from_arrays(
        time_sec=np.interp(quarters, *compute_time_map(score, played, alignment)),
        kind=[BEAT] * len(quarters),
        label=np.where(np.isin(quarters * score.ticks_per_quarter, bar_ticks), DOWNBEAT, BEAT),
    )


def write_variants(job: tuple[Path, Path, Path, range]) -> None:
    score_path, match_path, directory, numbers = job
    directory.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(score_path, directory / "xml_score.musicxml")
    source = read_match(match_path.read_bytes(), read_musicxml(score_path.read_bytes()))
    for number in numbers:
        info = {"performer": f"Synthetic {number % 100}", "synthetic": "true"}
        varied = vary_performance(source.performance, np.random.default_rng(number))
        aligned = source.score, varied.notes, source.alignment
        files = {
            ".match": write_match(source.score, varied, source.alignment, info),
            ".mid": write_midi(varied),
            "_annotations.txt": write_beats(label_beats(*aligned)),
            "_note_alignments/note_alignment.tsv": write_note_alignment(*aligned),
        }
        for name, content in write_parangonada(*aligned).items():
            files[f"_note_alignments/parangonada_data/{name}"] = content
        for suffix, content in files.items():
            path = directory / f"variant{number}{suffix}"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def write_large_corpus(data: Path, target: Path, performances: int) -> None:
    sources = [
        (data / "batik/scores" / f"{match.stem}.musicxml", match, f"Mozart/{match.stem}")
        for match in sorted(data.glob("batik/match/*.match"))
    ] + [
        (match.with_name("xml_score.musicxml"), match, match.parent.relative_to(data / "asap"))
        for match in sorted(data.glob("asap/**/*.match"))
    ]
    jobs = [
        (score, match, target / piece, range(first, performances, len(sources)))
        for first, (score, match, piece) in enumerate(sources[:performances])
    ]
    for done, _ in enumerate(parallel_map(write_variants, jobs), 1):
        print(f"\rWrote {done} of {len(jobs)} pieces", end="", file=sys.stderr)
    print(file=sys.stderr)


if __name__ == "__main__":
    count = int(sys.argv[3]) if len(sys.argv) > 3 else 10_000
    write_large_corpus(Path(sys.argv[1]), Path(sys.argv[2]), count)
