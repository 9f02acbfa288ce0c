"""Provide the wording and code listing layout that the text and HTML reports share."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from leakaudit.engine.checklist import format_count
from leakaudit.engine.evaluation_counts import SCORE_STANDARD_ERROR
from leakaudit.engine.facts import EvaluationSet
from leakaudit.engine.findings import (
    Finding,
    Impact,
    LabelledLocation,
    LeakReference,
    get_location_sort_key,
)
from leakaudit.engine.report import AuditResult, VerificationGap
from leakaudit.records import Crosstab, Location

OUT_OF_ORDER_MESSAGE = "its cells last ran in another order, and were audited from top to bottom"

_MAX_LISTED_POSITIONS = 10

# Control characters, line separators, bidirectional overrides and surrogate code points.
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Highlight(NamedTuple):
    """A highlighted column range of a source line.

    For a location that spans several lines, only the highlight on the last line has a `label`.
    """

    start: int
    end: int
    label: str
    is_primary: bool


@dataclass
class ListingLine:
    number: int
    text: str
    highlights: list[Highlight] = field(default_factory=list)
    follows_omitted_lines: bool = False
    """Whether source lines are omitted between this line and the previous one."""


class CodeListing(NamedTuple):
    """The source lines that a finding quotes from one script or notebook cell."""

    location: Location
    lines: list[ListingLine]


def build_code_listings(finding: Finding) -> list[CodeListing]:
    """Return one listing per script or cell of `finding`, with the primary location first."""
    primary, *related = finding.labelled_locations
    groups: dict[tuple[str, int | None], list[LabelledLocation]] = {primary.location[:2]: [primary]}
    for labelled in sorted(related, key=lambda labelled: get_location_sort_key(labelled.location)):
        groups.setdefault(labelled.location[:2], []).append(labelled)
    return [
        CodeListing(locations[0].location, _build_listing_lines(locations, primary))
        for locations in groups.values()
    ]


def _build_listing_lines(
    locations: list[LabelledLocation], primary: LabelledLocation
) -> list[ListingLine]:
    by_text: dict[tuple[int, str], ListingLine] = {}
    for labelled in locations:
        for quoted in labelled.excerpt:
            line = by_text.setdefault(
                quoted[:2], ListingLine(quoted.line, sanitize_text(quoted.text))
            )
            label = labelled.label if quoted is labelled.excerpt[-1] else ""
            line.highlights.append(Highlight(quoted.start, quoted.end, label, labelled is primary))
    lines = sorted(by_text.values(), key=lambda line: line.number)
    for previous, line in pairwise(lines):
        line.follows_omitted_lines = line.number > previous.number + 1
    return lines


def format_location(location: Location) -> str:
    """Return `location` as `path:line:column`, or `path:cell 4:line:column` for a notebook."""
    cell = "" if location.cell is None else f"cell {location.cell}:"
    return f"{location.path}:{cell}{location.line}:{location.column}"


def format_gap_location(gap: VerificationGap) -> str:
    return format_location(gap.location) if gap.location else gap.path


def list_finding_details(finding: Finding) -> list[tuple[str, str]]:
    """Return the `(heading, text)` pairs that are displayed below the code of `finding`."""
    rows, positions = finding.rows, ", ".join(map(str, finding.positions[:_MAX_LISTED_POSITIONS]))
    learned = rows and f"learned from {rows.leaked} of {rows.held_out} held-out rows"
    if rows and positions and rows.leaked > _MAX_LISTED_POSITIONS:
        positions += f" and {rows.leaked - _MAX_LISTED_POSITIONS:,} more"
    details = [
        ("in the data", finding.detail) if finding.detail else ("in the run", learned),
        ("at positions", finding.detail and positions and f"{positions}, counting from 0"),
        ("its effect", finding.impact and format_impact(finding.impact)),
        ("not measured", finding.not_measured),
        ("assumes", finding.assumption),
        ("your call", finding.doubt),
        ("repair", finding.repair),
    ]
    return [(heading, text) for heading, text in details if text]


def format_impact(impact: Impact) -> str:
    """Return a clause that compares the reported and the corrected score of `impact`."""
    removed = _format_leak_references(impact.removed) if len(impact.removed) > 1 else "this leak"
    text = (
        f"the {impact.metric} is {impact.reported:.3f} as reported, "
        f"and {impact.honest:.3f} without {removed}"
    )
    if impact.spread is not None:
        text += f" (the difference has a spread of {impact.spread:.3f} over the folds)"
    if impact.folds < impact.of_folds:
        text += f", on {impact.folds} of {impact.of_folds:,} folds"
    text += f"; {impact.method}"
    return (
        f"{text}; not removed: {_format_leak_references(impact.not_removed)}"
        if impact.not_removed
        else text
    )


class CorrectedScore(NamedTuple):
    """One row of the table of reported and corrected scores."""

    impact: Impact
    removed: str
    not_removed: str


CORRECTED_SCORE_CAVEAT = (
    "A corrected score removes only the leaks that it names. It may hold undetected ones."
)


def list_corrected_scores(report: AuditResult) -> list[CorrectedScore]:
    """Return each measured impact in `report`, with the leaks that were and were not removed."""
    measured = [
        (f.impact, _format_leak_references([f.reference])) for f in report.findings if f.impact
    ]
    if report.impact:
        measured.append((report.impact, "several leaks, which the saved audit does not name"))
    return [
        CorrectedScore(
            impact,
            _format_leak_references(impact.removed) or fallback,
            _format_leak_references(impact.not_removed),
        )
        for impact, fallback in measured
    ]


def _format_leak_references(leaks: Iterable[LeakReference]) -> str:
    return ", ".join(f"{leak.rule} at {format_location(leak.location)}" for leak in leaks)


def format_finding_paragraph(finding: Finding) -> str:
    """Return the message and details of `finding` as one paragraph."""
    details = (f"{heading.capitalize()}: {text}" for heading, text in list_finding_details(finding))
    return " ".join(map(format_sentence, (finding.message, *details)))


def get_file_span(labelled: LabelledLocation) -> tuple[int, int | None, int | None, int | None]:
    """Return the line, column, end line and end column of `labelled` in its file.

    For a notebook, return only the line in the JSON file, and None for the other three.
    """
    location = labelled.location
    if location.cell is not None:
        return labelled.file_line or 1, None, None, None
    return location.line, location.column, location.end_line, location.end_column


def strip_ellipsis_prefix(path: str) -> str:
    return path.removeprefix(".../")


def build_crosstab_rows(table: Crosstab) -> list[list[str]]:
    """Return `table` as rows of strings: a header row, then one row per batch."""
    headings = (f"{side}, {outcome}" for side in table.sides for outcome in table.outcomes)
    lines = (
        [batch, *(str(count) for side in counts for count in side)]
        for batch, counts in zip(table.batches, table.counts, strict=True)
    )
    return [["", *headings], *lines]


def format_evaluation_count(evaluation_set: EvaluationSet) -> str:
    """Return a clause with the evaluation count of `evaluation_set` and its selection bias."""
    total = evaluation_set.looks + evaluation_set.earlier_looks
    text = ("at least " if evaluation_set.may_be_more else "") + format_count(total, "look")
    if evaluation_set.earlier_looks:
        text += f", {evaluation_set.earlier_looks} of them in earlier runs"
    if evaluation_set.is_followed:
        return f"{text}, and an untouched set follows"
    if total < 2:
        return text
    gain = f"the best of {total} equal models would gain {evaluation_set.optimism:.3f} by luck"
    return f"{text}; {gain}, if each score had an error of {SCORE_STANDARD_ERROR}"


def sanitize_text(text: str) -> str:
    """Return `text` with each unprintable character replaced by U+FFFD, preserving offsets."""
    return _UNPRINTABLE.sub("\ufffd", text)


def format_sentence(clause: str) -> str:
    return clause[:1].upper() + clause[1:] + ("" if clause.endswith((".", "?")) else ".")
