"""Whatever is done to a file, it gives sound music or a clear refusal.

CORPUS_FUZZ_ROUNDS and CORPUS_FUZZ_SEED make a longer or another run.
"""

import os
import random
from functools import partial

import numpy as np
import pytest

from corpus.errors import FormatError
from corpus.formats.alignments import asap, nakamura, parangonada
from corpus.formats.archives import unpack_archive
from corpus.formats.common.limits import MAX_PERFORMANCE_SEC
from corpus.formats.corrections import read_corrections
from corpus.formats.dcml import parse_score_labels, read_label_table
from corpus.formats.manifest import read_manifest
from corpus.formats.match import read_match, read_match_info, write_match
from corpus.formats.midi import read_midi, write_midi
from corpus.formats.midi_score import read_midi_score
from corpus.formats.musicxml import read_musicxml
from corpus.formats.scores import read_score
from corpus.formats.solos import build_solo, read_beats, read_notes
from corpus.formats.time_labels import read_layer_file, read_time_labels
from corpus.learning.rules.parser import RuleError, RuleVocabulary, parse_rule, split_rules
from corpus.music.repeats import compute_full_path
from corpus.music.unfolding import unfold
from corpus.workflows.check import check_store
from corpus.workflows.ingest.run import ingest
from corpus.workflows.query import run_sql
from tests.formats.damage import damage_archive, damage_midi, damage_text, damage_xml
from tests.formats.test_scores import MEI

ROUNDS = int(os.environ.get("CORPUS_FUZZ_ROUNDS", "60"))
SEED = int(os.environ.get("CORPUS_FUZZ_SEED", "0"))

