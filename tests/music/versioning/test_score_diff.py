from copy import deepcopy

import pytest
from lxml import etree

from corpus.formats.musicxml import read_musicxml
from corpus.music.repeats import compute_full_path
from corpus.music.versioning.score_diff import compare_scores


@pytest.mark.parametrize(
    "name",
    [
        "batik/scores/kv282_2.musicxml",  # Da capo.
        "batik/scores/kv283_2.musicxml",  # Voltas.
        "vienna4x22/musicxml/Mozart_K331_1st-mov.musicxml",  # Repeats written out.
        "asap/Chopin/Scherzos/20/xml_score.musicxml",  # Bars that only hold a tie.
    ],
)
def test_notes_and_path_are_found_after_bars_and_ids_change(data, name):
    content = (data / name).read_bytes()
    tree = etree.fromstring(content)
    bars = tree.xpath("part/measure[position() > 2][not(barline | attributes | .//tie)]")
    bars[6].getparent().remove(bars[6])
    added = deepcopy(bars[9])
    bars[2].addnext(added)
    new_ids = {}
    for number, note in enumerate(tree.iter("note")):
        if note.getparent() is not added:
            new_ids[note.get("id")] = f"n{number}"
        note.set("id", f"n{number}")
    old, new = read_musicxml(content), read_musicxml(etree.tostring(tree))

    change = compare_scores(old, new)

    diff = [new.notes.note_id[index] if index >= 0 else None for index in change.notes]
    assert diff == [new_ids.get(note_id) for note_id in old.notes.note_id]
    assert (
        change.map_path(compute_full_path(old.measures))[0].tolist()
        == compute_full_path(new.measures).tolist()
    )
