"""Builds the six-step audit checklist. A step with a verification gap is never `clear`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from leakaudit.engine.facts import CheckCoverage
from leakaudit.engine.findings import Finding
from leakaudit.engine.report import AuditedFile, ChecklistStep, StepStatus, VerificationGap
from leakaudit.engine.target_description import describe_targets, get_open_questions
from leakaudit.records import LineageGap, Target

_NO_MODEL_SUMMARY = "No model was found in the code."

_NO_CODE_SUMMARY = "Only a table was checked, and this needs the code."
_QUESTIONS = {
    1: "What is predicted, for whom and when?",
    2: "Are related samples kept together?",
    3: "Was each learned operation fitted on training rows alone?",
    4: "Would each predictor exist at prediction time?",
    5: "Did validation results guide the analysis?",
    6: "What must be repaired?",
}


class _StepMessages(NamedTuple):
    """The summaries of a checklist step for each status, and its questions for the analyst."""

    leak: str
    gaps: str
    clear: str
    questions: tuple[str, ...]


_STEP_MESSAGES = {
    2: _StepMessages(
        "held-out rows, or their relatives, reach training",
        "Overlap could not be ruled out.",
        "No held-out row or related sample was found in training.",
        (
            "Can one person, specimen or family have several rows? If so, does the split keep "
            "them on one side?",
        ),
    ),
    3: _StepMessages(
        "held-out rows shaped a learned operation",
        "Not every operation could be checked.",
        "No learned operation in the audited code saw held-out rows.",
        (
            "Were the input files already normalised, corrected or filtered using all samples?",
            "Were features or cut-offs picked by eye, from plots or tables of all samples?",
        ),
    ),
    4: _StepMessages(
        "a model is given what would not be known at prediction time",
        "Not every predictor could be checked.",
        "No predictor was found to be unknown at prediction time.",
        (
            "Is any column of the input files computed from the outcome, or recorded after the "
            "prediction time?",
        ),
    ),
    5: _StepMessages(
        "a set guided the analysis, and its score is the estimate",
        "Not every look at an evaluation set could be checked.",
        "The audited code makes no choice on a set whose score is then the estimate.",
        ("Was anything decided by eye, from a plot or an earlier score? Code does not show that.",),
    ),
}
_NO_IDENTIFIER_SUMMARY = (
    "No held-out row was found in training, but no identifier was seen that "
    "shows which samples are related."
)
_UNKNOWN_COLUMNS_SUMMARY = (
    "No leak was found, but not all the columns that reach the model are known."
)


@dataclass(frozen=True)
class AuditSummary:
    """The findings, gaps and targets of an audit, aggregated over all files."""

    findings: Sequence[Finding]
    """All findings, including suppressed ones."""
    files: Sequence[AuditedFile]
    gaps: Mapping[int, Sequence[LineageGap]]
    targets: Sequence[Target]
    coverage: CheckCoverage
    steps_with_exemptions: Collection[int] = ()
    """The checklist steps for which the prediction target permits at least one finding."""


def build_checklist(audit: AuditSummary) -> tuple[ChecklistStep, ...]:
    """Return the six checklist steps for `audit`, in order."""
    checked_steps = [_build_leak_check_step(audit, step) for step in _STEP_MESSAGES]
    return _build_target_step(audit), *checked_steps, _build_repair_step(audit, *checked_steps)


def format_verdict(audit: AuditSummary, steps: Sequence[ChecklistStep]) -> str:
    """Return a short summary of `audit` that is limited to the files that were analysed."""
    files = audit.files
    unread_count = sum(file.status in ("error", "skipped") for file in files)
    partial_count = sum(file.status == "partial" for file in files)
    if unread_count == len(files):
        return "Nothing was audited."
    scope = format_count(len(files) - unread_count, "file")
    caveat = _format_unverified_steps(steps)
    if leaks := _filter_leaks(audit.findings):
        sentences = [f"{_format_leak_counts(leaks).capitalize()} found in {scope}."]
    elif all(file.is_table for file in files):
        sentences = [
            f"No leak was found in {scope}{caveat}.",
            "The code that uses the split was not audited.",
        ]
    elif not _has_model(audit) and any(step.gaps for step in steps):
        sentences = [f"No score was found in {scope}, but not all of the code was read."]
    elif not _has_model(audit):
        sentences = [f"No model was found in {scope}, so there was no score to audit."]
    elif not any(file.scores for file in files):
        sentences = [f"No held-out evaluation was found in {scope}, so no score was audited."]
    else:
        other = "other " if any(f.suppression is not None for f in audit.findings) else ""
        sentences = [f"No {other}leak was found in {scope}{caveat}."]
    if suppressed := sum(finding.suppression is not None for finding in audit.findings):
        sentences.append(f"{format_count(suppressed, 'finding')} suppressed.")
    if partial_count:
        sentences.append(f"{format_count(partial_count, 'notebook')} read only in part.")
    if unread_count:
        sentences.append(f"{format_count(unread_count, 'file')} not read.")
    return " ".join(sentences)


def _format_unverified_steps(steps: Sequence[ChecklistStep]) -> str:
    """Return a clause that names the unverified `steps`, or "" if there is none.

    The last step is omitted, because its status follows from the others.
    """
    numbers = [str(step.step) for step in steps[:-1] if step.status == "not-verified"]
    if len(numbers) > 1:
        return f", but steps {', '.join(numbers[:-1])} and {numbers[-1]} were not verified"
    return f", but step {numbers[0]} was not verified" if numbers else ""


def format_count(number: int, noun: str) -> str:
    """Return `number` followed by `noun`, pluralized unless `number` is 1: `1 file`, `2 files`."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _build_target_step(audit: AuditSummary) -> ChecklistStep:
    gaps = (
        VerificationGap(gap.reason, gap.location.path, gap.location)
        for gap in audit.gaps.get(1, ())
    )
    unverified, targets = tuple(dict.fromkeys(gaps)), audit.targets
    is_clear = all(target.has_prediction_fields for target in targets) and not unverified
    status: StepStatus = "clear" if is_clear else "not-verified"
    return ChecklistStep(
        1,
        _QUESTIONS[1],
        status,
        describe_targets(targets),
        unverified,
        get_open_questions(targets),
        _get_sampling_remarks(audit, 1),
    )


