"""The document: parts, measures, signatures and barlines."""

from dataclasses import replace

import numpy as np
from lxml import etree

from corpus.formats.common.xml_tree import Element
from corpus.formats.musicxml_writer.directions import add_marks, group_marks_by_measure
from corpus.formats.musicxml_writer.elements import add_child, move_cursor, renumber_spans
from corpus.formats.musicxml_writer.layout import (
    assign_voices,
    build_layout,
    choose_clefs,
    get_metre,
)
from corpus.formats.musicxml_writer.notes import NoteWriter
from corpus.music.score import Measures, Score

DOCTYPE = (
    '<!DOCTYPE score-partwise PUBLIC "-//Recordare//DTD MusicXML 4.0 Partwise//EN" '
    '"http://www.musicxml.org/dtds/partwise.dtd">'
)
CLEF_LINES = {"G": 2, "F": 4}


def write_musicxml(score: Score) -> bytes:
    """Return the score as partwise MusicXML 4.0.

    Notes keep their ids. One that crosses a barline, or that no single value fits, is split and
    tied, and its added heads are named `ID_tie1` and so on. Analytical labels are not written.
    """
    score = _add_final_measures(score)
    root = etree.Element("score-partwise", version="4.0")
    if score.title:
        add_child(add_child(root, "work"), "work-title", score.title)
    if score.composer:
        add_child(add_child(root, "identification"), "creator", score.composer, type="composer")
    parts: list[int] = np.unique(score.notes.part).tolist() or [1]
    part_list = add_child(root, "part-list")
    note_writer = NoteWriter(score)
    note_ids = set(score.notes.note_id)
    for part in parts:
        part_id = f"P{part}"
        while part_id in note_ids:  # All ids of a document share one namespace.
            part_id += "_"
        add_child(add_child(part_list, "score-part", id=part_id), "part-name")
        _fill_part(add_child(root, "part", id=part_id), score, part, parts, note_writer)
    return etree.tostring(
        root, encoding="UTF-8", xml_declaration=True, doctype=DOCTYPE, pretty_print=True
    )


def _add_final_measures(score: Score) -> Score:
    """Add bars for notes that sound past the last one. A score without any gets one."""
    if not len(score.measures):
        bar = Measures.from_arrays(
            bar=[1], onset_tick=[0], duration_ticks=[4 * score.ticks_per_quarter]
        )
        score = replace(score, measures=bar)
    last = score.measures.take(slice(-1, None))
    bar_ticks = get_metre(score, -1).bar_ticks
    notes_end = (score.notes.onset_tick + score.notes.duration_ticks).max(initial=0)
    onsets = np.arange(last.onset_tick[0] + last.duration_ticks[0], notes_end, bar_ticks)
    inherited = ("beats", "beat_type", "key_fifths", "key_mode")
    added = Measures.from_arrays(
        bar=last.bar + 1 + np.arange(len(onsets)),
        onset_tick=onsets,
        duration_ticks=np.full(len(onsets), bar_ticks),
        **{name: getattr(last, name).repeat(len(onsets)) for name in inherited},
    )
    return replace(score, measures=Measures.concatenate([score.measures, added]))


def _fill_part(
    element: Element, score: Score, part: int, parts: list[int], note_writer: NoteWriter
) -> None:
    measures = score.measures
    voices = assign_voices(score.notes, np.flatnonzero(score.notes.part == part))
    heads = (head for chords in voices.values() for chord in chords for head in chord.heads)
    staves = max((head.staff for head in heads), default=1)
    layout = build_layout(score, voices, staves)
    clefs = [choose_clefs(layout, s, "G" if s == 1 else "F") for s in range(1, staves + 1)]
    marks = group_marks_by_measure(score, part, parts, staves)

    for index, lines in enumerate(layout):
        measure = add_child(
            element, "measure", number=measures.bar_label[index] or measures.bar[index]
        )
        if measures.start_in_bar_ticks[index]:
            measure.set("implicit", "yes")
        _add_left_barline(measure, measures, index)
        _add_attributes(measure, score, index, clefs)
        add_marks(measure, marks.get(index, []), int(measures.onset_tick[index]))
        ticks = int(measures.duration_ticks[index])
        for line in lines:
            move_cursor(measure, 0 if line is lines[0] else -ticks)
            note_writer.add_line(measure, line, ticks == get_metre(score, index).bar_ticks)
        _add_right_barline(measure, measures, index)
    for tag in ("slur", "wedge", "pedal"):
        renumber_spans(element, tag)


def _add_attributes(measure: Element, score: Score, index: int, clefs: list[list[str]]) -> None:
    measures = score.measures
    attributes = add_child(measure, "attributes")
    if index == 0:
        add_child(attributes, "divisions", score.ticks_per_quarter)
    if index == 0 or any(
        c[index] != c[index - 1] for c in (measures.key_fifths, measures.key_mode)
    ):
        key = add_child(attributes, "key")
        add_child(key, "fifths", measures.key_fifths[index])
        if measures.key_mode[index]:
            add_child(key, "mode", measures.key_mode[index])
    if index == 0 or get_metre(score, index) != get_metre(score, index - 1):
        time = add_child(attributes, "time")
        add_child(time, "beats", measures.beats[index])
        add_child(time, "beat-type", measures.beat_type[index])
    if index == 0:
        add_child(attributes, "staves", len(clefs))
    for staff, signs in enumerate(clefs, 1):
        if index == 0 or signs[index] != signs[index - 1]:
            clef = add_child(attributes, "clef", number=staff)
            add_child(clef, "sign", signs[index])
            add_child(clef, "line", CLEF_LINES[signs[index]])
    if not len(attributes):
        measure.remove(attributes)


def _is_volta_continued(measures: Measures, index: int) -> bool:
    """Return whether the measure `index` and the next are under one bracket."""
    return (
        0 <= index < len(measures) - 1
        and measures.volta[index] == measures.volta[index + 1]
        and not measures.repeat_times[index]
    )


def _add_ending(barline: Element, volta: str, kind: str) -> None:
    add_child(barline, "ending", number=", ".join(volta.split()), type=kind)


def _add_left_barline(measure: Element, measures: Measures, index: int) -> None:
    opens_volta = measures.volta[index] and not _is_volta_continued(measures, index - 1)
    if not opens_volta and not measures.starts_repeat[index]:
        return
    barline = add_child(measure, "barline", location="left")
    if opens_volta:
        _add_ending(barline, measures.volta[index], "start")
    if measures.starts_repeat[index]:
        add_child(barline, "repeat", direction="forward")


def _add_right_barline(measure: Element, measures: Measures, index: int) -> None:
    closes_volta = measures.volta[index] and not _is_volta_continued(measures, index)
    times = measures.repeat_times[index]
    is_heavy = times or index == len(measures) - 1
    if not closes_volta and not is_heavy:
        return
    barline = add_child(measure, "barline", location="right")
    if is_heavy:
        add_child(barline, "bar-style", "light-heavy")
    if closes_volta:
        _add_ending(barline, measures.volta[index], "stop" if is_heavy else "discontinue")
    if times:
        repeat = add_child(barline, "repeat", direction="backward")
        if times != 2:
            repeat.set("times", str(times))
        if "after-jump" in measures.jumps[index]:
            repeat.set("after-jump", "yes")
