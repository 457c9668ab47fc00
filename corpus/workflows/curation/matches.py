"""Correcting note matches. Each call is one revision. See `check_not_stale` for `seen_revision`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from corpus.errors import CorpusError, format_option
from corpus.music.alignment import DELETION, INSERTION, MATCH, ORNAMENT, Links
from corpus.music.columns import NO_INDEX, Bools
from corpus.music.versioning.relink import relink
from corpus.store import Revision, Store
from corpus.store.tables.alignments import load_aligned_notes, save_links
from corpus.store.tables.catalogue import find_performance_ref
from corpus.workflows.curation.editing import (
    EditResult,
    check_not_stale,
    get_edit_scope,
    open_edit,
    summarize_names,
)
from corpus.workflows.curation.lookup import (
    PlayedNoteRef,
    describe_played,
    find_played_note,
    find_score_note,
)

ScoreNoteRefs = str | Sequence[str]
PlayedNoteRefs = PlayedNoteRef | Sequence[PlayedNoteRef]
LinkRow = tuple[str, int, int, int]
LINK_COLUMNS = ("kind", "written_index", "pass_number", "played_index")


def link_notes(
    store: Store,
    performance: str,
    score_note: str,
    played: PlayedNoteRef,
    *,
    seen_revision: int | None = None,
) -> EditResult:
    """Match two notes. Their previous partners become a deletion and an insertion."""
    with _edit_matches(store, performance, seen_revision) as edit:
        (note,) = edit.find_score_notes(score_note)
        (index,) = edit.find_played_notes(played, int(edit.score.notes.pitch[note[0]]))
        partner = describe_played(edit.played, index)
        return edit.save(
            [(MATCH, *note, index)], f"Link {edit.describe_notes([note])} to {partner}"
        )


def unlink_notes(
    store: Store,
    performance: str,
    score_notes: ScoreNoteRefs = (),
    played: PlayedNoteRefs = (),
    *,
    seen_revision: int | None = None,
) -> EditResult:
    """Separate each note from its partner, leaving a deletion and an insertion."""
    with _edit_matches(store, performance, seen_revision) as edit:
        notes, indices = edit.find_score_notes(score_notes), edit.find_played_notes(played)
        rows = [row for row in edit.select_rows(notes, indices) if row[0] in (MATCH, ORNAMENT)]
        if not rows:
            raise CorpusError(f"{edit.describe_notes(notes, indices)} has no partner to unlink.")
        unlinked = [(DELETION, *row[1:3], NO_INDEX) for row in rows if row[0] == MATCH]
        unlinked += [(INSERTION, NO_INDEX, 0, row[3]) for row in rows]
        return edit.save(unlinked, f"Unlink {edit.describe_notes(notes, indices)}")


def mark_omission(
    store: Store, performance: str, score_notes: ScoreNoteRefs, *, seen_revision: int | None = None
) -> EditResult:
    """Mark score notes as not played."""
    with _edit_matches(store, performance, seen_revision) as edit:
        notes = edit.find_score_notes(score_notes)
        rows = [(DELETION, *note, NO_INDEX) for note in notes]
        return edit.save(rows, f"Mark {edit.describe_notes(notes)} as omitted")


def mark_insertion(
    store: Store, performance: str, played: PlayedNoteRefs, *, seen_revision: int | None = None
) -> EditResult:
    """Mark played notes as not in the score."""
    with _edit_matches(store, performance, seen_revision) as edit:
        indices = edit.find_played_notes(played)
        rows = [(INSERTION, NO_INDEX, 0, index) for index in indices]
        return edit.save(rows, f"Mark {edit.describe_notes([], indices)} as inserted")


def mark_ornament(
    store: Store,
    performance: str,
    score_note: str,
    played: PlayedNoteRefs,
    *,
    seen_revision: int | None = None,
) -> EditResult:
    """Mark played notes as an ornament of a score note."""
    with _edit_matches(store, performance, seen_revision) as edit:
        (note,), indices = edit.find_score_notes(score_note), edit.find_played_notes(played)
        rows = [(ORNAMENT, *note, index) for index in indices]
        return edit.save(
            rows,
            f"Mark {edit.describe_notes([], indices)} as adorning {edit.describe_notes([note])}",
        )


def confirm_matches(
    store: Store,
    performance: str,
    score_notes: ScoreNoteRefs = (),
    played: PlayedNoteRefs = (),
    *,
    seen_revision: int | None = None,
) -> EditResult:
    """Mark the notes' current rows as corrected, without changing them."""
    with _edit_matches(store, performance, seen_revision) as edit:
        notes, indices = edit.find_score_notes(score_notes), edit.find_played_notes(played)
        rows = edit.select_rows(notes, indices)
        # A file may list a note both with a partner and without one. The pair is what counts.
        paired = {row[3] for row in rows if row[0] == MATCH}
        matched = {row[1:3] for row in rows if row[0] == MATCH}
        rows = [row for row in rows if row[0] == MATCH or row[3] not in paired]
        rows = [row for row in rows if row[0] != DELETION or row[1:3] not in matched]
        covered_notes = {row[1:3] for row in rows}
        rows += [(DELETION, *note, NO_INDEX) for note in notes if note not in covered_notes]
        return edit.save(rows, f"Confirm {edit.describe_notes(notes, indices)}")


