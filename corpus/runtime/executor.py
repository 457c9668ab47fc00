"""Parallel execution, on local worker processes or on a Dask cluster."""

import gc
import importlib
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, islice
from typing import Any
lazy import logging
lazy from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
lazy from multiprocessing import get_context, resource_tracker

lazy import distributed
lazy from loky import cpu_count, get_reusable_executor
lazy from threadpoolctl import ThreadpoolController

from corpus.errors import CorpusError

_MAX_PENDING_JOBS_PER_WORKER = 16
_CLUSTER_TIMEOUT_SEC = 15
_IDLE_WORKER_TIMEOUT_SEC = 300


@dataclass(frozen=True)
class _WorkerPool:
    worker_count: int
    submit: Callable[[Callable[[Any], Any], Any], Future[Any]]
    cancel: Callable[[list[Future[Any]]], object]
    worker_error_type: type[Exception]


_cluster_pool: ContextVar[_WorkerPool | None] = ContextVar("cluster", default=None)
_forked_pool: ContextVar[_WorkerPool | None] = ContextVar("forked", default=None)
_is_dedicated_process = ContextVar("is_dedicated_process", default=False)


@contextmanager
def use_cluster(address: str) -> Iterator[None]:
    """Send the block's parallel work to the Dask scheduler at `address`."""
    try:
        client_type = distributed.Client
    except ImportError:
        raise CorpusError(
            'A cluster needs the extra "cluster". In the checkout: pip install ".[cluster]"'
        ) from None
    # The client would log a traceback for each attempt to reconnect.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        client = client_type(address, timeout=_CLUSTER_TIMEOUT_SEC, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CorpusError(f"No Dask scheduler answers at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_CLUSTER_TIMEOUT_SEC)
        except TimeoutError:
            raise CorpusError(f"The Dask cluster at {address} has no workers.") from None

        def submit(function: Callable[[Any], Any], job: Any) -> Any:
            # A closure, because Dask would look for task keys inside a job passed as an argument.
            return client.submit(lambda: function(job), pure=False)

        worker_count = sum(client.nthreads().values())
        token = _cluster_pool.set(
            _WorkerPool(worker_count, submit, client.cancel, distributed.KilledWorker)
        )
        try:
            yield
        except Exception as error:
            # Each of Dask's calls fails in its own way once the connection is gone.
            if client.status == "running":
                raise
            raise CorpusError(
                f"The connection to the Dask scheduler at {address} was lost. What was stored is "
                "whole: run the command again."
            ) from error
        finally:
            _cluster_pool.reset(token)


def get_worker_count() -> int:
    """Return the cluster's threads, or $CORPUS_WORKERS, or the cores that this process may use."""
    if cluster := _cluster_pool.get():
        return cluster.worker_count
    setting = os.environ.get("CORPUS_WORKERS", "").strip()
    if setting and not (setting.isdecimal() and int(setting) > 0):
        raise CorpusError(f"CORPUS_WORKERS is {setting!r}. Set it to a whole number from 1.")
    return int(setting or cpu_count())


def parallel_map[Job, Result](
    function: Callable[[Job], Result], jobs: Iterable[Job], *, is_small: bool = False
) -> Iterator[Result]:
    """Submit `jobs` immediately, and return an iterator of their results in order.

    The number of pending jobs is bounded, and with it memory. A job must contain all its inputs,
    because workers never open the store. With `is_small`, local jobs run in this process.
    """
    function = partial(_run_single_threaded, function)
    pending_jobs = iter(jobs)
    first_jobs = list(islice(pending_jobs, 2))
    pending_jobs = chain(first_jobs, pending_jobs)
    if not _cluster_pool.get() and (is_small or len(first_jobs) < 2 or get_worker_count() == 1):
        return map(function, pending_jobs)
    pool = _cluster_pool.get() or _forked_pool.get() or _get_local_pool()
    initial_jobs = islice(pending_jobs, pool.worker_count * _MAX_PENDING_JOBS_PER_WORKER)
    futures = deque(pool.submit(function, job) for job in initial_jobs)

    def iter_results() -> Iterator[Result]:
        try:
            while futures:
                futures.extend(pool.submit(function, job) for job in islice(pending_jobs, 1))
                result = futures[0].result()
                futures.popleft()
                yield result
        except pool.worker_error_type as error:
            raise CorpusError(
                "A worker process was lost, perhaps for lack of memory. What was stored is whole: "
                "run the command again, with fewer CORPUS_WORKERS if it recurs."
            ) from error
        finally:
            if futures:
                pool.cancel(list(futures))

    return iter_results()


