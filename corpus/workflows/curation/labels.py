"""Correcting annotations, melody and spelling. Each call is one revision.

`score` is a piece's name, a performance's name or a score id. `which` is a label's text, which
selects among labels that start together. See `check_not_stale` for `seen_revision`.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from corpus.errors import CorpusError, NotFoundError
from corpus.music.pitch import normalize_spelling
from corpus.music.score import Score
from corpus.store import Revision, Store
from corpus.store.history.log import EditScope
from corpus.store.tables.catalogue import find_performance_ref, find_score
from corpus.store.tables.labels import (
    Label,
    LabelKey,
    LabelOwner,
    load_effective_labels,
    load_labels_by_origin,
    set_person_labels,
)
from corpus.store.tables.notes import load_cached_score
from corpus.workflows.curation.editing import (
    EditResult,
    check_not_stale,
    get_edit_scope,
    open_edit,
    summarize_names,
)
from corpus.workflows.curation.lookup import (
    ScorePosition,
    describe_tick,
    find_tick,
    find_written_note,
    get_end_tick,
)

_SPAN_KINDS = ("phrase", "segment", "motif", "narmour")
NOTE_KINDS = ("melody", "spelling")
KINDS_UNTIL_NEXT = ("key", "harmony")
LABEL_TOLERANCE_SEC = 0.05
_EXCLUSIVE_KINDS = ("key", "harmony", "cadence", "phrase", "beat")
_VOCABULARIES = {
    "key": (r"[A-Ga-g](#{0,2}|b{1,2})", "a tonic such as Eb, in lower case for minor"),
    "cadence": (r"(PAC|IAC|HC|DC|EC|PC)(\.\w+)?", "PAC, IAC, HC, DC, EC or PC"),
    "harmony": (r"\S+", "a Roman numeral such as V65/V"),
    "beat": (r"beat|downbeat", "beat or downbeat"),
}


def add_score_label(
    store: Store,
    score: str | int,
    kind: str,
    at: ScorePosition,
    label: str = "",
    *,
    end: ScorePosition | None = None,
    value: float | None = None,
    seen_revision: int | None = None,
) -> EditResult:
    """Add a label. A key, harmony, cadence or phrase replaces one that starts there."""
    with _edit_score(store, score, seen_revision) as target:
        edit, start = target.edit_labels(kind), target.find_tick(at)
        if end is None and edit.kind in _SPAN_KINDS:
            raise CorpusError(
                f"A {edit.kind} needs an end: where its last note ends or, for a phrase, its "
                "arrival note."
            )
        last = _get_default_end(edit, target.score, start) if end is None else target.find_tick(end)
        if edit.kind in KINDS_UNTIL_NEXT:
            edit.clear_span(start, last)
        added = edit.put_label(LabelKey(edit.kind, start), Label(last, label, value))
        return edit.save(f"Add {edit.describe(added)} at {describe_tick(target.score, start)}")


def change_score_label(
    store: Store,
    score: str | int,
    kind: str,
    at: ScorePosition,
    label: str | None = None,
    *,
    to: ScorePosition | None = None,
    end: ScorePosition | None = None,
    value: float | None = None,
    which: str | None = None,
    seen_revision: int | None = None,
) -> EditResult:
    """Change a label's text, value or end, or move its start `to` another position."""
    with _edit_score(store, score, seen_revision) as target:
        edit = target.edit_labels(kind)
        key, old = edit.pop_label(target.find_tick(at), which)
        new_key = key if to is None else LabelKey(edit.kind, target.find_tick(to))
        last = old.end if end is None else target.find_tick(end)
        if end is None and to is not None and edit.kind not in _SPAN_KINDS:
            is_point = old.end == key.start or edit.kind in KINDS_UNTIL_NEXT
            last = _get_default_end(edit, target.score, new_key.start) if is_point else last
        if edit.kind in KINDS_UNTIL_NEXT:
            edit.clear_span(new_key.start, last or 0)
            if new_key != key:
                edit.extend_previous(key.start, old.end)
        new = edit.put_label(new_key, _update_label(old, last, label, value))
        moved = describe_tick(target.score, new_key.start) if new_key != key else ""
        return edit.save(
            _describe_change(edit, old, new, describe_tick(target.score, key.start), moved)
        )


