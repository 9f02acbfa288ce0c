"""Lists the learned operations upstream of the evaluations, including those without leaks."""

from collections.abc import Iterable
from typing import Literal

from leakaudit.engine.backward_slice import StepDependency
from leakaudit.engine.facts import FittedRowsCategory, LearnedOperation
from leakaudit.engine.findings import get_location_sort_key
from leakaudit.records import AnalysisRecords, Location, Overlap

_OVERLAP_LABELS: dict[Overlap, Literal["yes", "no", "unknown"]] = {
    Overlap.YES: "yes",
    Overlap.NO: "no",
    Overlap.UNKNOWN: "unknown",
}


def select_max_overlap_dependencies(dependencies: Iterable[StepDependency]) -> list[StepDependency]:
    """Return the dependency with the highest overlap for each step, in source order with models
    last.
    """
    max_overlap_by_step: dict[tuple[str, Location], StepDependency] = {}
    for dependency in dependencies:
        key = dependency.step.name, dependency.step.location
        if key not in max_overlap_by_step or dependency.overlap > max_overlap_by_step[key].overlap:
            max_overlap_by_step[key] = dependency
    return sorted(
        max_overlap_by_step.values(),
        key=lambda dependency: (
            dependency.use is None,
            get_location_sort_key(dependency.step.location),
            dependency.use.step if dependency.use else 0,
        ),
    )


def summarize_operations(
    records: AnalysisRecords, dependencies: Iterable[StepDependency]
) -> tuple[LearnedOperation, ...]:
    return tuple(
        LearnedOperation(
            dependency.step.name,
            dependency.role,
            dependency.step.location,
            dependency.step.uses_outcome,
            _OVERLAP_LABELS[dependency.overlap],
            _classify_fitted_rows(dependency),
            any(
                records.splits[partition.split].repeats
                for partition in dependency.step.rows.get_partitions()
                if partition.split in records.splits
            ),
            dependency.step.rows.count_rows(),
        )
        for dependency in select_max_overlap_dependencies(dependencies)
    )


def _classify_fitted_rows(dependency: StepDependency) -> FittedRowsCategory:
    if dependency.overlap is Overlap.UNKNOWN:
        return "unknown"
    if dependency.overlap is Overlap.YES:
        return "held out" if dependency.is_held_out_only else "both sides"
    shares_source = dependency.step.rows.shares_source(dependency.held_out_evaluation.training_rows)
    return (
        "training"
        if shares_source or not dependency.held_out_evaluation.training_rows.blocks
        else "other data"
    )
