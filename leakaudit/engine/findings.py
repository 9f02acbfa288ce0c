"""Converts facts to findings by their rules, merges duplicates, and sorts them by severity."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from leakaudit.engine.facts import Fact
from leakaudit.engine.rules import LEVELS, Level, find_matching_rule, load_rules
from leakaudit.records import Crosstab, GroupKey, Location, Rows

BASELINE_REASON = "it is in the baseline"
SETTINGS_REASON = "the rule is ignored in pyproject.toml"
EXTERNAL_SUPPRESSIONS = (BASELINE_REASON, SETTINGS_REASON)
"""The values of `Finding.suppression` that do not come from a comment in the source."""


class QuotedLine(NamedTuple):
    """A source line prepared for display, in which `text[start:end]` is highlighted."""

    line: int
    text: str
    start: int
    end: int


class LabelledLocation(NamedTuple):
    """A source location with a label that describes the operation at that location."""

    label: str
    location: Location
    excerpt: tuple[QuotedLine, ...] = ()
    file_line: int | None = None
    """For a notebook, the line of the JSON file on which `location` starts."""


class LeakedRows(NamedTuple):
    """The number of leaked held-out rows, and the total number of held-out rows."""

    leaked: int
    held_out: int


class LeakReference(NamedTuple):
    """A reference to another finding of the same report, by rule id and location."""

    rule: str
    location: Location


class Impact(NamedTuple):
    """A reported score, and the corrected score computed without the leaks in `removed`."""

    metric: str
    reported: float
    honest: float
    method: str
    """A clause that describes how the corrected score was computed."""
    spread: float | None = None
    """The standard deviation of the paired difference over the folds."""
    folds: int = 1
    """The number of folds that were measured."""
    of_folds: int = 1
    removed: tuple[LeakReference, ...] = ()
    """The leaks removed for the corrected score. Empty if the audit did not record them."""
    not_removed: tuple[LeakReference, ...] = ()
    """The reported or suppressed leaks that are not in `removed`."""


@dataclass(frozen=True)
class Finding:
    """One cause of leakage, reported once regardless of the number of downstream models."""

    rule: str
    kind: str
    level: Level
    step: int
    evidence: tuple[str, ...]
    message: str
    repair: str
    location: Location
    label: str
    excerpt: tuple[QuotedLine, ...] = ()
    related: tuple[LabelledLocation, ...] = ()
    assumption: str | None = None
    """A clause that states the assumption on which a warning depends."""
    doubt: str | None = None
    """A sentence that explains why a finding of level `note` needs the analyst's review."""
    rows: LeakedRows | None = None
    suppression: str | None = None
    """The reason for the suppression, which may be empty, or None if it is not suppressed."""
    detail: str | None = None
    """A clause that describes the result of the data check."""
    table: Crosstab | None = None
    allowance: str | None = None
    """A clause that states why the prediction target permits this finding, which is then not a
    leak.
    """
    positions: tuple[int, ...] = ()
    """The 0-based indices of the leaked rows in their source; truncated unless data is included."""
    ids: tuple[str, ...] | None = None
    """The identifiers of the leaked rows, or None unless data is included."""
    leaked_rows: Rows | None = field(default=None, compare=False)
    origin: LabelledLocation | None = None
    """The location at which the rows are loaded."""
    file_line: int | None = None
    fingerprint: str = ""
    """An identifier of the finding that is stable when lines or cells move."""
    impact: Impact | None = None
    not_measured: str | None = None
    """A clause that explains why `impact` is None although measurement was requested."""
    snippet: str | None = None
    """The suggested fix as code that uses the analyst's variable names."""
    subject: str = ""
    """The name of the step, column or other entity that the finding concerns."""
    group_key: GroupKey | None = field(default=None, compare=False)
    """The key that identifies the related rows, if a data check detected them."""
    columns: tuple[str, ...] = field(default=(), repr=False, compare=False)
    """The predictors that `subject` abbreviates. Their names are not masked."""

    @property
    def reference(self) -> LeakReference:
        return LeakReference(self.rule, self.location)

    @property
    def labelled_locations(self) -> tuple[LabelledLocation, ...]:
        """The primary location of the finding, followed by the entries of `related`."""
        return (
            LabelledLocation(self.label, self.location, self.excerpt, self.file_line),
            *self.related,
        )

    @property
    def data_flow_path(self) -> tuple[LabelledLocation, ...]:
        """The labelled locations in data flow order, from the input file to the evaluation."""
        first, *related = self.labelled_locations
        last = [entry for entry in related if entry.label in ("scored here", "predicted here")]
        intermediate = [first, *(entry for entry in related if entry not in last)]
        if len({entry.location.path for entry in intermediate}) == 1:
            intermediate.sort(key=lambda entry: get_location_sort_key(entry.location))
        return (*filter(None, [self.origin]), *intermediate, *last)

    def is_at_least_level(self, level: Level) -> bool:
        """Return whether this finding's level is `level` or more certain."""
        return LEVELS.index(self.level) <= LEVELS.index(level)


def build_finding(fact: Fact, evidence: str) -> Finding:
    """Return the finding for `fact` under its matching rule.

    An assumption limits the level to `warning`, and a caveat limits it to `note`.
    """
    rule = find_matching_rule(fact)
    max_level: Level = "note" if fact.caveat else "warning" if fact.assumption else "error"
    return Finding(
        rule=rule.id,
        kind=rule.kind,
        level=max(rule.level, max_level, key=LEVELS.index),
        step=rule.step,
        evidence=(evidence,),
        message=rule.message.format(subject=fact.subject),
        repair=rule.repair,
        location=fact.location,
        label=fact.label,
        related=tuple(LabelledLocation(*entry) for entry in fact.related),
        assumption=fact.assumption,
        doubt=fact.caveat,
        rows=LeakedRows(*fact.row_counts) if fact.row_counts else None,
        detail=fact.detail,
        table=fact.table,
        allowance=fact.exemption,
        leaked_rows=fact.leaked_rows,
        origin=fact.origin and LabelledLocation("the rows are read here", fact.origin),
        subject=fact.subject,
        group_key=fact.group_key,
        columns=fact.columns,
    )


def merge_findings(findings: Iterable[Finding]) -> list[Finding]:
    """Return one of `findings` per rule and location, sorted by decreasing harm with notes last.

    Two scripts can reach the same line of a shared module. The more certain finding is retained,
    and a suppression in one script does not apply to the other.
    """
    unique_findings: dict[tuple[str, Location, bool], Finding] = {}
    for finding in sorted(findings, key=_get_precedence_key):
        unique_findings.setdefault(
            (finding.rule, finding.location, bool(finding.allowance)), finding
        )
    return sorted(unique_findings.values(), key=_get_severity_sort_key)


def get_location_sort_key(location: Location) -> tuple[str, int, int, int]:
    """Return a key that sorts `location` by path, cell, line and column."""
    return location.path, location.cell or 0, location.line, location.column


def _get_precedence_key(finding: Finding) -> tuple[bool, bool, int]:
    return (
        finding.allowance is not None,
        finding.suppression is not None,
        LEVELS.index(finding.level),
    )


def _get_severity_sort_key(finding: Finding) -> tuple[object, ...]:
    harm = load_rules()[finding.rule].harm
    level = LEVELS.index(finding.level)
    return finding.level == "note", -harm, level, get_location_sort_key(finding.location)
