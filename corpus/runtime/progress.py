"""Progress callbacks for long operations."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

lazy from rich import progress as rich
lazy from rich.console import Console

_LOG_INTERVAL_SEC = 5.0

Progress = Callable[[str, int, int], None]
"""Receives a task's name, its completed steps, and its total steps or 0 if unknown."""


def ignore_progress(task: str, completed: int, total: int) -> None:
    """Report nothing."""


@contextmanager
def show_progress() -> Iterator[Progress]:
    """Yield a callback that draws bars on a terminal, and otherwise logs a line periodically."""
    if not sys.stderr.isatty():
        last_logged_sec = time.monotonic()

        def log_progress(task: str, completed: int, total: int) -> None:
            nonlocal last_logged_sec
            if time.monotonic() - last_logged_sec > _LOG_INTERVAL_SEC:
                last_logged_sec = time.monotonic()
                print(f"{task}: {completed} of {total or '?'}", file=sys.stderr)

        yield log_progress
        return

    bars = rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.MofNCompleteColumn(),
        rich.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    tasks: dict[str, rich.TaskID] = {}

    def draw_progress(task: str, completed: int, total: int) -> None:
        if task not in tasks:
            bars.start()  # Not earlier, since its thread rules out forking workers.
            tasks[task] = bars.add_task(task, total=None)
        bars.update(tasks[task], completed=completed, total=total or None)

    try:
        yield draw_progress
    finally:
        if tasks:
            bars.stop()
