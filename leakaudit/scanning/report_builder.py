"""Merges the audits of individual files into one report."""

import hashlib
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

from leakaudit.engine.checklist import AuditSummary, build_checklist, format_verdict
from leakaudit.engine.facts import CheckCoverage, DerivedResults, LearnedOperation
from leakaudit.engine.findings import Finding, get_location_sort_key, merge_findings
from leakaudit.engine.report import AuditedFile, RuleExplanation
from leakaudit.engine.rules import load_rules
from leakaudit.engine.target_description import describe_targets
from leakaudit.output.report import Report
from leakaudit.records import LineageGap, Location, Target
from leakaudit.scanning.discovery import AuditJob
from leakaudit.source import QueryResults
from leakaudit.version import __version__


@dataclass(frozen=True)
class FileAudit:
    """The contribution of one file to a report."""

    file: AuditedFile
    findings: tuple[Finding, ...] = ()
    derived: DerivedResults = field(default_factory=DerivedResults)
    """The derived results without their facts, which `findings` represents."""
    input_paths: tuple[str, ...] = ()
    """The paths of the analysed source files and of the data files that they reference."""
    target: Target = field(default_factory=Target)
    digests: frozenset[str] = frozenset()
    """The content hashes of the file and of every source file analysed with it."""
    file_system_lookups: QueryResults = field(default_factory=dict)
    """The lookups that the audit depends on; empty if the audit should not be cached."""


def build_report(
    audits: Sequence[FileAudit], *, include_data: bool, protected: frozenset[str]
) -> Report:
    """Merge `audits` into one report, listing results shared by several files only once."""
    all_findings = merge_findings(finding for audit in audits for finding in audit.findings)
    findings = [finding for finding in all_findings if finding.allowance is None]
    allowed = tuple(finding for finding in all_findings if finding.allowance is not None)
    gaps: dict[int, list[LineageGap]] = {}
    for audit in audits:
        for step, step_gaps in audit.derived.gaps.items():
            gaps.setdefault(step, []).extend(step_gaps)
    files = tuple(audit.file for audit in audits)
    scores = dict.fromkeys(score for audit in audits for score in audit.derived.scores)
    analysed = [audit for audit in audits if audit.file.status in ("analysed", "partial")]
    modelling = [audit for audit in analysed if audit.file.models or audit.file.scores] or analysed
    targets = [audit.target for audit in modelling] or [Target()]
    coverages = [audit.derived.coverage for audit in audits]
    coverage = CheckCoverage(
        all(each.are_groups_disjoint for each in coverages),
        all(each.are_predictors_known for each in coverages),
        tuple(dict.fromkeys(pair for each in coverages for pair in each.sampling_remarks)),
    )
    summary = AuditSummary(
        findings, files, gaps, targets, coverage, {each.step for each in allowed}
    )
    steps = build_checklist(summary)
    digests = sorted({digest for audit in audits for digest in audit.digests})
    cited = (load_rules()[finding.rule] for finding in all_findings)
    return Report(
        version=__version__,
        verdict=format_verdict(summary, steps),
        findings=tuple(finding for finding in findings if finding.suppression is None),
        suppressed=tuple(finding for finding in findings if finding.suppression is not None),
        allowed=allowed,
        target=targets[0] if all(each == targets[0] for each in targets) else None,
        claim=describe_targets(targets),
        files=files,
        checklist=steps,
        operations=_merge_operations(audits),
        scores=tuple(sorted(scores, key=lambda score: get_location_sort_key(score.location))),
        sets=tuple(
            dict.fromkeys(each for audit in audits for each in audit.derived.evaluation_sets)
        ),
        inputs=tuple(dict.fromkeys(name for audit in audits for name in audit.derived.inputs)),
        rules={
            rule.id: RuleExplanation(
                rule.title,
                rule.sections["Why it matters"],
                rule.sections["When it is fine"],
                rule.taxonomy,
                rule.reforms,
                rule.scenario,
            )
            for rule in cited
        },
        include_data=include_data,
        associations=tuple(each for audit in audits for each in audit.derived.associations),
        digest=hashlib.sha256("".join(digests).encode()).hexdigest() if digests else "",
        versions={"Python": sys.version.split()[0]},
        protected_paths=protected,
    )


def _merge_operations(audits: Sequence[FileAudit]) -> tuple[LearnedOperation, ...]:
    """Return each operation in `audits` once, with its most severe `saw_held_out` value."""
    operations = (operation for audit in audits for operation in audit.derived.operations)
    worst: dict[tuple[Location, str], LearnedOperation] = {}
    for each in sorted(operations, key=lambda o: ("yes", "unknown", "no").index(o.saw_held_out)):
        worst.setdefault((each.location, each.name), each)
    order = {
        (o.location, o.name): n for audit in audits for n, o in enumerate(audit.derived.operations)
    }
    return tuple(
        worst[key] for key in sorted(worst, key=lambda k: (get_location_sort_key(k[0]), order[k]))
    )


def collect_protected_paths(
    jobs: Sequence[AuditJob], audits: Sequence[FileAudit]
) -> frozenset[str]:
    """Return the real paths of all audit inputs, which a report must not overwrite."""
    paths = {path for audit in audits for path in audit.input_paths}
    for job in jobs:
        paths.update((job.path, str(job.config.file or ""), *job.config.libraries))
        paths.update(str(file or "") for file in (job.config.history, job.config.baseline))
    return frozenset(os.path.realpath(path) for path in paths if os.path.isfile(path))
