"""Local keys, pitch spelling and key signatures.

Pitches and signatures are positions on the line of fifths: -1 for F, 0 for C, 6 for F sharp. Sound
determines a position only modulo 12. A network chooses between each note's two spellings in its
local key. Each key then gets its enharmonic spelling, and the network chooses again.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from corpus.beats.clusters import NoteNeighbours, normalize_rows, sum_windows
from corpus.ml.conv_network import Float32Array
from corpus.ml.viterbi import decode_viterbi
from corpus.music.columns import Floats, Ints
from corpus.music.keys import infer_key_modes
from corpus.music.performance import PlayedNotes
from corpus.music.score import Measures, WrittenNotes
from corpus.pretrained.registry import predict_note_logits

# Approximate percentages of the pitch classes above a signature's major tonic: major, minor.
_PROFILES = np.array(
    [
        [19, 1, 13, 1, 15, 11, 1.5, 19, 1, 9, 1.5, 8],
        [14, 1.5, 10, 2, 19, 9, 1.5, 2.5, 8, 19, 1.5, 12],
    ]
)
_STATE_SIGNATURES, _IS_MINOR = np.divmod(np.arange(24), 2)
_KEY_CHANGE_COST, _COST_PER_FIFTH = 6.0, 1.5
_LAST_NOTES = 12
_EDGE_WEIGHT = 0.3  # Of the first key and of the last bass, as a fraction of the piece.

# The costs of an enharmonic spelling, in units of one double accidental.
_WHITE_KEY_COST = 0.25  # E sharp, B sharp, C flat and F flat.
_SEVEN_ACCIDENTALS_COST = 0.08  # Per note, for a main key such as A flat minor or C sharp major.
_JUMP_COST = 1.5  # Per fifth between successive passages.
_KEY_DISTANCE_COST = 0.008  # Per note and per fifth from the main key.
_MAX_ACCIDENTALS, _MAX_LOCAL_ACCIDENTALS = 7, 11
_FORBIDDEN_COST = 1e9

MIN_FIFTHS = -10  # Relative to the signature.
_FIFTHS_SCALE = 6

_SIGNATURES = np.arange(-7, 8)
# Costs are counted in notes outside the signature.
_SIGNATURE_CHANGE_COST = 40.0
_FOREIGN_SIGNATURE_COST = 0.12  # Per note, under another signature than the main key's.
_LEADING_NOTE = 8  # Of the minor key, in fifths above the signature.
_LEADING_NOTE_COST = 0.3


@dataclass(frozen=True, eq=False)
class LocalKeys:
    """Each note's key."""

    signature: Ints
    is_minor: Ints
    main: tuple[int, int]  # Signature and mode of the key that the piece is in.

    @classmethod
    def from_pitches(cls, pitch: Ints) -> Self:
        """Return the keys that a hidden Markov model decodes, with signatures from 0 to 11."""
        weights = np.log(_PROFILES / _PROFILES.sum(axis=1, keepdims=True))
        by_class = weights[_IS_MINOR, (np.arange(12)[:, None] - 7 * _STATE_SIGNATURES) % 12]
        fifths_distance = np.abs((_STATE_SIGNATURES[:, None] - _STATE_SIGNATURES + 6) % 12 - 6)
        transitions = -_KEY_CHANGE_COST - _COST_PER_FIFTH * fifths_distance
        np.fill_diagonal(transitions, 0)
        state = decode_viterbi(by_class[pitch % 12], transitions)
        return cls(_STATE_SIGNATURES[state], _IS_MINOR[state], _find_main_key(state, pitch))

    def resolve_enharmonics(self, above_signature: Ints) -> Self:
        """Return the keys in their written spelling, given each note's fifths above its key.

        The main key takes the spelling that minimises the accidentals of the whole piece. Every
        other key takes the spelling nearest to it, unless the other saves enough accidentals.
        """
        first = np.flatnonzero(np.diff(2 * self.signature + self.is_minor, prepend=-1))
        counts = np.diff(first, append=len(self.signature))
        turns = np.array([0, -12])
        sides = self.signature[first, None] + turns
        fifths = (self.signature + above_signature)[:, None] + turns
        accidental_costs = np.add.reduceat(_compute_accidental_costs(fifths), first)
        # Midway between signature and tonic, so that relative and parallel keys are equally near.
        centres = sides + 1.5 * self.is_minor[first, None]
        main, is_minor = self.main

        def compute_home_cost(home: int) -> float:
            rarity = _SEVEN_ACCIDENTALS_COST * counts.sum() * (abs(home) == _MAX_ACCIDENTALS)
            turn = np.rint((home + 1.5 * is_minor - centres[:, 0]) / 12).astype(np.int64)
            return float(
                _compute_accidental_costs(fifths[:, 0] + 12 * turn.repeat(counts)).sum() + rarity
            )

        home = min(
            (side for side in (main, main - 12) if abs(side) <= _MAX_ACCIDENTALS),
            key=compute_home_cost,
        )
        away = np.abs(centres - home - 1.5 * is_minor)
        is_forbidden = (away == 12) | (np.abs(sides) > _MAX_LOCAL_ACCIDENTALS)
        costs = accidental_costs + _KEY_DISTANCE_COST * counts[:, None] * away
        jump_costs = _JUMP_COST * np.abs(centres[:-1, :, None] - centres[1:, None, :])
        path = decode_viterbi(-(costs + _FORBIDDEN_COST * is_forbidden), -jump_costs)
        signature = np.repeat(sides[np.arange(len(first)), path], counts)
        return replace(self, signature=signature, main=(home, is_minor))


