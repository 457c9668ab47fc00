"""Replacing links in an alignment, so that every note still has exactly one row."""

from dataclasses import replace

import numpy as np

from corpus.music.alignment import DELETION, INSERTION, MATCH, Alignment, Links
from corpus.music.beat_positions import compute_time_map
from corpus.music.columns import NO_INDEX, Bools, Ints
from corpus.music.performance import PlayedNotes
from corpus.music.score import Score, WrittenNotes
from corpus.music.unfolding import unfold

_MAX_PASSES = 2**16
_CHORD_SPREAD_SEC = 0.1


def encode_note_keys(written_index: Ints, pass_number: Ints) -> Ints:
    """Return one integer key for each score note."""
    return written_index * _MAX_PASSES + pass_number


def get_link_keys(links: Links) -> Ints:
    """Return the key of each link's score note, or NO_INDEX for an insertion or ornament."""
    has_score_note = (links.kind == MATCH) | (links.kind == DELETION)
    return np.where(
        has_score_note, encode_note_keys(links.written_index, links.pass_number), NO_INDEX
    )


def find_displaced_links(links: Links, replacements: Links) -> Bools:
    """Return a mask of the `links` that share a note with one of the `replacements`."""
    return _is_member(get_link_keys(links), get_link_keys(replacements)) | _is_member(
        links.played_index, replacements.played_index
    )


def relink(links: Links, replacements: Links, notes: WrittenNotes) -> Links:
    """Return `links` with the `replacements`, which are marked as corrected.

    A note that loses its partner becomes an unmarked deletion or insertion. Its confidence of 0
    lists it for review.
    """
    count = len(replacements)
    replacements = replace(
        replacements, is_corrected=np.ones(count, bool), confidence=np.ones(count)
    )
    return replace_links(links, replacements, notes)


def replace_links(links: Links, replacements: Links, notes: WrittenNotes) -> Links:
    """Return `links` with the `replacements` instead of the rows that share a note with them."""
    is_displaced = find_displaced_links(links, replacements)
    # Only rows at the same onsets can change, which spares the work on thousands of others.
    onset_tick = np.append(notes.onset_tick, NO_INDEX)
    touched = onset_tick[np.append(links.written_index[is_displaced], replacements.written_index)]
    is_near = is_displaced | np.isin(onset_tick[links.written_index], touched)
    is_near |= _is_member(links.played_index, links.played_index[is_displaced])
    near = links.take(is_near)
    retained = Links.concatenate([links.take(is_near & ~is_displaced), replacements])
    relinked = Links.concatenate(
        [retained, build_missing_links(get_link_keys(near), near.played_index, retained)]
    )
    return Links.concatenate([links.take(~is_near), update_unisons(relinked, notes, near)])


def build_missing_links(keys: Ints, played_index: Ints, links: Links) -> Links:
    """Return deletions for the `keys` and insertions for the `played_index` not in `links`."""
    keys = np.unique(keys[(keys >= 0) & ~np.isin(keys, get_link_keys(links))])
    played = np.unique(
        played_index[(played_index >= 0) & ~np.isin(played_index, links.played_index)]
    )
    deletions = Links.from_arrays(
        kind=[DELETION] * len(keys),
        written_index=keys // _MAX_PASSES,
        pass_number=keys % _MAX_PASSES,
        confidence=np.zeros(len(keys)),
    )
    insertions = Links.from_arrays(
        kind=[INSERTION] * len(played), played_index=played, confidence=np.zeros(len(played))
    )
    return Links.concatenate([deletions, insertions])


def update_unisons(links: Links, notes: WrittenNotes, previous: Links) -> Links:
    """Return `links` with `is_unison` updated where a key press has gained or lost its match.

    Other flags stay as in `previous`, because a file may mark unisons that the score lacks.
    """
    keys, presses = get_link_keys(links), _encode_key_presses(links, notes)
    is_shared = _is_member(presses, presses[links.kind == MATCH])
    previous_keys, previous_presses = get_link_keys(previous), _encode_key_presses(previous, notes)
    was_shared = _is_member(presses, previous_presses[previous.kind == MATCH])
    was_deletion = _is_member(keys, previous_keys[previous.kind == DELETION])
    was_unison = _is_member(keys, previous_keys[previous.is_unison])
    is_unison = np.where(was_deletion & (is_shared == was_shared), was_unison, is_shared)
    return replace(links, is_unison=is_unison & (links.kind == DELETION))


def _encode_key_presses(links: Links, notes: WrittenNotes) -> Ints:
    """Return a key that is equal for score notes that one key press plays."""
    if len(notes) == 0:
        return np.full(len(links), NO_INDEX)
    press_index = np.unique(notes.onset_tick * 256 + notes.pitch, return_inverse=True)[1]
    written = links.written_index
    is_press = (written >= 0) & ~notes.is_grace[written] & (notes.duration_ticks[written] > 0)
    return np.where(is_press, encode_note_keys(press_index[written], links.pass_number), NO_INDEX)


def _is_member(values: Ints, others: Ints) -> Bools:
    return (values >= 0) & np.isin(values, others)


def restore_neighbours(
    corrected: Alignment, uncorrected: Alignment, score: Score, played: PlayedNotes
) -> Alignment:
    """Return `corrected` with the pairs of `uncorrected` whose notes it leaves unmatched.

    The matcher can lose them when a correction removes their timing anchor. A pair is restored only
    if its pitches are equal and it is in time order with the other matches.
    """
    links, pairs = corrected.links, uncorrected.links.take(uncorrected.links.kind == MATCH)
    is_open = (links.kind != MATCH) & ~links.is_corrected
    omitted = get_link_keys(links)[is_open & (links.kind == DELETION) & ~links.is_unison]
    unfolded = unfold(score, corrected.path)
    keys = encode_note_keys(unfolded.written_index, unfolded.pass_number)
    pairs = pairs.take(
        np.isin(get_link_keys(pairs), np.intersect1d(omitted, keys))
        & np.isin(pairs.played_index, links.played_index[is_open])
        & (score.notes.pitch[pairs.written_index] == played.pitch[pairs.played_index])
    )
    if not len(pairs):
        return corrected
    order = np.argsort(keys)
    ticks = unfolded.onset_tick[order[np.searchsorted(keys[order], get_link_keys(pairs))]]
    quarters, onsets_sec = compute_time_map(score, played, corrected)
    bounds_sec = np.concatenate([[-np.inf], onsets_sec, [np.inf]])
    position, onset_sec = ticks / score.ticks_per_quarter, played.onset_sec[pairs.played_index]
    earliest_sec = bounds_sec[np.searchsorted(quarters, position)] - _CHORD_SPREAD_SEC
    latest_sec = bounds_sec[np.searchsorted(quarters, position, "right") + 1] + _CHORD_SPREAD_SEC
    pairs = pairs.take((earliest_sec <= onset_sec) & (onset_sec <= latest_sec))
    return Alignment(corrected.path, replace_links(links, pairs, score.notes), corrected.quality)
