"""English for each attribute of the score. In a clause, "it" is the note that the rule is about."""

from collections.abc import Mapping
from functools import partial

from corpus.learning.rules.phrases import (
    ChoicePhrase,
    ConditionPhrase,
    DifferencePhrase,
    FlagPhrase,
    OrdinalPhrase,
    QuantityPhrase,
    RatioPhrase,
    Unit,
    format_count,
    format_fraction,
    format_note_value,
    format_number,
)
from corpus.learning.rules.rule import Value

SEMITONES = Unit.from_noun("semitone")
LENGTHS: dict[Value, str] = {"shorter": "shorter", "equal": "equally long", "longer": "longer"}

_NOTES, _LEVELS, _SIGNS = map(Unit.from_noun, ("note", "level", "sign"))
_INTEGER, _NUMBER = Unit(is_integer=True), Unit()
_NOTE_VALUE, _FRACTION = Unit(format_note_value), Unit(format_fraction)
_SECONDS = Unit(partial(format_count, "second"))
_PERCENT = Unit(lambda share: f"{format_number(round(100 * share, 1))}%", maximum=1)
_TIMES = Unit(lambda n: {1: "once", 2: "twice"}.get(int(n)) or format_count("time", n), True)
_BEATS = Unit(lambda n: f"{format_fraction(n)} of a beat" if n < 1 else format_count("beat", n))

_HEIGHTS = ("lower than", "at the same pitch as", "higher than")
_LOUDNESSES = ("softer than", "as loud as", "louder than")
_STRENGTHS = ("weaker than", "as strong as", "stronger than")
_ACCENTS = ("less accented than", "as accented as", "more accented than")
_PITCH_CLASSES = ("C", "C♯", "D", "E♭", "E", "F", "F♯", "G", "A♭", "A", "B♭", "B")
_PITCHES = {pitch: f"{_PITCH_CLASSES[pitch % 12]}{pitch // 12 - 1}" for pitch in range(128)}
_DYNAMICS = {-4: "ppp", -3: "pp", -2: "p", -1: "mp", 1: "mf", 2: "f", 3: "ff", 4: "fff"}
_TEMPOS = {1: "Adagio", 2: "Andante", 3: "Allegretto", 4: "Allegro", 5: "Presto"}
_INTERVALS = (
    *("a unison", "a minor second", "a major second", "a minor third", "a major third"),
    *("a fourth", "a tritone", "a fifth", "a minor sixth", "a major sixth"),
    *("a minor seventh", "a major seventh"),
)
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh")
_STRUCTURES = {
    "P": "process",
    "D": "duplication",
    "IP": "intervallic process",
    "ID": "intervallic duplication",
    "VP": "registral process",
    "R": "reversal",
    "IR": "intervallic reversal",
    "VR": "registral reversal",
}
_NARMOUR: dict[Value, str] = {
    **{key: f"a Narmour {name}" for key, name in _STRUCTURES.items()},
    **{f"({key})": f"a retrospective Narmour {name}" for key, name in _STRUCTURES.items()},
    "dyad": "a Narmour dyad",
    "none": "no Narmour structure",
}
_CONTOURS: dict[Value, str] = {
    "peak": "a melodic peak",
    "valley": "a melodic low point",
    "rising": "inside a rising line",
    "falling": "inside a falling line",
    "level": "beside a note of the same pitch",
}
_SLUR_POSITIONS: dict[Value, str] = {
    "first": "the start of a slur",
    "inside": "inside a slur",
    "last": "the end of a slur",
    "none": "outside any slur",
}
_TOUCH_MARKS: dict[Value, str] = {
    **{sign: f"marked {sign}" for sign in ("staccato", "staccatissimo", "tenuto")},
    "none": "free of articulation signs",
}
_ORNAMENTS: dict[Value, str] = {
    **{sign: f"a {sign}" for sign in ("trill", "turn", "mordent", "tremolo")},
    "none": "no ornament",
}
_CHORD_ROLES: dict[Value, str] = {
    **{role: f"the {role} of its chord" for role in ("root", "third", "fifth", "seventh")},
    "foreign": "foreign to its chord",
}


def _build_choice(
    subject: str, names: Mapping[Value, str] | None = None, if_any: str = ""
) -> ChoicePhrase:
    return ChoicePhrase(f"{subject} is {{}}", f"{subject} is not {{}}", names, if_any)


