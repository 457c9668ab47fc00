from corpus.formats.manifest import read_manifest


def test_a_spreadsheets_exponent_is_a_plain_number():
    manifest = read_manifest(b"piece,tempo,take\na,9.25E+01,1E5\n")

    assert dict(manifest.iter_metadata(manifest.table.rows[0])) == {"tempo": "92.5", "take": "1E5"}