MUSIC = (
    '{a=C4:2 <notations><slur type="start"/></notations>}'
    '<direction><direction-type><wedge type="crescendo"/></direction-type><offset>1</offset>'
    '<sound tempo="90"/></direction>{b=E4:g}{c=D4:2 <tie type="start"/>}',
    '{d=D4:2 <tie type="stop"/>}{e=G4:2 <notations><slur type="stop"/></notations>}'
    "<backup><duration>4</duration></backup>{f=G3:4 <voice>2</voice><staff>2</staff>}",
    "{g=C4:4}{h=E4:4 <chord/>}",
)
MATCH = b"""info(matchFileVersion,1.1.0).
info(midiClockUnits,480).
info(midiClockRate,500000).
scoreprop(keySignature,C,1:1,0,0.0000).
scoreprop(timeSignature,2/4,1:1,0,0.0000).
scoreprop(tempoIndication,[lento],2:1,0,2.0000).
snote(a-1,[C,n],4,1:1,0,1/4,0.0000,1.0000,[v1,staff1])-note(n0,60,0,400,64,0,0).
snote(b-1,[E,n],4,1:2,0,0,1.0000,1.0000,[v1,grace])-deletion.
snote(c-1,[D,n],4,1:2,0,1/2,1.0000,3.0000,[v1])-note(n1,62,480,1400,70,0,0).
ornament(c-1,[trill])-note(n2,64,600,660,40,0,0).
snote(f-1,[G,n],3,2:1,0,1/2,2.0000,4.0000,[v2])-note(n3,55,960,1900,50,0,0).
snote(e-1,[G,n],4,2:2,0,1/4,3.0000,4.0000,[v1])-note(n4,67,1440,1900,60,0,0).
snote(g-1,[C,n],4,3:1,0,1/2,4.0000,6.0000,[v1])-note(n5,60,1920,2800,60,0,0).
snote(h-1,[E,n],4,3:1,0,1/2,4.0000,6.0000,[v1])-virtualPnote(n5,).
insertion-note(n6,61,2400,2450,9,0,0).
sustain(10,127).
soft(900,0).
"""
TABLES = {
    "take_annotations.txt": b"0.0\t0.0\tdb,2/4,0\n0.5\t0.5\tb\n1.0\t1.0\tdb\n1.5\t1.5\tbR\n",
    "take_phrases.csv": b"start,duration,value,label\n0.0,1.5,2.5,first\n1.5,1.0,3,second\n",
    "take.harmonies.tsv": b"mc\tmc_onset\tlabel\tglobalkey\tlocalkey\n"
    b"1\t0\tC.I{\tC\tI\n2\t1/4\tV7/V\tC\tI\n3\t0\tI|PAC}\tC\tI\n",
    "take_corresp.txt": b"0\t0.0\tC4\t60\t64\t0\t0.0\tC4\t60\t64\n"
    b"1\t0.5\tD4\t62\t70\t1\t0.5\tD4\t62\t64\n*\t-1\t*\t-1\t-1\t2\t1.0\tG3\t55\t64\n",
    "other_match.txt": b"0\t0.0\t0.4\tC4\t64\t80\t0\t0\t0\tP1-1-1\t0\t0\n"
    b"1\t0.5\t0.9\tD#4\t70\t80\t0\t0\t500\tP1-1-2\t0\t-\n",
    "solo.csv": b"onset,duration,pitch,bar,beat,tatum,division,period,signature,loud_median,"
    b"phrase_id,chord,duration_quarter\n0.5,0.2,62,0,3,1,1,3,3/4,60,1,C7,1\n"
    b"1.0,0.1,Bb3,1,1,1,3,3,3/4,66,1,F7,\n1.2,0.1,63,1,1,2,3,3,3/4,NA,2,F7,0.33\n",
    "solo_beattrack.csv": b"onset,bar,beat,signature\n0.5,0,3,3/4\n1.0,1,1,3/4\n1.5,1,2,3/4\n",
}
PARANGONADA = ("part.csv", "ppart.csv", "align.csv")
LAYER = (
    b'<sv><data><model dataset="1" sampleRate="44100"/><dataset id="1">'
    b'<point frame="0" duration="99" value="1" label="a"/><point frame="4410" label="b"/>'
    b"</dataset></data></sv>"
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
FUZZED_KERN = """!!!OMD: Lento
**kern|**kern|**dynam
*>[A,A1,A,A2]|*>[A,A1,A,A2]|*
*>A|*>A|*
*M3/4|*M3/4|*
*k[f#]|*k[f#]|*
*MM60|*^|*
4r|(4d|4B|p <
=1|=1|=1|=1
*ped|*|*|*
.|8qa|.|.
2.G|12g'|2.c|.
.|12f#|.|[
.|12e)|.|.
.|[2d|.|.
*|*v|*v|*
=2|=2|=2
*>A1|*>A1|*
2.D 2.A|2.d]|f
=:!|=:!|=:!
*>A2|*>A2|*
!|!LO:TX:t=D.C.|!
2.rr|2.g;|.
==|==|==
*-|*-|*-
""".replace("|", "\t")
FURTHER_MEI = """<section xml:id="s"><expansion plist="#m #m"/>
<staffDef n="1" trans.semi="-2" ppq="3"/>
<measure xml:id="m"><staff n="1"><layer n="1"><tuplet num="3" numbase="2">
<chord dur="8" xml:id="e" slur="i1"><note pname="c" oct="4" tie="i"/><note pnum="64"/></chord>
<note pname="c" tie="t" dur.ppq="1"/><rest xml:id="f"/></tuplet><barLine form="rptend"/><beatRpt/>
</layer></staff><tupletSpan num="3" tstamp="1" tstamp2="0m+2"/><trill tstamp="1.5"/>
<octave dis="8" staff="1" startid="#e" tstamp2="1m+1"/><tempo mm="60" mm.unit="4" tstamp="1"/>
<pedal dir="down" tstamp="1" dur="4"/></measure></section><measure copyof="#m"/>
<measure><staff n="1"><layer n="1"><mRpt2/></layer></staff></measure>
<measure><staff n="1"><layer n="1"><multiRest num="2"/></layer></staff></measure>"""


@pytest.fixture(scope="module")
def files(musicxml):
    """One small piece in each format, by file name."""
    score = musicxml(*MUSIC)
    file = read_match(MATCH, read_musicxml(score))
    aligned = (file.score, file.performance.notes, file.alignment)
    return TABLES | {
        "take.musicxml": score,
        "take.match": MATCH,
        "take.mid": write_midi(file.performance),
        "take_marks.svl": LAYER,
        "note_alignment.tsv": asap.write_note_alignment(*aligned),
        **{name: parangonada.write_parangonada(*aligned)[name] for name in PARANGONADA},
    }


def apply_damage(name, content, rng):
    if name.endswith(".mid"):
        return damage_midi(content, rng)
    return (damage_xml if name.endswith(("xml", ".svl")) else damage_text)(content, rng)


def assert_sound_score(score):
    notes, measures = score.notes, score.measures
    ends = measures.onset_tick + measures.duration_ticks
    assert (measures.duration_ticks > 0).all()
    assert measures.onset_tick.tolist() == [0, *ends[:-1]]
    assert ((notes.pitch >= 0) & (notes.pitch < 128) & (notes.duration_ticks >= 0)).all()
    assert (measures.onset_tick[notes.measure_index] <= notes.onset_tick).all()
    assert (notes.onset_tick <= ends[notes.measure_index]).all()
    assert len(set(notes.note_id)) == len(notes)
    unfold(score, compute_full_path(measures))
    parse_score_labels(score)


def assert_sound_times(*columns):
    assert not (np.abs(np.concatenate(columns)) > MAX_PERFORMANCE_SEC).any()


def assert_sound_notes(notes):
    assert (notes.onset_sec <= notes.offset_sec).all()
    assert_sound_times(notes.onset_sec, notes.offset_sec)
    assert ((notes.pitch >= 0) & (notes.pitch < 128) & (notes.velocity < 128)).all()


def load_match(content, score=None):
    read_match_info(content[:300])
    file = read_match(content, score)
    assert_sound_score(file.score)
    assert_sound_notes(file.performance.notes)
    write_match(file.score, file.performance, file.alignment, file.info)


def load_labels(read, content):
    labels = read(content, "marker")
    assert_sound_times(labels.time_sec, labels.end_sec)


def load_solo(notes, beats):
    played, facts = read_notes(notes)
    solo = build_solo(played, read_beats(beats) if beats else [], facts)
    assert_sound_score(solo.score)
    assert_sound_notes(solo.performance.notes)


def load_nakamura(content):
    file = nakamura.read_nakamura(content)
    assert_sound_notes(file.played)
    assert_sound_score(file.reference.build_score()[0])


def assert_loads_or_refuses(make, load, error_type=FormatError, rounds=ROUNDS):
    rng, refused = random.Random(SEED), 0
    for _ in range(rounds):
        content = make(rng)
        try:
            load(content)
        except error_type:
            refused += 1
        except Exception as error:
            error.add_note(repr(content[:3000]))
            raise
    assert 0 < refused < rounds


@pytest.fixture(scope="module")
def loaders(files):
    score, played = read_musicxml(files["take.musicxml"]), read_midi(files["take.mid"]).notes
    part = parangonada.read_part(files["part.csv"])
    index_by_id = {f"n{index}": index for index in range(len(played))}
    return {
        "take.musicxml": [lambda c: assert_sound_score(read_musicxml(c))],
        "take.mid": [
            lambda c: assert_sound_notes(read_midi(c).notes),
            lambda c: assert_sound_score(read_midi_score(c)),
        ],
        "take.match": [load_match, partial(load_match, score=score)],
        "take_annotations.txt": [partial(load_labels, read_time_labels)],
        "take_phrases.csv": [partial(load_labels, read_time_labels)],
        "take_marks.svl": [partial(load_labels, read_layer_file)],
        "take.harmonies.tsv": [lambda c: read_label_table(c, score, [])],
        "take_corresp.txt": [load_nakamura],
        "other_match.txt": [load_nakamura],
        "note_alignment.tsv": [lambda c: asap.read_note_alignment(c, score, played, [])],
        "part.csv": [lambda c: assert_sound_score(parangonada.read_part(c).build_score())],
        "ppart.csv": [lambda c: assert_sound_notes(parangonada.read_ppart(c))],
        "align.csv": [lambda c: parangonada.read_align(c, part, index_by_id)],
        "solo.csv": [partial(load_solo, beats=b"")],
        "solo_beattrack.csv": [partial(load_solo, files["solo.csv"])],
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *("take.musicxml", "take.mid", "take.match", "take_marks.svl", "note_alignment.tsv"),
        *(*TABLES, *PARANGONADA),
    ],
)
def test_each_reader(files, loaders, name):
    for load in loaders[name]:
        load(files[name])
        assert_loads_or_refuses(partial(apply_damage, name, files[name]), load)