def _build_note_phrases(suffix: str, note: str) -> dict[str, ConditionPhrase]:
    """Return the phrases of the attributes that exist for a note and for its neighbours."""
    possessive, span = ("its", "the") if note == "it" else (f"{note}'s", "its")
    phrases: dict[str, ConditionPhrase] = {
        "contour": _build_choice(note, _CONTOURS),
        "slur_position": _build_choice(note, _SLUR_POSITIONS, f"{note} is under a slur"),
        "touch_mark": _build_choice(note, _TOUCH_MARKS, f"{note} has an articulation sign"),
        "chord_role": _build_choice(note, _CHORD_ROLES),
        "ornament": ChoicePhrase(
            f"{note} has {{}}", f"{note} does not have {{}}", _ORNAMENTS, f"{note} has an ornament"
        ),
        "has_sforzando": FlagPhrase(f"{note} has a sforzando", f"{note} has no sforzando"),
        "notes_struck": QuantityPhrase(
            f"{possessive} chord has {{}}",
            _NOTES,
            (f"{note} is struck alone", f"{note} is struck together with another note"),
            minimum=1,
        ),
        "grace_notes": QuantityPhrase(
            f"{note} has {{}}",
            Unit.from_noun("grace note"),
            (f"{note} has no grace note", f"{note} has a grace note"),
        ),
        "bar_fraction": QuantityPhrase(
            f"{note} comes {{}} of the way through {span} bar",
            _FRACTION,
            (f"{note} is on a downbeat", f"{note} is off the downbeat"),
        ),
        "beat_fraction": QuantityPhrase(
            f"{note} comes {{}} of the way through {span} beat",
            _FRACTION,
            (f"{note} is on a beat", f"{note} is off the beat"),
        ),
        "onsets_during": QuantityPhrase(
            f"other voices have {{}} while {note} lasts",
            Unit.from_noun("onset"),
            (f"no other voice moves while {note} lasts", f"another voice moves while {note} lasts"),
        ),
        "nominal_ioi_sec": QuantityPhrase(f"{note} takes {{}} at the marked tempo", _SECONDS),
    }
    return {name + suffix: phrase for name, phrase in phrases.items()}


_RHYTHM: dict[str, ConditionPhrase] = {
    "bar": QuantityPhrase("its bar number is {}", _INTEGER),
    "onset_quarter": QuantityPhrase(
        "it comes {} after the start",
        _NOTE_VALUE,
        ("it opens the piece", "it comes after the start"),
    ),
    "pass_number": QuantityPhrase(
        "it has been played {}, counting this time",
        _TIMES,
        ("it is played for the first time", "it is played in a repeat"),
        minimum=1,
    ),
    "metre": _build_choice("the metre"),
    "is_compound_metre": FlagPhrase("the metre is compound", "the metre is simple"),
    "beats_in_bar": QuantityPhrase("the bar has {}", Unit.from_noun("beat")),
    "is_upbeat": FlagPhrase(
        "it is an upbeat to a longer note", "it is not an upbeat to a longer note"
    ),
    "is_syncopated": FlagPhrase("it is syncopated", "it is not syncopated"),
    "metr_change_prev": DifferencePhrase(
        "it is metrically {} the previous note", _LEVELS, _STRENGTHS
    ),
    "metr_change_next": DifferencePhrase(
        "the next note is metrically {} this one", _LEVELS, _STRENGTHS
    ),
    "duration_quarter": QuantityPhrase("it lasts {}", _NOTE_VALUE),
    "duration_beats": QuantityPhrase("it lasts {}", _BEATS),
    "nominal_duration_sec": QuantityPhrase(
        "its written length is {} at the marked tempo", _SECONDS
    ),
    "ioi_quarter": QuantityPhrase("the next note starts {} later", _NOTE_VALUE),
    "dur_prev": _build_choice("the previous note", LENGTHS),
    "dur_next": _build_choice("the next note", LENGTHS),
    "dur_ratio_prev": RatioPhrase("the previous note is {} this one"),
    "dur_ratio_next": RatioPhrase("the next note is {} this one"),
    "ioi_ratio_prev": RatioPhrase("the previous note is {} this one (rests included)"),
    "ioi_ratio_next": RatioPhrase("the next note is {} this one (rests included)"),
    "ioi_ratio_prev2": RatioPhrase("the note before last is {} this one (rests included)"),
    "ioi_ratio_next2": RatioPhrase("the note after next is {} this one (rests included)"),
    "length_nearby": RatioPhrase("it is {} the average note nearby"),
    "length_in_piece": RatioPhrase("it is {} the piece's typical note"),
    "notes_in_run": QuantityPhrase(
        "it follows {} of the same length",
        _NOTES,
        ("it differs in length from the previous note", "it is as long as the previous note"),
    ),
    "notes_left_in_run": QuantityPhrase(
        "it is followed by {} of the same length",
        _NOTES,
        ("it differs in length from the next note", "it is as long as the next note"),
    ),
    "rest_before_quarter": QuantityPhrase(
        "it follows a rest of {}",
        _NOTE_VALUE,
        ("no rest precedes it", "it follows a rest"),
        upper_template="any rest before it lasts {}",
    ),
    "rest_after_quarter": QuantityPhrase(
        "it is followed by a rest of {}",
        _NOTE_VALUE,
        ("no rest follows it", "a rest follows it"),
        upper_template="any rest after it lasts {}",
    ),
    "rest_after_next_quarter": QuantityPhrase(
        "the next note is followed by a rest of {}",
        _NOTE_VALUE,
        ("no rest follows the next note", "a rest follows the next note"),
        upper_template="any rest after the next note lasts {}",
    ),
    "notes_since_rest": QuantityPhrase(
        "it is separated from the last rest by {}",
        _NOTES,
        ("it follows a rest", "no rest precedes it"),
    ),
    "notes_to_rest": QuantityPhrase(
        "it is separated from the next rest by {}",
        _NOTES,
        ("a rest follows it", "no rest follows it"),
    ),
    "notes_to_end": QuantityPhrase(
        "the melody ends {} later", _NOTES, ("it is the last note", "it is not the last note")
    ),
}

