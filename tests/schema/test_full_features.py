"""Score features, against values worked out from a small score."""

import numpy as np
import pytest

from corpus.music.annotations import ScoreLabels
from corpus.store import Store
from corpus.store.tables.labels import add_score_labels
from corpus.workflows.ingest.run import ingest

# Andante, 2/4. The melody is C D E C' | C D F# G over C3 (half) | G2 (quarter), B2 (quarter),
# in eighths. C-D is slurred in bar 1 only, C' is staccato, and p gives way to f in bar 2.
MELODY = (
    (("C", 0, 4, '<slur type="start"/>'), ("D", 0, 4, '<slur type="stop"/>')),
    (("E", 0, 4, ""), ("C", 0, 5, "<articulations><staccato/></articulations>")),
    (("C", 0, 4, ""), ("D", 0, 4, "")),
    (("F", 1, 4, ""), ("G", 0, 4, "")),
)
BASS = ((("C", 0, 3, 4),), (("G", 0, 2, 2), ("B", 0, 2, 2)))
HEADER = """<attributes><divisions>2</divisions>
<time><beats>2</beats><beat-type>4</beat-type></time>
<staves>2</staves></attributes>
<direction><direction-type><words>Andante</words></direction-type></direction>"""
HARMONIES = {0: "I", 2: "V", 3: "viio7/V"}  # By quarter.


def format_note(step, alter, octave, duration, staff, notations=""):
    return (
        f"<note><pitch><step>{step}</step><alter>{alter}</alter><octave>{octave}</octave></pitch>"
        f"<duration>{duration}</duration><voice>{staff}</voice><staff>{staff}</staff>"
        f"<notations>{notations}</notations></note>"
    )


def format_score(measures):
    part_list = '<part-list><score-part id="P"><part-name/></score-part></part-list>'
    body = "".join(f'<measure number="{n}">{text}</measure>' for n, text in enumerate(measures, 1))
    return f'<score-partwise>{part_list}<part id="P">{body}</part></score-partwise>'


def format_measure(index, dynamic):
    melody = [note for beat in MELODY[2 * index : 2 * index + 2] for note in beat]
    mark = f"<direction-type><dynamics><{dynamic}/></dynamics></direction-type>"
    return "".join(
        [
            f"<direction>{mark}</direction>",
            *(format_note(*note[:3], 1, 1, note[3]) for note in melody),
            "<backup><duration>4</duration></backup>",
            *(format_note(*note, 2) for note in BASS[index]),
        ]
    )


@pytest.fixture(scope="module")
def features(tmp_path_factory):
    directory = tmp_path_factory.mktemp("features")
    measures = [HEADER + format_measure(0, "p"), format_measure(1, "f")]
    (directory / "tune.musicxml").write_text(format_score(measures))
    store = Store(directory / "corpus.duckdb")
    ingest(store, [directory / "tune.musicxml"], dataset="d")
    with store.read() as session:
        ((score_id, ticks),) = session.fetch_rows(
            "SELECT score_id, ticks_per_quarter FROM stored_scores"
        )
    labels = ScoreLabels.from_arrays(
        kind=["key", *["harmony"] * 3],
        onset_tick=np.array([0, *HARMONIES]) * ticks,
        end_tick=np.array([4, 2, 3, 4]) * ticks,
        label=["C", *HARMONIES.values()],
    )
    with store.write("Label") as revision:
        add_score_labels(revision, score_id, labels, origin="person", source=None)
    with store.read() as session:
        return session.fetch_table("FROM full_features ORDER BY melody_index").to_pydict()


EXPECTED = {
    "pitch": [60, 62, 64, 72, 60, 62, 66, 67],
    "nominal_duration_sec": [0.5] * 8,
    "nominal_ioi_sec_prev": [None, *[0.5] * 7],
    "bar_fraction_next": [0.25, 0.5, 0.75, 0, 0.25, 0.5, 0.75, None],
    "beat_fraction_prev": [None, 0, 0.5, 0, 0.5, 0, 0.5, 0],
    "contour_prev": [None, None, "rising", "rising", "peak", "valley", "rising", "rising"],
    "contour_next": ["rising", "rising", "peak", "valley", "rising", "rising", None, None],
    "step_across": [None, 4, 10, -4, -10, 6, 5, None],
    "height_over_recent_min": [None, 2, 4, 12, 0, 2, 6, 7],
    "height_over_recent_max": [None, 2, 2, 8, -12, -10, -6, -5],
    "hand_span": [2, 4, 12, 12, 12, 12, 7, 5],
    "is_black_key": [False] * 6 + [True, False],
    "dynamic_in_piece": [-2] * 4 + [2] * 4,
    # The fifth note has a stronger beat, a bass note and f, less 1 for its lower pitch.
    "accent_balance": [None, -1, 2, 0, 2, -1, 3, None],
    "accent_balance_prev": [None, None, -1, 2, 0, 2, -1, 3],
    # After the fourth note: a stronger beat, a leap, a new harmony, a bass note and f.
    "boundary_cues": [0, 2, 1, 5, 0, 3, 0, None],
    "separation_cues": [0, 2, 2, 4, 1, 2, 1, None],
    "harmonic_tension": [0, 0, 0, 0, 1, 1, 4, 4],
    "tension_change_next": [0, 0, 0, 1, 0, 3, 0, None],
}


@pytest.mark.parametrize("attribute", EXPECTED)
def test_a_feature_has_the_values_of_the_score(features, attribute):
    assert features[attribute] == EXPECTED[attribute]


@pytest.fixture
def read_feature(store, tmp_path):
    """Return a function that gives one feature of a melody. `durations` count eighths."""

    def read(attribute, steps, durations, notations=None):
        notes = [
            format_note(step, 0, 4, duration, 1, (notations or {}).get(index, ""))
            for index, (step, duration) in enumerate(zip(steps, durations, strict=True))
        ]
        header = HEADER.replace("<beats>2", f"<beats>{sum(durations) // 2}")
        (tmp_path / "tune.musicxml").write_text(format_score([header + "".join(notes)]))
        ingest(store, [tmp_path / "tune.musicxml"], dataset="d")
        with store.read() as session:
            rows = session.fetch_rows(
                f"SELECT {attribute} FROM full_features ORDER BY melody_index"
            )
        return [value for (value,) in rows]

    return read


def test_a_slur_counts_in_parallel_passages(read_feature):
    # Both Cs are approached from above and left by a step up.
    slur = {1: '<slur type="start"/>', 2: '<slur type="stop"/>'}

    shares = read_feature("parallel_slur_share", "GCDGCDG", [2] * 7, slur)

    assert shares == [0, 0.5, 0, 0, 0.5, 0, 0]


def test_a_falling_line_starts_on_a_peak_with_two_lower_notes(read_feature):
    flags = read_feature("starts_falling_line", "CGFEDAGB", [1] * 8)

    assert flags == [False, True, *[False] * 5, None]


def test_an_upbeat_leads_to_a_longer_and_stronger_note(read_feature):
    flags = read_feature("is_upbeat", "CDEFG", [3, 1, 2, 1, 1])

    assert flags == [False, True, False, False, None]
