"""The audit report, which contains all that a renderer needs without the audited files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from leakaudit.engine.call_trace import CallTrace
from leakaudit.engine.facts import EvaluationSet, HeldOutScore, LearnedOperation
from leakaudit.engine.findings import Finding, Impact
from leakaudit.engine.rules import LEVELS, Level
from leakaudit.records import Association, Location, Target

if TYPE_CHECKING:
    import pandas as pd

FileStatus = Literal["analysed", "partial", "skipped", "error"]
StepStatus = Literal["leak", "clear", "not-verified", "not-applicable"]


@dataclass(frozen=True)
class AuditedFile:
    """An input file of the audit, and the status of its analysis."""

    path: str
    status: FileStatus
    reason: str | None = None
    out_of_order: bool = False
    """Whether the file is a notebook whose saved execution counts differ from its cell order."""
    models: int = 0
    scores: int = 0
    """The number of evaluations on held-out rows."""
    is_table: bool = False
    """Whether the file is a table of samples and their split assignment, and not code."""
    digest: str | None = None
    """The SHA-256 digest of the file's bytes."""


class VerificationGap(NamedTuple):
    """A reason why a checklist step cannot have the status `clear`."""

    reason: str
    path: str
    location: Location | None = None


@dataclass(frozen=True)
class ChecklistStep:
    """One of the six questions of the audit checklist, with its status and summary."""

    step: int
    question: str
    status: StepStatus
    summary: str
    gaps: tuple[VerificationGap, ...] = ()
    questions: tuple[str, ...] = ()
    """The questions that only the analyst can answer."""
    remarks: tuple[str, ...] = ()
    """A description of each check that used a sample of the rows or was otherwise partial."""


class RuleExplanation(NamedTuple):
    """The sections of a rule page that a report includes."""

    title: str
    why_it_matters: str
    when_it_is_fine: str
    taxonomy: str
    reforms: str
    scenario: str | None


@dataclass(frozen=True, repr=False)
class AuditResult:
    """The result of an audit: its findings, its checklist and its verification gaps."""

    version: str
    verdict: str
    findings: tuple[Finding, ...]
    suppressed: tuple[Finding, ...]
    allowed: tuple[Finding, ...]
    """The findings that the declared prediction target permits, which do not count as leaks."""
    target: Target | None
    """The prediction target, or None if the files have different targets."""
    claim: str
    """A description of the population to which the scores apply, as declared or assumed."""
    files: tuple[AuditedFile, ...]
    checklist: tuple[ChecklistStep, ...]
    operations: tuple[LearnedOperation, ...]
    scores: tuple[HeldOutScore, ...]
    sets: tuple[EvaluationSet, ...]
    inputs: tuple[str, ...]
    """The data files that the code reads. Processing that preceded them is not audited."""
    rules: Mapping[str, RuleExplanation]
    include_data: bool
    associations: tuple[Association, ...] = ()
    digest: str = ""
    """A digest of all the code or tables that were read."""
    versions: Mapping[str, str] = field(default_factory=dict)
    """The versions of Python and, for a traced run, of the main libraries that it loaded."""
    was_run: bool = False
    impact: Impact | None = None
    """The combined impact of all leaks, if there are several."""
    protected_paths: frozenset[str] = field(default=frozenset(), compare=False)
    """The real paths of the audited files, which saving a report must not overwrite.

    Never rendered.
    """
    saved_calls: object = field(default=None, compare=False)
    """The unmodified `calls` value of a report that was loaded from JSON."""
    call_trace: CallTrace | None = field(default=None, compare=False)
    """The recorded calls, or None if the code was not run."""

    @property
    def fits(self) -> pd.DataFrame:
        """A data frame with one row per fit in the run, including the IDs of its training rows."""
        return (self.call_trace or CallTrace((), {})).to_data_frame(only_fits=True)

    @property
    def calls(self) -> pd.DataFrame:
        """A data frame like `fits` that also includes every transform, prediction and
        metric call.
        """
        return (self.call_trace or CallTrace((), {})).to_data_frame(only_fits=False)

    @property
    def unreadable_files(self) -> tuple[AuditedFile, ...]:
        """The files whose status is `error`."""
        return tuple(file for file in self.files if file.status == "error")

    def leaks(self, level: Level = "warning") -> tuple[Finding, ...]:
        """Return the findings whose level is `level` or more certain."""
        if level not in LEVELS:
            raise ValueError(f"level must be one of {', '.join(LEVELS)}, not {level!r}")
        return tuple(finding for finding in self.findings if finding.is_at_least_level(level))