_PITCH: dict[str, ConditionPhrase] = {
    "pitch": OrdinalPhrase("it is {}", _PITCHES, "lower", "higher"),
    "is_black_key": FlagPhrase("it is on a black key", "it is on a white key"),
    "starts_falling_line": FlagPhrase(
        "it is the peak of a falling line", "it is not the peak of a falling line"
    ),
    "is_chromatic": FlagPhrase("it is chromatic", "it belongs to the key"),
    "scale_degree": ChoicePhrase(
        "it is on the {} degree of the scale",
        "it is not on the {} degree of the scale",
        dict(enumerate(_ORDINALS, start=1)),
    ),
    "semitones_above_tonic": _build_choice(
        "its interval above the local tonic", dict(enumerate(_INTERVALS))
    ),
    "step_prev": DifferencePhrase("it is {} the previous note", SEMITONES, _HEIGHTS),
    "step_next": DifferencePhrase("the next note is {} this one", SEMITONES, _HEIGHTS),
    "step_prev2": DifferencePhrase("the previous note is {} the one before", SEMITONES, _HEIGHTS),
    "step_next2": DifferencePhrase("the note after next is {} the next", SEMITONES, _HEIGHTS),
    "step_across": DifferencePhrase("the next note is {} the previous one", SEMITONES, _HEIGHTS),
    "height_nearby": DifferencePhrase("it is {} the average note nearby", SEMITONES, _HEIGHTS),
    "height_in_piece": DifferencePhrase("it is {} the melody's average note", SEMITONES, _HEIGHTS),
    "height_over_recent_min": DifferencePhrase(
        "it is {} the lowest of the last four notes", SEMITONES, _HEIGHTS
    ),
    "height_over_recent_max": DifferencePhrase(
        "it is {} the highest of the last four notes", SEMITONES, _HEIGHTS
    ),
    "hand_span": QuantityPhrase(
        "the notes around it span {}",
        SEMITONES,
        ("the notes around it share one pitch", "the notes around it differ in pitch"),
    ),
    **{
        f"int_{suffix}": QuantityPhrase(
            f"the {side} note is {{}} away",
            SEMITONES,
            (f"the {side} note has the same pitch", f"the {side} note has another pitch"),
        )
        for suffix, side in (("prev", "previous"), ("next", "next"))
    },
}

