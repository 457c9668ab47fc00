import pytest

from corpus.formats.dcml import compute_absolute_key, parse_label


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        (".Eb.I{", ("Eb", "", "I", "", "{")),
        ("bVI.V65(4)/ii|HC}", ("", "bVI", "V65(4)/ii", "HC", "}")),
        ("I[I|PAC}{", ("", "", "I", "PAC", "}{")),
        ("V/V.#viio7]", ("", "V/V", "#viio7", "", "")),
        ("ii%43-Fr43", ("", "", "ii%43", "", "")),
        ("|DC", ("", "", "", "DC", "")),
        ("Cmaj7", None),
    ],
)
def test_a_dcml_label_is_split_into_its_parts(text, parts):
    assert parse_label(text) == parts


@pytest.mark.parametrize(
    ("global_key", "local_key", "name"),
    [
        ("Eb", "V", "Bb"),
        ("A", "vi", "f#"),
        ("c", "III", "Eb"),
        ("bb", "", "bb"),
        ("C", "bVI", "Ab"),
        ("a", "V/III", "G"),
    ],
)
def test_a_local_key_gets_its_name(global_key, local_key, name):
    assert compute_absolute_key(global_key, local_key) == name
