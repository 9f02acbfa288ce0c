"""Render an audit result as text for a terminal."""

import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import click

from leakaudit.engine.findings import Finding
from leakaudit.engine.report import AuditResult
from leakaudit.output.layout import (
    CORRECTED_SCORE_CAVEAT,
    OUT_OF_ORDER_MESSAGE,
    ListingLine,
    build_code_listings,
    build_crosstab_rows,
    format_gap_location,
    format_location,
    format_sentence,
    list_corrected_scores,
    list_finding_details,
    sanitize_text,
)

_COLOURS = {
    "error": "red",
    "warning": "yellow",
    "note": "cyan",
    "leak": "red",
    "clear": "green",
    "not-verified": "yellow",
}
_MAX_LIST_ITEMS = 8


class _StyledText(NamedTuple):
    text: str
    colour: str | None = None
    bold: bool = False


_StyledLine = list[_StyledText | str]


def render_text(
    report: AuditResult, *, colour: bool = False, include_unreadable: bool = True
) -> str:
    """Return the findings, checklist, verification gaps and verdict of `report` as text.

    If `include_unreadable` is false, omit the lines of `render_unreadable_files`, which the caller
    then prints.
    """
    paragraphs: list[Iterable[_StyledLine]] = [
        _format_corrected_scores(report),
        *map(_format_finding, report.findings),
        _format_allowed_findings(report),
        _format_suppressed_findings(report),
        _format_file_statuses(report, include_unreadable),
        _format_checklist(report),
        _format_verification_gaps(report),
        [[_StyledText(report.verdict, bold=True)]],
    ]
    return _join_paragraphs(paragraphs, colour)


def render_findings(findings: Iterable[Finding]) -> str:
    return _join_paragraphs(map(_format_finding, findings), colour=False)


def render_unreadable_files(report: AuditResult) -> str:
    """Return one error line for each file in `report` that could not be audited."""
    return "".join(
        sanitize_text(f"error: {f.path}: {f.reason}") + "\n" for f in report.unreadable_files
    )


def _join_paragraphs(paragraphs: Iterable[Iterable[_StyledLine]], colour: bool) -> str:
    """Return `paragraphs` as one string, with ANSI styles if `colour` is true.

    All text is sanitized here, so that an audited file cannot inject terminal control sequences.
    """

    def format_segment(segment: _StyledText | str) -> str:
        if isinstance(segment, str):
            return sanitize_text(segment)
        text = sanitize_text(segment.text)
        return click.style(text, fg=segment.colour, bold=segment.bold or None) if colour else text

    texts = (
        "".join("".join(map(format_segment, row)) + "\n" for row in rows) for rows in paragraphs
    )
    return "\n".join(text for text in texts if text)


def _format_corrected_scores(report: AuditResult) -> Iterator[_StyledLine]:
    measured = list_corrected_scores(report)
    if not measured:
        return
    yield [_StyledText("reported  corrected", bold=True)]
    for impact, removed, not_removed in measured:
        yield [
            f"{impact.reported:8.3f}",
            _StyledText(f"{impact.honest:11.3f}", bold=True),
            f"  {impact.metric}, without {removed}",
        ]
        if not_removed:
            yield [f"{'':21}not removed: {not_removed}"]
    yield [CORRECTED_SCORE_CAVEAT]


def _format_finding(finding: Finding) -> Iterator[_StyledLine]:
    colour = _COLOURS[finding.level]
    code_listings = build_code_listings(finding)
    margin = " " * max(
        [2, *(len(str(line.number)) for listing in code_listings for line in listing.lines)]
    )
    yield [
        _StyledText(f"{finding.level}[{finding.rule}]", colour, bold=True),
        _StyledText(f": {finding.message}", bold=True),
    ]
    for listing in code_listings:
        arrow = "-->" if listing is code_listings[0] else ":::"
        yield [_StyledText(f"{margin}{arrow} ", "blue"), format_location(listing.location)]
        if listing.lines:
            yield [_StyledText(f"{margin} |", "blue")]
        for line in listing.lines:
            yield from _format_source_line(line, margin, colour)
    if finding.table:
        lines = build_crosstab_rows(finding.table)
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for cells in lines:
            padded = (cell.rjust(width) for cell, width in zip(cells, widths, strict=True))
            yield [_StyledText(f"{margin} | ", "blue"), "  ".join(padded)]
    for heading, text in list_finding_details(finding):
        yield [_StyledText(f"{margin} = ", "blue"), _StyledText(f"{heading}: ", bold=True), text]
    for code in (finding.snippet or "").splitlines():
        yield [_StyledText(f"{margin} | ", "blue"), code.expandtabs(4)]