_MARKS: dict[str, ConditionPhrase] = {
    "has_accent": FlagPhrase("it has an accent sign", "it has no accent sign"),
    "has_fermata": FlagPhrase("it has a fermata", "it has no fermata"),
    "has_dynamic_mark": FlagPhrase("it has a dynamics mark", "it has no dynamics mark"),
    "is_pedalled": FlagPhrase("the pedal is marked", "no pedal is marked"),
    "is_arpeggiated": FlagPhrase("its chord is spread", "it is not in a spread chord"),
    "is_slurred_to_next": FlagPhrase(
        "it is slurred to the next note", "it is not slurred to the next note"
    ),
    "quarters_to_slur_end": QuantityPhrase(
        "its slur ends {} later", _NOTE_VALUE, ("it ends a slur", "its slur continues")
    ),
    "slur_notes": QuantityPhrase(
        "it is under a slur of {}",
        _NOTES,
        ("it is outside any slur", "it is under a slur"),
        upper_template="any slur over it spans {}",
    ),
    "parallel_slur_share": QuantityPhrase(
        "it is slurred to the next note in {} of the parallel passages",
        _PERCENT,
        (
            "it is slurred to the next note neither here nor in a parallel passage",
            "it is slurred to the next note here or in a parallel passage",
        ),
    ),
    "separation_cues": QuantityPhrase(
        "it has {} of separation from the next note",
        _SIGNS,
        (
            "it has no sign of separation from the next note",
            "it has a sign of separation from the next note",
        ),
    ),
    "accent_balance": DifferencePhrase(
        "it is {} the previous note", Unit.from_noun("point"), _ACCENTS
    ),
    "accent_balance_prev": DifferencePhrase(
        "the previous note is {} the one before", Unit.from_noun("point"), _ACCENTS
    ),
    "dynamic_level": OrdinalPhrase("the passage is {}", _DYNAMICS, "softer", "louder"),
    "dynamic_change": DifferencePhrase(
        "its marking is {} the previous note's", _LEVELS, _LOUDNESSES
    ),
    "dynamic_change_next": DifferencePhrase(
        "the next note's marking is {} its own", _LEVELS, _LOUDNESSES
    ),
    "dynamic_in_piece": DifferencePhrase(
        "its marking is {} the piece's average", _LEVELS, _LOUDNESSES
    ),
    "quarters_since_dynamic": QuantityPhrase(
        "the last dynamics mark came {} earlier",
        _NOTE_VALUE,
        ("it has a dynamics mark", "it has no dynamics mark"),
    ),
    "quarters_to_dynamic": QuantityPhrase("the next dynamics mark comes {} later", _NOTE_VALUE),
    "hairpin": _build_choice(
        "it",
        {
            "crescendo": "in a crescendo",
            "diminuendo": "in a diminuendo",
            "none": "under no hairpin",
        },
        "it is in a crescendo or a diminuendo",
    ),
    "tempo_level": OrdinalPhrase("the tempo is {}", _TEMPOS, "slower", "faster"),
    "tempo_change": _build_choice(
        "it",
        {
            "slowing": "in a ritardando",
            "quickening": "in an accelerando",
            "none": "in steady tempo",
        },
    ),
}

_TEXTURE: dict[str, ConditionPhrase] = {
    "notes_sounding": QuantityPhrase("the texture has {}", _NOTES),
    "notes_above": QuantityPhrase(
        "it is struck below {}",
        Unit.from_noun("other note"),
        ("it is the top note", "it is not the top note"),
    ),
    "texture_change": DifferencePhrase(
        "its chord is {} the previous note's", _NOTES, ("thinner than", "as full as", "fuller than")
    ),
    "is_doubled": FlagPhrase("it is doubled an octave below", "it is not doubled an octave below"),
    "is_dissonant": FlagPhrase("it is dissonant with the bass", "it is consonant with the bass"),
    "bass_pitch": OrdinalPhrase("the bass is {}", _PITCHES, "lower", "higher"),
    "semitones_above_bass": DifferencePhrase("it is {} the bass", SEMITONES, _HEIGHTS),
    "bass_step": DifferencePhrase("its bass is {} the previous note's", SEMITONES, _HEIGHTS),
}

