"""Starting the server, and what holds on every page."""

import urllib.error
import urllib.request

import psutil
import pytest
from playwright.sync_api import expect

from benchmarks.browser import DashboardServer
from tests.dashboards.helpers import PAGE_PATHS

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("path", PAGE_PATHS)
def test_a_page_opens_without_an_error_or_an_outside_request(demo_server, visit, path):
    page = visit(demo_server, path)

    expect(page.locator(".corpus-notice.error")).to_have_count(0)


def test_a_taken_port_is_refused(demo_server, run_process):
    done = run_process(demo_server.store, "dashboard", "--port", demo_server.port, status=1)

    assert f"port {demo_server.port}" in done.stderr


def test_the_dashboard_stays_at_the_address_that_it_prints(store, tmp_path, monkeypatch):
    (tmp_path / ".streamlit").mkdir()
    (tmp_path / ".streamlit/config.toml").write_text('[server]\nbaseUrlPath = "other"\n')
    monkeypatch.chdir(tmp_path)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    server = DashboardServer(store)

    try:
        assert direct.open(f"{server.address}/_stcore/health").read() == b"ok"
    finally:
        server.stop()


def test_the_server_listens_on_loopback_only(demo_server):
    sockets = psutil.Process(demo_server.process.pid).net_connections()

    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}
