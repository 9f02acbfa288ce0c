"""Baseline files, which list a project's existing findings so that only new ones fail."""

import json
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from leakaudit.config.settings import Config
from leakaudit.engine.checklist import format_count
from leakaudit.engine.findings import BASELINE_REASON, Finding, get_location_sort_key
from leakaudit.errors import AuditError
from leakaudit.output.report import Report

SCHEMA_VERSION = 1


class _BaselineEntry(NamedTuple):
    path: str
    rule: str
    is_note: bool
    """Whether the finding is a note. A note that becomes a leak counts as a new finding."""
    fingerprint: str


def _make_relative_path(display_path: str, file: Path) -> str:
    """Return `display_path` relative to the directory of the baseline `file`.

    The result is independent of the working directory.
    """
    if display_path.startswith((".../", "<")):
        return display_path
    return Path(os.path.relpath(display_path, file.absolute().parent)).as_posix()


def _build_entry(finding: Finding, file: Path) -> _BaselineEntry:
    path = _make_relative_path(finding.location.path, file)
    return _BaselineEntry(path, finding.rule, finding.level == "note", finding.fingerprint)


def _read_entries(file: Path) -> list[_BaselineEntry]:
    try:
        content = json.loads(file.read_bytes())
        if content["schema"] > SCHEMA_VERSION:
            raise AuditError(f"{file.name}: this baseline is from a later version of leakaudit")
        return list(Counter(_BaselineEntry(**entry) for entry in content["baseline"]).elements())
    except OSError as error:
        raise AuditError(f"{file.name}: cannot read the baseline ({error.strerror})") from error
    except (ValueError, TypeError, KeyError) as error:
        raise AuditError(f"{file.name}: not a baseline of leakaudit") from error


def apply_baseline(report: Report, file: Path) -> Report:
    """Return `report` with the findings listed in `file` moved to `suppressed`.

    The checklist still counts them.
    """
    remaining, matched_ids = Counter(_read_entries(file)), set()
    for finding in sorted(report.findings, key=lambda each: get_location_sort_key(each.location)):
        if remaining[entry := _build_entry(finding, file)]:
            remaining[entry] -= 1
            matched_ids.add(id(finding))
    suppressed = [
        replace(each, suppression=BASELINE_REASON)
        for each in report.findings
        if id(each) in matched_ids
    ]
    summary = (
        f" The baseline holds {format_count(len(suppressed), 'finding')}." if suppressed else ""
    )
    return replace(
        report,
        verdict=report.verdict + summary,
        findings=tuple(each for each in report.findings if id(each) not in matched_ids),
        suppressed=(*report.suppressed, *suppressed),
        protected_paths=report.protected_paths | {os.path.realpath(file)},
    )


def apply_configured_baselines(report: Report, configs: Iterable[Config]) -> Report:
    """Apply the baseline of each of `configs` to `report`, ignoring nonexistent files."""
    for file in sorted({config.baseline for config in configs if config.baseline}):
        report = apply_baseline(report, file) if file.exists() else report
    return report


def check_baseline_destination(file: Path) -> None:
    """Raise `AuditError` unless `file` is new, empty or a baseline."""
    _read_existing_entries(file)


def _read_existing_entries(file: Path) -> list[_BaselineEntry]:
    return _read_entries(file) if file.exists() and file.stat().st_size else []


def write_baseline(report: Report, file: Path) -> None:
    """Write the findings of `report` to `file`, retaining the entries of unaudited files.

    Raise `AuditError` rather than overwrite a file that is not a baseline.
    """
    current = [
        *report.findings,
        *(f for f in report.suppressed if f.suppression == BASELINE_REASON),
    ]
    entries = [_build_entry(finding, file) for finding in current]
    analysed_paths = (each.path for each in report.files if each.status in ("analysed", "partial"))
    audited = {
        *(_make_relative_path(path, file) for path in analysed_paths),
        *(entry.path for entry in entries),
    }
    entries += (entry for entry in _read_existing_entries(file) if entry.path not in audited)
    content = {"schema": SCHEMA_VERSION, "baseline": [entry._asdict() for entry in sorted(entries)]}
    try:
        file.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
    except OSError as error:
        raise AuditError(f"{file.name}: cannot write the baseline ({error.strerror})") from error
