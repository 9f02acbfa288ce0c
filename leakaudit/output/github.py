"""Render an audit result as GitHub Actions workflow commands that annotate source lines."""

from leakaudit.engine.report import AuditResult
from leakaudit.output.layout import (
    format_finding_paragraph,
    get_file_span,
    sanitize_text,
    strip_ellipsis_prefix,
)


def render_github(report: AuditResult) -> str:
    lines = []
    for finding in report.findings:
        location = finding.location
        span = zip(
            ("line", "col", "endLine", "endColumn"),
            get_file_span(finding.labelled_locations[0]),
            strict=True,
        )
        # GitHub accepts columns only for an annotation on a single line.
        position = {
            key: number
            for key, number in span
            if number and (location.line == location.end_line or key in ("line", "endLine"))
        }
        cell = "" if location.cell is None else f"Cell {location.cell}, line {location.line}: "
        level = "notice" if finding.level == "note" else finding.level
        title = f"leakaudit {finding.rule}"
        lines.append(
            _format_workflow_command(
                level,
                cell + format_finding_paragraph(finding),
                file=strip_ellipsis_prefix(location.path),
                **position,
                title=title,
            )
        )
    for file in (file for file in report.files if file.reason):
        level = "error" if file.status == "error" else "warning"
        lines.append(
            _format_workflow_command(
                level, file.reason or "", file=strip_ellipsis_prefix(file.path), title="leakaudit"
            )
        )
    return "".join(lines) + f"{report.verdict}\n"


def _format_workflow_command(level: str, message: str, **properties: object) -> str:
    escaped = ((key, _escape_command_value(str(value))) for key, value in properties.items())
    assignments = (f"{key}={text.replace(':', '%3A').replace(',', '%2C')}" for key, text in escaped)
    return f"::{level} {','.join(assignments)}::{_escape_command_value(message)}\n"


def _escape_command_value(text: str) -> str:
    """Return `text` escaped for a workflow command.

    Line breaks need no escape, because `sanitize_text` replaces them.
    """
    return sanitize_text(text).replace("%", "%25")