def test_manifests_and_corrections():
    def read_metadata(content):
        manifest = read_manifest(content)
        return [dict(manifest.iter_metadata(row)) for row in manifest.table]

    manifest = b"performance;year;tempo\na;1999;1,5\nb;2001;92,25\n"
    corrections = (
        b"type,name,kind,note,bar,pitch,played_pitch,start,end,text,value,removed\n"
        b"link,d/a,match,n1-1,1,60,60,0.5,,,,\ntime_label,d/a,beat,,,,,1.5,2,beat,1,yes\n"
    )

    assert_loads_or_refuses(partial(damage_text, manifest), read_metadata)
    assert_loads_or_refuses(partial(damage_text, corrections), read_corrections)


def test_typed_rules():
    language = RuleVocabulary({"step": "number", "key": "text", "tied": "boolean"}, {}, ["longer"])
    typed = b"(\t1\t<\tstep\t<=\t3\t)\t&\tkey\tin\t[a,b]\t&\tnot\ttied\t=>\tlonger\n" * 2

    def load(content):
        return [parse_rule(r, language) for r in split_rules(content.decode(errors="replace"))]

    assert_loads_or_refuses(partial(damage_text, typed), load, RuleError)


def test_compressed_scores(files):
    assert_loads_or_refuses(partial(damage_archive, files["take.musicxml"], ".mxl"), read_musicxml)


