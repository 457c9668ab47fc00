"""Harmony labels in the DCML standard, such as `.C.I{` or `V7/V|HC}`, and tables of them.

Hentschel, Neuwirth & Rohrmeier (2021), The Annotated Mozart Sonatas.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from corpus.errors import FormatError
from corpus.formats.common.delimited import Table, read_table
from corpus.formats.dcml_edition import (
    MIN_FIT,
    ChordLabels,
    LabelPlacement,
    compute_labelled_fit,
    remap_labels,
)
from corpus.formats.dcml_score import parse_quarters
from corpus.formats.match.score_lookup import find_ids
from corpus.music.annotations import ScoreLabels
from corpus.music.pitch import format_fifths, parse_alter, parse_fifths
from corpus.music.score import Measures, Score

_DEGREE = r"[b#]{0,2}(?:VII|VI|V|IV|III|II|I|vii|vi|v|iv|iii|ii|i)"
_KEY_NAME = r"[A-Ga-g][b#]{0,2}"
_LOCAL_KEY = rf"{_DEGREE}(?:/{_DEGREE})*"
_LABEL = re.compile(
    rf"\.?(?:(?P<global_key>{_KEY_NAME})\.)?(?:(?P<local_key>{_LOCAL_KEY})\.)?(?:{_LOCAL_KEY}\[)?"
    rf"(?P<chord>(?:{_DEGREE}|Ger|It|Fr)(?:%|o|\+M|\+|M)?[0-9]{{0,2}}(?:\([-+^v#b0-9]*\))?"
    rf"(?:/{_DEGREE})*|@none)?\]?"
    r"(?:\|(?P<cadence>PAC|IAC|HC|DC|EC|PC)(?:\.\w+)?)?(?P<phrase>\}\{|\{|\}|\\\\)?"
    r"(?:-.+)?"  # A second reading.
)
_CHORD = re.compile(
    rf"(?P<root>{_DEGREE}|Ger|It|Fr)(?P<form>%|o|\+M|\+|M)?(?P<figures>[0-9]*)"
    r"(?:\((?P<changes>.*)\))?(?:/(?P<applied_to>.*))?"
)
# Chord tones as steps on the line of fifths: from the tonic here, and otherwise from the root.
_AUGMENTED_SIXTHS = {"It": (-4, 0, 6), "Ger": (-4, 0, -3, 6), "Fr": (-4, 0, 2, 6)}
_FIFTH_BY_FORM = {"o": -6, "%": -6, "+": 8, "+M": 8}
_SEVENTH_BY_FORM = {"o": -9, "M": 5, "+M": 5}
_NUMERALS = ("I", "II", "III", "IV", "V", "VI", "VII")
_MAJOR_DEGREE_FIFTHS = (0, 2, 4, -1, 1, 3, 5)
_MINOR_DEGREE_FIFTHS = (0, 2, -3, -1, 1, -4, -2)
_COLUMNS = ("kind", "onset_tick", "end_tick", "label")
_MAX_UNMATCHED_FRACTION = 0.05
_MIN_MEASURES_FOR_FIT = 4
_MAX_UNLABELLED_FINAL_MEASURES = 4
_OPENING_MEASURES, _MIN_OPENING_FIT = 16, 0.75


class DcmlLabel(NamedTuple):
    """The parts of a label. One that it lacks is empty."""

    global_key: str
    local_key: str
    chord: str
    cadence: str
    phrase: str


@lru_cache(maxsize=4096)
def parse_label(text: str, global_key: str = "", local_key: str = "") -> DcmlLabel | None:
    """Return the parts of a label, or None if `text` is none.

    `global_key` and `local_key` override the label's keys, since the label that set them may be
    missing.
    """
    regex_match = _LABEL.fullmatch("".join(text.split()))
    if not regex_match:
        return None
    is_stated = re.fullmatch(_KEY_NAME, global_key) and re.fullmatch(_LOCAL_KEY, local_key)
    stated = {"global_key": global_key, "local_key": local_key} if is_stated else {}
    return DcmlLabel(**regex_match.groupdict("") | stated)


@lru_cache(maxsize=1024)
def compute_absolute_key(global_key: str, local_key: str) -> str:
    """Return the name of a key that is a degree: `V` of `Eb` is `Bb`, and `vi` of `A` is `f#`."""
    fifths = parse_fifths(global_key)
    is_minor = global_key[0].islower()
    for degree in reversed(local_key.split("/")) if local_key else ():
        numeral = degree.lstrip("b#")
        scale = _MINOR_DEGREE_FIFTHS if is_minor else _MAJOR_DEGREE_FIFTHS
        fifths += scale[_NUMERALS.index(numeral.upper())] + 7 * parse_alter(degree)
        is_minor = numeral.islower()
    return format_fifths(fifths).lower() if is_minor else format_fifths(fifths)


@lru_cache(maxsize=4096)
def compute_chord_tones(chord: str, global_key: str, local_key: str) -> int:
    """Return a bit for each pitch class of a chord such as `V7(4)/ii`, or 0 if it is unknown."""
    if not global_key or not (regex_match := _CHORD.fullmatch(chord)):
        return 0
    key = compute_absolute_key(
        global_key, "/".join(filter(None, (regex_match["applied_to"], local_key)))
    )
    scale = _MINOR_DEGREE_FIFTHS if key[0].islower() else _MAJOR_DEGREE_FIFTHS
    tones = list(_AUGMENTED_SIXTHS.get(regex_match["root"], ()))
    if not tones:
        numeral, form = regex_match["root"].lstrip("b#"), regex_match["form"]
        degree = _NUMERALS.index(numeral.upper())
        root = scale[degree] + 7 * parse_alter(regex_match["root"])
        tones = [root, root + (-3 if numeral.islower() else 4), root + _FIFTH_BY_FORM.get(form, 1)]
        if regex_match["figures"] in ("7", "65", "43", "2", "42"):
            tones.append(root + _SEVENTH_BY_FORM.get(form, -2))
        for accidentals, interval in re.findall(
            r"([#b]*)(1[0-4]|[1-9])", regex_match["changes"] or ""
        ):
            tones.append(scale[(degree + int(interval) - 1) % 7] + 7 * parse_alter(accidentals))
    return sum({1 << 7 * (parse_fifths(key) + tone) % 12 for tone in tones})


def parse_score_labels(score: Score) -> ScoreLabels:
    """Return the labels that a score file holds. Text that is no DCML label has the kind `text`."""
    is_raw = score.labels.kind == "dcml"
    raw = score.labels.take(is_raw)
    parsed = [parse_label(text) for text in raw.label]
    located = [
        (tick, parts) for tick, parts in zip(raw.onset_tick.tolist(), parsed, strict=True) if parts
    ]
    other = raw.take(np.array([label is None for label in parsed], dtype=bool))
    other = replace(other, kind=np.full(len(other), "text", dtype=object))
    return ScoreLabels.concatenate(
        [_expand_labels(located, score), other, score.labels.take(~is_raw)]
    )


def read_label_table(content: bytes, score: Score, warnings: list[str]) -> ScoreLabels:
    """Return the labels of a table that locates them by measure (DCML) or by note id (Batik).

    Labels by measure are remapped if `score` is another edition of the annotated music.
    """
    table = read_table(content, ["label", ("mc", "id")], required_value_column="label")
    if not table.row_count:
        raise FormatError("the table has no labels.")
    locate = _locate_by_id if table.find_column("mc") is None else _locate_by_measure
    return _expand_labels(locate(table, _parse_labels(table), score, warnings), score)


def _parse_labels(table: Table) -> list[DcmlLabel]:
    texts, global_keys, local_keys = map(table.get_texts, ("label", "globalkey", "localkey"))
    labels = list(map(parse_label, texts, global_keys, local_keys, strict=True))
    table.check_rows(
        np.array([label is None for label in labels]),
        lambda row: f"{texts[row][:60]!r} is not a DCML label, such as C.I{{ or V7|HC}}.",
    )
    return [label for label in labels if label]


def _locate_by_measure(
    table: Table, labels: list[DcmlLabel], score: Score, warnings: list[str]
) -> list[tuple[int, DcmlLabel]]:
    if score.ids_have_pass:
        raise FormatError("these labels count written measures. Ingest the score file first.")
    index = table.parse_integers("mc") - 1
    bar_column = "mc_onset" if table.find_column("mn_onset") is None else "mn_onset"
    position, bar_position = (
        table.convert_column(name, partial(parse_quarters, column=name), float)
        for name in ("mc_onset", bar_column)
    )
    order = np.lexsort((position, index))
    keyed = _fill_in_keys([labels[row] for row in order])
    tones = [compute_chord_tones(label.chord, label.global_key, label.local_key) for label in keyed]
    chords = ChordLabels(index[order], position[order], bar_position[order], np.array(tones))
    measures = score.measures
    ticks = np.rint(position * score.ticks_per_quarter).astype(np.int64)
    is_beyond = (index < 0) | (index >= len(measures))
    measure = np.where(is_beyond, 0, index)
    is_outside = (ticks < 0) | (ticks > measures.duration_ticks[measure])
    direct = None
    if not (is_beyond | is_outside).any():
        onset_tick = (measures.onset_tick[measure] + ticks)[order]
        direct = LabelPlacement(np.arange(len(order)), onset_tick, np.zeros(len(order), dtype=bool))
    if index.min() >= 0 and (remapped := remap_labels(chords, score, direct)):
        warnings.append(
            f"the labels are for another edition, of about {index.max() + 1} measures, "
            f"so they were placed by the notes of the score's {len(measures)}"
        )
        return [
            (tick, keyed[row]._replace(cadence="", phrase="") if is_carried else keyed[row])
            for row, tick, is_carried in zip(
                remapped.label_index, remapped.onset_tick.tolist(), remapped.is_carried, strict=True
            )
        ]
    remedy = "Use the edition that was annotated."
    table.check_rows(
        is_beyond | is_outside,
        lambda row: (
            f"mc is {index[row] + 1}, but the score has {len(measures)} measures. {remedy}"
            if is_beyond[row]
            else f"mc_onset {table.get_row(row).get_text('mc_onset')} lies outside measure "
            f"{index[row] + 1} of the score. {remedy}"
        ),
    )
    assert direct is not None
    fit = compute_labelled_fit(direct, chords, score)
    if len(fit) >= _MIN_MEASURES_FOR_FIT and fit.mean() < MIN_FIT:
        message = f"only {fit.mean():.0%} of the score's notes belong to the labelled chords"
        # Published tables have wrong local keys over long passages, but start and end right.
        is_same_length = len(measures) - 1 - index.max() <= _MAX_UNLABELLED_FINAL_MEASURES
        if not is_same_length or fit[:_OPENING_MEASURES].mean() < _MIN_OPENING_FIT:
            raise FormatError(f"{message}. {remedy}")
        warnings.append(f"{message}, so some of the table's local keys may be wrong")
    return list(zip(direct.onset_tick.tolist(), (labels[row] for row in order), strict=True))


def _fill_in_keys(labels: list[DcmlLabel]) -> list[DcmlLabel]:
    """Return the labels, each with the keys that hold where it stands."""
    global_key = local_key = ""
    keyed = []
    for label in labels:
        local_key = label.local_key if label.global_key else label.local_key or local_key
        global_key = label.global_key or global_key
        keyed.append(label._replace(global_key=global_key, local_key=local_key))
    return keyed


def _locate_by_id(
    table: Table, labels: list[DcmlLabel], score: Score, warnings: list[str]
) -> list[tuple[int, DcmlLabel]]:
    """Return the labels whose note the score has, with the same pitch if the table gives one."""
    ids = table.get_texts("id")
    written, _ = find_ids(ids.tolist(), score)
    pitch = table.parse_integers("pitch", -1)
    is_in_score = (written >= 0) & ((pitch < 0) | (pitch == score.notes.pitch[written]))
    if len(missing := np.flatnonzero(~is_in_score)):
        line = int(table.lines[missing[0]])
        message = (
            f"{len(missing)} labels are on notes that the score lacks ({ids[missing[0]][:60]})"
        )
        if len(missing) > _MAX_UNMATCHED_FRACTION * len(ids):
            raise FormatError(f"{message}. Use the score that was annotated.", line)
        warnings.append(f"line {line}: {message}")
    ticks = score.notes.onset_tick[written].tolist()
    return [(ticks[row], labels[row]) for row in np.flatnonzero(is_in_score).tolist()]


def _expand_labels(located: Iterable[tuple[int, DcmlLabel]], score: Score) -> ScoreLabels:
    """Return key, harmony, cadence and phrase labels. The passes of a repeat count once."""
    labels = sorted(dict.fromkeys(located), key=lambda item: item[0])
    end_tick = int(score.measures.onset_tick[-1] + score.measures.duration_ticks[-1])
    chords = {tick: label.chord for tick, label in labels if label.chord}
    cadences = {tick: label.cadence for tick, label in labels if label.cadence}
    rows = [
        *_build_spans("key", _find_key_changes(labels, score.measures), end_tick),
        *(row for row in _build_spans("harmony", chords, end_tick) if row[-1] != "@none"),
        *(("cadence", tick, tick, cadence) for tick, cadence in cadences.items()),
        *dict.fromkeys(_build_phrases(labels)),
    ]
    return ScoreLabels.from_rows(_COLUMNS, rows)


def _find_key_changes(labels: list[tuple[int, DcmlLabel]], measures: Measures) -> dict[int, str]:
    """Return each new key by tick. A later ending starts in the key that led into the first."""
    volta, before = measures.volta, np.insert(measures.volta[:-1], 0, "")
    starts = np.flatnonzero((volta != "") & (volta != before))
    endings = [(int(measures.onset_tick[index]), not before[index]) for index in starts[::-1]]
    changes: dict[int, str] = {}
    global_key = current = leading_in = ""
    for tick, label in labels:
        key = current
        while endings and endings[-1][0] <= tick:
            is_first = endings.pop()[1]
            key = leading_in = key if is_first else leading_in
        global_key = label.global_key or global_key
        if global_key and (label.global_key or label.local_key):
            key = compute_absolute_key(global_key, label.local_key)
        if key and key != current:
            changes[tick] = current = key
    return changes


def _build_spans(
    kind: str, starts: dict[int, str], end_tick: int
) -> Iterator[tuple[str, int, int, str]]:
    for (tick, text), end in zip(starts.items(), [*list(starts)[1:], end_tick], strict=False):
        yield kind, tick, end, text


def _build_phrases(labels: list[tuple[int, DcmlLabel]]) -> Iterator[tuple[str, int, int, str]]:
    """Yield the phrases. Two may have one start, since each ending of a repeat closes it."""
    start = labels[0][0] if labels else 0
    for tick, label in labels:
        if label.phrase not in ("", "{") and tick > start:
            yield "phrase", start, tick, ""
        if label.phrase not in ("", "}"):
            start = tick
