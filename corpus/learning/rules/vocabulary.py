"""The attributes that rules may test, and the classes that they predict."""

from dataclasses import dataclass
from enum import StrEnum
from itertools import product

CLASSES = ("lengthen", "shorten", "louder", "softer", "staccato", "legato")


class VocabularyName(StrEnum):
    FULL = "full"
    PAPER = "paper"
    NONE = "none"


class LabelSource(StrEnum):
    """Which analyses the full vocabulary reads. A person's corrections count in both."""

    COMPUTED = "computed"
    PUBLISHED = "published"


@dataclass(frozen=True)
class Vocabulary:
    """`view` has a row for each note of a performance. `nominal` numbers have no order."""

    view: str
    attributes: tuple[str, ...]
    nominal: tuple[str, ...] = ()


# Widmer (2001), §5.2, names the kinds of attribute but gives no list.
PAPER = Vocabulary(
    "melody_notes",
    (
        "abstract_duration_context",
        "dur_prev",
        "dur_next",
        "dir_prev",
        "dir_next",
        "metr_strength",
        "duration_quarter",
        "dur_ratio_prev",
        "dur_ratio_next",
        "int_prev",
        "int_next",
        "rest_after_quarter",
        "scale_degree",
        "is_chromatic",
    ),
    nominal=("scale_degree",),
)

_FURTHER_ATTRIBUTES = """
    pitch ioi_quarter is_compound_metre beats_in_bar step_prev step_next rest_before_quarter
    touch_mark has_accent ornament bar_fraction beat_fraction duration_beats is_syncopated
    metr_strength_prev metr_strength_next step_prev2 step_next2 contour ioi_ratio_prev
    ioi_ratio_next ioi_ratio_prev2 ioi_ratio_next2 rest_after_next_quarter height_nearby
    height_in_piece length_nearby length_in_piece notes_in_run notes_left_in_run notes_since_rest
    notes_to_rest notes_to_end slur_position is_slurred_to_next quarters_to_slur_end slur_notes
    dynamic_level has_dynamic_mark has_sforzando quarters_since_dynamic quarters_to_dynamic hairpin
    tempo_change tempo_level is_pedalled notes_struck notes_sounding grace_notes is_arpeggiated
    has_fermata bass_pitch quarters_in_harmony quarters_to_harmony cadence quarters_to_cadence
    quarters_since_cadence quarters_in_phrase quarters_to_phrase_end quarters_in_segment
    quarters_to_segment_end boundary_strength motif_occurrence narmour_start closure is_minor_key
    chord_function chord_quality chord_inversion is_seventh_chord semitones_above_tonic chord_role
    phrase_fraction notes_above is_doubled semitones_above_bass is_dissonant bass_step onsets_during
    onsets_during_prev dynamic_change dynamic_change_next notes_struck_prev notes_struck_next
    grace_notes_prev grace_notes_next slur_position_prev slur_position_next touch_mark_prev
    touch_mark_next ornament_prev ornament_next has_sforzando_prev chord_role_prev chord_role_next
    is_harmony_new_next boundary_strength_next narmour_middle narmour_end
    metr_change_prev metr_change_next texture_change beat_fraction_next nominal_ioi_sec
    nominal_ioi_sec_prev nominal_duration_sec bar_fraction_next beat_fraction_prev contour_prev
    contour_next step_across height_over_recent_min height_over_recent_max hand_span is_black_key
    dynamic_in_piece accent_balance accent_balance_prev boundary_cues separation_cues
    harmonic_tension tension_change_next parallel_slur_share starts_falling_line is_upbeat
"""
FULL = Vocabulary(
    "full_notes",
    (*PAPER.attributes, *_FURTHER_ATTRIBUTES.split()),
    nominal=(*PAPER.nominal, "semitones_above_tonic"),
)
VOCABULARIES = {
    VocabularyName.FULL: FULL,
    VocabularyName.PAPER: PAPER,
    VocabularyName.NONE: Vocabulary(PAPER.view, ()),
}

# A written rule may test any column of this view, which knows nothing of a performance.
SCORE_VIEW = "full_features"

_LENGTHS = ("shorter", "equal", "longer")
_DIRECTIONS = ("up", "down", "same")
_PROSPECTIVE = ("P", "D", "IP", "ID", "VP", "R", "IR", "VR")
_STRUCTURES = (*_PROSPECTIVE, *(f"({name})" for name in _PROSPECTIVE), "dyad", "none")
_NEIGHBOUR_VALUES = {
    "contour": ("peak", "valley", "rising", "falling", "level"),
    "slur_position": ("first", "inside", "last", "none"),
    "touch_mark": ("staccato", "staccatissimo", "tenuto", "none"),
    "ornament": ("trill", "turn", "mordent", "tremolo", "none"),
    "chord_role": ("root", "third", "fifth", "seventh", "foreign"),
}
# Values that are valid even where no stored note has them.
CATEGORY_VALUES = {
    "abstract_duration_context": tuple(map("-".join, product(_LENGTHS, repeat=2))),
    "dur_prev": _LENGTHS,
    "dur_next": _LENGTHS,
    "dir_prev": _DIRECTIONS,
    "dir_next": _DIRECTIONS,
    "hairpin": ("crescendo", "diminuendo", "none"),
    "tempo_change": ("slowing", "quickening", "none"),
    "cadence": ("PAC", "IAC", "HC", "DC", "EC", "none"),
    "chord_function": ("tonic", "subdominant", "dominant", "cadential", "applied", "mediant"),
    "chord_quality": ("major", "minor", "diminished", "augmented"),
    **{f"narmour_{position}": _STRUCTURES for position in ("start", "middle", "end")},
    **{
        name + side: values
        for name, values in _NEIGHBOUR_VALUES.items()
        for side in ("", "_prev", "_next")
    },
}
