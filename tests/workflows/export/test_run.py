"""Files out, and the same notes and matches back in."""

import csv
import warnings

import pytest

from corpus.errors import CorpusError
from corpus.store import Store
from corpus.workflows.curation.labels import set_spelling
from corpus.workflows.curation.matches import unlink_notes
from corpus.workflows.export.run import export
from corpus.workflows.ingest.run import ingest

ONE = {"minuet.musicxml": "score", "a.mid": "midi1", "a.match": "match1"}
BEATS = b"0.5\t0.5\tdb,3/4,1\n1.25\t1.25\tbR\n2.0\t2.0\tb,,-2\n"
NOTES = """
    SELECT performance, piece, score_note_id, bar, onset_quarter, duration_quarter, pitch, is_grace,
        velocity, match_kind, is_unison, onset_sec, offset_sec
    FROM notes WHERE {} ORDER BY performance, match_kind, score_note_id, pitch, onset_sec
"""


def assert_same_notes(query, first, second, condition="true"):
    expected, actual = (query(NOTES.format(condition), store) for store in (first, second))
    assert len(expected) > 100
    assert [row[:-2] for row in expected] == [row[:-2] for row in actual]
    gaps = (
        abs(a - b)
        for x, y in zip(expected, actual, strict=True)
        for a, b in zip(x[-2:], y[-2:], strict=True)
        if a
    )
    assert max(gaps) < 2e-5


@pytest.mark.slow
@pytest.mark.parametrize("kinds", ["", "match", "tsv,midi,musicxml", "parangonada,musicxml"])
def test_export_then_ingest_gives_the_same_notes(
    make_directory, ingest_twice, query, store, new_store, tmp_path, kinds
):
    files = {"petzold_minuet.musicxml": "score", "ode.musicxml": "other score"}
    ingest_twice(
        make_directory(
            "set", files | {f"petzold_minuet_{n}.match": f"match{n} named" for n in (1, 2)}
        )
    )
    copy = new_store()

    export(store, "set", tmp_path / "out/set", kinds=[kinds])
    ingest_twice(tmp_path / "out/set", into=copy)

    assert_same_notes(query, store, copy)


@pytest.mark.slow
def test_the_real_corpora_survive_export_and_partitura_reads_them(real_template, query, tmp_path):
    import partitura

    real, copy = Store(real_template), Store(tmp_path / "copy.duckdb")
    names = ["batik/kv282_2", "vienna4x22/Chopin_op38_p05", "asap/Mozart/Piano_Sonatas/12-2/MunA04"]
    for name in names:
        directory = tmp_path / name.partition("/")[0]
        export(real, name, directory, kinds=["match,midi,musicxml,tsv,parangonada"])
        assert ingest(copy, [directory]).warnings == []
        counts = "SELECT count(*) FILTER (match_kind = 'match'), count(DISTINCT played_index)"
        counts += f" FROM notes WHERE performance = '{name}'"
        ((matched, played),) = query(counts, real)
        stem = str(tmp_path / name)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            alignments = [
                partitura.load_match(f"{stem}.match")[1],
                partitura.io.importparangonada.load_alignment_from_ASAP(
                    f"{stem}_note_alignments/note_alignment.tsv"
                ),
                partitura.load_parangonada_csv(f"{stem}_note_alignments/parangonada_data")[1],
            ]
            assert len(partitura.load_performance_midi(f"{stem}.mid").note_array()) == played
        assert [sum(a["label"] == "match" for a in links) for links in alignments] == [matched] * 3

    assert_same_notes(query, real, copy, f"performance IN {tuple(names)}")


def test_parangonadas_tables_are_enough_alone(
    make_directory, ingest_twice, query, store, new_store, tmp_path
):
    ingest_twice(make_directory("set", ONE))
    copy = new_store()
    export(store, "a", tmp_path / "out/set", kinds=["parangonada"])

    ingest_twice(tmp_path / "out/set", into=copy)

    notes = "SELECT score_note_id, onset_quarter, metre, pitch, onset_sec FROM notes ORDER BY ALL"
    assert query(notes, copy) == query(notes)


def test_a_match_file_holds_against_a_table_that_differs(
    make_directory, ingest_twice, query, store
):
    directory = make_directory("set", ONE)
    ingest_twice(directory)
    before = query(NOTES.format("true"))
    export(store, "set", directory, kinds=["tsv"])
    table = directory / "a_note_alignments/note_alignment.tsv"
    header, first, *rest = table.read_text().splitlines()
    table.write_text("\n".join([header, "insertion\t" + first.partition("\t")[2], *rest]))

    assert "1 pairs differ from those of a.match" in ingest_twice(directory).warnings[0]
    assert query(NOTES.format("true")) == before


