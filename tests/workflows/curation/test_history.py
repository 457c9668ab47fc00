import random

import pytest

from corpus.errors import ConflictError, CorpusError
from corpus.formats.midi import read_midi, write_midi
from corpus.music.performance import Performance
from corpus.store.history.relations import FOREIGN_KEYS, UNIQUE_KEYS, list_versioned_tables
from corpus.store.reports.checks import check_tables
from corpus.workflows.curation import collections, history, labels, matches, metadata, removal
from corpus.workflows.ingest.run import ingest

PIECE, MINUET, OTHER = "petzold_minuet", "petzold_minuet_synthetic1", "petzold_minuet_synthetic2"
VIEWS = ("notes", "performances", "pieces", "score_labels", "time_labels", "metadata")


def dump_state(store, as_of=None):
    sums = ", ".join(f"(SELECT sum(hash(v)) FROM {view} AS v)" for view in VIEWS)
    members = "FROM stored_collection_members WHERE is_current(valid_from, valid_to)"
    with store.read(as_of) as session:
        return session.fetch_rows(f"SELECT {sums}, (SELECT sum(hash(performance_id)) {members})")


@pytest.mark.slow
def test_undo_and_redo_walk_back_and_forth(small):
    states = [dump_state(small)]
    for note in ("n1", "n2"):
        matches.unlink_notes(small, MINUET, note)
        states.append(dump_state(small))

    for step, expected in (
        (history.undo_revision, 1),
        (history.undo_revision, 0),
        (history.redo_revision, 1),
        (history.redo_revision, 2),
    ):
        step(small)
        assert dump_state(small) == states[expected]
    with pytest.raises(CorpusError, match="nothing to redo"):
        history.redo_revision(small)


def test_an_earlier_revision_is_undone_and_later_ones_stand(small, query):
    matches.unlink_notes(small, MINUET, "n1")
    matches.unlink_notes(small, MINUET, "n2")

    history.undo_revision(small, 2)

    assert query("SELECT score_note_id FROM notes WHERE is_corrected AND is_omission") == [
        ("n2-1",)
    ]
    with pytest.raises(ConflictError, match="undone already, by revision 4"):
        history.undo_revision(small, 2)


def test_a_conflict_names_the_revision_in_the_way(small):
    matches.unlink_notes(small, MINUET, "n1")
    matches.link_notes(small, MINUET, "n2", 0)
    before = dump_state(small)

    with pytest.raises(ConflictError, match=r"revision 3 \(Link n2-1.*changed the same matches"):
        history.undo_revision(small, 2)
    assert (dump_state(small), history.get_last_revision(small)) == (before, 3)

    history.undo_revision(small, 3)
    history.undo_revision(small, 2)
    assert dump_state(small) == dump_state(small, 1)


def test_an_ingest_is_not_undone_from_under_later_work(small):
    labels.add_score_label(small, PIECE, "key", 0, "G")

    with pytest.raises(ConflictError, match=r"revision 2 .* builds on its score"):
        history.undo_revision(small, 1)


def test_a_removal_is_not_undone_over_a_namesake(small, files):
    removal.remove_items(small, MINUET)
    midi = (files / "midi" / f"{MINUET}.mid").read_bytes()
    namesake = files / f"{MINUET}.mid"
    namesake.write_bytes(write_midi(Performance(read_midi(midi).notes.take(slice(20)))))
    ingest(small, [namesake], dataset="demo")

    with pytest.raises(ConflictError, match="stored a performance of that name"):
        history.undo_revision(small, 2)


def test_fields_of_one_piece_are_undone_separately(small, query):
    metadata.set_metadata(small, "piece", PIECE, {"composer": "Bach"})
    metadata.set_metadata(small, "piece", PIECE, {"title": "Menuet"})

    history.undo_revision(small, 2)

    assert query("SELECT composer, title FROM pieces WHERE piece = ?", PIECE) == [
        ("Christian Petzold", "Menuet")
    ]


def test_history_of_one_performance(small):
    matches.unlink_notes(small, MINUET, "n1")
    matches.unlink_notes(small, OTHER, "n1")

    assert history.undo_revision(small, performance=MINUET).message.startswith("Undo 2:")

    log = history.list_revisions(small, performance=MINUET)
    assert [(row["revision"], row["is_undone"]) for row in log] == [
        (4, False),
        (2, True),
        (1, False),
    ]
    with pytest.raises(CorpusError, match="no edit of"):
        history.undo_revision(small, performance=MINUET)


