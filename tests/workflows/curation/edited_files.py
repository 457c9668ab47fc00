"""A synthetic piece and performance whose files can be edited, with the ground truth of each note.

Every bar has its own pitches and every played note its own velocity, so a test can tell which
music a stored row is on, whatever its id, position or time.
"""

import numpy as np

from corpus.formats.match import write_match
from corpus.formats.midi import write_midi
from corpus.formats.musicxml_writer import write_musicxml
from corpus.music.alignment import DELETION, MATCH, Alignment, Links
from corpus.music.performance import Performance, PlayedNotes
from corpus.music.score import Measures, Score, WrittenNotes

BAR_COUNT, NOTES_PER_BAR = 16, 4
NOTE_COUNT = BAR_COUNT * NOTES_PER_BAR
FIRST_VELOCITY = 30
_SCALE = np.array([pitch for pitch in range(48, 85) if pitch % 12 in (0, 2, 4, 5, 7, 9, 11)])
_RNG = np.random.default_rng(15)
# The bars after BAR_COUNT are for insertion. Nobody plays them.
BAR_PITCHES = [tuple(_RNG.choice(_SCALE, NOTES_PER_BAR, replace=False).tolist()) for _ in range(60)]
ONSET_SEC = np.round(3 + np.cumsum(_RNG.uniform(0.44, 0.56, NOTE_COUNT)), 3)


def build_score(bar_ids):
    pitch = np.array([pitch for bar_id in bar_ids for pitch in BAR_PITCHES[bar_id]])
    index = np.arange(len(pitch))
    notes = WrittenNotes.from_arrays(
        pitch=pitch,
        note_id=[f"n{number + 1}" for number in index],
        measure_index=index // NOTES_PER_BAR,
        onset_tick=index,
        duration_ticks=np.ones_like(index),
        step=["C D EF G A B"[each % 12] for each in pitch],
        alter=np.zeros_like(index),
        octave=pitch // 12 - 1,
        staff=np.ones_like(index),
        voice=np.ones_like(index),
    )
    bars = np.arange(len(bar_ids))
    measures = Measures.from_arrays(
        bar=bars + 1, onset_tick=4 * bars, duration_ticks=np.full(len(bars), 4)
    )
    return Score(1, measures, notes)


class EditedFiles:
    """A directory with a score, a MIDI file, a beat file and perhaps a match file."""

    def __init__(self, directory, has_match_file=False):
        self.directory, self.has_match_file = directory, has_match_file
        self.score_stem, self.take_stem = "piece", "take"
        self.bar_ids = list(range(BAR_COUNT))
        self.played = np.arange(NOTE_COUNT)
        self.shift_sec = np.zeros(NOTE_COUNT)
        directory.mkdir(parents=True)
        self.write_score()
        self.write_performance()
        self.write_beats()

    def get_performance(self):
        onset_sec = (ONSET_SEC + self.shift_sec)[self.played]
        return Performance(
            PlayedNotes.from_arrays(
                onset_sec=onset_sec,
                offset_sec=onset_sec + 0.3,
                note_id=[f"n{index}" for index in range(len(self.played))],
                pitch=np.ravel(BAR_PITCHES[:BAR_COUNT])[self.played],
                velocity=FIRST_VELOCITY + self.played,
            )
        )

    def write_score(self):
        content = write_musicxml(build_score(self.bar_ids))
        (self.directory / f"{self.score_stem}.musicxml").write_bytes(content)

    def write_performance(self):
        """The match file always names the notes of the first version of the score."""
        performance = self.get_performance()
        (self.directory / f"{self.take_stem}.mid").write_bytes(write_midi(performance))
        if self.has_match_file:
            played_index = np.full(NOTE_COUNT, -1)
            played_index[self.played] = np.arange(len(self.played))
            links = Links.from_arrays(
                played_index=played_index,
                kind=np.where(played_index < 0, DELETION, MATCH),
                written_index=np.arange(NOTE_COUNT),
                pass_number=np.ones(NOTE_COUNT),
            )
            score, alignment = build_score(range(BAR_COUNT)), Alignment(np.arange(BAR_COUNT), links)
            content = write_match(score, performance, alignment, {})
            (self.directory / f"{self.take_stem}.match").write_bytes(content)

    def write_beats(self, error_sec=0.0):
        times = (ONSET_SEC + self.shift_sec)[self.played] + error_sec
        text = "".join(f"{time_sec:.3f}\n" for time_sec in times)
        (self.directory / f"{self.take_stem}_beats.txt").write_text(text)

    def rename(self, old_stem, new_stem):
        for path in self.directory.glob(f"{old_stem}*"):
            path.rename(path.with_name(path.name.replace(old_stem, new_stem)))
