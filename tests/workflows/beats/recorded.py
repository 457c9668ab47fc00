"""A synthetic recording in the demo's store."""

import soundfile

import corpus
from corpus.workflows.beats.browse import load_performance
from corpus.workflows.beats.files import parse_hints
from corpus.workflows.beats.stored import track_performance_beats
from training.synthesis import RATE_HZ, synthesize_audio


def add_recording(store, directory):
    """Add demo/live.flac with its beats, and return the name of the take that it sounds."""
    take = "demo/petzold_minuet_synthetic1"
    soundfile.write(
        directory / "live.flac", synthesize_audio(load_performance(store, take).notes), RATE_HZ
    )
    corpus.open(store.path, progress=False).ingest(directory / "live.flac", dataset="demo")
    track_performance_beats(store, "demo/live.flac", parse_hints(None, None))
    return take
