"""Render the samples that leaked across a train/test split as CSV."""

import csv
import io
import re

from leakaudit.engine.report import AuditResult
from leakaudit.output.layout import format_location, sanitize_text


def render_crossed_csv(report: AuditResult) -> str:
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(["rule", "location", "position", "sample"])
    for finding in (*report.findings, *report.suppressed):
        for position, sample_id in zip(finding.positions, finding.ids or (), strict=False):
            writer.writerow(
                [
                    finding.rule,
                    _escape_csv_formula(format_location(finding.location)),
                    position,
                    _escape_csv_formula(sample_id),
                ]
            )
    return "\ufeff" + buffer.getvalue()  # Excel needs the BOM to detect UTF-8


def _escape_csv_formula(text: str) -> str:
    """Return `text` escaped so that a spreadsheet does not evaluate it as a formula.

    Spreadsheets detect a formula by a cell's first character, and may also split cells at `;`.
    """
    cell = sanitize_text(text)
    return re.sub(r"(^|;)(?=[\s\"]*[=+@-])", r"\1'", cell)
