from dataclasses import replace
from pathlib import Path

import numpy as np

import corpus
from corpus.demo.notation import build_score
from corpus.demo.pieces import MINUET, SONATA
from corpus.pretrained.registry import PRETRAINED_MODELS, serialize_parameters


def test_every_parameter_file_is_registered_and_credited():
    paths = list(Path(corpus.__file__).parent.rglob("*.npz"))
    readme = (paths[0].parent / "README.md").read_text(encoding="utf-8")

    assert {path.name for path in paths} == {m.file_name for m in PRETRAINED_MODELS.values()}
    assert [path.name for path in paths if f"`{path.name}`" not in readme] == []


def test_a_file_keeps_its_arrays_and_one_fingerprint_per_distinct_score(tmp_path):
    minuet, sonata = build_score(MINUET), build_score(SONATA)
    scores = [("minuet", minuet), ("minuet", minuet), ("sonata", sonata)]
    (tmp_path / "hands.npz").write_bytes(serialize_parameters({"bias": np.arange(3)}, scores))

    model = replace(PRETRAINED_MODELS["hands"], directory=tmp_path)

    assert model.arrays["bias"].tolist() == [0, 1, 2]
    assert model.training_works.names == {"minuet", "sonata"}
    assert len(model.training_works.fingerprints) == 2
