"""Errors whose message is written for the user."""

from contextvars import ContextVar

is_command_line: ContextVar[bool] = ContextVar("is_command_line", default=False)
"""Whether the running call came from the `corpus` command, which sets it."""


def format_option(name: str, value: object = None) -> str:
    """Return an option as the caller's interface spells it: `--max-rules 5` or `max_rules=5`."""
    if not is_command_line.get():
        return f"{name}={'' if value is None else repr(value)}"
    flag = f"--{name.replace('_', '-')}"
    return flag if value is None or value is True else f"{flag} {value}"


class CorpusError(Exception):
    """An error that the user can correct. The message says what is wrong and how to fix it."""


class FormatError(CorpusError):
    """Invalid file content. A reader supplies the line, and its caller adds the path."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause, line)
        self.cause = cause
        self.line = line

    def __str__(self) -> str:
        return f"line {self.line}: {self.cause}" if self.line else self.cause

    def format_with_path(self, path: object) -> str:
        """Return the message as `path:line: cause`."""
        return f"{path}:{self.line}: {self.cause}" if self.line else f"{path}: {self.cause}"


class StoreError(CorpusError):
    """The store can't be opened, read or written."""


class QueryError(CorpusError):
    """A user's SQL is invalid or not allowed."""


class NotFoundError(CorpusError):
    """A name matches no item in the store, or several."""


class ConflictError(CorpusError):
    """An edit or an undo conflicts with a later revision, or with an existing name."""


class RefusedError(CorpusError):
    """Some inputs were rejected. `refusals` has their messages, and `result` covers the rest."""

    def __init__(self, refusals: list[str], result: object) -> None:
        super().__init__(refusals, result)
        self.refusals = refusals
        self.result = result

    def __str__(self) -> str:
        return "\n".join([f"{len(self.refusals)} refused:", *self.refusals])
