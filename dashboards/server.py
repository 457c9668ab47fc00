"""The web server, and what surrounds every page: the menu, the styles and error messages."""

import errno
import gc
import secrets
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.resources import files

import streamlit as st
import uvicorn
from starlette.middleware import Middleware
from streamlit.web.bootstrap import load_config_options

from corpus.dashboards import component, context, text
from corpus.dashboards.context import get_store, has_data
from corpus.dashboards.guard import LOCAL_HOSTS, AccessGuard
from corpus.dashboards.passages import get_engraver
from corpus.dashboards.registry import Page, list_pages
from corpus.errors import CorpusError
from corpus.store import Store

_LOOPBACK = "127.0.0.1"
_DEFAULT_PORT = 8501
_STREAMLIT_OPTIONS = {
    "server.address": _LOOPBACK,
    "server.allowedHosts": list(LOCAL_HOSTS),
    # A config.toml that was written for another app must not move or open up this one.
    "server.baseUrlPath": "",
    "server.enableCORS": True,
    "server.enableXsrfProtection": True,
    "server.enableStaticServing": False,
    "server.headless": True,
    "server.fileWatcherType": "none",
    "server.enableAgentApi": False,
    "server.maxUploadSize": 1024,
    "browser.gatherUsageStats": False,
    "global.developmentMode": False,
    "client.toolbarMode": "viewer",
    "client.showErrorLinks": False,
    "client.disableDataExport": True,  # In its CSV, users' text could become a formula.
    "runner.postScriptGC": False,
    "logger.level": "warning",
    "theme.baseFontSize": 15,
    "theme.light.primaryColor": "#1f66c1",
    "theme.dark.primaryColor": "#4a90e2",
}
_WEB = files("corpus.dashboards") / "web"
_STYLE = f"<style>{(_WEB / 'app.css').read_text(encoding='utf-8')}</style>"
_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16" fill="#1f66c1">'
    '<circle cx="6" cy="12" r="3.2"/><path d="M7.7 1h1.5l4 3v2.4l-4-2.6V12H7.7z"/></svg>'
)


def serve(store: Store, port: int | None, on_ready: Callable[[str], None]) -> None:
    """Serve until interrupted. `on_ready` gets the URL, with this launch's token."""
    if store.exists():
        with store.read():  # A file that is no store is refused here, not on every page.
            pass
    listener = _open_listener(port)
    port, token = listener.getsockname()[1], secrets.token_hex(24)
    context.set_store(store)
    load_config_options(_STREAMLIT_OPTIONS | {"server.port": port})
    app = st.App(
        show_app,
        routes=component.build_routes(),
        middleware=[Middleware(AccessGuard, token=token, port=port)],
        on_script_error=show_error,
    )
    get_engraver()  # Its process starts while the pages are imported.
    list_pages()
    gc.freeze()  # Garbage collection would otherwise traverse every module during an edit.
    url = f"http://{_LOOPBACK}:{port}/?token={token}"
    threading.Thread(target=on_ready, args=[url], daemon=True).start()
    config = uvicorn.Config(
        app, log_level="warning", ws_per_message_deflate=False, timeout_graceful_shutdown=2
    )
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])


def _open_listener(port: int | None) -> socket.socket:
    try:
        listener = socket.create_server((_LOOPBACK, _DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _open_listener(0)
        reason = "it is in use" if error.errno == errno.EADDRINUSE else "the system refuses it"
        raise CorpusError(f"Can't listen on port {port}: {reason}. Choose another.") from error
    # Connections inherit this. Without it, each small response waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def show_app() -> None:
    """Show the menu and the selected page."""
    st.set_page_config(page_icon=_ICON, layout="wide")
    st.html(_STYLE)
    menu = {
        page.path: st.Page(
            partial(_show_page, page),
            title=page.title,
            icon=f":material/{page.icon}:",
            url_path=page.path,
        )
        for page in list_pages()
    }
    st.session_state["menu"] = menu
    st.navigation(list(menu.values()), position="top").run()


def _show_page(page: Page) -> None:
    if page.needs_data and not has_data():
        text.notice(f"{get_store().path.name} holds no music yet.")
        st.page_link(st.session_state["menu"]["corpus"], label="Add some on the Corpus page")
        return
    with text.errors():
        text.show_pending_notice()
        page.show()


def show_error(error: Exception) -> bool:
    """Show a CorpusError from a callback or a fragment, and return whether `error` is one."""
    if isinstance(error, CorpusError):
        text.notice(str(error), "error")
    return isinstance(error, CorpusError)
