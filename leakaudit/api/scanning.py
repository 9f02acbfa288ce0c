"""The `leakaudit.scan` function, which statically audits paths and returns a report."""

import os
import sys
from collections.abc import Sequence

from leakaudit.catalogue.entries import load_catalogue
from leakaudit.debug import is_logging_enabled
from leakaudit.output.report import Report
from leakaudit.records import Target
from leakaudit.redaction.path_names import STDIN, PathFormatter
from leakaudit.scanning.auditor import FileAuditor
from leakaudit.scanning.baseline import apply_configured_baselines
from leakaudit.scanning.cache import AuditCache
from leakaudit.scanning.config_lookup import ConfigResolver, validate_catalogues
from leakaudit.scanning.discovery import AuditJob, find_jobs
from leakaudit.scanning.report_builder import FileAudit, build_report, collect_protected_paths
from leakaudit.scanning.workers import audit_files, reduce_gc_frequency


def scan(
    *paths: str | os.PathLike[str],
    target: Target | None = None,
    include_data: bool = False,
    parallel: bool = False,
    cache: bool = False,
) -> Report:
    """Audit the scripts, notebooks and directories in `paths` without running their code.

    With no path, audit the working directory; `-` denotes standard input. An unreadable file is
    listed in the report, whereas invalid settings raise `AuditError`.

    `target` is merged over the target in the settings. `include_data` retains comments, literals
    and paths in code excerpts. `parallel` lets a large scan use several processes, so the calling
    script needs `if __name__ == "__main__":`. `cache` stores each file's audit in the user's cache
    directory, unless `include_data` is set.
    """
    arguments = [os.fspath(path) for path in paths] or ["."]
    path_formatter = PathFormatter(arguments)
    jobs = find_jobs(arguments, ConfigResolver(path_formatter))
    if any(job.config.libraries for job in jobs):
        load_catalogue.cache_clear()  # they may have been edited since the last scan
    validate_catalogues(job.config for job in jobs)
    files = [job.path for job in jobs if not job.skip_status and job.path != STDIN]
    stdin = sys.stdin.buffer.read() if "-" in arguments else b""
    auditor = FileAuditor(files, path_formatter, include_data, stdin, target)
    if is_logging_enabled():  # every file is analysed again, in the process that has the log
        parallel = cache = False
    with reduce_gc_frequency():
        if cache and not include_data:
            audits = _audit_files_with_cache(auditor, jobs, parallel=parallel)
        else:
            audits = audit_files(auditor, jobs, parallel=parallel)
    report = build_report(
        audits, include_data=include_data, protected=collect_protected_paths(jobs, audits)
    )
    return apply_configured_baselines(report, (job.config for job in jobs))


def _audit_files_with_cache(
    auditor: FileAuditor, jobs: Sequence[AuditJob], *, parallel: bool
) -> list[FileAudit]:
    cache = AuditCache(auditor.file_system, (auditor.path_formatter, auditor.target))
    cached = [cache.load_audit(job) for job in jobs]
    missing = [job for job, audit in zip(jobs, cached, strict=True) if audit is None]
    fresh = audit_files(auditor, missing, parallel=parallel)
    cache.store_audits(missing, fresh)
    fresh_audits = iter(fresh)
    return [audit or next(fresh_audits) for audit in cached]
