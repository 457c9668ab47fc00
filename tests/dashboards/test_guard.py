"""The dashboard admits only its own page, with the launch token."""

import urllib.error
import urllib.request

import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from benchmarks.browser import ScoreViewDriver
from corpus.dashboards.guard import is_local_request

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("host", "origin", "expected"),
    [
        ("127.0.0.1:8501", None, True),
        ("localhost:9000", "http://localhost:9000", True),
        ("localhost:9000", "http://localhost:9001", False),
        ("localhost:9000", "null", False),
        ("other.invalid:8501", None, False),
        ("127.0.0.1:8501", "http://other.invalid", False),
        ("127.0.0.1:8501; script-src *", None, False),
    ],
)
def test_only_the_dashboards_own_page_may_call_it(host, origin, expected):
    assert is_local_request(host, origin) == expected


def test_without_the_token_nothing_is_served_or_accepted(demo_server):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    requests = [
        ("GET", "/"),
        ("GET", "/sql?token=wrong"),
        ("GET", "/media/any.csv"),
        ("POST", "/corpus-dashboard/call/get_passage"),
        ("PUT", "/_stcore/upload_file/session/file"),
    ]

    for method, path in requests:
        request = urllib.request.Request(demo_server.address + path, b"{}", method=method)
        with pytest.raises(urllib.error.HTTPError, match="403") as raised:
            direct.open(request)
        assert b"token" in raised.value.read()
    with pytest.raises(InvalidStatus, match="403"):
        connect(f"ws://127.0.0.1:{demo_server.port}/_stcore/stream", proxy=None)
    assert direct.open(demo_server.build_url()).status == 200


def test_the_token_leaves_the_address_and_survives_a_reload(demo_server, visit):
    page = visit(demo_server, "matches", performance="demo/mozart_k545_synthetic2")
    assert "token" not in page.url
    assert "synthetic2" in page.url

    page.reload()

    expect(ScoreViewDriver(page).root).to_be_visible()