_HARMONY: dict[str, ConditionPhrase] = {
    "local_key": _build_choice("the key"),
    "harmony": _build_choice("the harmony"),
    "is_minor_key": FlagPhrase("the key is minor", "the key is major"),
    "is_seventh_chord": FlagPhrase("the harmony is a seventh chord", "the harmony is a triad"),
    "is_harmony_new_next": FlagPhrase(
        "the harmony changes on the next note", "the next note starts no new harmony"
    ),
    "chord_quality": _build_choice("the chord"),
    "chord_function": _build_choice(
        "the harmony",
        {
            **{name: f"a {name} chord" for name in ("tonic", "subdominant", "dominant", "mediant")},
            "cadential": "a cadential six-four",
            "applied": "an applied chord",
        },
    ),
    "chord_inversion": ChoicePhrase(
        "the chord is in {}",
        "the chord is not in {}",
        {0: "root position", **{n: f"{_ORDINALS[n - 1]} inversion" for n in (1, 2, 3)}},
    ),
    "harmonic_tension": QuantityPhrase(
        "the harmony has {} of tension",
        Unit.from_noun("source"),
        ("the harmony is a plain tonic triad", "the harmony is not a plain tonic triad"),
    ),
    "tension_change_next": DifferencePhrase(
        "the next note's harmony is {} its own",
        _LEVELS,
        ("calmer than", "as tense as", "tenser than"),
    ),
    "quarters_in_harmony": QuantityPhrase(
        "the harmony began {} earlier",
        _NOTE_VALUE,
        ("it starts a new harmony", "it starts no new harmony"),
    ),
    "quarters_to_harmony": QuantityPhrase("the harmony changes {} later", _NOTE_VALUE),
    "cadence": ChoicePhrase(
        "it completes {}",
        "it does not complete {}",
        {
            "PAC": "a perfect authentic cadence",
            "IAC": "an imperfect authentic cadence",
            "HC": "a half cadence",
            "DC": "a deceptive cadence",
            "EC": "an evaded cadence",
            "none": "no cadence",
        },
        "it completes a cadence",
    ),
    "quarters_to_cadence": QuantityPhrase(
        "a cadence arrives {} later",
        _NOTE_VALUE,
        ("it completes a cadence", "the next cadence is still to come"),
    ),
    "quarters_since_cadence": QuantityPhrase(
        "the last cadence came {} earlier",
        _NOTE_VALUE,
        ("it completes a cadence", "it comes after the last cadence"),
    ),
}

_GROUPING: dict[str, ConditionPhrase] = {
    "phrase_fraction": QuantityPhrase(
        "it comes {} of the way through the phrase",
        _PERCENT,
        ("it starts a phrase", "it does not start a phrase"),
    ),
    "quarters_in_phrase": QuantityPhrase(
        "the phrase began {} earlier",
        _NOTE_VALUE,
        ("it starts a phrase", "it does not start a phrase"),
    ),
    "quarters_to_phrase_end": QuantityPhrase(
        "the phrase ends {} later", _NOTE_VALUE, ("it ends a phrase", "it does not end a phrase")
    ),
    "quarters_in_segment": QuantityPhrase(
        "the segment began {} earlier",
        _NOTE_VALUE,
        ("it starts a segment", "it does not start a segment"),
    ),
    "quarters_to_segment_end": QuantityPhrase("the next segment begins {} later", _NOTE_VALUE),
    "boundary_strength": QuantityPhrase(
        "the boundary before it has a strength of {}",
        _NUMBER,
        ("it does not start a segment", "it starts a segment"),
        upper_template="any boundary before it has a strength of {}",
    ),
    "boundary_strength_next": QuantityPhrase(
        "the boundary after it has a strength of {}",
        _NUMBER,
        ("it does not end a segment", "it ends a segment"),
        upper_template="any boundary after it has a strength of {}",
    ),
    "boundary_cues": QuantityPhrase(
        "it shows {} of ending a group",
        _SIGNS,
        ("it shows no sign of ending a group", "it shows a sign of ending a group"),
    ),
    "motif_occurrence": QuantityPhrase(
        "its motif has been heard {}",
        _TIMES,
        ("it is not part of a motif", "it is part of a motif"),
        upper_template="any motif that it is part of has been heard {}",
    ),
    "closure": QuantityPhrase(
        "it meets {} of closure",
        Unit.from_noun("condition"),
        ("it brings no closure", "it brings closure"),
    ),
    **{
        f"narmour_{position}": ChoicePhrase(
            f"it {verb} {{}}", f"it {negated} {{}}", _NARMOUR, f"it {verb} a Narmour structure"
        )
        for position, verb, negated in (
            ("start", "starts", "does not start"),
            ("middle", "is the middle of", "is not the middle of"),
            ("end", "ends", "does not end"),
        )
    },
}

NOTE_NAMES = {"": "it", "_prev": "the previous note", "_next": "the next note"}
PHRASES = _RHYTHM | _PITCH | _MARKS | _TEXTURE | _HARMONY | _GROUPING
for _suffix, _note in NOTE_NAMES.items():
    PHRASES |= _build_note_phrases(_suffix, _note)