def _run_single_threaded[Job, Result](function: Callable[[Job], Result], job: Job) -> Result:
    """Run `job` with one BLAS thread, since the thread count affects rounding."""
    with _find_thread_pools(len(sys.modules)).limit(limits=1, user_api="blas"):
        return function(job)


@lru_cache(maxsize=1)
def _find_thread_pools(module_count: int) -> Any:
    """Return the loaded thread pools. Only an import, which changes `module_count`, adds one."""
    return ThreadpoolController()


@contextmanager
def start_workers(module: str) -> Iterator[None]:
    """Start local workers that have imported `module`, for the block's parallel work."""
    if _cluster_pool.get() or get_worker_count() == 1:
        yield
    elif sys.platform == "linux" and _is_dedicated_process.get() and threading.active_count() == 1:
        importlib.import_module(module)
        with _use_forked_pool():
            yield
    else:
        pool = _get_local_pool()
        for _ in range(pool.worker_count):
            pool.submit(_import_module, module)
        yield


@contextmanager
def _use_forked_pool() -> Iterator[None]:
    """Fork workers, which spares each a new interpreter and its imports. No store may be open."""
    worker_count = get_worker_count()
    executor = ProcessPoolExecutor(
        worker_count, get_context("fork"), _initialize_worker, (os.getpid(),)
    )
    with _block_sigint():
        executor.submit(_import_module, __name__)  # The first job forks all workers.

    def cancel_futures(futures: list[Future[Any]]) -> None:
        for future in futures:
            future.cancel()

    token = _forked_pool.set(
        _WorkerPool(worker_count, executor.submit, cancel_futures, BrokenExecutor)
    )
    try:
        yield
    finally:
        _forked_pool.reset(token)
        executor.kill_workers()


def configure_process() -> None:
    """Tune a process that runs nothing but this package. Call it before importing NumPy."""
    _is_dedicated_process.set(True)
    gc.set_threshold(100_000)  # The default wastes a tenth of a run.
    # Idle BLAS threads would spin for 2^26 cycles, on cores that the workers need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")


def _import_module(module: str) -> None:
    importlib.import_module(module)


def _get_local_pool() -> _WorkerPool:
    worker_count = get_worker_count()
    executor = get_reusable_executor(
        worker_count,
        timeout=_IDLE_WORKER_TIMEOUT_SEC,
        env={"OMP_NUM_THREADS": "1"},
        initializer=_initialize_worker,
        initargs=(os.getpid(),),
    )
    return _WorkerPool(
        worker_count,
        partial(_submit_with_sigint_blocked, executor),
        lambda _: executor.shutdown(wait=False, kill_workers=True),
        BrokenExecutor,
    )


def _submit_with_sigint_blocked(executor: Any, function: Callable[[Any], Any], job: Any) -> Any:
    """Submit `job` with SIGINT blocked, so that newly spawned workers inherit the signal mask."""
    if os.name != "posix":
        return executor.submit(function, job)
    resource_tracker.ensure_running()  # Starting it would unblock SIGINT.
    with _block_sigint():
        return executor.submit(function, job)


@contextmanager
def _block_sigint() -> Iterator[None]:
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _initialize_worker(parent_pid: int) -> None:
    """Ignore SIGINT, which the parent handles, and exit when the parent does."""

    def exit_with_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.5)
        os._exit(1)

    configure_process()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=exit_with_parent, daemon=True).start()
