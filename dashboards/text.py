"""Displaying users' text without interpreting it.

Streamlit reads Markdown in titles, captions, alerts, labels and the options of radios and pills.
So names, titles and error messages go through here, or into `st.text`, a select box or a table.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from html import escape
from typing import Literal

import streamlit as st

from corpus.errors import CorpusError
from corpus.workflows.curation.editing import EditResult

type NoticeKind = Literal["info", "success", "warning", "error"]


def heading(message: str) -> None:
    """Show `message` as a heading."""
    st.html(f'<h3 class="corpus-heading">{escape(message)}</h3>')


def caption(message: str) -> None:
    """Show `message` as a caption."""
    st.html(f'<p class="corpus-caption">{escape(message)}</p>')


def definitions(entries: Iterable[tuple[str, str, str]]) -> None:
    """Show a definition list. Each entry is a term, a note beside it, and its meaning."""
    entry = "<dt><code>{}</code> <small>{}</small></dt><dd>{}</dd>"
    items = "".join(entry.format(*map(escape, fields)) for fields in entries)
    st.html(f'<dl class="corpus-definitions">{items}</dl>')


def notice(message: str, kind: NoticeKind = "info") -> None:
    """Show `message` in a box with the colour of `kind`."""
    role = "alert" if kind == "error" else "status"
    st.html(f'<div class="corpus-notice {kind}" role="{role}">{escape(message)}</div>')


def rerun_with_notice(message: str, kind: NoticeKind = "success") -> None:
    """Rerun the page after a write, with `message` at its top."""
    st.session_state["pending_notice"] = (message, kind)
    st.rerun()


def describe_edit(result: EditResult) -> str:
    """Return the message that reports an edit."""
    return (
        f"Revision {result.revision}: {result.message}" if result.is_changed else "Nothing changed."
    )


def rerun_after_edit(result: EditResult) -> None:
    """Rerun the page with the message that reports an edit."""
    rerun_with_notice(describe_edit(result))


def show_pending_notice() -> None:
    """Show the message that `rerun_with_notice` left, once."""
    container = st.container(
        key="pending-notice"
    )  # Always there, so that what follows keeps its state.
    if pending := st.session_state.pop("pending_notice", None):
        with container:
            notice(*pending)


@contextmanager
def errors() -> Iterator[None]:
    """Show a CorpusError of the block as a message, and continue the page."""
    try:
        yield
    except CorpusError as error:
        notice(str(error), "error")


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    """Return `count` with `noun` in the singular or the plural."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
