"""Composers, performers and works, from names and scores. Cross-validation never splits a work."""

import re
from collections.abc import Sequence

from corpus.music.fingerprint import Fingerprint, find_same_music

_COMPOSERS = re.compile(
    r"(?<![a-z])(Bach|Balakirev|Beethoven|Brahms|Chopin|Clementi|Debussy|Glinka|Haydn|Liszt|Mozart"
    r"|Prokofiev|Rachmaninoff|Ravel|Scarlatti|Schubert|Schumann|Scriabin)(?![a-z])",
    re.IGNORECASE,
)
_RELATIVES = re.compile(r"Clara|Leopold|Carl|Christian|Friedemann|C\. ?P\. ?E|Alessandro")
# Köchel numbers of Mozart's piano sonatas 1 to 18, so that every dataset names a sonata alike.
_MOZART_SONATAS = (
    *(279, 280, 281, 282, 283, 284, 309, 310, 311),
    *(330, 331, 332, 333, 457, 533, 545, 570, 576),
)
_MOVEMENT = re.compile(
    r"(?<=\d)[-_ .](\d{1,2}|[ivx]{1,4})$|[-_ .]*(mvt|mov(ement)?)[-_ .]*\d+$"
    r"|[-_ ]\d(st|nd|rd|th).*",
    re.IGNORECASE,
)
_EDITION = re.compile(r"(_(no|extra)(_\d+)?)?_(repeat|trio)\w*$")
_TAKE = re.compile(r"(?<=[^/])[-_ .]+(v|version|take)[-_ .]?\d+$", re.IGNORECASE)
_JOINED_MOVEMENTS = re.compile(r"((?:^|/)\d+-\d)(_\d)+$")


def infer_composer(piece: str, *stated: str) -> str | None:
    """Return the surname of a well-known composer, or else the name as a file states it."""
    name = next((text.strip() for text in stated if text.strip()), None)
    if name and _RELATIVES.search(name):
        return name
    name_match = _COMPOSERS.search(name or "") or _COMPOSERS.search(piece)
    return name_match[1].capitalize() if name_match else name


def infer_work(piece: str, composer: str | None) -> str:
    """Return the name of the work of `piece`. Ambiguous pieces are grouped, which can't leak."""
    name = _TAKE.sub("", _EDITION.sub("", piece))
    if composer == "Mozart":
        if name_match := re.search(r"(?<![a-z])kv?[-_. ]*(\d{1,3})", name, re.IGNORECASE):
            return f"Mozart K. {name_match[1]}"
        name_match = re.search(r"Piano_Sonatas/(\d+)-", name)
        if name_match and 1 <= int(name_match[1]) <= len(_MOZART_SONATAS):
            return f"Mozart K. {_MOZART_SONATAS[int(name_match[1]) - 1]}"
    if name_match := re.search(r"bwv[-_. ]*(\d+)", name, re.IGNORECASE):
        return f"Bach BWV {name_match[1]}"
    # ASAP numbers the parts of a set in subdirectories: Chopin/Etudes_op_10/12.
    name = re.sub(r"/\d+(st|nd|rd|th|_[^\W\d_][^/]*)?$", "", name)
    name = _JOINED_MOVEMENTS.sub(r"\1", name)
    return _MOVEMENT.sub("", name) or piece


def parse_asap_performer(stem: str) -> str | None:
    """Return the name in an ASAP file name, such as Shi in Shi05M."""
    name_match = re.fullmatch(r"([^\W\d][^\d]*?)_?\d+M?", stem)
    return name_match[1] if name_match else None


def group_works(names: Sequence[str], fingerprints: Sequence[Fingerprint | None]) -> list[int]:
    """Return for each piece the index of the first piece of its work.

    Pieces share a work if their work `names` are equal in any letter case, if their scores hold
    the same music, or through a chain of such links.
    """
    parents = list(range(len(names)))

    def find_root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    def merge_sets(first: int, second: int) -> None:
        low, high = sorted((find_root(first), find_root(second)))
        parents[high] = low

    first_by_key: dict[str | bytes, int] = {}
    distinct: dict[int, Fingerprint] = {}
    for index, (name, fingerprint) in enumerate(zip(names, fingerprints, strict=True)):
        merge_sets(index, first_by_key.setdefault(name.casefold(), index))
        if fingerprint is not None and len(fingerprint) > 1:
            first = first_by_key.setdefault(fingerprint.tobytes(), index)
            distinct[first] = fingerprint
            merge_sets(index, first)
    indexes, compared = list(distinct), list(distinct.values())
    for index, matches in zip(indexes, find_same_music(compared, compared), strict=True):
        for match in matches:
            merge_sets(index, indexes[match])
    return [find_root(index) for index in range(len(names))]