def _build_leak_check_step(audit: AuditSummary, step: int) -> ChecklistStep:
    messages, gaps = _STEP_MESSAGES[step], _collect_verification_gaps(audit, step)
    status: StepStatus = "not-verified"
    if leaks := _filter_leaks(audit.findings, step):
        status, summary = "leak", f"{_format_leak_counts(leaks)}: {messages.leak}."
    elif gaps:
        summary = messages.gaps
    elif not _has_model(audit):
        status, summary = "not-applicable", _NO_MODEL_SUMMARY
    elif not (summary := _describe_missing_coverage(audit, step)):
        status, summary = "clear", messages.clear
        summary += " That is apart from what the target allows." * (
            step in audit.steps_with_exemptions
        )
    questions, remarks = messages.questions, _get_sampling_remarks(audit, step)
    return ChecklistStep(step, _QUESTIONS[step], status, summary, gaps, questions, remarks)


def _describe_missing_coverage(audit: AuditSummary, step: int) -> str:
    """Return why `step` is unverified although the code was fully analysed, or "" if it is
    verified.
    """
    if step in (3, 5) and any(file.is_table for file in audit.files):
        return _NO_CODE_SUMMARY
    if step == 2 and not audit.coverage.are_groups_disjoint:
        return (
            ""
            if all(target.unit == "aliquot" for target in audit.targets)
            else _NO_IDENTIFIER_SUMMARY
        )
    return _UNKNOWN_COLUMNS_SUMMARY if step == 4 and not audit.coverage.are_predictors_known else ""


def _get_sampling_remarks(audit: AuditSummary, step: int) -> tuple[str, ...]:
    return tuple(text for number, text in audit.coverage.sampling_remarks if number == step)


def _build_repair_step(audit: AuditSummary, *checked_steps: ChecklistStep) -> ChecklistStep:
    status: StepStatus
    if leaks := _filter_leaks(audit.findings):
        status, summary = "leak", f"{format_count(len(leaks), 'repair')} open."
    elif any(step.gaps for step in checked_steps):
        status, summary = "not-verified", "None is known, but what was not verified may need one."
    elif not _has_model(audit):
        status, summary = "not-applicable", _NO_MODEL_SUMMARY
    else:
        status, summary = "clear", "The checks that ran left nothing to repair."
    return ChecklistStep(6, _QUESTIONS[6], status, summary)


def _collect_verification_gaps(audit: AuditSummary, step: int) -> tuple[VerificationGap, ...]:
    """Return the gaps that prevent `step` from being `clear` when it has no leak."""
    gaps = [
        VerificationGap(reason, file.path)
        for file in audit.files
        if (reason := _describe_file_gap(file))
    ]
    located_reasons = [(gap.reason, gap.location) for gap in audit.gaps.get(step, ())]
    for finding in (finding for finding in audit.findings if finding.step == step):
        if finding.suppression is not None:
            located_reasons.append(
                (f"a finding of `{finding.rule}` is suppressed", finding.location)
            )
        elif finding.level == "note":
            located_reasons.append(
                (f"a note of `{finding.rule}` awaits your judgement", finding.location)
            )
    gaps += [
        VerificationGap(reason, location.path, location) for reason, location in located_reasons
    ]
    return tuple(dict.fromkeys(gaps))


def _describe_file_gap(file: AuditedFile) -> str | None:
    if file.status != "analysed":
        return "read only in part" if file.status == "partial" else "not read"
    if file.models and not file.scores:
        return "a model is trained, but no evaluation on held-out rows was found"
    return None


def _has_model(audit: AuditSummary) -> bool:
    return any(file.models or file.scores or file.is_table for file in audit.files)


def _filter_leaks(findings: Sequence[Finding], step: int | None = None) -> list[Finding]:
    return [
        finding
        for finding in findings
        if finding.suppression is None
        and finding.is_at_least_level("warning")
        and step in (None, finding.step)
    ]


def _format_leak_counts(leaks: Sequence[Finding]) -> str:
    errors = sum(finding.level == "error" for finding in leaks)
    counts = ((errors, "leak"), (len(leaks) - errors, "likely leak"))
    return " and ".join(format_count(number, noun) for number, noun in counts if number)
