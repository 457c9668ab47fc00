"""Timing a process, with the memory and the processor time of its workers counted in."""

import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
from threadpoolctl import threadpool_limits

MAX_MEMORY_MB = 6000  # A process that takes more is stopped, and so is one that takes too long.
TIMEOUT_SEC = 3600
_POLL_INTERVAL_SEC = 0.05


class ProcessMonitor:
    """Samples the memory and CPU time of a process and its descendants, within a `with` block."""

    def __init__(self, pid: int) -> None:
        self.peak_mb, self.exceeded_limit = 0, None
        self._process, self._cpu_sec = psutil.Process(pid), {}
        self._done, self._thread = threading.Event(), threading.Thread(target=self._poll_processes)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exception) -> None:
        self._done.set()
        self._thread.join()

    @property
    def cpu_sec(self) -> float:
        return sum(self._cpu_sec.values())

    def _poll_processes(self) -> None:
        started, processes, listed_at = time.monotonic(), [self._process], 0.0
        while not self._done.wait(_POLL_INTERVAL_SEC):
            if (
                time.monotonic() - listed_at > 10 * _POLL_INTERVAL_SEC
            ):  # Listing them is the costly part.
                listed_at = time.monotonic()
                with suppress(psutil.Error):
                    processes = [self._process, *self._process.children(recursive=True)]
            megabytes = 0
            for process in processes:
                with suppress(psutil.Error):
                    megabytes += process.memory_info().rss // 10**6
                    self._cpu_sec[process.pid] = sum(process.cpu_times()[:2])
            self.peak_mb = max(self.peak_mb, megabytes)
            if megabytes > MAX_MEMORY_MB or time.monotonic() - started > TIMEOUT_SEC:
                self.exceeded_limit = "memory" if megabytes > MAX_MEMORY_MB else "time"
                for process in processes:
                    with suppress(psutil.Error):
                        process.kill()


def run_monitored(
    command: list[str], directory: Path, output=subprocess.DEVNULL
) -> dict[str, object]:
    """Return a command's `seconds`, `cpu_sec`, `peak_mb` and, if it failed, `error`."""
    with tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=directory, stdout=output, stderr=errors)
        with ProcessMonitor(process.pid) as monitor:
            process.wait()
            seconds = time.perf_counter() - started
        errors.seek(0)
        last_line = (errors.read().splitlines() or ["failed"])[-1][:100]
    error = f"stopped for its {monitor.exceeded_limit}" if monitor.exceeded_limit else last_line
    return {
        "seconds": round(seconds, 2),
        "cpu_sec": round(monitor.cpu_sec, 1),
        "peak_mb": monitor.peak_mb,
        "error": error if process.returncode else None,
    }


def measure_cpu_time(function, *arguments):
    """Return a result and its CPU seconds on one thread, since idle BLAS threads spin."""
    with threadpool_limits(1):
        start = time.process_time()
        return function(*arguments), time.process_time() - start