def list_link_rows(links: Links) -> list[LinkRow]:
    """Return the `LINK_COLUMNS` of each link."""
    return list(zip(*(getattr(links, name).tolist() for name in LINK_COLUMNS), strict=True))


class _MatchEdit:
    def __init__(self, revision: Revision, name: str, alignment_id: int) -> None:
        self._revision, self._name = revision, name
        self._stored = load_aligned_notes(revision, alignment_id)
        self.score, self.played = self._stored.score, self._stored.played

    def find_score_notes(self, names: ScoreNoteRefs) -> list[tuple[int, int]]:
        names = [names] if isinstance(names, str) else names
        return [find_score_note(self.score, self._stored.alignment, name) for name in names]

    def find_played_notes(self, notes: PlayedNoteRefs, pitch: int | None = None) -> list[int]:
        notes = [notes] if isinstance(notes, str | int | float | np.integer) else notes
        return [find_played_note(self.played, note, pitch) for note in notes]

    def select_rows(self, notes: list[tuple[int, int]], indices: list[int]) -> list[LinkRow]:
        links = self._stored.alignment.links
        is_selected: Bools = np.isin(links.played_index, indices)
        is_main = links.kind != ORNAMENT
        for index, pass_number in notes:
            is_selected |= (
                is_main & (links.written_index == index) & (links.pass_number == pass_number)
            )
        return list_link_rows(links.take(is_selected))

    def describe_notes(self, notes: list[tuple[int, int]], indices: Sequence[int] = ()) -> str:
        names = [self.score.format_score_note_id(*note) for note in notes]
        return summarize_names(
            names + [f"played {self.played.note_id[index]}" for index in indices]
        )

    def save(self, rows: list[LinkRow], message: str) -> EditResult:
        if not rows:
            raise CorpusError("Name at least one note.")
        corrected = Links.from_rows(LINK_COLUMNS, dict.fromkeys(rows))
        links = relink(self._stored.alignment.links, corrected, self.score.notes)
        save_links(self._revision, self._stored, links)
        self._revision.message = f"{message} in {self._name}"
        return EditResult.from_revision(self._revision)


@contextmanager
def _edit_matches(store: Store, name: str, seen_revision: int | None) -> Iterator[_MatchEdit]:
    with open_edit(store) as revision:
        performance = find_performance_ref(revision, name)
        check_not_stale(revision, get_edit_scope(performance), seen_revision)
        if performance.alignment_id is None:
            raise CorpusError(
                f"{performance.name} is not aligned yet. Run `align` with "
                f"{format_option('on', performance.dataset)} first."
            )
        yield _MatchEdit(revision, performance.name, performance.alignment_id)
