"""Notated durations and staccato signs.

A key release is weak evidence. A note mostly ends at a later onset of its hand, or else on the
grid, so a network chooses among those candidate ends.
"""

import numpy as np

from corpus.ml.activations import sigmoid, softmax
from corpus.ml.conv_network import Float32Array
from corpus.music.columns import Bools, Ints
from corpus.music.metre import Metre
from corpus.notation.notes import QuantizedNotes
from corpus.notation.quantization import TICKS_PER_BEAT
from corpus.pretrained.registry import predict_note_logits

_NEXT_ONSETS = np.array([1, 2, 3, 4, 6, 8])
END_COUNT = len(_NEXT_ONSETS) + 11  # The network's outputs, before the one for staccato.
_AFTER_THE_END_TICKS = 4 * TICKS_PER_BEAT
_MAX_CHORD_SIZE = 5
_VOTE_HALF_WIDTH = 0.35  # The difference in log duration that halves a chord note's vote.
_SILENT_OVERLAP_WEIGHT = 0.4  # For an end past the next onset, if the key is released before it.
_MAX_TRILL_OVERHANG = 0.2  # The fraction of a trill that may sound past its written end.
_MIN_STACCATO_PROBABILITY = 0.25  # Low, since editions leave out many signs that are played.


def list_candidate_ends(notes: QuantizedNotes, metre: Metre) -> Ints:
    """Return (note, candidate) ticks, all after the note's onset. No note is a grace."""
    onset, release = notes.onset_tick, notes.release_tick
    following, preceding = np.empty((len(notes), len(_NEXT_ONSETS) + 2), np.int64), onset.copy()
    for staff in np.unique(notes.staff):
        rows = notes.staff == staff
        starts, rank = np.unique(onset[rows], return_inverse=True)
        preceding[rows] = np.diff(starts, prepend=starts[0] - TICKS_PER_BEAT)[rank]
        starts = np.append(starts, starts[-1] + _AFTER_THE_END_TICKS)
        released = np.maximum(np.searchsorted(starts, release[rows]), rank + 1)
        ranks = [rank[:, None] + _NEXT_ONSETS, np.maximum(released - 1, rank + 1), released]
        following[rows] = starts[np.column_stack(ranks).clip(max=len(starts) - 1)]
    part = TICKS_PER_BEAT // (3 if metre.is_compound else 2)
    units = np.array([part // 2, part, TICKS_PER_BEAT])
    next_line = (onset[:, None] // units + 1) * units
    sounded = np.ceil(release[:, None] / units - 0.2).astype(np.int64) * units
    ends = [following, next_line, np.maximum(sounded, next_line), onset + preceding]
    return np.column_stack([*ends, next_line[:, 1] + part, next_line[:, 2] + TICKS_PER_BEAT])


def compute_length_features(notes: QuantizedNotes, ends: Ints, metre: Metre) -> Float32Array:
    """Return the inputs of the `lengths` network, one row per note."""
    onset, chord = notes.onset_tick, notes.index_chords()
    held = np.log(np.clip(notes.release_tick - notes.struck_tick, 1, 16 * TICKS_PER_BEAT))
    length = np.log(ends - onset[:, None])
    first = np.flatnonzero(np.diff(chord, prepend=-1))
    low, high = notes.pitch[first], np.maximum.reduceat(notes.pitch, first)
    others = (chord[:, None] + np.array([-1, 0, 1, 2, 3, 4])).clip(0, chord[-1])
    part = TICKS_PER_BEAT // (3 if metre.is_compound else 2)
    columns = [
        np.tanh(held[:, None] - length + 0.2),
        np.tanh((notes.release_tick[:, None] - ends[:, :4]) / 6),
        (length - 3).clip(-3, 3) / 1.5,
        ends % TICKS_PER_BEAT == 0,
        ends[:, :4] % part == 0,
        ends[:, 1:] == ends[:, :1],
        np.isin(ends[:, len(_NEXT_ONSETS) + 2 :], onset),
        *(np.tanh((edge[others] - notes.pitch[:, None]) / 5) for edge in (low, high)),
        onset[:, None] % np.array([part // 2, part, TICKS_PER_BEAT]) == 0,
        held - 3,
        np.log(notes.held_sec.clip(0.02, 4)) + 2,
        (notes.pitch - 62) / 12,
        notes.staff - 1.5,
        notes.is_trill,
        np.tile([metre.is_compound, np.log2(metre.beat_quarters)], (len(notes), 1)),
    ]
    return np.column_stack(columns).astype(np.float32)


def predict_lengths(notes: QuantizedNotes, metre: Metre) -> tuple[Ints, Bools]:
    """Return lengths in ticks, and the top notes of staccato chords. No note is a grace."""
    ends = list_candidate_ends(notes, metre)
    logits = predict_note_logits("lengths", compute_length_features(notes, ends, metre))
    probabilities, chord = softmax(logits[:, :END_COUNT]), notes.index_chords()
    votes, rows = np.zeros(ends.shape), np.arange(len(notes))
    held = np.log(notes.held_sec.clip(0.1))
    # Keys that go down and come up together are one chord, so they vote on its length.
    for shift in range(1 - _MAX_CHORD_SIZE, _MAX_CHORD_SIZE):
        voters = rows[(rows + shift >= 0) & (rows + shift < len(rows))]
        voters = voters[chord[voters] == chord[voters + shift]]
        other = voters + shift
        weight = 0.5 ** (((held[voters] - held[other]) / _VOTE_HALF_WIDTH) ** 2)
        agree = ends[voters, :, None] == ends[other, None, :]
        votes[voters] += weight[:, None] * np.einsum("nab,nb->na", agree, probabilities[other])
    release, following = notes.release_tick[:, None], ends[:, :1]
    votes *= np.where((ends > following) & (release < following), _SILENT_OVERLAP_WEIGHT, 1)
    trilled = (
        notes.is_trill[:, None] * (release - ends) / (release - notes.struck_tick[:, None] + 1)
    )
    votes -= np.where(trilled > _MAX_TRILL_OVERHANG, _MAX_CHORD_SIZE, 0)
    length = _clip_at_restrike(notes, ends[rows, votes.argmax(axis=1)]) - notes.onset_tick
    stem = notes.index_stems(length)
    staccato_probability = np.bincount(stem, sigmoid(logits[:, END_COUNT])) / np.bincount(stem)
    is_top = np.zeros(len(notes), dtype=bool)
    is_top[len(notes) - 1 - np.unique(stem[::-1], return_index=True)[1]] = True
    return length, (
        staccato_probability[stem] > _MIN_STACCATO_PROBABILITY
    ) & is_top & ~notes.is_trill


def _clip_at_restrike(notes: QuantizedNotes, end: Ints) -> Ints:
    """Return `end`, clipped at the next onset of each pitch: readers join ties by pitch."""
    by_key = np.lexsort((notes.onset_tick, notes.pitch))
    is_restruck = np.diff(notes.pitch[by_key]) == 0
    earlier, later = by_key[:-1][is_restruck], by_key[1:][is_restruck]
    end[earlier] = np.minimum(end[earlier], notes.onset_tick[later])
    return end
