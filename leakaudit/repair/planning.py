"""Computes the repairs for all files of a report in memory."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from leakaudit.debug import ModuleLogger
from leakaudit.engine.findings import Finding
from leakaudit.output.report import Report
from leakaudit.records import Location, Target
from leakaudit.redaction.path_names import STDIN, PathFormatter
from leakaudit.repair.analysis.program import UnsafeRepairError
from leakaudit.repair.apply_fixes import RepairResult, repair_document
from leakaudit.repair.editing.diffs import (
    format_short_diff,
    format_unified_diff,
    list_changed_cells,
    quote_masked_lines,
)
from leakaudit.repair.editing.file_writer import detect_encoding, encode_edited_file, replace_file
from leakaudit.repair.fixes.strategies import STRATEGIES_BY_RULE
from leakaudit.repair.fixes.suggestions import format_suggestion
from leakaudit.repair.versions import VersionScanner
from leakaudit.scanning.config_lookup import ConfigResolver
from leakaudit.scanning.discovery import SOURCE_SUFFIXES, AuditJob, find_jobs
from leakaudit.source import Cell, UnreadableSourceError, decode_document, read_document

_logger = ModuleLogger(__name__)

_FindingKey = tuple[str, Location]


def _get_finding_key(finding: Finding) -> _FindingKey:
    return finding.rule, finding.location


@dataclass(frozen=True)
class FileRepairPlan:
    """The old and new content of one file, with the repairs that produce the new content."""

    path: str
    old_content: bytes
    new_content: bytes
    result: RepairResult

    @property
    def name(self) -> str:
        return self.result.original.name

    @property
    def encoding(self) -> str:
        """Return the encoding in which the diff of this file is written."""
        is_notebook = self.result.original.code.document.is_notebook
        return "utf-8" if is_notebook else detect_encoding(self.old_content, notebook=False)

    def format_diff(self) -> str:
        real_path = Path(self.path).resolve()
        working_directory = Path.cwd().resolve()
        name = (
            real_path.relative_to(
                working_directory
                if real_path.is_relative_to(working_directory)
                else real_path.anchor
            )
        ).as_posix()
        old, new = self.result.original.code.document, self.result.version.code.document
        if not old.is_notebook:
            return format_unified_diff(
                name, self.old_content.decode(self.encoding), self.new_content.decode(self.encoding)
            )
        return "".join(
            format_unified_diff(f"{name}:cell {a.number}", f"{a.text}\n", f"{b.text}\n")
            for a, b in list_changed_cells(old, new)
        )

    def write_file(self) -> None:
        replace_file(self.path, self.old_content, self.new_content)

    def iterate_snippets(self, *, include_data: bool) -> Iterator[tuple[_FindingKey, str]]:
        code = self.result.original.code.document.code
        allowlist = None if include_data else self.result.original.allowlist
        for repair in self.result.repairs:
            text = format_short_diff(repair.old_document, repair.build_new_document(), allowlist)
            yield from ((_get_finding_key(finding), text) for finding in repair.findings)
        for finding, reason in self.result.reasons.items():
            with suppress(UnsafeRepairError):
                lines = format_suggestion(self.result.original.build_context(finding))
                text = "\n".join([f"# Not repaired by --fix: {reason}.", *lines])
                line_indices = range(len(lines) + 1)
                extended_allowlist = allowlist and allowlist.allow_generated_strings(code, text)
                masked_lines = quote_masked_lines(
                    Cell(None, text, text), line_indices, extended_allowlist, keep_comments=True
                )
                yield _get_finding_key(finding), "\n".join(masked_lines)


@dataclass(frozen=True)
class RepairPlan:
    """The repair plans of all files that have a repairable leak."""

    files: Sequence[FileRepairPlan]
    failures: Mapping[str, str]
    """Maps each file whose repairs could not be computed to the cause."""

    @property
    def changed_files(self) -> list[FileRepairPlan]:
        return [file for file in self.files if file.new_content != file.old_content]

    def list_declined_leaks(self, report: Report) -> Iterator[tuple[Finding, str]]:
        """Yield each leak of `report` that this plan does not repair, with the reason."""
        results = [file.result for file in self.files]
        repaired = {
            _get_finding_key(f)
            for item in results
            for repair in item.repairs
            for f in repair.findings
        }
        reasons = {
            _get_finding_key(f): reason for item in results for f, reason in item.reasons.items()
        }
        for finding in report.leaks():
            if finding.rule not in STRATEGIES_BY_RULE:
                yield finding, "this rule has no automatic repair"
            elif (
                _get_finding_key(finding) not in repaired
                and finding.location.path not in self.failures
            ):
                yield (
                    finding,
                    reasons.get(_get_finding_key(finding), "it is not found in its file alone"),
                )

    def annotate_report(self, report: Report) -> Report:
        """Return `report` with a snippet on each leak for which this plan has one."""
        snippets = dict(
            p
            for file in self.files
            for p in file.iterate_snippets(include_data=report.include_data)
        )
        findings = (
            replace(f, snippet=snippets.get(_get_finding_key(f), f.snippet))
            for f in report.findings
        )
        return replace(report, findings=tuple(findings))


class _ReportPathNames(PathFormatter):
    """Maps file paths to the names that an existing report uses for them."""

    def __init__(self, paths: Mapping[str, str]) -> None:
        super().__init__(list(paths.values()))
        self._cache = {path: name for name, path in paths.items()}

    def format_path(self, path: str) -> str:
        return self._cache.get(path) or super().format_path(path)


def discover_files(arguments: Sequence[str]) -> dict[str, str]:
    """Return the path of each file that a scan of `arguments` reads, keyed by its report name."""
    names = PathFormatter(arguments)
    jobs = find_jobs(arguments, ConfigResolver(names))
    return {
        names.format_path(job.path): job.path
        for job in jobs
        if not job.skip_status and job.path != STDIN
    }


def plan_repairs(
    report: Report, paths: Mapping[str, str], target: Target | None, max_repairs: int | None = None
) -> RepairPlan:
    """Return the repairs for the leaks of `report`, at most `max_repairs` per file.

    Only the files in `paths` are repaired, not the modules that they import.
    """
    names = _ReportPathNames(paths)
    jobs = [
        job for job in find_jobs(list(paths.values()), ConfigResolver(names)) if not job.skip_status
    ]
    keys_by_file: dict[str, list[_FindingKey]] = {}
    for finding in (item for item in report.leaks() if item.rule in STRATEGIES_BY_RULE):
        keys_by_file.setdefault(finding.location.path, []).append(_get_finding_key(finding))
    requested_keys = {key for keys in keys_by_file.values() for key in keys[:max_repairs]}
    read_cached_source = cache(_read_source)
    files, failures = [], {}
    for job in (job for job in jobs if names.format_path(job.path) in keys_by_file):
        candidate_paths = {
            *map(str, Path(job.path).parent.glob("*")),
            *(item.path for item in jobs),
        }
        texts = [
            read_cached_source(path)
            for path in sorted(candidate_paths)
            if path.lower().endswith(SOURCE_SUFFIXES)
        ]
        scanner = VersionScanner(
            job, names, target, [t for t in texts if _imports_module(t, job.path)]
        )
        try:
            files.append(_plan_file(job, scanner, requested_keys))
        except (OSError, UnreadableSourceError, UnsafeRepairError) as error:
            failures[names.format_path(job.path)] = getattr(error, "strerror", None) or str(error)
        # An internal error in a repair must not abort the audit.
        except Exception as error:
            _logger.debug("the repair of %s failed", job.path, exc_info=True)
            failures[names.format_path(job.path)] = (
                f"internal error in leakaudit: {type(error).__name__}"
            )
    return RepairPlan(files, failures)


def _plan_file(
    job: AuditJob, scanner: VersionScanner, requested_keys: set[_FindingKey]
) -> FileRepairPlan:
    old = Path(job.path).read_bytes()
    document = decode_document(job.path, old, notebook=job.path.lower().endswith(".ipynb"))
    result = repair_document(
        scanner, document, lambda finding: _get_finding_key(finding) in requested_keys
    )
    new = encode_edited_file(old, document, result.version.code.document) if result.repairs else old
    return FileRepairPlan(job.path, old, new, result)


def _read_source(path: str) -> str:
    try:
        cells = read_document(path).cells if os.path.isfile(path) else ()
    except UnreadableSourceError:
        return ""
    return "\n".join(cell.text for cell in cells)


def _imports_module(text: str, path: str) -> bool:
    stem = re.escape(Path(path).stem)
    return bool(re.search(rf"(?m)^\s*(?:from|import|%?run)\b.*\b{stem}\b", text))
