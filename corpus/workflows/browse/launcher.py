"""Starting the dashboard in a child process, and opening it in a browser."""

import atexit
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import webbrowser
from pathlib import Path

from corpus.errors import CorpusError
lazy from corpus.store import Store

_URL_PATTERN = re.compile(r"http://\S+\?token=\w+$")


def start_dashboard(store: Store, port: int | None) -> str:
    """Run `corpus dashboard` in a child process until this one exits, and return its URL."""
    command = [sys.executable, "-m", "corpus", "--db", str(store.path), "dashboard", "--no-browser"]
    command += ["--include-unreliable"] if store.include_unreliable else []
    command += [] if port is None else [f"--port={port}"]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8")
    atexit.register(process.terminate)
    assert process.stderr
    output = ""
    for line in process.stderr:
        if url_match := _URL_PATTERN.search(line):
            process.stderr.readline()  # The advice about Ctrl-C applies only to a terminal.
            # A full pipe would block the server.
            threading.Thread(
                target=sys.stderr.writelines, args=[process.stderr], daemon=True
            ).start()
            return url_match[0]
        output += line
    process.wait()
    raise CorpusError(output.strip().removeprefix("Error: "))


def open_browser(url: str) -> None:
    """Open `url` through a private file, since other accounts can read a command line."""
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ):
        return  # `webbrowser` would fill the terminal with a text browser.
    directory = tempfile.mkdtemp(prefix="corpus-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    page = Path(directory, "dashboard.html")
    page.write_text(f'<meta http-equiv="refresh" content="0; url={url}">', encoding="utf-8")
    webbrowser.open(page.as_uri())