def _format_source_line(line: ListingLine, margin: str, colour: str) -> Iterator[_StyledLine]:
    yield [_StyledText(f"{line.number:>{len(margin)}} | ", "blue"), line.text]
    for highlight in line.highlights:
        underline = ("^" if highlight.is_primary else "-") * max(
            _compute_display_width(line.text[highlight.start : highlight.end]), 1
        )
        yield [
            _StyledText(f"{margin} | ", "blue"),
            " " * _compute_display_width(line.text[: highlight.start]),
            _StyledText(
                f"{underline} {highlight.label}".rstrip(),
                colour if highlight.is_primary else "blue",
            ),
        ]


def _compute_display_width(text: str) -> int:
    """Return the number of terminal columns that `text` occupies.

    An East Asian wide character counts as 2, and a combining character as 0.
    """
    spacing = (character for character in text if not unicodedata.combining(character))
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in spacing)


def _format_allowed_findings(report: AuditResult) -> Iterator[_StyledLine]:
    for finding in report.allowed:
        heading = _StyledText(f"allowed[{finding.rule}]", bold=True)
        yield [heading, f": {format_location(finding.location)}: {finding.allowance}"]


def _format_suppressed_findings(report: AuditResult) -> Iterator[_StyledLine]:
    for finding in report.suppressed:
        reason = finding.suppression or "no reason given"
        heading = _StyledText(f"suppressed[{finding.rule}]", bold=True)
        yield [heading, f": {format_location(finding.location)}: {reason}"]


def _format_file_statuses(report: AuditResult, include_unreadable: bool) -> Iterator[_StyledLine]:
    for file in report.files:
        if file.reason and (include_unreadable or file.status != "error"):
            heading = _StyledText(file.status, _COLOURS.get(file.status, "yellow"), bold=True)
            yield [heading, f": {file.path}: {file.reason}"]
        if file.out_of_order:
            yield [
                _StyledText("order", "cyan", bold=True),
                f": {file.path}: {OUT_OF_ORDER_MESSAGE}",
            ]


def _format_checklist(report: AuditResult) -> Iterator[_StyledLine]:
    if not any(file.status in ("analysed", "partial") for file in report.files):
        return
    width = max(len(step.status) for step in report.checklist)
    for step in report.checklist:
        status = _StyledText(step.status.replace("-", " ").ljust(width), _COLOURS.get(step.status))
        yield [f"{step.step}  ", status, f"  {step.question}"]
    yield [report.claim]
    for remark in dict.fromkeys(remark for step in report.checklist for remark in step.remarks):
        yield [format_sentence(remark)]
    if report.inputs:
        omitted_count = len(report.inputs) - _MAX_LIST_ITEMS
        names = ", ".join(report.inputs[:_MAX_LIST_ITEMS]) + (
            f" and {omitted_count} more" if omitted_count > 0 else ""
        )
        yield [f"The audit starts from {names}, and cannot see how the data was prepared."]


def _format_verification_gaps(report: AuditResult) -> Iterator[_StyledLine]:
    # Unread files, notes and suppressed findings have been shown above.
    reported_paths = {file.path for file in report.files if file.reason}
    rules = {f"`{finding.rule}`" for finding in report.findings + report.suppressed}
    gaps = dict.fromkeys(
        gap
        for step in report.checklist
        for gap in step.gaps
        if (
            rules.isdisjoint(gap.reason.split()) if gap.location else gap.path not in reported_paths
        )
    )
    for gap in list(gaps)[:_MAX_LIST_ITEMS]:
        yield [_StyledText("not verified", "yellow"), f": {format_gap_location(gap)}: {gap.reason}"]
    if len(gaps) > _MAX_LIST_ITEMS:
        yield [f"and {len(gaps) - _MAX_LIST_ITEMS} more, which the HTML and JSON reports list"]
