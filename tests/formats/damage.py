"""Damage that follows each format's structure, so that most of it gets past the first check."""

import copy
import re
import tarfile
import zipfile
from io import BytesIO

from lxml import etree

ODD_VALUES = [
    *("", " ", "0", "1", "2", "-1", "-0", "1.5", "1,5", "0.0001", "1/0", "3/7", "nan", "inf"),
    *("127", "128", "32767", "99999", "999999999", "-999999999", "1e99", "1e308", "1e-320"),
    *("9" * 30, "9" * 5000, "²", "٣", "*", '"', "yes", "start", "stop", "middle", "a b"),
]
MUSICXML_PIECES = [
    *("<chord/>", "<grace/>", "<cue/>", "<rest/>", '<tie type="start"/>', '<tie type="stop"/>'),
    *(f"<{tag}><duration>3</duration></{tag}>" for tag in ("backup", "forward")),
    *(f'<sound {name}="a"/>' for name in ("segno", "coda", "dalsegno", "tocoda", "dacapo", "fine")),
    *(
        f'<barline location="{side}">{sign}</barline>'
        for side in ("left", "middle", "right")
        for sign in (
            '<repeat direction="forward"/>',
            '<repeat direction="backward" times="3" after-jump="yes"/>',
            '<ending number="2" type="start"/>',
        )
    ),
    "<attributes><divisions>7</divisions></attributes>",
    '<attributes><transpose number="1"><chromatic>6</chromatic></transpose></attributes>',
    "<attributes><time><beats>1</beats><beat-type>3</beat-type></time></attributes>",
    "<attributes><key><fifths>-11</fifths></key></attributes>",
    '<harmony><kind text=".C.I{">none</kind><offset>1</offset></harmony>',
]
MIDI_PIECES = [
    *("00 903c40", "00 803c00", "00 b07b00", "00 b1407f", "00 b07900", "ffffff7f b00700"),
    *("00 ff5103 ffffff", "00 ff5103 000001", "00 ff5804 ff061808", "01 ff5804 01001808"),
    *("00 ff5902 f901", "00 f002 01f7", "00 f2", "00 ff2f00"),
]


def damage_bytes(content, rng):
    index = rng.randrange(len(content) + 1)
    if rng.random() < 0.1:
        return content[:index]
    return content[:index] + rng.choice([b"\0", b"\xff", rng.randbytes(1)]) + content[index + 1 :]


def damage_text(content, rng):
    """Change fields, lines or a whole column of a table or a match file."""
    lines = [re.split(r"([,;\t:()\[\]])", line) for line in content.decode().split("\n")]
    for _ in range(rng.randint(1, 3)):
        line, other, choice = rng.choice(lines), rng.choice(lines), rng.random()
        index, value = rng.randrange(0, len(line) or 1, 2), rng.choice(ODD_VALUES)
        if choice < 0.5:
            line[index : index + 1] = [value]
        elif choice < 0.6:
            for row in lines[1:]:
                row[index : index + 1] = [value]
        elif choice < 0.75:
            line[index : index + 1] = other[index : index + 1]
        elif choice < 0.8:
            del line[index : index + 2]
        elif choice < 0.9:
            line[:] = rng.choice([[], other])
        else:
            lines = [*lines[: rng.randint(1, 3)], line]
    text = "\n".join(map("".join, lines)).encode()
    return damage_bytes(text, rng) if rng.random() < 0.1 else text


def damage_xml(content, rng):
    root = etree.fromstring(content)
    for _ in range(rng.randint(1, 5)):
        elements = list(root.iter(etree.Element))
        element, choice = rng.choice(elements), rng.random()
        host = rng.choice([e for e in elements if e.tag in ("measure", "note")] or elements)
        if choice < 0.25:
            rng.choice([e for e in elements if not len(e)] or elements).text = rng.choice(
                ODD_VALUES
            )
        elif choice < 0.45:
            element = rng.choice([e for e in elements if e.attrib] or elements)
            element.set(rng.choice(element.keys() or ["number"]), rng.choice(ODD_VALUES))
        elif choice < 0.6 and element is not root:
            element.getparent().remove(element)
        else:
            piece = etree.fromstring(rng.choice(MUSICXML_PIECES))
            host.insert(
                rng.randint(0, len(host)), piece if choice > 0.7 else copy.deepcopy(element)
            )
    text = etree.tostring(root)
    return damage_bytes(text, rng) if rng.random() < 0.05 else text


def damage_midi(content, rng):
    """Change the header or the tracks' events, and keep the chunks' lengths true."""
    head, *chunks = content.split(b"MTrk")
    tracks = [chunk[4:] for chunk in chunks]
    for _ in range(rng.randint(1, 4)):
        number, choice = rng.randrange(len(tracks)), rng.random()
        if choice < 0.15:
            head = damage_bytes(head, rng)
        elif choice < 0.5:
            tracks[number] = damage_bytes(tracks[number], rng)
        else:
            piece, track = bytes.fromhex(rng.choice(MIDI_PIECES)), tracks[number]
            tracks[number] = rng.choice([piece + track, track[:-4] + piece + track[-4:]])
    return head + b"".join(b"MTrk" + len(track).to_bytes(4) + track for track in tracks)


def pack_archive(contents, suffix):
    out = BytesIO()
    if suffix in (".zip", ".mxl"):
        with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in contents.items():
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    else:
        with tarfile.open(fileobj=out, mode="w:" + suffix[5:]) as archive:
            for name, content in contents.items():
                entry = tarfile.TarInfo(name)
                entry.size = len(content)
                archive.addfile(entry, BytesIO(content))
    return out.getvalue()


def damage_archive(content, suffix, rng):
    """Pack the content under odd names, then damage mostly the headers, which lie at both ends."""
    names = ["a.xml", "b/a.xml", "a.xml/b.xml", "b", "./a.xml", "é" * 200 + ".xml", "b\\c.xml", "."]
    archive = pack_archive(dict.fromkeys(rng.sample(names, rng.randint(1, 2)), content), suffix)
    for _ in range(rng.randint(0, 2)):
        cut = rng.choice([160, max(len(archive) - 80, 0)])
        first, last = archive[:cut], archive[cut:]
        archive = damage_bytes(first, rng) + last if cut == 160 else first + damage_bytes(last, rng)
    return archive
