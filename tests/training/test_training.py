import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from corpus.ml.lstm import unpack_lstm_networks
from corpus.pretrained import PRETRAINED_MODELS
from training.splits import ASAP, BATIK, load_splits

ROOT = Path(__file__).parents[2]
SMALL_SPLITS = """corpus,performance,subset,is_robust,trains
batik,kv279_2,benchmark,1,tonal forests beats
asap,Bach/Fugue/bwv_846/Shi05M,benchmark,1,melody beats hands spelling rhythm lengths
"""


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def run_training(*arguments):
    command = [sys.executable, "-m", "training", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT)


@pytest.mark.parametrize("name", PRETRAINED_MODELS)
def test_the_splits_list_the_works_that_each_file_records(name):
    listed = {entry.work for entry in load_splits() if name in entry.trains}
    recorded = PRETRAINED_MODELS[name].training_works.names

    # A file may name a work by the directory of one of its pieces.
    assert {work if work in listed else work.rpartition("/")[0] for work in recorded} == listed


@pytest.mark.parametrize(
    ("name", "corpora"),
    [("beats", {ASAP}), ("rhythm", {BATIK})]
    + [(name, {ASAP, BATIK}) for name in ("hands", "spelling", "lengths")],
)
def test_no_network_is_trained_on_a_work_of_its_benchmark(name, corpora):
    splits = load_splits()
    measured = {entry.work for entry in splits if entry.is_benchmark and entry.corpus in corpora}

    assert measured
    assert [entry for entry in splits if name in entry.trains and entry.work in measured] == []


@pytest.mark.slow
def test_the_exported_beat_network_gives_the_same_logits_in_numpy(torch):
    from training.beats.fitting import stack_networks
    from training.beats.network import BeatNetwork

    torch.manual_seed(0)
    network, features = BeatNetwork(5).eval(), torch.randn(40, 1, 5)

    (exported,) = unpack_lstm_networks(stack_networks([network]))

    expected = network(features).detach()[:, 0]
    np.testing.assert_allclose(exported(features[:, 0].numpy()), expected, atol=0.01)


@pytest.mark.slow
def test_any_correct_class_lowers_the_note_loss(torch):
    from training.notation import compute_note_loss

    targets = np.array([[1, 1, 0, 0, 1], [np.nan] * 5], np.float32)

    assert compute_note_loss(torch.zeros(2, 5), targets, 4).item() == pytest.approx(2 * np.log(2))


@pytest.mark.slow
def test_a_missing_corpus_is_named_before_any_training(torch, tmp_path):
    done = run_training("all", tmp_path, "-o", tmp_path / "trained")

    assert done.returncode == 1
    assert "corpus fetch batik" in done.stderr
    assert not (tmp_path / "trained").exists()


@pytest.mark.slow
def test_one_command_rebuilds_every_file_in_the_shipped_format(torch, data, tmp_path):
    for name, source in [(BATIK, BATIK), (ASAP, ASAP), ("dcml-mozart", "dcml")]:
        (tmp_path / name).symlink_to(data / source)
    splits, output = tmp_path / "splits.csv", tmp_path / "trained"
    splits.write_text(SMALL_SPLITS)

    done = run_training("all", tmp_path, "-o", output, "--splits", splits, "--scale", 0.002)

    assert done.returncode == 0, done.stderr
    for name, shipped in PRETRAINED_MODELS.items():
        arrays = dict(np.load(output / shipped.file_name))
        assert arrays.keys() == shipped.arrays.keys(), name
        assert set(arrays["works"]) == {e.work for e in load_splits(splits) if name in e.trains}
        for key, array in arrays.items():
            assert array.dtype.kind != "f" or np.isfinite(array).all(), (name, key)
            # These do not depend on the training data, as the chord vocabulary and the trees do.
            if array.dtype == np.float16 and not key.startswith("chord_networks"):
                assert array.shape == shipped.arrays[key].shape, (name, key)
