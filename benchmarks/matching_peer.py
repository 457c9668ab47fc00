"""Measure parangonar beside the note matcher: wrong pairs, and CPU time from the files on.

    python -m benchmarks.matching_peer DATA [--sets batik ...] [--every N]

Both read the MusicXML score and the MIDI file and match them. Only our side finds the repeats and
writes a match file: parangonar is handed the right unfolding. Imports and compilation count for
neither. All of Batik takes parangonar about a quarter of an hour.
"""

import argparse
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import parangonar
import partitura

from corpus.formats.match import read_match
from corpus.matching.comparison import ComparedAlignment, compare_matches
from corpus.music.alignment import MATCH, Alignment, Links
from corpus.runtime.executor import configure_process
from corpus.workflows.align.files import align_files
from training.matching_data import MatchingCase, load_matching_cases
from training.splits import ASAP, BATIK, VIENNA


def run_ours(case: MatchingCase) -> tuple[float, int]:
    """Return the CPU seconds of `corpus align`'s workflow, and its wrong pairs."""
    with TemporaryDirectory() as directory:
        output_path = Path(directory, "output.match")
        start = time.process_time()
        align_files(case.score_path, [case.midi_path], output_path)
        cpu_sec = time.process_time() - start
        file = read_match(output_path.read_bytes(), case.score)
    predicted = ComparedAlignment(case.score, file.performance.notes, file.alignment)
    return cpu_sec, compare_matches(
        ComparedAlignment(case.score, case.played, case.reference), predicted
    ).mismatch_count


def run_peer(
    case: MatchingCase, process_ornaments: bool, note_limit: int | None = None
) -> tuple[float, int]:
    """Return the CPU seconds of partitura's loading and parangonar's matching, and wrong pairs."""
    # The score in the reference's match file is unfolded as it was played.
    part = partitura.load_match(case.match_path, create_score=True)[2][0]
    notes = part.note_array(include_grace_notes=True)[:note_limit]
    start = time.process_time()
    written = partitura.load_musicxml(case.score_path)
    written.note_array(include_grace_notes=True)
    played = partitura.load_performance_midi(case.midi_path).note_array()[:note_limit]
    # A match file has no ornament signs.
    ornaments = {note.id: note.ornaments for each in written.parts for note in each.notes}
    for note in part.notes:
        note.ornaments = ornaments.get(note.id) or ornaments.get(note.id.rpartition("-")[0])
    rows = parangonar.DualDTWNoteMatcher()(
        notes, played, process_ornaments=process_ornaments, score_part=part
    )
    cpu_sec = time.process_time() - start
    pairs = [(row["score_id"], row["performance_id"]) for row in rows if row["label"] == MATCH]
    return cpu_sec, count_wrong_pairs(case, pairs, played)


def count_wrong_pairs(case: MatchingCase, pairs: list[tuple[str, str]], played: np.ndarray) -> int:
    """Score pairs of partitura's score and performance ids against the reference."""
    written_indexes = {note_id: index for index, note_id in enumerate(case.score.notes.note_id)}
    played_notes = {note["id"]: note for note in played}
    rows = []
    for score_id, performance_id in pairs:
        note_id, _, pass_number = score_id.rpartition("-")
        if not pass_number.isdecimal() or note_id not in written_indexes:
            note_id, pass_number = score_id, "1"
        note = played_notes[performance_id]
        distance = np.abs(case.played.onset_sec - note["onset_sec"])
        distance[case.played.pitch != note["pitch"]] = np.inf
        if note_id in written_indexes:
            rows.append((MATCH, written_indexes[note_id], int(pass_number), distance.argmin()))
    links = Links.from_rows(("kind", "written_index", "pass_number", "played_index"), rows)
    return (
        case.compare(Alignment(case.reference.path, links)).mismatch_count + len(pairs) - len(rows)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="directory with batik, vienna4x22 and asap")
    parser.add_argument("--sets", nargs="+", choices=(VIENNA, BATIK, ASAP), default=[BATIK])
    parser.add_argument("--every", type=int, default=1, help="use only every Nth performance")
    parser.add_argument(
        "--ornaments",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="parangonar's process_ornaments",
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    configure_process()
    all_cases = load_matching_cases(arguments.data, None)
    run_ours(all_cases[0])
    run_peer(all_cases[0], arguments.ornaments, note_limit=100)
    for name in arguments.sets:
        print(f"{name:32} {'our CPU s':>10} {'wrong':>6} {'peer CPU s':>10} {'wrong':>6}")
        totals = np.zeros(4)
        for case in [case for case in all_cases if case.group == name][:: arguments.every]:
            row = *run_ours(case), *run_peer(case, arguments.ornaments)
            totals += row
            print_row(case.midi_path.stem, *row)
        print_row(f"In all, {totals[2] / totals[0]:.0f} times as fast", *totals)


def print_row(name: str, *values: float) -> None:
    print("{:32} {:10.3f} {:6.0f} {:10.1f} {:6.0f}".format(name, *values), flush=True)


if __name__ == "__main__":
    main()
