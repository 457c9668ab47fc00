import pytest

from corpus.formats.common.source import decode_text


@pytest.mark.parametrize("text", ["龚沮旦化", "Ω±§¶", "😀😀", "é", "1", "Ž€"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("before", ["", "1\t0\t1/4\tV7(64)|HC}\n" * 40])
def test_unicode_is_never_taken_for_something_else(text, encoding, before):
    assert decode_text((before + text).encode(encoding)) == before + text


@pytest.mark.parametrize("text", ["é", "Müller;1,5 €", "“Étude” – ½"])
def test_windows_text(text):
    assert decode_text(text.encode("cp1252")) == text
