from dataclasses import replace

import numpy as np
import pytest

from corpus.errors import CorpusError
from corpus.formats.midi import read_midi, write_midi
from corpus.music.score import Directions
from corpus.rendering.features import Expression
from corpus.rendering.marks import compute_marked_expression
from corpus.rendering.renderer import render


def with_directions(*rows):
    """Replace a score's directions by rows of kind, first and last quarter, text and value."""

    def replace_directions(score):
        ticks = score.ticks_per_quarter
        timed = [(kind, at * ticks, end * ticks, *rest) for kind, at, end, *rest in rows]
        names = ("kind", "onset_tick", "end_tick", "text", "value")
        return replace(score, directions=Directions.from_rows(names, timed))

    return replace_directions


def render_deadpan(features, **options):
    return render(features, Expression.create_deadpan(features), **options).performance


@pytest.mark.slow
def test_deadpan_plays_the_notation_at_its_tempo(build_features):
    notes = render_deadpan(build_features("!p C5:4 D5:8 E5 !f F5:2' |", "C3:1 |")).notes

    assert notes.pitch.tolist() == [48, 72, 74, 76, 77]
    assert notes.onset_sec == pytest.approx([0, 0, 0.5, 0.75, 1])
    assert notes.offset_sec == pytest.approx([2, 0.5, 0.75, 1, 2])
    assert set(notes.velocity) == {68}


def test_the_accompaniment_follows_the_melodys_timing(build_features):
    features = build_features("C5:2 D5:4 E5:8 F5 |", "C3:4 E3 G3 E3 |")
    slower_first = np.log([2, 1, 1, 1])
    expression = Expression.create_deadpan(features).with_melody(
        features, slower_first, *np.zeros((2, 4))
    )

    notes = render(features, expression, tempo_qpm=60).performance.notes

    assert notes.onset_sec[notes.pitch > 60] == pytest.approx([0, 4, 5, 5.5])
    assert notes.onset_sec[notes.pitch < 60] == pytest.approx([0, 2, 4, 5])


def test_marks_give_dynamics_staccato_and_balance(build_features):
    features = build_features("!p C5:4 D5' !f E5 F5 |", "C3:1 |")

    notes = render(features, compute_marked_expression(features)).performance.notes

    bass, piano, _, forte, _ = notes.velocity
    assert bass < piano < forte
    assert (notes.offset_sec - notes.onset_sec)[1:] == pytest.approx([0.5, 0.25, 0.5, 0.5])


def test_grace_notes_come_before_the_beat_and_leave_it_in_time(build_features):
    notes = render_deadpan(build_features("^B4 C5:2 ^E5 D5:2 |")).notes

    assert notes.pitch.tolist() == [71, 72, 76, 74]
    assert notes.onset_sec[0] == 0
    assert notes.onset_sec[3] - notes.onset_sec[1] == pytest.approx(1)


def test_a_unison_is_one_stroke_and_it_is_the_melodys(build_features):
    features = build_features("C4:4 D4 E4 F4 |", "C4:1 |")

    rendering = render(features, compute_marked_expression(features))

    links = rendering.alignment.links
    assert rendering.performance.notes.offset_sec[0] == pytest.approx(2)
    assert features.score.notes.staff[links.written_index[links.is_unison]].tolist() == [2]


def test_a_spread_chord_rises_to_the_beat_and_strikes_a_unison_once(build_features):
    def mark_arpeggios(score):
        marks = np.where(score.notes.staff == 2, "arpeggiate", "").astype(object)
        return replace(score, notes=replace(score.notes, marks=marks))

    notes = render_deadpan(build_features("C4+E4:1 |", "C3+G3+C4:1 |", change=mark_arpeggios)).notes

    assert notes.pitch.tolist() == [48, 55, 60, 64]
    assert np.sign(np.diff(notes.onset_sec)).tolist() == [1, 1, 0]


