from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from corpus.errors import FormatError
from corpus.formats.match import read_match, read_match_info, write_match
from corpus.formats.musicxml import read_musicxml
from corpus.music.performance import Pedals, Performance, PlayedNotes
from corpus.music.unfolding import compute_measure_passes, unfold

CLOCK = "info(midiClockUnits,500).\ninfo(midiClockRate,500000).\n"
HEADER = (
    "info(matchFileVersion,1.0.0).\ninfo(piece,Étude no. 1, in C).\ninfo(performer,-).\n"
    f"{CLOCK}scoreprop(timeSignature,2/4,1:1,0,0.0000).\n"
)
CLOSE = '<barline><repeat direction="backward"/></barline>'


def make_line(name, beat, played=True):
    """A C4 of two beats, played at a second a beat."""
    note = f"note(p{beat},60,{beat}000,{beat}900,64,0,0)" if played else "deletion"
    return f"snote({name},[C,n],4,{beat // 2 + 1}:1,0,1/2,{beat}.0,{beat + 2}.0,[v1])-{note}.\n"


def make_match(*lines):
    return (HEADER + "".join(lines)).encode()


def count_kinds(file):
    return Counter(file.alignment.links.kind)


def describe_score_notes(file):
    """Return, by id, each score note's unfolded onset, position in its bar, metre and key."""
    score, links = file.score, file.alignment.links
    measures, passes = score.measures, compute_measure_passes(score.measures, file.alignment.path)
    visits = zip(passes.measure_index, passes.pass_number, strict=True)
    starts = dict(zip(visits, passes.onset_tick, strict=True))
    descriptions = {}
    for index, pass_number in zip(links.written_index, links.pass_number, strict=True):
        if index >= 0:
            m = score.notes.measure_index[index]
            position = score.notes.onset_tick[index] - measures.onset_tick[m]
            descriptions[
                score.format_score_note_id(index, pass_number)
                .removesuffix("-1-1")
                .removesuffix("-1")
            ] = (
                (starts[m, pass_number] + position) / score.ticks_per_quarter,
                (position + measures.start_in_bar_ticks[m]) / score.ticks_per_quarter,
                (measures.beats[m], measures.beat_type[m], measures.key_fifths[m]),
            )
    return descriptions


def list_links(file):
    links, notes = file.alignment.links, file.performance.notes
    return sorted(
        (
            kind,
            file.score.format_score_note_id(w, n) if w >= 0 else "",
            notes.note_id[p] if p >= 0 else "",
            u,
        )
        for kind, w, n, p, u in zip(*list(links.get_arrays().values())[:5], strict=True)
    )


@pytest.mark.parametrize(
    ("version", "note"),
    [
        ("", "note(1,[c,#],4,500.5,900.25,70)"),
        ("info(matchFileVersion,2.0).\n", "note(1,[c,#],4,500.5,900.25,70)"),
        ("info(matchFileVersion,3.0).\n", "note(1,[c,#],4,500,900,2000,70)"),
        ("info(matchFileVersion,5.0).\n", "note(1,[C,#],4,500,900,2000,70)"),
        ("info(matchFileVersion,1.1.0).\n", "note(1,61,500,900,70,1,2)"),
    ],
)
def test_every_version_gives_the_key_release_and_velocity(version, note):
    signatures = "info(keySignature,[f#,minor]).\ninfo(timeSignature,6/8).\n"
    score_note = "snote(7,[c,#],4,1:2,0,1/8+1/16,1.0,2.5,[s,trill])"

    file = read_match(f"{version}{CLOCK}{signatures}{score_note}-{note}.".encode())

    played, score = file.performance.notes, file.score
    assert (played.pitch[0], played.velocity[0]) == (61, 70)
    assert [played.onset_sec[0], played.offset_sec[0]] == pytest.approx([0.5, 0.9], abs=1e-3)
    assert (score.notes.note_id[0], score.notes.marks[0]) == ("7-1", "trill-mark")
    assert score.notes.onset_tick[0] / score.ticks_per_quarter == 0.5
    assert score.notes.duration_ticks[0] / score.ticks_per_quarter == 0.75
    assert (score.measures.key_fifths[0], score.measures.key_mode[0]) == (3, "minor")