def _find_main_key(state: Ints, pitch: Ints) -> tuple[int, int]:
    """Return signature and mode of the main key, by duration, first key and final bass."""
    weights = np.bincount(state, minlength=len(_STATE_SIGNATURES)) / len(state)
    weights[state[0]] += _EDGE_WEIGHT
    tonics = 7 * (_STATE_SIGNATURES + 3 * _IS_MINOR) % 12
    weights[tonics == pitch[-_LAST_NOTES:].min() % 12] += _EDGE_WEIGHT
    return divmod(int(weights.argmax()), 2)


def _compute_accidental_costs(fifths: Ints) -> Floats:
    from_d = np.abs(fifths - 2)
    return np.where(from_d > 10, 1.0, _WHITE_KEY_COST * (from_d > 8))


def compute_degrees(pitch: Ints, keys: LocalKeys) -> Ints:
    """Return the fifths from `MIN_FIFTHS` to the flatter of each note's two spellings."""
    return (7 * pitch - keys.signature - MIN_FIFTHS) % 12


def compute_spelling_features(notes: PlayedNotes, keys: LocalKeys) -> Float32Array:
    """Return the `spelling` network's inputs. Only column 0 separates enharmonic keys."""
    classes = np.eye(12)[7 * notes.pitch % 12]
    from_key = (keys.signature[:, None] + np.arange(12)) % 12
    from_note = (7 * notes.pitch[:, None] + np.arange(12)) % 12
    order = np.arange(len(notes), dtype=float)
    columns: list[np.ndarray] = [
        keys.signature / _FIFTHS_SCALE,
        2 * np.eye(12)[compute_degrees(notes.pitch, keys)],
        keys.is_minor,
        NoteNeighbours.from_notes(notes, 12).compute_interval_proximity((-2, -1, 1, 2), 0.6) * 2,
    ]
    for axis, start, end, rotation in [
        (notes.onset_sec, -0.15, 0.3, from_note),
        (order, -12, 0, from_key),
        (order, 1, 13, from_key),
        (order, -50, 50, from_key),
    ]:
        counts = np.sqrt(sum_windows(axis, classes, axis + start, axis + end))
        columns.append(2 * np.take_along_axis(normalize_rows(counts), rotation, axis=1) - 0.5)
    return np.column_stack(columns).astype(np.float32)


def spell_notes(notes: PlayedNotes) -> tuple[Ints, LocalKeys]:
    """Return each note's position on the line of fifths, from Fbb to B##, and the local keys."""
    keys = LocalKeys.from_pitches(notes.pitch)
    features, degree = compute_spelling_features(notes, keys), compute_degrees(notes.pitch, keys)

    def predict_fifths_above(signature: Ints | int) -> Ints:
        features[:, 0] = signature / _FIFTHS_SCALE
        logits = predict_note_logits("spelling", features)
        relative_fifths: Ints = (
            MIN_FIFTHS + degree + 12 * (logits[np.arange(len(notes)), degree] > 0)
        )
        return relative_fifths

    keys = keys.resolve_enharmonics(predict_fifths_above(0))
    fifths = keys.signature + predict_fifths_above(keys.signature)
    fifths += 12 * (fifths < -15) - 12 * (fifths > 19)
    return fifths, keys


def assign_key_signatures(
    measures: Measures, notes: WrittenNotes, fifths: Ints, main: tuple[int, int]
) -> Measures:
    """Return `measures` with the key signature `main`, or another where it saves accidentals."""
    home, is_minor = main
    above = fifths[:, None] - _SIGNATURES
    outside = np.where(above == _LEADING_NOTE, _LEADING_NOTE_COST, (above < -1) | (above > 5))
    costs = np.zeros((len(measures), len(_SIGNATURES)))
    np.add.at(costs, notes.measure_index, outside + _FOREIGN_SIGNATURE_COST * (home != _SIGNATURES))
    costs[0] += _SIGNATURE_CHANGE_COST * (home != _SIGNATURES)
    signature = _SIGNATURES[
        decode_viterbi(-costs, _SIGNATURE_CHANGE_COST * (np.eye(len(_SIGNATURES)) - 1))
    ]
    unstated = np.full(len(measures), "", dtype=object)
    signed = infer_key_modes(replace(measures, key_fifths=signature, key_mode=unstated), notes)
    signed.key_mode[signature == home] = "minor" if is_minor else "major"
    return signed
