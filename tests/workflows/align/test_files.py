"""Guards against regressions on real playing. The trees were fitted on these pieces."""

import pytest
lazy import partitura

from corpus.workflows.align.files import align_files
from corpus.workflows.align.review import compare_alignments


@pytest.mark.slow
@pytest.mark.parametrize(
    ("score", "midi", "reference", "max_errors"),
    [
        (
            "vienna4x22/musicxml/Chopin_op38",
            "vienna4x22/midi/Chopin_op38_p07",
            "vienna4x22/match/Chopin_op38_p07",
            2,
        ),
        ("batik/scores/kv282_2", "batik/midi/kv282_2", "batik/match/kv282_2", 4),
        ("batik/scores/kv333_2", "batik/midi/kv333_2", "batik/match/kv333_2", 6),
        (
            "asap/Mozart/Piano_Sonatas/12-2/xml_score",
            *["asap/Mozart/Piano_Sonatas/12-2/MunA04"] * 2,
            20,
        ),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_files_agree_with_the_reference(data, store, tmp_path, score, midi, reference, max_errors):
    output = tmp_path / "out.match"

    (row,) = align_files(data / f"{score}.musicxml", [data / f"{midi}.mid"], output).rows

    agreement = compare_alignments(store, data / f"{reference}.match", output)
    assert agreement.only_first + agreement.only_second <= max_errors
    _, pairs = partitura.load_match(output)
    assert sum(pair["label"] == "match" for pair in pairs) == row["matches"]