def test_virtual_notes_give_the_links_of_the_notes_that_they_name():
    file = read_match(
        make_match(
            "virtualSnote(a,[])-virtualPnote(p4,).\n",
            make_line("a", 0),
            make_line("b", 2, played=False).replace("deletion", "virtualPnote(p0,[])"),
            "virtualSnote(a, [v1])-note(p4,60,4000,4900,64,0,0).\n",
            "section(s1,0,4,0,4,0,4000,[end]).\nomittedSection(s2,4,8,4,8,[end]).\n",
        )
    )

    assert {row[:3] for row in list_links(file)} == {
        ("match", "a-1", "p0"),
        ("match", "a-1", "p4"),
        ("match", "b-1", "p0"),
    }
    assert len(file.performance.notes) == len(file.score.notes) == 2


def test_a_virtual_note_that_names_nothing_loses_only_its_link():
    unlinked = make_line("b", 2, played=False).replace("deletion", "virtualPnote(x,)")

    file = read_match(
        make_match(make_line("a", 0), unlinked, "virtualSnote(y,[])-note(z,60,1,2,64,0,0).")
    )

    assert count_kinds(file) == {"match": 1, "deletion": 1, "insertion": 1}
    assert [warning[:22] for warning in file.warnings] == [
        f"line {n}: a virtual note" for n in (8, 9)
    ]


def test_attributes_may_have_spaces_between_them():
    notes = read_match(
        make_match(make_line("a", 0).replace("[v1]", "[v1, staff2, grace]"))
    ).score.notes

    assert (notes.staff[0], notes.grace_order[0]) == (2, 1)


def test_rare_kinds_of_line():
    file = read_match(
        make_match(
            make_line("a-1", 0),
            "ornament(a-1,[trill])-note(x,62,10,20,50,0,0).\n",
            "trill(a-1)-note(y,60,20,30,50,0,0).\n",
            "hammer_bounce-note(z,60,30,40,5,0,0).\n",
            make_line("b-1", 2, played=False).replace("deletion", "no_played_note"),
            "section(0,4,0,4,[end]).\nstime(1:1,0,0.0,[beat])-ptime([0]).\n",
        )
    )

    assert file.alignment.links.kind.tolist() == [
        "match",
        *["ornament"] * 2,
        "insertion",
        "deletion",
    ]
    assert file.alignment.links.written_index.tolist() == [0, 0, 0, -1, 1]
    assert file.warnings == []
    written = write_match(file.score, file.performance, file.alignment, file.info)
    assert list_links(read_match(written)) == list_links(file)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", " \n\n  "])
def test_every_way_of_saving_gives_the_same_file(encoding, newline):
    text = make_match(make_line("a", 0), "sustain(10,64).\n").decode()
    content = text.replace("\n", newline).encode(encoding)

    file = read_match(content)

    assert (count_kinds(file), len(file.performance.pedals), file.warnings) == ({"match": 1}, 1, [])
    assert file.info["piece"] == "Étude no. 1, in C"
    assert "performer" not in file.info
    assert read_match_info(content[:-7]) == file.info


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (make_match(), "a header but no notes"),
        (b"Dear colleague,\n", "not a match file"),
        (make_match(make_line("a", 0)).replace(CLOCK.encode(), b""), "no positive midiClockUnits"),
        (make_match(make_line("a", 0), make_line("b", 2)[:30]), "line 8: the line is cut short"),
        (make_match(make_line("a", 0).replace("[C,n]", "[H,n]")), "line 7: the score note is not"),
        (
            make_match(make_line("a", 2).replace("2900", "1900")),
            "line 7: the played note p2 ends before",
        ),
        (
            make_match(make_line("a", 2).replace(",64,", ",640,")),
            "line 7: the played note p2 has no velocity",
        ),
        (make_match(make_line("a", 0), "x" * 20_000), "line 8: the line is longer than"),
    ],
)
def test_refusals_name_line_and_cause(content, cause):
    with pytest.raises(FormatError, match=cause):
        read_match(content)


