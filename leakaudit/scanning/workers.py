"""Distributes the files of a large scan across worker processes."""

import gc
import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from leakaudit.scanning.auditor import FileAuditor
from leakaudit.scanning.discovery import AuditJob
from leakaudit.scanning.report_builder import FileAudit

_BYTES_PER_WORKER = 60_000
"""The minimum source size per worker; less is audited faster than a process starts."""

_MAX_WORKERS = 8
"""The limit on workers, because a cluster's login node shares its cores among many users."""

_GC_THRESHOLD = 200_000
"""A high threshold, because building a syntax tree allocates many objects but no garbage."""

_auditor: FileAuditor


@contextmanager
def reduce_gc_frequency() -> Iterator[None]:
    """Raise the garbage collection threshold within the context.

    The collector stays enabled, so that memory use remains bounded in a long scan.
    """
    previous_threshold = gc.get_threshold()
    gc.set_threshold(_GC_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*previous_threshold)


def audit_files(
    auditor: FileAuditor, jobs: Sequence[AuditJob], *, parallel: bool
) -> list[FileAudit]:
    """Return the audit of each of `jobs`, in the same order."""
    worker_count = _compute_worker_count(jobs) if parallel else 1
    if worker_count < 2:
        return [_audit_and_collect_garbage(auditor, job) for job in jobs]
    # Submit the largest files first, so that the workers finish at about the same time.
    order = sorted(range(len(jobs)), key=lambda index: -_get_file_size(jobs[index]))
    audits = dict(
        zip(
            order,
            _audit_files_in_parallel(auditor, [jobs[n] for n in order], worker_count),
            strict=True,
        )
    )
    return [audits[index] for index in range(len(jobs))]


def _audit_files_in_parallel(
    auditor: FileAuditor, jobs: Sequence[AuditJob], worker_count: int
) -> list[FileAudit]:
    audits: list[FileAudit] = []
    while len(audits) < len(jobs):
        audits += _run_process_pool(auditor, jobs[len(audits) :], worker_count)
        if len(audits) < len(jobs):
            # A crash breaks the entire pool, so rerun this job alone to test whether it is the
            # cause.
            suspect = jobs[len(audits)]
            audits += _run_process_pool(auditor, [suspect], 1) or [
                auditor.build_failed_audit(suspect, "error", "the process that was reading it died")
            ]
    return audits


def _get_file_size(job: AuditJob) -> int:
    return os.path.getsize(job.path) if os.path.isfile(job.path) else 0


def _compute_worker_count(jobs: Sequence[AuditJob]) -> int:
    size = sum(map(_get_file_size, jobs))
    return min(os.process_cpu_count() or 1, _MAX_WORKERS, len(jobs), size // _BYTES_PER_WORKER)


def _run_process_pool(
    auditor: FileAuditor, jobs: Sequence[AuditJob], worker_count: int
) -> list[FileAudit]:
    """Return the audits of `jobs` in order, stopping early if a worker process is killed."""
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    try:
        pool = ProcessPoolExecutor(
            worker_count, initializer=_initialize_worker, initargs=(auditor,)
        )
    except NotImplementedError, OSError:  # some containers have no semaphores
        return audit_files(auditor, jobs, parallel=False)
    audits = []
    try:
        for audit in pool.map(_run_worker_job, jobs):
            audits.append(audit)
    except BrokenProcessPool:
        pass
    finally:
        pool.shutdown(cancel_futures=True)
    return audits


def _initialize_worker(auditor: FileAuditor) -> None:
    global _auditor
    _auditor = auditor
    gc.set_threshold(_GC_THRESHOLD)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a worker at once, with no traceback


def _run_worker_job(job: AuditJob) -> FileAudit:
    return _audit_and_collect_garbage(_auditor, job)


def _audit_and_collect_garbage(auditor: FileAuditor, job: AuditJob) -> FileAudit:
    """Audit `job`, then collect its reference cycles while they are cheapest to free."""
    audit = auditor.audit_file(job)
    gc.collect(0)
    return audit
