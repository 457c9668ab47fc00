"""`fetch_corpus`, against a server on this machine."""

import io
import random
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from corpus.errors import CorpusError
from corpus.runtime import download
from corpus.workflows.fetch import fetch_corpus, find_corpus

ASAP = find_corpus("asap")
CONTENT = random.Random(0).randbytes(300_000)


def build_archive(name):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        entry = tarfile.TarInfo(name)
        entry.size = len(CONTENT)
        archive.addfile(entry, io.BytesIO(CONTENT))
    return packed.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.ranges.append(self.headers["Range"])
        if self.path != f"/{ASAP.repository}/archive/{ASAP.commit}.tar.gz":
            self.send_error(404)
            return
        start = int(self.headers["Range"][6:-1]) if self.headers["Range"] and server.resumes else 0
        self.send_response(206 if start else 200)
        if server.has_length:
            self.send_header("Content-Length", len(server.archive) - start)
        if server.resumes:
            self.send_header("Accept-Ranges", "bytes")
        self.send_header("Content-Range", f"bytes {start}-{len(server.archive) - 1}/*")
        self.end_headers()
        self.wfile.write(server.archive[start:][: 20_000 if server.breaks > 0 else None])
        server.breaks -= 1

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "INITIAL_BACKOFF_SEC", 0)
    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        running.archive = build_archive(f"asap-dataset-{ASAP.commit}/Bach/a.mid")
        running.ranges, running.breaks, running.resumes = [], 0, True
        running.has_length = True
        running.url = f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


def test_the_command_prints_credit_and_licence_and_downloads_once(server, store, run_cli, tmp_path):
    first, second = (run_cli(store, "fetch", "asap", "--mirror", server.url) for _ in range(2))

    assert "Foscarin" in first.stderr and "CC BY-NC-SA 4.0" in first.stderr
    assert "already there" in second.stderr and len(server.ranges) == 1
    assert (tmp_path / "asap/Bach/a.mid").read_bytes() == CONTENT
    assert [path.name for path in tmp_path.iterdir()] == ["asap"]


@pytest.mark.parametrize("resumes", [True, False])
def test_an_interrupted_download_goes_on(server, tmp_path, resumes):
    server.breaks, server.resumes = download.MAX_ATTEMPTS + 1, resumes
    with pytest.raises(
        CorpusError, match="connection broke.*" + ("resume" if resumes else "start over")
    ):
        fetch_corpus("asap", tmp_path / "asap", mirror=server.url)
    assert not (tmp_path / "asap").exists()

    fetch_corpus("asap", tmp_path / "asap", mirror=server.url)

    assert (tmp_path / "asap/Bach/a.mid").read_bytes() == CONTENT
    assert server.ranges[-1] == ("bytes=120000-" if resumes else "bytes=20000-")


def test_progress_claims_no_total_without_a_content_length(server, tmp_path):
    server.has_length, reports = False, []
    server.archive += bytes(3 * 2**20)
    url = f"{server.url}/{ASAP.repository}/archive/{ASAP.commit}.tar.gz"

    download.download_file(url, tmp_path / "part", lambda *report: reports.append(report[1:]))

    assert sorted(set(reports)) == [(0, 0), (1, 0), (2, 0), (3, 0)]


@pytest.mark.parametrize("fault", ["other commit", "changed byte", "outside"])
def test_a_wrong_archive_leaves_nothing(server, tmp_path, fault):
    good = server.archive
    server.archive = {
        "other commit": build_archive("asap-dataset-main/a.mid"),
        "changed byte": good[:150_000] + bytes([good[150_000] ^ 1]) + good[150_001:],
        "outside": build_archive("../a.mid"),
    }[fault]

    with pytest.raises(CorpusError, match="the archive"):
        fetch_corpus("asap", tmp_path / "asap", mirror=server.url)

    assert list(tmp_path.iterdir()) == []


def test_other_refusals_name_their_cause(server, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes.txt").write_text("Keep")

    for name, directory, cause in (
        ("asap", "mine", "not empty"),
        ("batik", "new", "404"),
        ("mozart", "new", "Choose from"),
    ):
        with pytest.raises(CorpusError, match=cause):
            fetch_corpus(name, tmp_path / directory, mirror=server.url)
    assert len(server.ranges) == 1
