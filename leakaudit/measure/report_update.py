"""Add measured impacts, or the reasons for their absence, to a report."""

from collections.abc import Mapping
from dataclasses import replace

from leakaudit.engine.findings import Impact
from leakaudit.output.report import Report


def add_impacts(
    report: Report, results: Mapping[int, Impact | str], combined: Impact | None
) -> Report:
    """Return `report` with `results`, keyed by the `id` of each finding, and the
    `combined` impact.
    """
    findings = []
    for finding in report.findings:
        result = results.get(id(finding))
        impact, reason = (None, result) if isinstance(result, str) else (result, None)
        findings.append(replace(finding, impact=impact, not_measured=reason))
    return replace(report, findings=tuple(findings), impact=combined)


def mark_leaks_unmeasured(report: Report, reason: str) -> Report:
    return add_impacts(report, {id(finding): reason for finding in report.leaks()}, None)
