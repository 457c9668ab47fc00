import pytest

from corpus.errors import ConflictError, CorpusError, QueryError
from corpus.workflows.curation import collections, history, metadata

PIECE, MINUET = "petzold_minuet", "petzold_minuet_synthetic1"
MANIFEST = (
    "performance,year,Piano Make,tempo,composer\n"
    'petzold_minuet_synthetic1,1990,"Bösendorfer, 290",120.5,Petzold\n'
    "petzold_minuet_synthetic2,2005,,98,Petzold\n"
)
FACTS = (
    "SELECT numbers['year'], facts['piano_make'], numbers['tempo'], composer"
    " FROM performance_metadata WHERE piece = 'petzold_minuet' ORDER BY performance"
)


def list_members(store, name, **options):
    rows = collections.list_collection_members(store, name, **options)["performance"].to_pylist()
    return [name.removeprefix("demo/") for name in rows]


def test_a_listed_collection(small):
    collections.create_collection(small, "some", [PIECE, "beethoven_fur_elise_synthetic2"])
    collections.change_collection(small, "Some", drop=["petzold_minuet_synthetic2"])

    assert list_members(small, "some") == ["beethoven_fur_elise_synthetic2", MINUET]
    assert len(list_members(small, "some", as_of=2)) == 3
    collections.delete_collection(small, "some")
    assert collections.list_collections(small).num_rows == 0


def test_a_filter_chooses_anew_as_the_store_changes(small):
    collections.create_collection(small, "old", where="numbers['year'] < 1800 -- a remark")
    assert list_members(small, "old") == []

    metadata.set_metadata(small, "piece", PIECE, {"Year": 1725})
    metadata.set_metadata(small, "performance", MINUET, {"year": 1990})

    assert list_members(small, "old") == ["petzold_minuet_synthetic2"]


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("true; DELETE FROM stored_pieces", "not one SQL condition"),
        ("true) OR (true", "not one SQL condition"),
        ("true UNION SELECT 1", "one condition"),
        ("true LIMIT 1", "one condition"),
        ("piece IN (FROM 'pieces.csv')", "own views"),
        ("piece IN (FROM read_csv('pieces.csv'))", "own views"),
        ("random() < 0.5", "each time"),
        ("compser = 'Bach'", "compser"),
    ],
)
def test_a_bad_filter_is_refused_when_saved(small, condition, message):
    with pytest.raises(QueryError, match=message):
        collections.create_collection(small, "some", where=condition)

    assert history.get_last_revision(small) == 1


def test_names_do_not_clash(small):
    collections.create_collection(small, "some", [MINUET])

    with pytest.raises(ConflictError, match="is a dataset"):
        collections.create_collection(small, "Demo", [MINUET], replace=True)
    with pytest.raises(ConflictError, match="There is a collection"):
        collections.create_collection(small, "some", [PIECE])


@pytest.mark.parametrize(
    "content",
    [
        MANIFEST.encode(),
        (
            "Recordings;;;;\r\n\r\n File ;YEAR;piano-make;Tempo;Composer;\r\n"
            "C:\\midi\\Petzold_Minuet_Synthetic1.mid;1990;Bösendorfer, 290;120,5;Petzold;\r\n"
            ";;;;\r\ndemo/petzold_minuet_synthetic2;2 005,0;;98;Petzold;\r\n"
        ).encode("utf-16"),
    ],
)
def test_a_manifest_as_spreadsheets_save_it(small, query, tmp_path, content):
    (tmp_path / "m.csv").write_bytes(content)

    report = metadata.import_manifest(small, tmp_path / "m.csv")

    assert (report.row_count, report.errors) == (2, [])
    assert query(FACTS) == [
        (1990, "Bösendorfer, 290", 120.5, "Petzold"),
        (2005, None, 98, "Petzold"),
    ]
    assert not metadata.import_manifest(small, tmp_path / "m.csv").result.is_changed


def test_a_person_outranks_a_manifest(small, query, tmp_path):
    (tmp_path / "m.csv").write_text(MANIFEST + "minuet3,2010\n")
    metadata.set_metadata(small, "piece", PIECE, {"composer": "Bach"})
    metadata.set_metadata(small, "performance", MINUET, {"year": None})

    (refusal,) = metadata.import_manifest(small, tmp_path / "m.csv").errors

    assert "m.csv:4: There is no performance 'minuet3'" in refusal
    assert query(FACTS)[0] == (None, "Bösendorfer, 290", 120.5, "Bach")
    history.undo_revision(small, 2)
    assert query(FACTS)[0][3] == "Petzold"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MANIFEST.replace("98,Petzold", "98,Bach"), ":3: the composer .* 'Petzold' on line 2"),
        (MANIFEST.replace('"', ""), ":2: the row has 6 cells, but the header has 5"),
        (MANIFEST.replace("performance", "take"), "no header row has a column performance"),
    ],
)
def test_an_ambiguous_manifest_is_refused_whole(small, tmp_path, text, message):
    (tmp_path / "m.csv").write_text(text)

    with pytest.raises(CorpusError, match=message):
        metadata.import_manifest(small, tmp_path / "m.csv")
    assert history.get_last_revision(small) == 1
