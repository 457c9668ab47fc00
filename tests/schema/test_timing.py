"""Figures, passages and tempo, from a stored alignment through the views."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pytest

from corpus.music.alignment import Alignment, Links
from corpus.music.curves import MAX_STACCATO_RATIO, MAX_TEMPO_QPM, compute_beat_period
from corpus.music.ensemble import AlignedPerformances
from corpus.music.performance import Performance, PlayedNotes
from corpus.music.score import Measures, Score, WrittenNotes
from corpus.store.history.undo import revert_revision
from corpus.store.reports.checks import check_notes
from corpus.store.reports.studies import read_matched_notes
from corpus.store.tables.alignments import add_alignment, load_aligned_notes, save_links
from corpus.store.tables.catalogue import list_performances
from corpus.store.tables.derived import add_missing_timings
from corpus.store.tables.notes import add_recording, add_score
from corpus.workflows.browse.curves import compute_expression_curves

PERIOD_SEC = 0.5
NOTE_COUNT = 24
TARGET = 9  # The index of the melody note that a test changes.


@dataclass(frozen=True)
class Note:
    """A row of an alignment. A deletion has no `onset_sec`, and an insertion no `quarter`."""

    quarter: int | None
    onset_sec: float | None
    held_sec: float = 0.45
    pitch: int = 72
    voice: int = 1
    marks: str = ""
    grace_order: int = 0
    is_cue: bool = False
    ornament_of: int | None = None


def build_melody():
    return [Note(quarter, quarter * PERIOD_SEC) for quarter in range(NOTE_COUNT)]


def build_bass():
    return [replace(note, pitch=48, voice=2) for note in build_melody()]


def delay_notes(notes, from_quarter, delay_sec):
    return [
        replace(note, onset_sec=note.onset_sec + delay_sec)
        if note.quarter >= from_quarter
        else note
        for note in notes
    ]


def omit_notes(notes, quarters):
    return [replace(note, onset_sec=None) if note.quarter in quarters else note for note in notes]


def store_performance(store, notes):
    """Store a score of quarter notes in 4/4 and its performance."""
    written = [note for note in notes if note.quarter is not None]
    quarters = np.array([note.quarter for note in written])
    bar_count = quarters.max() // 4 + 1
    score = Score(
        1,
        Measures.from_arrays(
            bar=np.arange(bar_count) + 1,
            onset_tick=4 * np.arange(bar_count),
            duration_ticks=[4] * bar_count,
        ),
        WrittenNotes.from_arrays(
            note_id=[f"n{index}" for index in range(len(written))],
            measure_index=quarters // 4,
            onset_tick=quarters,
            duration_ticks=[int(not note.grace_order) for note in written],
            step=["C"] * len(written),
            alter=[0] * len(written),
            octave=[4] * len(written),
            **{
                name: [getattr(note, name) for note in written]
                for name in ("pitch", "voice", "marks", "grace_order", "is_cue")
            },
        ),
    )
    struck = sorted((n for n in notes if n.onset_sec is not None), key=lambda n: n.onset_sec)
    played = PlayedNotes.from_arrays(
        note_id=[f"p{index}" for index in range(len(struck))],
        onset_sec=[note.onset_sec for note in struck],
        offset_sec=[note.onset_sec + note.held_sec for note in struck],
        pitch=[note.pitch for note in struck],
        velocity=[64] * len(struck),
    )
    rows = []
    for note in notes:
        played_index = struck.index(note) if note in struck else -1
        if note.quarter is not None:
            kind = "match" if note in struck else "deletion"
            rows.append((kind, written.index(note), 1, played_index))
        elif note.ornament_of is not None:
            rows.append(("ornament", note.ornament_of, 1, played_index))
        else:
            rows.append(("insertion", -1, 0, played_index))
    links = Links.from_rows(["kind", "written_index", "pass_number", "played_index"], rows)
    with store.write("Play") as revision:
        ids = {"recording_id": add_recording(revision, Performance(played)), "performance_id": 1}
        score_id = add_score(revision, 1, score, "musicxml")
        names = {"piece_id": 1, "dataset": "d"}
        revision.add("stored_pieces", piece="p", work="w", score_id=score_id, **names)
        about = {"performance": "d/p", "instrument": "piano", "is_synthetic": True}
        revision.add("stored_performances", **names, **ids, **about)
        alignment = Alignment(np.arange(bar_count), links)
        add_alignment(
            revision, alignment, score, played, score_id=score_id, origin="imported", **ids
        )


def read_column(store, column, view="melody_notes"):
    with store.read() as session:
        return [
            value
            for (value,) in session.fetch_rows(
                f"SELECT {column} FROM {view} ORDER BY onset_quarter"
            )
        ]


def build_trill(is_linked=False):
    """The matched key press is the second of eight, which together last 0.45 s."""
    notes = build_melody()
    start_sec = notes[TARGET].onset_sec
    notes[TARGET] = Note(TARGET, start_sec + 0.055, 0.05, marks="trill-mark")
    owner = TARGET if is_linked else None
    return notes + [
        Note(None, start_sec + 0.055 * index, 0.065, 74 - 2 * (index % 2), ornament_of=owner)
        for index in (0, 2, 3, 4, 5, 6, 7)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("is_linked", [False, True])
def test_a_trill_is_measured_from_its_first_press_to_its_last_release(store, is_linked):
    store_performance(store, build_trill(is_linked))

    assert read_column(store, "beat_period_sec")[:-1] == [PERIOD_SEC] * (NOTE_COUNT - 1)
    assert read_column(store, "articulation_ratio")[TARGET] == 0.9
    assert read_column(store, "duration_ratio", "hazan_notes")[TARGET] == pytest.approx(0.9)


def test_a_trill_in_the_bass_is_measured_as_a_whole(store):
    bass = build_bass()
    bass[TARGET] = replace(bass[TARGET], held_sec=0.05, marks="trill-mark")
    presses = [Note(None, bass[TARGET].onset_sec + 0.1 * index, 0.1, 50) for index in (1, 2, 3)]
    store_performance(store, build_melody() + bass + presses)

    with store.read() as session:
        ratio = session.fetch_value(
            "SELECT exp(log_articulation) FROM expression_targets WHERE written_index = ?",
            [NOTE_COUNT + TARGET],
        )

    assert ratio == pytest.approx(0.8)


@pytest.mark.slow
@pytest.mark.parametrize("marks", ["trill-mark", "turn", "inverted-mordent", "tremolo"])
def test_an_ornament_without_its_other_presses_has_no_articulation(store, marks):
    notes = build_melody()
    notes[TARGET] = replace(notes[TARGET], held_sec=0.05, marks=marks)
    distant_insertion = Note(None, notes[TARGET].onset_sec + 0.2, pitch=60)
    store_performance(store, [*notes, distant_insertion])

    assert read_column(store, "staccato")[TARGET : TARGET + 2] == [None, False]


@pytest.mark.slow
@pytest.mark.parametrize("has_bass", [False, True])
@pytest.mark.parametrize(
    ("grace_shift_sec", "expected_ratios"), [(0.0, [0.9, 0.9]), (-0.15, [None, 0.6])]
)
def test_a_grace_note_on_or_before_the_beat_leaves_the_tempo_even(
    store, has_bass, grace_shift_sec, expected_ratios
):
    notes = build_melody()
    grace_sec = notes[TARGET].onset_sec + grace_shift_sec
    notes[TARGET] = Note(TARGET, grace_sec + 0.15, 0.3)
    grace = Note(TARGET, grace_sec, 0.15, 74, grace_order=1)
    store_performance(store, [*notes, grace, *build_bass() * has_bass])

    assert read_column(store, "beat_period_sec")[:-1] == [PERIOD_SEC] * (NOTE_COUNT - 1)
    assert read_column(store, "articulation_ratio")[TARGET - 1 : TARGET + 1] == expected_ratios


def build_restart(repeated_count, pause_sec):
    """Play some notes, stop, and play them again. The second attempt is matched."""
    abandoned = [Note(None, (TARGET + index) * PERIOD_SEC) for index in range(repeated_count)]
    return delay_notes(build_melody(), TARGET, repeated_count * PERIOD_SEC + pause_sec) + abandoned


BROKEN_PERFORMANCES = {
    "restart": build_restart(3, 0),
    "restart after a pause": build_restart(1, 2),
    "restart with a stray match": [
        replace(note, onset_sec=note.onset_sec - 0.9) if note.quarter == TARGET else note
        for note in build_restart(3, 0.6)
    ],
    "pause": delay_notes(build_melody(), TARGET, 3),
    "cut": omit_notes(
        delay_notes(build_melody(), TARGET + 2, -2 * PERIOD_SEC), range(TARGET, TARGET + 2)
    ),
    "omitted passage": omit_notes(
        delay_notes(build_melody(), TARGET + 5, 1), range(TARGET, TARGET + 5)
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", BROKEN_PERFORMANCES)
def test_no_view_study_or_page_measures_an_interval_across_a_break(store, name):
    store_performance(store, BROKEN_PERFORMANCES[name])

    with store.read() as session:
        ensemble = AlignedPerformances.from_tables([read_matched_notes(session, [1])])
    curves = {
        "melody_notes": read_column(store, "60 / beat_period_sec"),
        "beat_curves": read_column(store, "tempo_qpm", "beat_curves"),
        "study": np.exp(ensemble.compute_curves().log_tempo[0]),
        "average": np.exp(ensemble.compute_mean_curves().log_tempo[0]),
        "beats of the page": compute_expression_curves(store, 1).tempo,
        "bars of the page": compute_expression_curves(store, 1, by_bar=True).tempo,
    }

    assert max(read_column(store, "passage_number")) == (3 if "stray" in name else 2)
    assert set(read_column(store, "onset_deviation", "hazan_notes")) - {None} == {0}
    for source, curve in curves.items():
        tempi = np.array(curve, dtype=float)
        assert np.isfinite(tempi).sum() >= 3, source
        assert tempi[np.isfinite(tempi)] == pytest.approx(120), source


def test_a_fermata_is_measured(store):
    notes = delay_notes(build_melody(), TARGET + 1, 4)
    notes[TARGET] = replace(notes[TARGET], marks="fermata")
    store_performance(store, notes)

    assert read_column(store, "beat_period_sec")[TARGET] == 4.5


def test_a_match_far_out_of_order_gives_no_tempo(store):
    notes = build_melody()
    notes[TARGET] = replace(notes[TARGET], onset_sec=1.2)
    store_performance(store, notes)

    assert set(read_column(store, "beat_period_sec")) == {PERIOD_SEC, None}
    assert set(read_column(store, "tempo_qpm", "beat_curves")) == {120, None}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_views_studies_and_pages_agree_on_a_possible_tempo_for_any_onsets(store, seed):
    rng = np.random.default_rng(seed)
    gaps_sec = rng.choice([-0.2, 0.001, 0.03, 0.4, 0.5, 0.6], NOTE_COUNT, p=[0.1] * 4 + [0.3] * 2)
    onsets_sec = 5 + gaps_sec.cumsum()
    store_performance(store, [Note(index, sec) for index, sec in enumerate(onsets_sec)])

    melody_tempi = np.array(read_column(store, "60 / beat_period_sec"), dtype=float)
    beat_tempi = np.array(read_column(store, "tempo_qpm", "beat_curves"), dtype=float)
    page = compute_expression_curves(store, 1)

    assert 0 < np.nanmin(melody_tempi) <= np.nanmax(melody_tempi) <= MAX_TEMPO_QPM
    assert 0 < np.nanmin(beat_tempi) <= np.nanmax(beat_tempi) <= MAX_TEMPO_QPM
    is_measured = np.isfinite(melody_tempi)
    assert page.tempo[is_measured].tolist() == pytest.approx(melody_tempi[is_measured])
    expected_ratios = np.array(read_column(store, "articulation_ratio"), dtype=float)
    assert page.articulation.tolist() == pytest.approx(expected_ratios, nan_ok=True)


def test_the_macros_equal_their_numpy_forms(store):
    store_performance(store, build_melody())
    rng = np.random.default_rng(0)
    elapsed_sec = rng.choice([-1, 0, 0.01, 0.024, 0.025, 0.059, 0.061, 0.5, np.nan], 200)
    elapsed_quarter = rng.choice([-1, 0, 0.125, 1, 10], 200)
    intervals = pa.table({"sec": pa.array(elapsed_sec, from_pandas=True), "q": elapsed_quarter})

    with store.read() as session:
        session.connection.register("intervals", intervals)
        periods = session.fetch_table("SELECT compute_beat_period(sec, q) FROM intervals")[
            0
        ].to_numpy()
        query = "SELECT classify_articulation($1 - 1e-9), classify_articulation($1)"
        classes = session.fetch_rows(query, [MAX_STACCATO_RATIO])

    assert periods == pytest.approx(compute_beat_period(elapsed_sec, elapsed_quarter), nan_ok=True)
    assert classes == [("staccato", "portato")]


def test_a_matched_performance_has_a_beat_curve_with_bars(store):
    store_performance(store, omit_notes(build_melody(), [TARGET]))

    assert read_column(store, "time_sec", "beat_curves") == [
        n * PERIOD_SEC for n in range(NOTE_COUNT)
    ]
    assert read_column(store, "bar", "beat_curves") == [n // 4 + 1 for n in range(NOTE_COUNT)]
    assert read_column(store, "is_downbeat", "beat_curves")[:5] == [True, False, False, False, True]


def test_beat_labels_replace_matched_beats_and_give_no_tempo_10_ms_apart(store):
    store_performance(store, build_melody())
    beats = pa.table({"time_sec": [1.5, 2, 2.01, 2.51, 3.01], "value": [3.0, 4, 5, 6, 5]})
    with store.write("Label") as revision:
        constants = {"kind": "beat", "label": "beat", "origin": "imported", "is_removal": False}
        revision.add("stored_time_labels", beats, performance_id=1, **constants)

    with store.read() as session:
        rows = session.fetch_rows(
            "SELECT bar, tempo_bpm, tempo_qpm FROM beat_curves ORDER BY time_sec"
        )

    assert rows == [(1, 120, 120), (2, None, None), (2, 120, 120), (2, 120, None), (2, None, None)]
    with store.read() as session:
        findings = check_notes(session, list_performances(session))
    assert [(row["severity"], row["finding"]) for row in findings] == [("warning", "close_beats")]


def test_an_unplayed_cue_note_is_neither_melody_nor_an_omission(store):
    store_performance(store, [*build_melody(), Note(TARGET, None, pitch=84, is_cue=True)])

    assert read_column(store, "pitch") == [72] * NOTE_COUNT
    assert not any(read_column(store, "is_omission", "notes"))


@pytest.mark.parametrize(
    ("unplayed", "expected"),
    [([*range(6), 12, *range(18, 24)], [12]), ([0, 23], [0, 23]), (range(8, 16), range(8, 16))],
)
def test_only_the_notes_outside_an_excerpt_are_no_omissions(store, unplayed, expected):
    store_performance(store, omit_notes(build_melody(), unplayed))

    assert np.flatnonzero(read_column(store, "is_omission", "notes")).tolist() == list(expected)


def relink_trill_presses(store):
    """Link the trill's other key presses to another note, in revision 2."""
    with store.write("Correct") as revision:
        stored = load_aligned_notes(revision, 1)
        links = stored.alignment.links
        written_index = np.where(links.kind == "ornament", TARGET + 1, links.written_index)
        save_links(revision, stored, replace(links, written_index=written_index))


