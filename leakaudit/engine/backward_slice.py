"""Computes the backward slice of a held-out evaluation: the learned steps that it depends on."""

from collections.abc import Iterator
from dataclasses import dataclass

from leakaudit.engine.held_out_evaluations import HeldOutEvaluation, compute_per_fold_overlap
from leakaudit.records import (
    AnalysisRecords,
    Location,
    Overlap,
    Partition,
    PartitionKind,
    Role,
    Step,
    StepApplication,
)


@dataclass(frozen=True)
class StepDependency:
    """The dependency of one held-out evaluation on one learned step."""

    held_out_evaluation: HeldOutEvaluation
    step: Step
    use: StepApplication | None
    """The application of the step's result, or None if the step is the evaluated model."""
    overlap: Overlap

    @property
    def role(self) -> Role:
        """The role of the step in this dependency.

        For an upstream model, it is the effect of `use`.
        """
        if self.use is None:
            return "model"
        if self.step.role == "unseen" and self.step.uses_outcome and self.use.effect == "filter":
            return "filter"
        return self.use.effect if self.step.role == "model" else self.step.role

    @property
    def use_location(self) -> Location | None:
        return self.use.location if self.use else None

    @property
    def is_held_out_only(self) -> bool:
        rows, scored_rows, training = (
            self.step.rows,
            self.held_out_evaluation.evaluation.rows,
            self.held_out_evaluation.training_rows,
        )
        is_disjoint = not training.blocks or training.compute_overlap(rows) is Overlap.NO
        is_random = any(map(_is_random_sample, rows.get_partitions())) or not any(
            map(_is_random_sample, scored_rows.get_partitions())
        )
        return is_disjoint and (
            scored_rows.is_superset(rows)
            or (is_random and bool(rows.get_partitions() & scored_rows.get_partitions()))
        )

    @property
    def is_leaking(self) -> bool:
        return self.overlap is Overlap.YES and self.role != "unseen"


def _is_random_sample(partition: Partition) -> bool:
    return partition.kind is PartitionKind.RANDOM and not partition.negated


def find_step_dependencies(
    records: AnalysisRecords, held_out: HeldOutEvaluation
) -> list[StepDependency]:
    dependencies = list(_traverse_dependencies(records, held_out))
    # A manually computed correlation consists of a mean, a sum of squares and a sum of products. If
    # they are applied on the same line, only the step that used the outcome is retained.
    supervised = {
        _get_use_key(dependency)
        for dependency in dependencies
        if dependency.is_leaking and dependency.step.uses_outcome and not dependency.step.caveat
    }
    return [
        dependency
        for dependency in dependencies
        if dependency.step.uses_outcome
        or dependency.role == "resample"
        or _get_use_key(dependency) not in supervised
    ]


def _get_use_key(dependency: StepDependency) -> object:
    location, use = dependency.use_location, dependency.use
    return location and use and (*location[:3], use.effect == "filter")


def _traverse_dependencies(
    records: AnalysisRecords, held_out: HeldOutEvaluation
) -> Iterator[StepDependency]:
    evaluation = held_out.evaluation
    training_uses = [
        use for model in evaluation.models for use in records.steps[model].applications
    ]
    # Resampling is relevant only to the model's training rows.
    worklist = [
        *training_uses,
        *(use for use in evaluation.applications if use.effect != "resample"),
    ]
    samples = evaluation.rows.compute_union(held_out.training_rows)
    visited, overlaps = set(worklist), {}
    while worklist:
        use = worklist.pop()
        drops_samples = use.effect == "filter" and use.rows and use.rows.shares_source(samples)
        if use.step in evaluation.models or drops_samples:
            continue
        step = records.steps[use.step]
        is_new = (use.step, use.per_fold) not in overlaps
        if is_new:
            get_overlap = (
                compute_per_fold_overlap if use.per_fold else type(step.rows).compute_overlap
            )
            overlaps[use.step, use.per_fold] = get_overlap(step.rows, evaluation.rows)
            if step.preserves_row_ids and overlaps[use.step, use.per_fold] is Overlap.YES:
                overlaps[use.step, use.per_fold] = held_out.training_overlap
        dependency = StepDependency(held_out, step, use, overlaps[use.step, use.per_fold])
        yield dependency
        if is_new and not dependency.is_leaking:
            upstream_uses = [
                u for u in step.applications if u.effect != "resample" and u not in visited
            ]
            visited.update(upstream_uses)
            worklist += upstream_uses
