"""Engraving a stored score with Verovio, a few bars at a time."""

import multiprocessing
import signal
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

lazy import verovio

from corpus.errors import CorpusError
lazy from corpus.formats.musicxml_excerpts import ScoreExcerpts, cut_excerpts
lazy from corpus.store import Store
lazy from corpus.store.reports.browsing import load_original_score_file
lazy from corpus.store.tables.notes import load_score

_TIMEOUT_SEC = 60
_VEROVIO_OPTIONS = {
    "inputFrom": "musicxml",
    "breaks": "none",
    "header": "none",
    "footer": "none",
    "expandNever": True,
    "svgViewBox": True,
    "svgRemoveXlink": True,
    "svgFormatRaw": True,
    "pageMarginLeft": 30,
    "pageMarginRight": 0,
    "spacingLinear": 0.3,
    "spacingNonLinear": 0.55,
    "spacingStaff": 13,
}


def load_excerpts(store: Store, score_id: int) -> ScoreExcerpts:
    """Return a stored score as MusicXML documents of a few bars each."""
    with store.read() as session:
        score, original = load_score(session, score_id), load_original_score_file(session, score_id)
    return cut_excerpts(score, original)


class Engraver:
    """Verovio in a child process, because an unusual file can crash or hang it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._start_process()

    def engrave(self, document: str) -> str:
        """Return MusicXML as SVG."""
        with self._lock:
            svg = None
            with suppress(EOFError, OSError):
                self._pipe.send(document)
                svg = self._pipe.recv() if self._pipe.poll(_TIMEOUT_SEC) else None
            if svg is None:
                self._process.kill()
                self._start_process()
        if not svg:
            raise CorpusError("These bars can't be engraved. The piano roll shows their notes.")
        return str(svg)

    def _start_process(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, child_pipe = context.Pipe()
        self._process = context.Process(target=_serve_requests, args=[child_pipe], daemon=True)
        self._process.start()
        child_pipe.close()


def _serve_requests(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    verovio.enableLog(verovio.LOG_OFF)
    toolkit = verovio.toolkit()
    toolkit.setOptions(_VEROVIO_OPTIONS)
    with suppress(EOFError, OSError):  # The parent has ended.
        while True:
            pipe.send(toolkit.renderToSVG(1) if toolkit.loadData(pipe.recv()) else "")
