"""What the dashboard shows of a recording."""

from io import BytesIO

import numpy as np
import pytest
import soundfile

from corpus.beats.tracker import BeatHints
from corpus.errors import CorpusError
from corpus.formats.audio import AudioExcerptReader
from corpus.workflows.beats.browse import add_audio_curves, compute_peaks, list_pieces_with_audio
from corpus.workflows.beats.files import track_file_beats
from corpus.workflows.browse.curves import compute_expression_curves
from tests.workflows.beats.recorded import add_recording
from training.synthesis import RATE_HZ


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "MP3"])
def test_an_excerpt_is_exactly_that_part_of_the_whole(kind):
    file, noise = BytesIO(), np.random.default_rng(0).normal(0, 0.1, (5 * RATE_HZ, 2))
    soundfile.write(file, noise, RATE_HZ, format=kind)
    whole = soundfile.read(BytesIO(file.getvalue()))[0].mean(axis=1)

    sound = AudioExcerptReader(BytesIO(file.getvalue()))

    for start in (3, 0, 1, 4):
        np.testing.assert_allclose(
            sound.read(start, 2), whole[start * RATE_HZ :][: 2 * RATE_HZ], atol=1e-5
        )
    assert compute_peaks(sound, 4, 2, 2) == pytest.approx(
        [np.abs(whole[4 * RATE_HZ :]).max()], abs=1e-5
    )
    assert len(compute_peaks(sound, 9, 2, 2)) == 0


@pytest.mark.slow
def test_a_recordings_curves_lie_on_those_of_its_midi_file(demo_store, tmp_path):
    take = add_recording(demo_store, tmp_path)
    (piece_id,) = list_pieces_with_audio(demo_store)

    for by_bar in (False, True):
        midi = compute_expression_curves(demo_store, piece_id, by_bar)
        curves = add_audio_curves(demo_store, piece_id, by_bar, midi)

        live, played = (curves[curves.performance == name] for name in ("demo/live.flac", take))
        both = live.merge(played, on=["bar", "time"])
        assert len(both) == len(live) >= len(played) - 3
        assert (both.tempo_x / both.tempo_y - 1).abs().median() < 0.03
        assert live.loudness.mean() == pytest.approx(midi.loudness.mean())


def test_a_directory_and_an_unread_format_get_a_remedy(tmp_path):
    with pytest.raises(CorpusError, match="name its dataset with on="):
        track_file_beats(tmp_path, BeatHints())
    with pytest.raises(CorpusError, match="Save it as WAV"):
        track_file_beats(tmp_path / "take.m4a", BeatHints())