def read_trill_history(store):
    query = f"SELECT figure_offset_sec FROM note_timings WHERE written_index = {TARGET}"
    offsets_sec = []
    with store.read() as session:
        for number in range(1, session.get_last_revision() + 1):
            session.connection.execute(f"SET VARIABLE as_of = {number}")
            offsets_sec.append(session.fetch_value(query))
    return offsets_sec


def test_figures_follow_corrections_undo_and_an_upgrade(store):
    store_performance(store, build_trill(is_linked=True))
    relink_trill_presses(store)
    with store.write("Undo") as revision:
        revert_revision(revision, 2)
    expected = pytest.approx([4.95, None, 4.95])
    assert read_trill_history(store) == expected

    with store.write("Recompute") as revision:
        revision.connection.execute("DELETE FROM stored_figures; DELETE FROM stored_passages")
        add_missing_timings(revision)
        revision.has_changes = True

    assert read_trill_history(store)[:3] == expected


def test_a_trill_lasts_until_the_next_note_of_its_voice_though_the_bass_is_early(store):
    notes = build_trill()
    bass = build_bass()
    bass[TARGET + 1] = replace(bass[TARGET + 1], onset_sec=bass[TARGET + 1].onset_sec - 0.2)
    store_performance(store, notes + bass)

    assert read_column(store, "held_sec")[TARGET] == pytest.approx(0.45)


def test_a_release_at_the_onset_gives_no_articulation(store):
    store_performance(store, [replace(note, held_sec=0) for note in build_melody()])

    assert set(read_column(store, "articulation")) == {None}


def test_no_pulse_is_fitted_across_a_change_of_tempo(store):
    periods_sec = np.where(np.arange(NOTE_COUNT) < TARGET, 2.0, 0.2)
    store_performance(store, [Note(n, sec) for n, sec in enumerate(periods_sec.cumsum())])

    deviations = read_column(store, "onset_deviation", "hazan_notes")

    assert (deviations[0], deviations[TARGET - 1], deviations[-1]) == (0, None, 0)