@pytest.mark.parametrize("names", [("b-1", "b-2", "e-1"), ("b", "b-2", "e"), ("b", "b", "e")])
def test_the_path_holds_silent_bars_and_the_right_endings(musicxml, names):
    first, second = (
        f'<barline><ending number="{n}" type="start"/></barline>{{r:4}}' for n in (1, 2)
    )
    score = read_musicxml(musicxml("{r:4}", "{b=C4:4}", first + CLOSE, second, "{e=C4:4}", "{r:4}"))

    file = read_match(make_match(*map(make_line, names, (2, 8, 12), strict=False)), score)

    assert file.alignment.path.tolist() == [0, 1, 2, 0, 1, 3, 4, 5]
    assert file.alignment.links.pass_number.tolist() == [1, 2, 1]
    assert (unfold(score, file.alignment.path).onset_tick / 2).tolist() == [2, 8, 12]


def test_a_few_unknown_ids_become_insertions_and_many_are_refused(musicxml):
    score = read_musicxml(musicxml("{a=C4:4}", "{b=C4:4}"))

    file = read_match(
        make_match(make_line("a-1", 0), make_line("b-1", 2), make_line("x-1", 4)), score
    )

    assert count_kinds(file) == {"match": 2, "insertion": 1}
    assert "not in the score (x-1)" in file.warnings[0]
    with pytest.raises(FormatError, match=r"not in the score \(x, y, z\)"):
        read_match(make_match(*map(make_line, "abxyz", (0, 2, 4, 6, 8), strict=False)), score)


def test_another_score_with_the_same_ids_is_refused(musicxml):
    with pytest.raises(FormatError, match="another pitch in the score"):
        read_match(
            make_match(make_line("a", 0), make_line("b", 2)),
            read_musicxml(musicxml("{a=D4:4}{b=E4:4}")),
        )


@pytest.mark.parametrize("name", ["Dvořák", "Рахманинов", "内田光子", "É", "♭♯ №1 🎹 ½§±"])
def test_names_in_any_script_survive_writing(name):
    file = read_match(make_match(make_line("a", 0)))
    info = {"performer": name * 20, "synthetic": "true"}

    content = write_match(file.score, file.performance, file.alignment, info)

    assert info.items() <= read_match(content).info.items()
    assert info.items() <= read_match_info(content).items()


def test_a_midi_file_adds_pedals_and_notes_only_if_it_agrees():
    content = make_match(make_line("a", 0), make_line("b", 2), "sustain(10,64).\n")
    onsets = np.array([0.001, 1, 2])
    notes = PlayedNotes.from_arrays(
        note_id=["1", "2", "3"], onset_sec=onsets, offset_sec=onsets, pitch=[60] * 3
    )
    pedals = Pedals.from_arrays(time_sec=[1], controller=[66], value=[127])

    same = read_match(content, midi=Performance(notes, pedals))
    other = read_match(content, midi=Performance(replace(notes, onset_sec=onsets + 0.1), pedals))

    assert same.uses_midi
    assert same.performance.notes.onset_sec.tolist() == [0, 1, 2]
    assert same.alignment.links.played_index.tolist() == [0, 2, 1]
    assert same.performance.pedals.controller.tolist() == [66]
    assert not other.uses_midi
    assert (count_kinds(other), other.performance.pedals.controller.tolist()) == (
        {"match": 2},
        [64],
    )
    assert "not used" in other.warnings[0]


@pytest.mark.parametrize(
    ("directory", "counts", "unisons"),
    [("batik", (98_317, 4_104, 208), 56), ("vienna4x22", (43_472, 184, 418), 44)],
)
@pytest.mark.slow
def test_links_equal_the_lines_of_a_corpus(data, real_match, directory, counts, unisons):
    files = [real_match(path.stem) for path in (data / directory / "match").glob("*.match")]

    total = sum(map(count_kinds, files), Counter())
    assert (total["match"], total["insertion"], total["deletion"]) == counts
    assert sum(file.alignment.links.is_unison.sum() for file in files) == unisons
    assert all(file.uses_midi and not file.warnings for file in files)


@pytest.mark.parametrize(
    "name",
    [
        "kv281_3",  # Beats count quarters in 2/2.
        "kv282_2",  # A da capo, third passes and split bars.
        "kv284_3",  # Endings, letters in ids, and changes of metre and key.
        "Chopin_op38_p01",  # A pickup in 6/8, and no pass in the ids.
        "Schubert_D783_no15_p01",  # The pass is already in the score's ids.
        "Hou02M",  # Version 5.0, out of order.
        "USHIKI05M",  # Bar numbers that recur.
        "ChowK04",  # Approximate fractions.
        "CaoJ03M",  # Overfull bars.
    ],
)
def test_a_file_alone_gives_the_times_metres_and_keys_of_its_score(real_match, name):
    assert describe_score_notes(real_match(name, alone=True)) == describe_score_notes(
        real_match(name)
    )


