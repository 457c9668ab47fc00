"""Small files written inline, and real ones read once."""

import re
from functools import cache

import pytest

from corpus.formats.match import read_match
from corpus.formats.midi import read_midi
from corpus.formats.musicxml import read_musicxml

ATTRIBUTES = (
    "<attributes><divisions>2</divisions>"
    "<time><beats>2</beats><beat-type>4</beat-type></time></attributes>"
)


def _format_note(regex_match):
    name, step, octave, duration, inner = regex_match.groups("")
    body = f"<pitch><step>{step}</step><octave>{octave}</octave></pitch>" if step else "<rest/>"
    length = f"<duration>{duration}</duration>" if duration != "g" else "<grace/>"
    return f"<note{f' id={name!r}' if name else ''}>{body}{length}{inner}</note>"


@pytest.fixture(scope="session")
def musicxml():
    """Make a score in 2/4 from measures. `{a=C4:2 <chord/>}` is a note of two eighths, id a."""

    def make(*measures, head="", attributes=ATTRIBUTES):
        texts = [attributes + measures[0], *measures[1:]]
        body = "\n".join(f'<measure number="{n}">{t}</measure>' for n, t in enumerate(texts, 1))
        body = re.sub(r"\{(?:(\w+)=)?(?:([A-H])(\d)|r):([\w.]+) ?(.*?)\}", _format_note, body)
        return f'<score-partwise>{head}<part id="P1">\n{body}</part></score-partwise>'.encode()

    return make


@pytest.fixture(scope="session")
def real_score(data):
    return cache(lambda path: read_musicxml((data / path).read_bytes()))


@pytest.fixture(scope="session")
def real_files(data):
    """Return the match, MusicXML and MIDI file of a performance in Batik, Vienna or ASAP."""

    def find(name):
        if name.startswith("kv"):
            paths = (f"match/{name}.match", f"scores/{name}.musicxml", f"midi/{name}.mid")
            return [data / "batik" / path for path in paths]
        if re.search(r"_p\d\d$", name):
            paths = (f"match/{name}.match", f"musicxml/{name[:-4]}.musicxml", f"midi/{name}.mid")
            return [data / "vienna4x22" / path for path in paths]
        match = next((data / "asap").rglob(f"{name}.match"))
        return match, match.with_name("xml_score.musicxml"), match.with_suffix(".mid")

    return find


@pytest.fixture(scope="session")
def real_match(real_files, real_score):
    @cache
    def read(name, alone=False):
        match, score, midi = real_files(name)
        if alone:
            return read_match(match.read_bytes())
        return read_match(match.read_bytes(), real_score(score), read_midi(midi.read_bytes()))

    return read