def remove_score_label(
    store: Store,
    score: str | int,
    kind: str,
    at: ScorePosition,
    *,
    which: str | None = None,
    seen_revision: int | None = None,
) -> EditResult:
    """Remove the label that starts `at` a position."""
    with _edit_score(store, score, seen_revision) as target:
        edit = target.edit_labels(kind)
        key, old = edit.pop_label(target.find_tick(at), which)
        if edit.kind in KINDS_UNTIL_NEXT:
            edit.extend_previous(key.start, old.end)
        return edit.save(f"Remove {edit.describe(old)} at {describe_tick(target.score, key.start)}")


def set_melody(
    store: Store,
    score: str | int,
    notes: str | Sequence[str],
    is_melody: bool = True,
    *,
    seen_revision: int | None = None,
) -> EditResult:
    """Set whether written notes belong to the melody, in every pass."""
    with _edit_score(store, score, seen_revision) as target:
        names, written = [notes] if isinstance(notes, str) else notes, target.score.notes
        indices = [target.find_struck_note(name) for name in names]
        ids = summarize_names([written.note_id[index] for index in indices])
        message = f"Mark {ids} as {'' if is_melody else 'not '}melody"
        return target.save_note_labels("melody", indices, str(bool(is_melody)).lower(), message)


def set_spelling(
    store: Store, score: str | int, note: str, spelling: str, *, seen_revision: int | None = None
) -> EditResult:
    """Respell a written note, and the notes tied to it. The pitch must stay."""
    with _edit_score(store, score, seen_revision) as target:
        index, notes = find_written_note(target.score, note), target.score.notes
        text = normalize_spelling(int(notes.pitch[index]), spelling)
        if text is None:
            raise CorpusError(
                f"{spelling!r} doesn't spell {note}, whose pitch is {notes.pitch[index]}. To "
                "change a pitch, correct the score file and ingest it again."
            )
        struck = target.find_struck_note(note)
        tied = [struck, *(notes.tied_from == struck).nonzero()[0].tolist()]
        message = f"Spell {notes.note_id[index]} as {text}"
        return target.save_note_labels("spelling", tied, text, message)


def add_time_label(
    store: Store,
    performance: str,
    kind: str,
    time_sec: float,
    label: str = "",
    *,
    end_sec: float | None = None,
    value: float | None = None,
    seen_revision: int | None = None,
) -> EditResult:
    """Add a label at `time_sec`. A beat replaces one at the same time."""
    with _edit_time_labels(store, performance, kind, seen_revision) as edit:
        added = edit.put_label(
            find_time_key(edit.labels, edit.kind, time_sec), Label(end_sec, label, value)
        )
        return edit.save(f"Add {edit.describe(added)} at {time_sec:.3f} s")


def change_time_label(
    store: Store,
    performance: str,
    kind: str,
    time_sec: float,
    label: str | None = None,
    *,
    to_sec: float | None = None,
    end_sec: float | None = None,
    value: float | None = None,
    which: str | None = None,
    seen_revision: int | None = None,
) -> EditResult:
    """Change or move the label nearest to a time, within 50 ms."""
    with _edit_time_labels(store, performance, kind, seen_revision) as edit:
        key, old = edit.pop_label(time_sec, which, LABEL_TOLERANCE_SEC)
        target = key if to_sec is None else find_time_key(edit.labels, edit.kind, to_sec)
        if end_sec is None:
            end_sec = target.start if old.end == key.start else old.end
        new = edit.put_label(target, _update_label(old, end_sec, label, value))
        moved = f"{target.start:.3f} s" if target != key else ""
        return edit.save(_describe_change(edit, old, new, f"{key.start:.3f} s", moved))


