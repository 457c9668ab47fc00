"""`fetch_corpus`: a public corpus from GitHub, at a pinned commit."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from corpus.errors import CorpusError, FormatError, NotFoundError
from corpus.formats.archives import unpack_archive
from corpus.runtime.download import download_file
from corpus.runtime.files import move_directory
from corpus.runtime.progress import Progress, ignore_progress

GITHUB = "https://github.com"
_COMMIT_FILE = ".fetched-commit"


@dataclass(frozen=True)
class PublicCorpus:
    """A corpus on GitHub, with its credit and licence."""

    name: str
    description: str
    repository: str
    commit: str  # A hash, or a prefix of one.
    credit: str
    licence: str


_NON_COMMERCIAL = "CC BY-NC-SA 4.0"
_DCML_CORPORA = (
    (
        "mozart",
        "Mozart's piano sonatas",
        "mozart_piano_sonatas",
        "5337257a5318711e6302cfe85c3f1a6ade3c6271",
    ),
    ("beethoven", "Beethoven's piano sonatas", "beethoven_piano_sonatas", "ea7181bff8"),
    ("quartets", "Beethoven's string quartets", "ABC", "b6b7d38500"),
    ("bach", "Bach's English and French suites", "bach_en_fr_suites", "9cd6d362ed"),
    ("scarlatti", "Scarlatti's sonatas", "scarlatti_sonatas", "7750a6086d"),
    ("chopin", "Chopin's mazurkas", "chopin_mazurkas", "5931135e61"),
    ("liszt", "Liszt's Années de pèlerinage", "liszt_pelerinage", "f1cfd308ad"),
    ("grieg", "Grieg's Lyric Pieces", "grieg_lyric_pieces", "91a3045635"),
)
CORPORA = (
    PublicCorpus(
        "batik",
        "Batik-plays-Mozart: 12 piano sonatas, with scores, note matches and harmony labels.",
        "huispaty/batik_plays_mozart",
        "9c5f700",
        "Hu and Widmer 2023; played by Roland Batik",
        _NON_COMMERCIAL,
    ),
    PublicCorpus(
        "vienna4x22",
        "Vienna 4x22: four pieces played by 22 pianists, with scores and note matches.",
        "CPJKU/vienna4x22",
        "1033ade",
        "Werner Goebl",
        "CC BY 4.0",
    ),
    PublicCorpus(
        "asap",
        "ASAP: over 1,000 piano performances, with scores, note matches and beats.",
        "CPJKU/asap-dataset",
        "4097b45757bed854818cf87e77b92323ebf90615",
        "Foscarin et al. 2020; Peter et al. 2023",
        _NON_COMMERCIAL,
    ),
    PublicCorpus(
        "mazurkabl",
        "MazurkaBL: beat times and loudness of commercial recordings of Chopin's mazurkas.",
        "katkost/MazurkaBL",
        "00c5b67cc5a1a0d9b7cce401729f2bca666aa6f5",
        "Kosta, Bandtlow and Chew 2018",
        _NON_COMMERCIAL,
    ),
    *(
        PublicCorpus(
            f"dcml-{name}",
            f"DCML: {title}, as note tables with harmony labels.",
            f"DCMLab/{repository}",
            commit,
            "Hentschel, Rohrmeier and the DCML annotators",
            _NON_COMMERCIAL,
        )
        for name, title, repository, commit in _DCML_CORPORA
    ),
)


@dataclass(frozen=True)
class FetchResult:
    """Where a corpus is, and whether this call downloaded it."""

    corpus: PublicCorpus
    directory: Path
    is_new: bool

    def to_rows(self) -> list[dict[str, object]]:
        """Return one row with the corpus's name, directory, commit, credit and licence."""
        metadata = {key: getattr(self.corpus, key) for key in ("commit", "credit", "licence")}
        return [{"name": self.corpus.name, "folder": str(self.directory), **metadata}]


def find_corpus(name: str) -> PublicCorpus:
    """Return the public corpus with this name or repository name, in any letter case."""
    for corpus in CORPORA:
        if name.strip().lower() in (corpus.name, corpus.repository.lower().partition("/")[2]):
            return corpus
    names = ", ".join(corpus.name for corpus in CORPORA)
    raise NotFoundError(f"There is no public corpus {name!r}. Choose from {names}.")


def fetch_corpus(
    name: str,
    directory: Path | None = None,
    *,
    mirror: str | None = None,
    progress: Progress = ignore_progress,
) -> FetchResult:
    """Download and unpack a corpus atomically, and return its directory and credit."""
    corpus, server = find_corpus(name), (mirror or GITHUB).rstrip("/")
    if not server.startswith(("https://", "http://")):
        raise CorpusError(f"The mirror {mirror!r} must start with https:// or http://.")
    directory = (directory or Path(corpus.name)).expanduser()
    target = directory.resolve()
    if (
        commit_path := target / _COMMIT_FILE
    ).is_file() and commit_path.read_text().strip() == corpus.commit:
        return FetchResult(corpus, directory, is_new=False)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise CorpusError(f"The output {directory} exists and is not empty. Name a new directory.")
    target.parent.mkdir(parents=True, exist_ok=True)
    partial_path = target.with_name(f".{target.name}-{corpus.commit[:12]}.part")
    url = f"{server}/{corpus.repository}/archive/{corpus.commit}.tar.gz"
    download_file(url, partial_path, progress)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as temporary_directory:
        try:
            unpack_archive(partial_path, Path(temporary_directory), lambda _: True)
            unpacked = list(Path(temporary_directory).iterdir())
            if len(unpacked) != 1 or f"-{corpus.commit}" not in unpacked[0].name:
                raise FormatError("the archive is not that of the pinned commit.")
        except FormatError as error:
            partial_path.unlink()
            raise CorpusError(f"{error.format_with_path(url)} Run the command again.") from None
        (unpacked[0] / _COMMIT_FILE).write_text(f"{corpus.commit}\n")
        move_directory(unpacked[0], target)
    partial_path.unlink()
    return FetchResult(corpus, directory, is_new=True)
