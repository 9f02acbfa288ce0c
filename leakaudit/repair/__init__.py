"""Repairs leaks in the user's code where dataflow analysis shows the repair to be safe.

`analysis` reads the code, each strategy in `fixes` builds a `SourcePatch`, and `editing` applies
it. `batches` groups the patches that do not conflict, `apply_fixes` retains those that a new scan
verifies, and `planning` produces the new files and diffs.
"""

import os
from pathlib import Path

from leakaudit.output.report import Report
from leakaudit.repair.planning import FileRepairPlan, RepairPlan, discover_files, plan_repairs

__all__ = ["FileRepairPlan", "RepairPlan", "discover_files", "plan_repairs", "with_snippets"]

_MAX_SNIPPETS = 8
"""The maximum number of snippets per file. Each may require a new scan of the file."""


def with_snippets(report: Report) -> Report:
    """Return `report` with a short diff or a suggestion for each leak. No file is written."""
    names = {finding.location.path for finding in report.leaks()}
    paths = {
        name: path
        for name in sorted(names)
        if (path := _resolve_report_path(name, report.protected_paths))
    }
    if not paths:
        return report
    return plan_repairs(report, paths, report.target, _MAX_SNIPPETS).annotate_report(report)


def _resolve_report_path(name: str, audited_paths: frozenset[str]) -> str | None:
    """Return the path in `audited_paths` that the report calls `name`, or None.

    A report names a file outside the working directory by a suffix of its path.
    """
    if os.path.realpath(name) in audited_paths:
        return name
    matches = [
        path for path in audited_paths if Path(path).as_posix().endswith(name.removeprefix("..."))
    ]
    return matches[0] if len(matches) == 1 and name.startswith(".../") else None