def remove_time_label(
    store: Store,
    performance: str,
    kind: str,
    time_sec: float,
    *,
    which: str | None = None,
    seen_revision: int | None = None,
) -> EditResult:
    """Remove the label nearest to `time_sec`, within 50 ms."""
    with _edit_time_labels(store, performance, kind, seen_revision) as edit:
        key, old = edit.pop_label(time_sec, which, LABEL_TOLERANCE_SEC)
        return edit.save(f"Remove {edit.describe(old)} at {key.start:.3f} s")


class _ScoreTarget:
    """The score that an edit is made on."""

    def __init__(self, revision: Revision, name: str, score_id: int) -> None:
        self._revision, self._name, self._owner = revision, name, LabelOwner.for_score(score_id)
        self.score = load_cached_score(revision, score_id)

    def edit_labels(self, kind: str) -> LabelEdit:
        return LabelEdit(self._revision, self._owner, self._name, kind)

    def find_tick(self, position: ScorePosition) -> int:
        return find_tick(self.score, position)

    def find_struck_note(self, name: str) -> int:
        index, notes = find_written_note(self.score, name), self.score.notes
        return index if notes.is_struck[index] else int(notes.tied_from[index])

    def save_note_labels(
        self, kind: str, indices: list[int], text: str, message: str
    ) -> EditResult:
        keys = [LabelKey(kind, int(self.score.notes.onset_tick[i]), i) for i in indices]
        set_person_labels(self._revision, self._owner, {k: [Label(k.start, text)] for k in keys})
        self._revision.message = f"{message} in {self._name}"
        return EditResult.from_revision(self._revision)


@contextmanager
def _edit_score(
    store: Store, score: str | int, seen_revision: int | None
) -> Iterator[_ScoreTarget]:
    with open_edit(store) as revision:
        piece = find_score(revision, score)
        check_not_stale(revision, EditScope(piece.name, piece.piece_id), seen_revision)
        yield _ScoreTarget(revision, piece.name, piece.score_id or 0)


@contextmanager
def _edit_time_labels(
    store: Store, name: str, kind: str, seen_revision: int | None
) -> Iterator[LabelEdit]:
    with open_edit(store) as revision:
        performance = find_performance_ref(revision, name)
        check_not_stale(revision, get_edit_scope(performance), seen_revision)
        owner = LabelOwner.for_performance(performance.performance_id)
        yield LabelEdit(revision, owner, performance.name, kind)


def _get_default_end(edit: LabelEdit, score: Score, start: float) -> float:
    if edit.kind not in KINDS_UNTIL_NEXT:
        return start
    later = [key.start for key, labels in edit.labels.items() if labels and key.start > start]
    return min(later, default=get_end_tick(score))


def _update_label(old: Label, end: float | None, label: str | None, value: float | None) -> Label:
    return Label(end, old.label if label is None else label, old.value if value is None else value)


def _describe_change(edit: LabelEdit, old: Label, new: Label, position: str, moved_to: str) -> str:
    if moved_to:
        return f"Move {edit.describe(new)} from {position} to {moved_to}"
    renamed = f" to {new.label}" if new.label != old.label else ""
    return f"Change {edit.describe(old)} at {position}{renamed}"


def normalize_label(kind: str, label: Label, start: float) -> Label:
    """Return `label` with its text in standard form. Raise CorpusError if it is invalid."""
    text = (label.label or "").strip().replace("♯", "#").replace("♭", "b")
    text = {"cadence": text.upper(), "beat": text.lower() or "beat"}.get(kind, text)
    pattern, hint = _VOCABULARIES.get(kind, ("(?s).*", ""))
    if not re.fullmatch(pattern, text):
        raise CorpusError(f"{text!r} is no {kind} label. Give {hint}.")
    if not all(math.isfinite(number or 0) for number in (start, label.end, label.value)):
        raise CorpusError("A label's times and value must be finite numbers.")
    if label.end is not None and label.end < start:
        raise CorpusError(f"The {kind} label would end before it starts.")
    return label._replace(label=text or None)