@pytest.mark.parametrize("ending", [".zip", ".tar", ".tar.gz", ".tar.bz2", ".tar.xz"])
def test_archives(tmp_path, ending):
    def load(content):
        output_directory = tmp_path / str(next(numbers))
        archive.write_bytes(content)
        unpack_archive(archive, output_directory, lambda name: True)

    archive, numbers = tmp_path / f"a{ending}", iter(range(ROUNDS))
    assert_loads_or_refuses(partial(damage_archive, MATCH, ending), load, rounds=ROUNDS // 2)


@pytest.mark.parametrize(
    "path",
    [
        "partitura/musicxml/test_unfold_complex.xml",
        "partitura/musicxml/test_note_features.xml",
        "musicxml-test-suite/72c-TransposingInstruments-Change.xml",
        "partitura/midi/mozart_k265_var1.mid",
    ],
)
def test_real_scores_and_performances(data, loaders, path):
    content = (data / "format-samples" / path).read_bytes()

    load = loaders["take.mid" if path.endswith(".mid") else "take.musicxml"][0]
    assert_loads_or_refuses(partial(apply_damage, path, content), load)


@pytest.mark.parametrize("name", ["kv282_2", "USHIKI05M"])
@pytest.mark.parametrize("alone", [True, False])
@pytest.mark.slow
def test_real_match_files(real_files, real_score, name, alone):
    match, score, _ = real_files(name)
    lines = match.read_bytes().splitlines()

    assert_loads_or_refuses(
        partial(damage_text, b"\n".join(lines[:30] + lines[-3:])),
        partial(load_match, score=None if alone else real_score(score)),
    )


@pytest.mark.slow
def test_what_loads_can_be_stored_checked_and_queried(files, store, tmp_path):
    rng = random.Random(SEED)
    tables = {name: f"take_note_alignments/{name}" for name in ("note_alignment.tsv", *PARANGONADA)}
    groups = [
        ["take.match", "take_annotations.txt", "take_phrases.csv", "take_marks.svl"],
        ["take.musicxml", "take.match", "take.mid", "take.harmonies.tsv"],
        ["take.musicxml", "take.mid", "note_alignment.tsv"],
        ["take.mid", "take_corresp.txt", "other_match.txt"],
        ["solo.csv", "solo_beattrack.csv"],
        PARANGONADA,
    ]
    for number in range(ROUNDS):
        group = groups[number % len(groups)]
        damaged = rng.choice(group)
        for name in group:
            path = tmp_path / "files" / str(number) / tables.get(name, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(
                apply_damage(name, files[name], rng) if name == damaged else files[name]
            )

    report = ingest(store, [tmp_path / "files"])

    assert 0 < len(report.refusals) < 2 * ROUNDS
    assert "integrity" not in check_store(store)["severity"].to_pylist()
    for view in ("notes", "melody_notes", "measures", "time_labels", "performance_labels"):
        assert run_sql(store, f"FROM {view}").num_rows


@pytest.mark.parametrize(
    ("name", "text", "damage"),
    [
        ("a.krn", FUZZED_KERN, damage_text),
        ("a.mei", MEI.replace("</section>", f"{FURTHER_MEI}</section>"), damage_xml),
    ],
    ids=["kern", "mei"],
)
def test_damaged_score_is_sound_or_refused(name, text, damage):
    rng, read_count = random.Random(SEED), 0
    assert read_score(text.encode(), name).warnings == ()
    for _ in range(ROUNDS):
        try:
            score = read_score(damage(text.encode(), rng), name)
        except FormatError:
            continue
        assert_sound_score(score)
        read_count += 1
    assert read_count > ROUNDS / 10
