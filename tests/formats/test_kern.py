"""Humdrum kern. In the inline scores a comma ends a line, and a slash separates spines."""

import re

import pytest

from corpus.errors import FormatError
from corpus.formats.kern import read_kern
from corpus.music.repeats import compute_full_path
from corpus.music.unfolding import unfold


def read(body, head="**kern"):
    text = re.sub(r", ", "\n", f"{head}, {body}").replace(" / ", "\t")
    return read_kern(text.encode())


def describe_notes(score):
    """Return "pitch@onset+duration" for each struck note."""
    notes, per_quarter = score.notes.take(score.notes.is_struck), score.ticks_per_quarter
    rows = zip(notes.pitch, notes.onset_tick, notes.duration_ticks, strict=True)
    return " ".join(f"{p}@{o / per_quarter:.3g}+{d / per_quarter:.3g}" for p, o, d in rows)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("2c, [2f#, =2, 2g-], 2f", "60@0+2 66@2+4 65@6+2"),
        ("[2e-, =2, 2e_, 2e], 2e", "63@0+6 64@6+2"),
        ("[2c 2e, 2c]yy 2f", "60@0+4 64@0+2 65@2+2"),
        ("*ITrd1c2, 4c, *ITrd-2c-3, 4c, *8va, 4ccc", "60@0+1 60@1+1 84@2+1"),
        ("0CC, 00c, 3%2c, 8..d, 40e", "36@0+8 60@8+16 60@24+2.67 62@26.7+0.875 64@27.5+0.1"),
        ("*tremolo, 16cL, 16e, 16c, 16eJ", "60@0+0.25 64@0.25+0.25 60@0.5+0.25 64@0.75+0.25"),
        ("8qd, 4c e, 4rcc, 4B--", "62@0+0 60@0+1 64@0+1 57@2+1"),
        ("*^, 2e / 4c, . / 4d, *v / *v, 4f", "64@0+2 60@0+1 62@1+1 65@2+1"),
        ("*^, 2e / 4c, *x / *x, 4d / ., * / *-, 4f", "64@0+2 60@0+1 62@1+1 65@2+1"),
    ],
)
def test_notes_have_their_sounding_pitch_and_length(body, expected):
    score = read(body)

    assert (describe_notes(score), score.warnings) == (expected, ())


@pytest.mark.parametrize(
    ("body", "expected", "needs_sections"),
    [
        ("*>[A,B,A], *>A, =1, 1c, =2, 1d, =3, *>B, 1e, ==", "CDECD", True),
        ("*>[A,A,B], *>norep[A,B], *>A, 1c, =2:|!, *>B, 1d", "CCD", False),
        ("*>[A,A1,A,A2], *>A, 1c, =2, *>A1, 1d, =3:|!, *>A2, 1e, =4, 1f", "CDCEF", False),
        ("*>A, 1c, *>A1, =2, 1d, *>A2, =3:|!, 1e", "CDCE", False),
        ("*>[B,A], 4g, =1, *>A, 2c, *>B, 2d, =2, *>C, 1e", "GDC", True),
        ("1c, =2!|:, 1d, =3:|!|:, 1e, =:|!", "CDDEE", False),
        ("1c, !LO:TX:a:t=Fine, =2, 1d, !LO:TX:b:t=D.C. al Fine, ==", "CDC", False),
        ("1c, =2, 1d, ==, !!LO:TX:t=D.C., *Xped, *-, !!!OMD: Allegro", "CDCD", False),
    ],
)
def test_order_of_play(body, expected, needs_sections):
    score = read(body)

    played = unfold(score, compute_full_path(score.measures))
    assert "".join(score.notes.step[played.written_index]) == expected
    assert ("section" in "".join(score.measures.jumps)) == needs_sections


def test_tempo_dynamics_pedal_and_slur():
    score = read(
        "*MM50 / *, *ped / *, (4c / p <, 4d / (, *Xped / *, 4e) / [ f",
        head="!!!OMD: Lento, **kern / **dynam",
    )

    directions = score.directions
    assert sorted(
        zip(
            directions.kind,
            directions.text,
            directions.onset_tick,
            directions.end_tick,
            strict=True,
        )
    ) == [
        ("dynamic", "f", 2, 2),
        ("dynamic", "p", 0, 0),
        ("pedal", "sustain", 0, 2),
        ("slur", "", 0, 2),
        ("tempo", "", 0, 0),
        ("wedge", "crescendo", 0, 2),
        ("words", "Lento", 0, 0),
    ]
    assert directions.value[directions.kind == "tempo"] == [50]


def test_bar_rest_does_not_lengthen_a_pickup():
    score = read("*M3/4 / *M3/4, 2.rr / 4g, =1 / =1, 2.C / 2.c", head="**kern / **kern")

    assert (describe_notes(score), score.warnings) == ("67@0+1 48@1+3 60@1+3", ())
    assert (score.measures.bar.tolist(), score.notes.staff.tolist()) == ([0, 1], [1, 2, 1])


def test_one_wrong_duration_gives_a_warning_and_many_a_refusal():
    head, slip = "**kern / **kern / **kern", "4C / 8e / 4g, 4D / 4f / 4a"

    score = read("4C / 2e / 4g, 4D / 4f / 4a", head)

    assert score.notes.onset_tick.tolist() == [0, 0, 0, 1, 1, 1]
    assert score.warnings[0].startswith("line 3: the spines' rhythms differ")
    with pytest.raises(FormatError, match="line 3: the spines' rhythms differ"):
        read(", ".join([slip] * 12), head)
