"""Reconciles the results of static analysis with those of a traced run."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from leakaudit.engine.data_facts import RELATED_ROWS_FACT, is_refuted_by_data
from leakaudit.engine.facts import DerivedResults, Fact
from leakaudit.engine.findings import Finding, build_finding
from leakaudit.engine.step_facts import ROW_COPY_OPERATIONS
from leakaudit.records import AnalysisRecords, DataCheckRecord, LineageGap, Location

_TRANSFORM_KINDS = ("preprocessing", "outcome")
_STEP_KINDS = (*_TRANSFORM_KINDS, "overlap")


@dataclass(frozen=True)
class PartiallyTracedCode:
    """The code locations for which a run traced only some executions."""

    regions: frozenset[Location] = frozenset()
    """The loops and functions in which tracing was disabled during the run."""
    steps: frozenset[Location] = frozenset()
    """The steps that ran inside `regions`, or on tables that those regions may have modified."""

    def __or__(self, other: PartiallyTracedCode) -> PartiallyTracedCode:
        return PartiallyTracedCode(self.regions | other.regions, self.steps | other.steps)

    def contains_location(self, location: Location) -> bool:
        """Return whether `location` lies within one of `regions`."""
        start, end = (location.line, location.column), (location.end_line, location.end_column)
        return any(
            _do_locations_overlap(location, region)
            and (region.line, region.column) <= start
            and end <= (region.end_line, region.end_column)
            for region in self.regions
        )


def propagate_held_out_names(
    static: DerivedResults, runtime_records: AnalysisRecords
) -> AnalysisRecords:
    """Return `runtime_records` with `named_held_out` set where `static` found a model overlap.

    Tracing does not observe variable names, so this lets the concrete rows confirm such an overlap.
    """
    overlaps = (fact for fact in static.facts if fact.name == "model-saw-held-out")
    scored_locations = [location for fact in overlaps for _, location in fact.related[-1:]]
    evaluations = (
        replace(evaluation, named_held_out=True)
        if _overlaps_any_location(evaluation.location, scored_locations)
        else evaluation
        for evaluation in runtime_records.evaluations
    )
    return replace(runtime_records, evaluations=tuple(evaluations))


def reconcile_findings(
    static: DerivedResults,
    runtime: DerivedResults,
    examined: Sequence[DataCheckRecord],
    untraced: PartiallyTracedCode,
    *,
    is_complete: bool,
    has_stopped: bool,
) -> tuple[list[Finding], DerivedResults]:
    """Return one finding per cause in `static` and `runtime`, and the merge of the two results.

    `is_complete` means that the user's code was instrumented, and `has_stopped` that it ended
    early. A static finding is withdrawn only on evidence from every execution of its locations.
    """
    runtime_findings = [build_finding(fact, "runtime") for fact in runtime.facts]
    is_exhaustive = is_complete and not any(runtime.gaps.values())
    findings, matched = [], set[int]()
    for fact in static.facts:
        finding = build_finding(fact, "static")
        if matches := [
            candidate for candidate in runtime_findings if _is_same_cause(finding, candidate)
        ]:
            matched.update(map(id, matches))
            findings.append(_merge_confirmed_finding(finding, matches))
            continue
        is_partial = has_stopped or any(
            untraced.contains_location(related.location) for related in finding.labelled_locations
        )
        is_refutable = is_exhaustive and finding.location not in untraced.steps
        is_withdrawn = not is_partial and (
            (is_refutable and _is_refuted_by_run(finding, runtime))
            or _is_superseded_by_run(fact, runtime, examined)
        )
        if not is_withdrawn:
            findings.append(finding)
    selection_scores = _find_selection_set_scores(findings, runtime)
    findings += (
        candidate
        for candidate in runtime_findings
        if id(candidate) not in matched
        and not (
            candidate.rule == "repeated-evaluation"
            and _overlaps_any_location(candidate.location, selection_scores)
        )
    )
    return findings, _merge_results(static, runtime, untraced, is_exhaustive)


def _merge_results(
    static: DerivedResults,
    runtime: DerivedResults,
    untraced: PartiallyTracedCode,
    is_exhaustive: bool,
) -> DerivedResults:
    """Return the results in `runtime`, extended by those that occur only in `static`."""
    score_locations = [score.location for score in runtime.scores]
    static_scores = (
        score
        for score in static.scores
        if not _overlaps_any_location(score.location, score_locations)
    )
    operation_locations = [operation.location for operation in runtime.operations]
    static_operations = (
        operation
        for operation in static.operations
        if not _overlaps_any_location(operation.location, operation_locations)
    )
    return DerivedResults(
        operations=(*runtime.operations, *static_operations),
        scores=(*runtime.scores, *static_scores),
        model_count=max(static.model_count, runtime.model_count),
        gaps={
            step: (
                *runtime.gaps.get(step, ()),
                *_get_unresolved_gaps(static, step, runtime, untraced, is_exhaustive),
            )
            for step in sorted({*static.gaps, *runtime.gaps})
        },
        inputs=static.inputs,
        associations=runtime.associations,
        evaluation_sets=runtime.evaluation_sets or static.evaluation_sets,
        coverage=(runtime if runtime.scores else static).coverage,
    )


def _find_selection_set_scores(
    findings: Sequence[Finding], runtime: DerivedResults
) -> list[Location]:
    """Return the score locations of each evaluation set that has a `validation-reuse` finding."""
    locations = [
        related.location
        for f in findings
        if f.rule == "validation-reuse"
        for related in f.labelled_locations
    ]
    by_set = (
        [score.location for score in evaluation_set.scores]
        for evaluation_set in runtime.evaluation_sets
    )
    return [
        location
        for scores in by_set
        if any(_overlaps_any_location(s, locations) for s in scores)
        for location in scores
    ]


def _is_superseded_by_run(
    fact: Fact, runtime: DerivedResults, examined: Sequence[DataCheckRecord]
) -> bool:
    """Return whether counts or data checks from the run supersede the static `fact`."""
    if fact.name == "set-scored-often":
        return _overlaps_any_location(fact.location, [score.location for score in runtime.scores])
    if fact.attributes.get("shows") == "no-held-out":
        return bool(runtime.scores)
    if fact.name == "copies-cross-split" and fact.subject in ROW_COPY_OPERATIONS:
        related = [
            location
            for f in runtime.facts
            if f.name == RELATED_ROWS_FACT
            for location in (f.location, *dict(f.related).values())
        ]
        return _overlaps_any_location(fact.related[-1][1], related)
    split_checks = [
        check for check in examined if _do_locations_overlap(check.split, fact.location)
    ]
    return bool(split_checks) and all(
        is_refuted_by_data(fact.name, fact.subject, check) for check in split_checks
    )


def _do_locations_overlap(a: Location, b: Location) -> bool:
    if a.cell != b.cell or a.line > b.end_line or b.line > a.end_line:
        return False
    return a.path == b.path or os.path.abspath(a.path) == os.path.abspath(b.path)


def _overlaps_any_location(location: Location, others: Iterable[Location]) -> bool:
    return any(_do_locations_overlap(location, other) for other in others)


def _get_step_locations(finding: Finding) -> list[Location]:
    """Return the locations at which the step of `finding` is fitted and applied."""
    applied = (related.location for related in finding.related if "applied" in related.label)
    return [finding.location, *applied]


def _is_same_cause(static: Finding, runtime: Finding) -> bool:
    # `get_dummies` derives the column `status_dead` from `status`.
    is_dummy = static.kind == "predictor" and runtime.subject.startswith(f"{static.subject[:-1]}_")
    if static.rule == runtime.rule and (static.subject == runtime.subject or is_dummy):
        is_at_its_model = any(
            _overlaps_any_location(related.location, [runtime.location])
            for related in static.labelled_locations
        )
        if static.kind == "predictor" or (static.kind == "group" and is_at_its_model):
            return is_at_its_model
    if static.kind == runtime.kind and (static.rule == runtime.rule or static.kind in _STEP_KINDS):
        return any(
            _overlaps_any_location(related, _get_step_locations(runtime))
            for related in _get_step_locations(static)
        )
    is_step = static.kind in _TRANSFORM_KINDS and runtime.kind in _TRANSFORM_KINDS
    return is_step and static.location == runtime.location


def _merge_confirmed_finding(static: Finding, runtime: list[Finding]) -> Finding:
    """Merge `static` with its best match in `runtime`, preferring the more certain finding.

    The result has the rows that the run observed.
    """
    best_match = min(
        runtime,
        key=lambda candidate: (
            candidate.rule != static.rule,
            candidate.location != static.location,
        ),
    )
    is_measured = best_match.detail or best_match.rule == "repeated-evaluation"
    confirmed = (
        _resolve_measured_finding(static, best_match)
        if is_measured
        else _resolve_static_assumption(static, best_match)
    )
    return replace(
        confirmed,
        evidence=("static", "runtime"),
        rows=best_match.rows,
        leaked_rows=best_match.leaked_rows,
        columns=best_match.columns or confirmed.columns,
    )


def _resolve_measured_finding(static: Finding, runtime: Finding) -> Finding:
    """Return the measured finding `runtime`, raised to `error` if `static` proves its
    assumption.
    """
    is_certain = static.level == "error" and runtime.level == "warning" and not runtime.allowance
    return replace(runtime, level="error", assumption=None) if is_certain else runtime


def _resolve_static_assumption(static: Finding, runtime: Finding) -> Finding:
    """Return `runtime` if it resolves the assumption of `static`, and otherwise `static`.

    A run never resolves a caveat, which requires the analyst's review.
    """
    is_resolved = static.assumption and not (static.doubt or runtime.assumption or runtime.doubt)
    return runtime if is_resolved else static


def _is_refuted_by_run(finding: Finding, runtime: DerivedResults) -> bool:
    """Return whether the run reached the same scores and the step of `finding` saw no
    held-out row.
    """
    # disjoint rows do not refute column, group or time leaks
    if finding.kind not in _STEP_KINDS:
        return False
    step_operations = [
        operation for operation in runtime.operations if operation.location == finding.location
    ]
    score_locations = [score.location for score in runtime.scores]
    evaluation_locations = [
        related.location for related in finding.related if related.label == "scored here"
    ]
    is_reached = bool(evaluation_locations) and all(
        _overlaps_any_location(related, score_locations) for related in evaluation_locations
    )
    return (
        is_reached
        and bool(step_operations)
        and all(operation.saw_held_out == "no" for operation in step_operations)
    )


def _get_unresolved_gaps(
    static: DerivedResults,
    step: int,
    runtime: DerivedResults,
    untraced: PartiallyTracedCode,
    is_exhaustive: bool,
) -> Iterator[LineageGap]:
    observed_locations = [item.location for item in runtime.operations] + [
        item.location for item in runtime.scores
    ]
    observed_locations = [
        location for location in observed_locations if not untraced.contains_location(location)
    ]
    return (
        gap
        for gap in static.gaps.get(step, ())
        if not (is_exhaustive and _overlaps_any_location(gap.location, observed_locations))
    )