def test_a_tag_names_a_revision_and_stays_there(small):
    history.add_tag(small, "submitted")
    matches.unlink_notes(small, MINUET, "n1")

    assert dump_state(small, "submitted") == dump_state(small, 1) != dump_state(small)
    with pytest.raises(ConflictError, match="names revision 1"):
        history.add_tag(small, "submitted")
    with pytest.raises(CorpusError, match="revision number"):
        history.add_tag(small, "2024")
    history.delete_tag(small, "submitted")
    assert history.add_tag(small, "submitted") == 2


def test_diff_says_what_changed(small):
    history.add_tag(small, "start")
    matches.mark_omission(small, MINUET, "n1")
    labels.set_spelling(small, PIECE, "n1", "Ebb")
    metadata.set_metadata(small, "piece", PIECE, {"composer": "Bach"})
    removal.remove_items(small, OTHER)

    rows = [tuple(row.values()) for row in history.diff_revisions(small, "start").to_pylist()]

    assert rows[:4] == [
        (f"demo/{PIECE}", "metadata", "composer", "Christian Petzold", "Bach"),
        (f"demo/{PIECE}", "spelling", "n1, bar 1, quarter 0", "D5", "Ebb5 (corrected)"),
        (f"demo/{MINUET}", "match", "n1-1", "pitch 74 at 1.000 s", "omitted (corrected)"),
        (f"demo/{MINUET}", "match", "pitch 74 at 1.000 s", None, "inserted"),
    ]
    assert [(row[0], row[1], row[4]) for row in rows[4:]] == [
        (f"demo/{OTHER}", "performance", None)
    ]
    assert history.diff_revisions(small)["name"].to_pylist() == [f"demo/{OTHER}"]
    assert history.diff_revisions(small, 2, 1)["after"].to_pylist() == ["pitch 74 at 1.000 s", None]


def test_undo_knows_the_keys_of_every_versioned_table(small):
    with small.read() as session:
        assert set(list_versioned_tables(session)) == {
            rule.table for rule in (*UNIQUE_KEYS, *FOREIGN_KEYS)
        }


def apply_random_edit(store, files, rng):
    who = rng.choice([MINUET, MINUET, OTHER])
    note, played, at = f"n{rng.randint(1, 6)}", rng.randint(0, 5), rng.randint(0, 2)

    def ingest_new_score():
        path = files / "scores" / f"{PIECE}.musicxml"
        text = path.read_text()
        signs = ("<mf/>", "<ff/>") if "<mf/>" in text else ("<ff/>", "<mf/>")
        path.write_text(text.replace(*signs))
        ingest(store, [files])

    edits = {
        lambda: matches.link_notes(store, who, note, played): 4,
        lambda: matches.unlink_notes(store, who, note): 2,
        lambda: matches.mark_ornament(store, who, note, played): 1,
        lambda: labels.add_score_label(store, PIECE, "key", at, rng.choice("CGD")): 2,
        lambda: labels.change_score_label(store, PIECE, "key", at, to=rng.randint(0, 2)): 1,
        lambda: labels.set_melody(store, PIECE, note, rng.random() < 0.5): 1,
        lambda: labels.add_time_label(store, who, "beat", at): 1,
        lambda: metadata.set_metadata(store, "performance", who, {"performer": note}): 2,
        lambda: collections.create_collection(store, "some", [who], replace=True): 1,
        lambda: removal.remove_items(store, OTHER): 0.5,
        ingest_new_score: 1,
        lambda: history.undo_revision(store, rng.randint(1, history.get_last_revision(store))): 8,
        lambda: history.undo_revision(store): 1,
        lambda: history.redo_revision(store): 1,
    }
    rng.choices(list(edits), list(edits.values()))[0]()


UNSOUND = """
    SELECT performance FROM notes JOIN performances USING (performance) GROUP BY ALL
    HAVING count(played_index) <> max(note_count) OR count(DISTINCT played_index) <> max(note_count)
        OR count(DISTINCT score_note_id) <> count_if(match_kind IN ('match', 'deletion'))
    UNION ALL SELECT kind FROM score_labels GROUP BY score_id, kind, onset_tick, written_index
    HAVING count(*) > 1"""


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
def test_every_revision_reads_as_it_did_after_any_edits_and_undos(small, files, seed):
    rng, states = random.Random(seed), {1: dump_state(small)}
    for _ in range(30):
        try:
            apply_random_edit(small, files, rng)
        except CorpusError:
            assert history.get_last_revision(small) == max(states)
            continue
        with small.read() as session:
            assert list(check_tables(session)) == session.fetch_rows(UNSOUND) == []
        last = history.list_revisions(small, limit=1)[0]
        number, now = last["revision"], dump_state(small)
        assert states.setdefault(number, now) == now
        if last["undoes"] == number - 1 > 1:
            assert now == states[number - 2]

    assert len(states) > 12
    assert {number: dump_state(small, number) for number in states} == states
