"""After any sequence of operations, a correction is in effect on its music or is a conflict."""

from contextlib import suppress
from itertools import count

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from corpus.errors import ConflictError
from corpus.store import Store
from corpus.workflows.align.review import list_alignments, set_primary_alignment
from corpus.workflows.align.stored import ImportedPolicy, align_set
from corpus.workflows.check import check_store
from corpus.workflows.curation import history, labels, matches, removal
from corpus.workflows.curation.corrections import (
    apply_corrections,
    export_corrections,
    list_conflicts,
)
from corpus.workflows.ingest.run import ingest
from tests.workflows.curation.edited_files import (
    BAR_COUNT,
    BAR_PITCHES,
    FIRST_VELOCITY,
    NOTE_COUNT,
    ONSET_SEC,
    EditedFiles,
)

# Each is a kind of row on one note, which is numbered as in the first version of the score.
SCORE_KINDS, PLAYED_KINDS = ("deletion", "cadence", "melody"), ("insertion", "cue", "no beat")
CUE_DELAY_SEC = 0.1
SEQUENCE_COUNT = 4
NOTES = st.one_of(st.integers(0, NOTE_COUNT - 1), st.sampled_from([0, 2, 57, 60, 63]))


class CorrectionMachine(RuleBasedStateMachine):
    def __init__(self, directory):
        super().__init__()
        self.directory, self.numbers = directory, count(BAR_COUNT)
        self.store = Store(directory / "corpus.duckdb")
        self.corrections_by_revision, self.applied_at = {}, None
        self.used_notes, self.exported = set(), set()

    def query(self, sql):
        with self.store.read() as session:
            return session.fetch_rows(sql)

    def get_take_name(self):
        ((name,),) = self.query("SELECT performance FROM performances")
        return name

    def get_score_notes(self):
        """Return the number of the note at each quarter, by the pitches of its bar."""
        bars = self.query(
            "SELECT list(pitch ORDER BY onset_tick) FROM written_notes WHERE score_id ="
            " (SELECT score_id FROM performances) GROUP BY bar ORDER BY bar"
        )
        return [4 * BAR_PITCHES.index(tuple(bar)) + beat for (bar,) in bars for beat in range(4)]

    def get_onsets(self):
        return dict(self.query(f"SELECT velocity - {FIRST_VELOCITY}, onset_sec FROM played_notes"))

    def list_effective(self):
        notes, onsets = self.get_score_notes(), self.get_onsets()

        def find_played(time_sec):
            note = min(onsets, key=lambda note: abs(onsets[note] - time_sec))
            assert abs(onsets[note] - time_sec) < 0.03
            return note

        rows = self.query(
            "SELECT match_kind, written_quarter, onset_sec FROM notes WHERE is_corrected"
            " UNION ALL SELECT kind, written_quarter, NULL FROM score_labels"
            " WHERE origin = 'person'"
            " UNION ALL SELECT if(is_removal, 'no beat', kind), NULL,"
            f" time_sec - if(is_removal, 0, {CUE_DELAY_SEC}) FROM stored_time_labels"
            " WHERE origin = 'person' AND valid_to IS NULL"
        )
        effective = [
            (kind, find_played(time_sec) if quarter is None else notes[int(quarter)])
            for kind, quarter, time_sec in rows
        ]
        beats = self.query("SELECT time_sec FROM beat_curves")
        assert not {("no beat", find_played(time_sec)) for (time_sec,) in beats} & set(effective)
        return effective

    def list_expected(self):
        log = history.list_revisions(self.store)
        standing = [row["revision"] for row in log if not row["is_undone"]]
        return {row for number in standing for row in self.corrections_by_revision.get(number, ())}

    def ingest_files(self):
        assert ingest(self.store, [self.files.directory]).refusals == []

    @initialize(has_match_file=st.booleans(), notes=st.lists(NOTES, min_size=5, max_size=5))
    def create_store(self, has_match_file, notes):
        self.files = EditedFiles(self.directory / "first" / "set", has_match_file)
        self.ingest_files()
        align_set(self.store, "set", ImportedPolicy.BESIDE)
        self.first_revision = history.get_last_revision(self.store)
        for kind, note in zip(("link", "cadence", "melody", "cue", "no beat"), notes, strict=True):
            self.correct(kind, note)
        self.export()

    @rule(kind=st.sampled_from(["link", "cadence", "melody", "cue", "no beat"]), note=NOTES)
    def correct(self, kind, note):
        store, name = self.store, self.get_take_name()
        notes, onsets = self.get_score_notes(), self.get_onsets()
        if (kind, note) in self.used_notes or note not in notes or note not in onsets:
            return
        note_id, rows = f"n{notes.index(note) + 1}", {(kind, note)}
        if kind == "link":
            partner = f"SELECT velocity FROM notes WHERE score_note_id = '{note_id}-1'"
            if self.query(partner) != [(FIRST_VELOCITY + note,)]:
                return
            saved = matches.unlink_notes(store, name, note_id)
            rows = {("deletion", note), ("insertion", note)}
        elif kind == "cadence":
            saved = labels.add_score_label(store, name, "cadence", note_id, "HC")
        elif kind == "melody":
            saved = labels.set_melody(store, name, note_id, False)
        elif kind == "cue":
            saved = labels.add_time_label(store, name, "cue", onsets[note] + CUE_DELAY_SEC)
        elif self.query(f"FROM beat_curves WHERE abs(time_sec - {onsets[note]}) < 0.03"):
            saved = labels.remove_time_label(store, name, "beat", onsets[note])
        else:
            return
        self.used_notes.add((kind, note))
        self.corrections_by_revision[saved.revision] = rows

    @rule(attribute=st.sampled_from(["score_stem", "take_stem"]))
    def rename(self, attribute):
        stem = f"{attribute[0]}{next(self.numbers)}x"
        self.files.rename(getattr(self.files, attribute), stem)
        setattr(self.files, attribute, stem)
        self.ingest_files()

    @rule()
    def move(self):
        parent = self.files.directory.parent.rename(self.directory / f"moved{next(self.numbers)}")
        self.files.directory = parent / "set"
        self.ingest_files()

    @rule(
        action=st.sampled_from(["insert", "delete", "replace", "restore"]),
        index=st.one_of(st.integers(0, 12), st.integers(-3, -1)),
    )
    def edit_score(self, action, index):
        bar_ids = self.files.bar_ids
        if action == "restore" or len(set(range(BAR_COUNT)) - set(bar_ids)) >= 3:
            bar_ids[:] = range(BAR_COUNT)
        else:
            index %= len(bar_ids)
            inserted = [] if action == "delete" else [next(self.numbers)]
            bar_ids[index : index + (action != "insert")] = inserted
        self.files.write_score()
        self.ingest_files()

    @rule(
        shift_sec=st.sampled_from([-2.5, -0.5, 0.0, 0.04, 2.0]),
        first=st.sampled_from([0, 0, 3, 9]),
        end=st.sampled_from([NOTE_COUNT, NOTE_COUNT - 5]),
        updates_beats=st.booleans(),
    )
    def shift(self, shift_sec, first, end, updates_beats):
        self.files.played = np.arange(first, end)
        self.files.shift_sec[:] = shift_sec - (ONSET_SEC[first] - ONSET_SEC[0])
        self.files.write_performance()
        if updates_beats:
            self.files.write_beats()
        self.ingest_files()

    @rule(error_sec=st.sampled_from([-0.02, 0.002, 0.011]))
    def save_beats_again(self, error_sec):
        self.files.write_beats(error_sec)
        self.ingest_files()

    @rule()
    def reingest(self):
        self.ingest_files()

    @rule(imported=st.sampled_from(ImportedPolicy))
    def realign(self, imported):
        assert align_set(self.store, "set", imported).refusals == []

    @rule()
    def switch_alignment(self):
        name = self.get_take_name()
        set_primary_alignment(
            self.store, name, list_alignments(self.store, name)["name"].to_pylist()[-1]
        )

    @rule(restores_by_undo=st.booleans())
    def remove_and_restore(self, restores_by_undo):
        self.ingest_files()
        removal.remove_items(self.store, self.get_take_name(), "performance")
        self.check_integrity()
        if restores_by_undo:
            history.undo_revision(self.store)
        else:
            assert ingest(self.store, sorted(self.files.directory.iterdir())).refusals == []

    @rule(age=st.sampled_from([0, 0, 1, 2, 5]))
    def undo(self, age):
        log = history.list_revisions(self.store)
        standing = [
            row["revision"]
            for row in log
            if row["revision"] > self.first_revision
            and not row["is_undone"]
            and not row["message"].startswith(("Remove set", "Remove the", "Restore"))
        ]
        with suppress(ConflictError, IndexError):
            history.undo_revision(self.store, standing[age])
        if not self.query("FROM performances"):  # That undid an undo of the removal.
            history.undo_revision(self.store, history.get_last_revision(self.store))

    @rule()
    def export(self):
        self.exported = self.list_expected()
        path = self.directory / "corrections.csv"
        assert export_corrections(self.store, path, overwrite=True) == len(self.exported)

    @precondition(lambda self: self.applied_at != history.get_last_revision(self.store))
    @rule()
    def apply(self):
        before = set(self.list_effective())
        saved = apply_corrections(self.store, self.directory / "corrections.csv").result
        applied = set(self.list_effective()) - before
        assert applied <= self.exported
        self.applied_at = saved.revision
        if saved.is_changed:
            self.corrections_by_revision[saved.revision] = applied

    @invariant()
    def check_corrections(self):
        expected, effective = self.list_expected(), self.list_effective()
        notes, onsets = self.get_score_notes(), self.get_onsets()
        present = {(kind, note) for kind in SCORE_KINDS for note in notes}
        present |= {(kind, note) for kind in PLAYED_KINDS for note in onsets}
        assert sorted(effective) == sorted(expected & present)
        listed = list_conflicts(self.store)["correction"].to_pylist()
        assert sorted(text.split()[0] for text in listed) == sorted(
            kind.split()[0] for kind, _ in expected - present
        )

    def check_integrity(self):
        assert [
            row for row in check_store(self.store).to_pylist() if row["severity"] == "integrity"
        ] == []

    def teardown(self):
        self.check_integrity()


@pytest.mark.slow
def test_each_correction_stays_on_its_music_or_is_a_conflict(tmp_path_factory):
    @seed(12)
    def create_machine():
        return CorrectionMachine(tmp_path_factory.mktemp("sequence"))

    options = settings(
        max_examples=SEQUENCE_COUNT,
        stateful_step_count=15,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(create_machine, settings=options, _min_steps=12)
