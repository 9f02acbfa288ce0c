"""Manage the worker processes from which reruns are forked.

The workers are forked before the first run. Each rerun therefore starts from the same state as that
run, including set iteration order, and inherits no thread of the analysis.
"""

import gc
import os
import pickle
import shutil
import signal
import socket
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NoReturn

from leakaudit.debug import ModuleLogger
from leakaudit.measure.messages import NotMeasuredError, RerunJob, ScoredFold
from leakaudit.measure.termination import ensure_cleanup, ignore_termination_signals

JobResult = list[ScoredFold] | NotMeasuredError
_logger = ModuleLogger(__name__)

_MAX_WORKERS = 4
_POLL_INTERVAL_SECONDS = 0.01
_READ_SIZE = 1 << 16
_WORKER_LOST_MESSAGE = "the process that starts the reruns was ended"


class RerunPool:
    def __init__(self, scratch: str, workers: Sequence[Any]) -> None:
        self.scratch_directory, self.workers = scratch, workers

    def send_setup(self, setup: object) -> None:
        for worker in self.workers:
            with suppress(OSError):
                worker.send(setup)

    def run_jobs(
        self, jobs: Sequence[RerunJob], on_complete: Callable[[], None]
    ) -> list[list[ScoredFold]]:
        """Return the result of each of `jobs`, starting no further job after a failure."""
        queue, busy = list(enumerate(jobs)), dict[Any, int]()
        responses: dict[int, JobResult] = {}
        try:
            while queue or busy:
                for worker in [each for each in self.workers if each not in busy][: len(queue)]:
                    busy[worker], job = queue.pop(0)
                    worker.send(job)
                ready: Any = wait(list(busy))[0]
                response = responses[busy.pop(ready)] = pickle.loads(ready.recv_bytes())
                queue *= not isinstance(response, NotMeasuredError)
                on_complete()
        except EOFError, OSError:
            raise NotMeasuredError(_WORKER_LOST_MESSAGE) from None
        results = []
        for _, response in sorted(responses.items()):
            if isinstance(response, NotMeasuredError):
                _logger.debug("a rerun stopped", exc_info=response)
                raise response
            results.append(response)
        return results


@contextmanager
def start_pool() -> Iterator[RerunPool]:
    """Yield a pool with a private scratch directory, which is removed however the run ends."""
    scratch, process = os.path.realpath(tempfile.mkdtemp(prefix="leakaudit-")), os.getpid()
    workers: list[Any] = []

    def release_pool_resources() -> None:
        if os.getpid() == process:  # a child forked by the analysis may also run this
            _stop_workers(workers)
            shutil.rmtree(scratch, ignore_errors=True)

    with ensure_cleanup(release_pool_resources):
        for _ in range(min(os.process_cpu_count() or 1, _MAX_WORKERS)):
            workers.append(_spawn_worker(scratch))
        yield RerunPool(scratch, workers)


def _stop_workers(workers: Sequence[Connection[Any, Any]]) -> None:
    """Send each worker an end of file, and wait until it has killed its rerun and exited.

    It bypasses the message framing, since a signal handler may call it in the middle of a message.
    A shutdown also works while a process that the analysis forked holds the descriptor.
    """
    for worker in workers:
        with suppress(OSError), socket.socket(fileno=os.dup(worker.fileno())) as connection:
            connection.setblocking(True)  # a default timeout would make it non-blocking
            connection.shutdown(socket.SHUT_WR)
    for worker in workers:
        with suppress(OSError), worker:
            while os.read(worker.fileno(), _READ_SIZE):
                pass


def _fork_without_warning() -> int:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        return os.fork()


def _spawn_worker(scratch: str) -> Any:
    """Start a worker and return its connection.

    A double fork ensures that the analysis has no child process that it did not start.
    """
    parent_end, worker_end = Pipe()
    if child := _fork_without_warning():
        worker_end.close()
        os.waitpid(child, 0)
        return parent_end
    try:
        os.setsid()
        if not _fork_without_warning():
            gc.freeze()  # a collection would copy every page that the processes share
            _redirect_inherited_descriptors(worker_end.fileno())
            _serve_jobs(worker_end, scratch)
    finally:
        os._exit(0)


def _redirect_inherited_descriptors(retained: int) -> None:
    """Redirect every inherited descriptor except `retained` to the null device."""
    null_descriptor = os.open(os.devnull, os.O_RDWR)
    for descriptor in {0, 1, 2, *map(int, os.listdir("/dev/fd"))} - {retained, null_descriptor}:
        os.dup2(null_descriptor, descriptor)
    sys.stdin, sys.stdout, sys.stderr = (
        open(n, mode, encoding="utf-8", errors="replace", closefd=False)  # noqa: SIM115
        for n, mode in enumerate("rww")
    )


def _serve_jobs(parent: Connection[Any, Any], scratch: str) -> None:
    # A scheduler signals every process of a job, and this one must outlive its rerun to clean up.
    restore_signals = ignore_termination_signals()
    try:
        setup = parent.recv()
        from leakaudit.measure.rerun import process_setup

        process_setup.initialize_worker(setup)
        while True:
            job = parent.recv()
            job_directory = tempfile.mkdtemp(dir=scratch)
            if not (child := _fork_without_warning()):
                restore_signals()
                _run_in_child_process(
                    parent, partial(process_setup.start_rerun, setup, job, job_directory)
                )
            parent.send_bytes(_wait_for_result(parent, child, job_directory, setup.timeout_seconds))
            shutil.rmtree(job_directory, ignore_errors=True)
    except EOFError, OSError:  # the run has ended, or was killed
        shutil.rmtree(scratch, ignore_errors=True)


def _run_in_child_process(parent: Connection[Any, Any], rerun: Callable[[], NoReturn]) -> NoReturn:
    try:
        os.dup2(0, parent.fileno())
        os.setsid()
        rerun()
    finally:
        os._exit(1)


def _wait_for_result(
    parent: Connection[Any, Any], child: int, job_directory: str, timeout: float
) -> bytes:
    deadline = time.monotonic() + timeout
    while not os.waitpid(child, os.WNOHANG)[0]:
        is_cancelled = parent.poll(_POLL_INTERVAL_SECONDS)
        if is_cancelled or time.monotonic() > deadline:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            if is_cancelled:
                raise EOFError
            return pickle.dumps(
                NotMeasuredError(f"a rerun was given up after {timeout:.0f} seconds")
            )
    with suppress(OSError, EOFError), open(os.path.join(job_directory, "answer"), "rb") as stream:
        if (response := stream.read()).endswith(pickle.STOP):
            return response
    return pickle.dumps(NotMeasuredError("a rerun ended without a score"))