def test_corrections_are_exported_and_as_of_rewinds_them(
    make_directory, ingest_twice, query, store, tmp_path
):
    ingest_twice(make_directory("set", ONE))
    ((note,),) = query(
        "SELECT min(score_note_id) FROM notes WHERE spelling = 'F#5' AND velocity > 0"
    )
    unlink_notes(store, "a", note)
    set_spelling(store, "minuet", note, "Gb5")

    export(store, "a", tmp_path / "now")
    export(store, "a", tmp_path / "then", as_of=1)

    for directory, spelled, is_omitted in (("now", "[G,b]", True), ("then", "[F,#]", False)):
        lines = (tmp_path / directory / "a.match").read_text().splitlines()
        (line,) = [line for line in lines if line.startswith(f"snote({note},")]
        assert (spelled in line, line.endswith("deletion.")) == (True, is_omitted)
    scores = [(tmp_path / name / "minuet.musicxml").read_bytes() for name in ("set", "then", "now")]
    assert scores[0] == scores[1] != scores[2]


def test_beats_and_originals_come_out_byte_for_byte(make_directory, ingest_twice, store, tmp_path):
    directory = make_directory("set", ONE | {"a_annotations.txt": BEATS, "deep/b.mid": "midi2"})
    ingest_twice(directory)

    export(store, "set", tmp_path / "beats", kinds=["beats"])
    export(store, "set", tmp_path / "all", kinds=["originals"])

    def files(top):
        return {path.relative_to(top): path.read_bytes() for path in top.rglob("*.*")}

    assert list(files(tmp_path / "beats").values()) == [BEATS]
    assert files(tmp_path / "all") == files(directory)


def test_a_backup_opens_as_a_store(demo_store, run_cli, query, tmp_path):
    run_cli(demo_store, "export", "--to", "backup", "-o", "copy.duckdb")

    assert_same_notes(query, demo_store, Store(tmp_path / "copy.duckdb"))
    for target, cause in (
        (tmp_path / "copy.duckdb", "never replaced"),
        (demo_store.path, "store itself"),
    ):
        with pytest.raises(CorpusError, match=cause):
            export(demo_store, None, target, kinds=["backup"])


def test_other_files_are_replaced_only_on_request(make_directory, ingest_twice, store, run_cli):
    directory = make_directory("set", ONE)
    ingest_twice(directory)
    original = (directory / "a.match").read_bytes()

    done = run_cli(store, "export", "set", "-o", directory, "--to", "match", status=1)

    assert "--overwrite" in done.stderr and (directory / "a.match").read_bytes() == original
    assert export(store, "set", directory, kinds=["match"], overwrite=True).refusals == []
    assert (directory / "a.match").read_bytes() != original
    with pytest.raises(CorpusError, match=r"no set, performance or piece 'b'.*set/a"):
        export(store, "b", directory)


def test_names_stay_inside_the_directory_and_out_of_formulas(
    make_directory, ingest_twice, store, tmp_path
):
    match = (make_directory("set", ONE) / "a.match").read_text().replace("snote(", "snote(=")
    ingest_twice(make_directory("alone", {"a.match": match.encode(), "link/b.match": "match2"}))
    with store.write("Rename") as revision:
        revision.replace("stored_performances", {"performance": "alone/a"}, performance="../../up")
        revision.replace("stored_source_files", {"path": "a.match"}, path=f"{tmp_path}/up.match")
    out = tmp_path / "deep/er/out"
    out.mkdir(parents=True)
    (tmp_path / "elsewhere").mkdir()
    (out / "link").symlink_to(tmp_path / "elsewhere")

    reports = [
        export(store, "alone", out, kinds=[kinds]) for kinds in ("tsv,parangonada", "originals")
    ]

    assert all("leads outside" in report.refusals[0] for report in reports)
    assert all(out in path.parents for path in tmp_path.rglob("up*"))
    assert list((tmp_path / "elsewhere").iterdir()) == []
    tables = list(out.rglob("*.?sv"))
    assert len(tables) == 6
    for table in tables:
        rows = csv.reader(table.read_text().replace("\t", ",").splitlines())
        assert not any(cell.startswith("=") for row in rows for cell in row)