def find_time_key(keys: Iterable[LabelKey], kind: str, time_sec: float) -> LabelKey:
    """Return the key among `keys` within half a millisecond of `time_sec`, or a new one."""
    if time_sec < 0:
        raise CorpusError(f"{time_sec} s lies before the start of the recording.")
    candidates = (p for p in keys if p.kind == kind and abs(p.start - time_sec) <= 0.0005)
    return next(candidates, LabelKey(kind, float(time_sec)))


class LabelEdit:
    """A working copy of the effective labels of one kind, saved as a person's labels."""

    def __init__(self, revision: Revision, owner: LabelOwner, name: str, kind: str) -> None:
        self.kind = kind.strip().lower()
        if not self.kind or self.kind in NOTE_KINDS:
            raise CorpusError(f"{kind!r} is no kind of label. Melody and spelling are set by note.")
        self._revision, self._owner, self._name = revision, owner, name
        self.labels = load_effective_labels(revision, owner, self.kind)
        self._changed: set[LabelKey] = set()

    def describe(self, label: Label) -> str:
        """Return the kind and the text of `label`, for a revision's message."""
        return self.kind if label.label in (None, self.kind) else f"{self.kind} {label.label}"

    def pop_label(
        self, start: float, which: str | None, tolerance: float = 0
    ) -> tuple[LabelKey, Label]:
        """Remove the label nearest to `start`, and return it with its key."""
        candidates = [
            (abs(key.start - start), key, label)
            for key, labels in self.labels.items()
            for label in labels
            if abs(key.start - start) <= tolerance and which in (None, label.label)
        ]
        if not candidates:
            quoted_text = "" if which is None else f" {which!r}"
            raise NotFoundError(f"No {self.kind} label{quoted_text} of {self._name} starts there.")
        min_distance = min(distance for distance, _, _ in candidates)
        nearest = [(key, label) for distance, key, label in candidates if distance == min_distance]
        if len(texts := sorted({label.label or "" for _, label in nearest})) > 1:
            raise NotFoundError(f"Several labels start there ({', '.join(texts)}). Say which.")
        key, label = nearest[0]
        self.labels[key].remove(label)
        self._changed.add(key)
        return key, label

    def put_label(self, key: LabelKey, label: Label) -> Label:
        """Add `label` at `key`, and return it as normalized."""
        label = normalize_label(self.kind, label, key.start)
        others = [] if self.kind in _EXCLUSIVE_KINDS else self.labels.get(key, [])
        self.labels[key] = [*others, label]
        self._changed.add(key)
        return label

    def clear_span(self, start: float, end: float) -> None:
        """Remove the labels that start inside a span. One that outlasts it moves to `end`."""
        for key in [key for key in self.labels if start < key.start < end]:
            for label in list(self.labels[key]):
                self.pop_label(key.start, label.label)
                if (label.end or 0) > end and not self.labels.get(key._replace(start=end)):
                    self.put_label(key._replace(start=end), label)

    def extend_previous(self, start: float, end: float | None) -> None:
        """Extend a person's label that ends at `start` to `end`. The view extends other labels."""
        for key, labels in load_labels_by_origin(self._revision, self._owner, "person").items():
            is_previous = key.kind == self.kind and key not in self._changed
            if is_previous and labels and labels[0].end == start:
                self.put_label(key, labels[0]._replace(end=end))

    def save(self, message: str) -> EditResult:
        """Write the changed keys to the revision, and return its result."""
        changes: dict[LabelKey, list[Label] | None] = {p: self.labels[p] for p in self._changed}
        for key in changes:
            if not changes[key] and not self._has_others(key):
                changes[key] = None
        set_person_labels(self._revision, self._owner, changes)
        self._revision.message = f"{message} in {self._name}"
        return EditResult.from_revision(self._revision)

    def _has_others(self, key: LabelKey) -> bool:
        origins = ("imported", "computed")
        return any(
            key in load_labels_by_origin(self._revision, self._owner, name) for name in origins
        )