@pytest.fixture(scope="module")
def crowded_keys(build_features):
    right = "^C5 C5:16 C5 C5 C5 ^D5 ^C5 ^D5 C5:4 C4+E4:2 | ^E4 E4:32 E4 E4 E4 r:8 C4:2. :|"
    return build_features(right, "C4:2 C4+E4:2 | C4:4 E4:2. |")


@pytest.mark.parametrize("seed", range(50))
def test_any_expression_gives_a_playable_file(crowded_keys, seed):
    features, rng = crowded_keys, np.random.default_rng(seed)
    expression = Expression(*rng.normal(0, rng.choice([0.3, 1]), (4, len(features))))

    rendering = render(
        features, expression, tempo_qpm=rng.uniform(10, 600), amount=rng.uniform(0, 5)
    )

    notes = read_midi(write_midi(rendering.performance)).notes
    written = features.score.notes.take(features.written_index)
    keystrokes = set(zip(written.pitch, features.onset_quarter, written.grace_order, strict=True))
    assert sorted(notes.pitch) == sorted(pitch for pitch, _, _ in keystrokes)
    assert (notes.offset_sec > notes.onset_sec).all()
    assert ((notes.velocity >= 1) & (notes.velocity <= 127)).all()
    assert (np.diff(rendering.onset_sec[~written.is_grace]) >= 0).all()
    for pitch in set(notes.pitch):
        key_notes = notes.take(notes.pitch == pitch)
        assert (key_notes.offset_sec[:-1] <= key_notes.onset_sec[1:]).all()


def test_no_expression_is_deadpan_and_more_leaves_the_tempo_marks_alone(build_features):
    marks = with_directions(("tempo", 0, 0, "", 120), ("tempo", 8, 8, "", 60))
    features = build_features("C5:4 D5 E5 F5 | G5 F5 E5 D5 | C5:2 C5 |", change=marks)

    def compute_gaps(amount):
        rendering = render(features, compute_marked_expression(features), amount=amount)
        return np.diff(rendering.onset_sec)[[0, -1]]

    assert compute_gaps(0) == pytest.approx([0.5, 1])
    assert compute_gaps(1) == pytest.approx([0.5, 2])
    assert compute_gaps(3) == pytest.approx([0.5, 2])


@pytest.mark.parametrize("words", ["Tempo I", "a tempo"])
def test_tempo_words_change_the_tempo_and_bring_it_back(build_features, words):
    texts = {0: "Allegro", 8: "Adagio", 16: words}
    marks = with_directions(*(("words", at, at, text, np.nan) for at, text in texts.items()))

    periods = build_features("C5:4 D5 E5 F5 | " * 6, change=marks).marked_period_sec

    assert periods[8] > 2 * periods[0]
    assert periods[16] == periods[0]


def test_pedal_marks_are_played_on_every_pass(build_features):
    marks = with_directions(("tempo", 0, 0, "", 120), ("pedal", 0, 2, "sustain", np.nan))

    pedals = render_deadpan(build_features("C5:2 D5 :|", change=marks)).pedals

    assert pedals.value.tolist() == [127, 0, 127, 0]
    assert pedals.time_sec == pytest.approx([0.05, 1, 2.05, 3])


def test_without_repeats_the_last_ending_is_played(build_features):
    right = "C5:1 | [1 D5:1 :| [2 E5:1 | |: F5:1 | G5:1 :|"

    features = build_features(right, "C3:1 | C3 | C3 | C3 | C3 |", repeats=False)

    assert features.get_melody_column("pitch").tolist() == [72, 76, 77, 79]


@pytest.mark.parametrize(
    "options", [{"tempo_qpm": 0}, {"tempo_qpm": np.nan}, {"amount": -1}, {"amount": np.inf}]
)
def test_out_of_range_options_are_rejected(build_features, options):
    with pytest.raises(CorpusError, match="must be from"):
        render_deadpan(build_features("C5:1 |"), **options)