def test_key_changes_with_a_negative_beat_land_on_their_bar(real_match):
    measures = real_match("kv331_1", alone=True).score.measures
    changes = [0, *np.flatnonzero(np.diff(measures.key_fifths)) + 1]

    assert measures.bar[changes].tolist() == [1, 109, 145]
    assert measures.key_mode[changes].tolist() == ["major", "minor", "major"]


def test_a_repeat_returns_to_the_key_of_its_first_pass():
    keys = "meta(keySignature,F Maj/D min,1,0.0).\nmeta(keySignature,G Maj/E min,2,2.0).\n"
    again = make_line("a-2", 4).replace(",3:1,", ",1:1,")

    measures = read_match(
        make_match(keys, make_line("a-1", 0), make_line("b-1", 2), again)
    ).score.measures

    assert (measures.bar.tolist(), measures.key_fifths.tolist()) == ([1, 2, 1], [-1, 1, -1])


def test_a_note_used_twice_is_one_played_note(real_match):
    file = real_match("MunA04", alone=True)
    played = file.alignment.links.played_index

    assert Counter(np.bincount(played[played >= 0])) == {1: len(file.performance.notes) - 14, 2: 14}


def test_untagged_unisons_are_flagged(real_match):
    links = real_match("Hou02M").alignment.links
    ids = real_match("Hou02M").score.notes.note_id[links.written_index[links.is_unison]]

    assert {"n16", "n18"} <= set(ids)
    assert set(links.kind[links.is_unison]) == {"deletion"}


def test_samples_with_repeated_ids_and_an_unknown_line(data):
    directory = data / "format-samples/partitura/match"

    elise = read_match((directory / "test_fuer_elise.match").read_bytes())
    variation = read_match((directory / "mozart_k265_var1.match").read_bytes())

    assert count_kinds(elise) == {"match": 1041, "insertion": 1}
    assert len(elise.score.notes) == 1040
    assert elise.score.measures.start_in_bar_ticks[0] == elise.score.ticks_per_quarter
    assert count_kinds(variation) == {"match": 218, "insertion": 2}
    assert variation.warnings[0].startswith("line 21:")


@pytest.mark.parametrize(
    "name", ["kv282_2", "kv284_3", "kv332_2", "Chopin_op38_p01", "MunA04", "USHIKI05M"]
)
def test_a_written_file_reads_back_with_and_without_its_score(real_match, name):
    file = real_match(name)

    content = write_match(file.score, file.performance, file.alignment, file.info)

    beside, alone = read_match(content, file.score), read_match(content)
    assert beside.alignment.path.tolist() == file.alignment.path.tolist()
    assert (
        alone.score.measures.bar.tolist() == file.score.measures.bar[file.alignment.path].tolist()
    )
    for again in (beside, alone):
        assert list_links(again) == list_links(file)
        assert describe_score_notes(again) == describe_score_notes(file)
        for column in ("onset_sec", "offset_sec", "velocity"):
            expected = getattr(file.performance.notes, column)
            np.testing.assert_allclose(
                getattr(again.performance.notes, column), expected, atol=2e-5
            )
        assert len(again.performance.pedals) == np.sum(file.performance.pedals.controller != 66)


def test_lines_with_spaces_keep_their_order_among_regular_ones():
    lines = [make_line(name, 2 * index) for index, name in enumerate("abcd")]
    spaced = [line.replace(",", ", ") if index % 2 else line for index, line in enumerate(lines)]

    file = read_match(make_match(*spaced))

    assert list_links(file) == list_links(read_match(make_match(*lines)))
    assert file.id_pairs[0].tolist() == list("abcd")


@pytest.mark.parametrize("name", ["é♯", "a-note(b", "x:1])"])
@pytest.mark.parametrize("played", [True, False])
def test_an_id_may_contain_the_formats_own_syntax(name, played):
    file = read_match(make_match(make_line("a", 0), make_line(name, 2, played)))

    assert file.score.notes.note_id.tolist() == ["a-1", f"{name}-1"]
    assert file.performance.notes.onset_sec.tolist() == [0, 2][: 1 + played]
