"""Converts a `Recorder` to `AnalysisRecords` by resolving the outcome and each step's role."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

from leakaudit.domain import row_selectors
from leakaudit.domain.lineage import Dependency, Fields
from leakaudit.domain.recorder import (
    ColumnCondition,
    PendingEvaluation,
    PendingOperation,
    Recorder,
    get_grouping_caveat,
)
from leakaudit.ir.nodes import SourceSpan
from leakaudit.passes.predictors import (
    build_lags,
    build_predictors,
    find_upstream_clustering,
    find_upstream_shuffle,
    get_schema_column_names,
    has_other_predictors,
)
from leakaudit.passes.selections import SelectionResolver
from leakaudit.records import (
    AnalysisRecords,
    Effect,
    Evaluation,
    LineageGap,
    Location,
    Partition,
    PartitionKind,
    Role,
    Rows,
    Step,
    StepApplication,
)
from leakaudit.records.ordering import sort_reproducibly
from leakaudit.records.rows import are_partitions_disjoint


def finalize_records(recorder: Recorder) -> AnalysisRecords:
    return _RecordFinalizer(recorder).build_records()


class _RecordFinalizer:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.selection_resolver = SelectionResolver(recorder)
        pairs = (
            (evaluation, self._resolve_copied_rows(evaluation))
            for evaluation in _deduplicate_evaluations(recorder.evaluations)
        )
        self._pairs = [pair for pair in pairs if not self._has_untraced_rows(pair[1])]
        self.evaluations = [evaluation for _, evaluation in self._pairs]
        self._inputs = frozenset().union(
            *(evaluation.prediction.fields for evaluation in self.evaluations)
        )
        self.features = recorder.expand_fields(self._inputs)
        scored = [
            evaluation for evaluation in self.evaluations if evaluation.purpose != "predicted"
        ]
        # An in-sample residual may be a feature adjusted for a confounder, not an evaluation.
        self._scored = (
            [evaluation for evaluation in scored if not self._is_in_sample(evaluation)]
            or scored
            or self.evaluations
        )
        self._scored_models = {
            step for evaluation in self._scored for step in evaluation.prediction.models
        }
        self.outcome = self._infer_outcome_fields()
        self.scored_sides = _group_partitions_by_split(
            partition
            for evaluation in self._scored
            for partition in _get_restricting_partitions(evaluation.prediction.rows)
        )
        cohorts = {
            frozenset(_get_restricting_partitions(evaluation.prediction.rows))
            for evaluation in self._scored
        }
        self._cohorts = [self.scored_sides, *map(_group_partitions_by_split, cohorts)]
        self._sliced_groups = _get_sliced_groups(self.scored_sides)
        self.effects: dict[int, set[Effect]] = {}
        self.models = {
            step for evaluation in self.evaluations for step in evaluation.prediction.models
        }
        predicted = [evaluation.prediction.rows for evaluation in self.evaluations]
        trained = [recorder.pending_operations[model].rows for model in self.models]
        self.sample_sources = {
            origin for rows in predicted + trained for origin in rows.get_root_sources()
        }
        self.worklist = [
            step
            for step, pending in recorder.pending_operations.items()
            if pending.role == "model" or step in self.models
        ]
        self._locations: dict[SourceSpan, Location] = {}
        self._applications: dict[Dependency, StepApplication | None] = {}

    def build_records(self) -> AnalysisRecords:
        recorder = self.recorder
        has_called_evaluation = any(
            evaluation.uncalled_function is None and evaluation.purpose != "predicted"
            for evaluation in self.evaluations
        )
        occurrences: dict[Hashable, list[tuple[int | None, Location]]] = {}
        for evaluation in recorder.evaluations:
            if evaluation.executing_cell is not None:
                occurrence = evaluation.executing_cell, self._get_location(evaluation.span)
                occurrences.setdefault(_get_evaluation_key(evaluation), []).append(occurrence)
        evaluations = tuple(
            replace(
                self.selection_resolver.attach_selections(
                    self._build_evaluation(evaluation, has_called_evaluation), recorded
                ),
                occurrences=tuple(occurrences.get(_get_evaluation_key(recorded), ())),
            )
            for recorded, evaluation in self._pairs
        )
        applications: dict[int, tuple[StepApplication, ...]] = {}
        while self.worklist:
            if (step := self.worklist.pop()) not in applications:
                pending = recorder.pending_operations[step]
                # A statistic's dependencies propagate with its result, so they are not listed
                # twice.
                applications[step] = (
                    self._get_applications(pending.dependencies)
                    if pending.role or step in self.models
                    else ()
                )
        gaps = ({} if recorder.evaluations else recorder.possible_models) | recorder.gaps
        for source, source_gaps in recorder.source_gaps.items():
            gaps |= source_gaps if source in self.sample_sources else {}
        return AnalysisRecords(
            steps={
                step: self._build_step(step, applications[step]) for step in sorted(applications)
            },
            splits=recorder.splits,
            evaluations=evaluations,
            gaps=tuple(LineageGap(span.get_location(), reason) for span, reason in gaps.items()),
            inputs=tuple(recorder.inputs),
            files=recorder.files,
            read_locations={
                source: span.get_location() for source, span in recorder.read_spans.items()
            },
            selections=self.selection_resolver.build_selections(),
            groupings=tuple(recorder.groupings.values()),
        )

    def _infer_outcome_fields(self) -> Fields:
        """Return the fields that are the `y` of a scored model or are compared with its
        predictions.
        """
        targets = [self.recorder.pending_operations[model].target for model in self._scored_models]
        candidates = frozenset().union(
            *filter(None, targets), *(evaluation.truth for evaluation in self._scored)
        )
        named = {
            name for target in filter(None, targets) for name in target if isinstance(name, str)
        }
        return (self.recorder.expand_fields(candidates) - self.features) | (named - self._inputs)

    def _is_in_sample(self, evaluation: PendingEvaluation) -> bool:
        rows = evaluation.prediction.rows
        return any(
            rows.is_superset(self.recorder.pending_operations[model].rows)
            for model in evaluation.prediction.models
        )

    def _resolve_copied_rows(self, evaluation: PendingEvaluation) -> PendingEvaluation:
        """Return `evaluation` with rows that were copied element-wise aligned to their source
        table.
        """
        recorder, prediction = self.recorder, evaluation.prediction
        rows = prediction.rows
        if not all(block.source[0] in recorder.synthetic_sources for block in rows.blocks):
            return evaluation
        for step in sorted({dependency.step for dependency in prediction.dependencies}):
            pending = recorder.pending_operations[step]
            if pending.role not in (None, "unseen") and not pending.is_repeated:
                rows = row_selectors.align_rows(rows, pending.rows)
        if rows == prediction.rows or not any(
            p.kind is PartitionKind.RANDOM for p in prediction.rows.get_partitions()
        ):
            return evaluation
        clause = "the rows that are split are those of the table that they were copied from"
        aligned = prediction._replace(rows=rows)
        return replace(evaluation, prediction=aligned, assumption=evaluation.assumption or clause)

    def _get_location(self, span: SourceSpan) -> Location:
        if span not in self._locations:
            self._locations[span] = span.get_location()
        return self._locations[span]

    def _get_applications(self, dependencies: Iterable[Dependency]) -> tuple[StepApplication, ...]:
        applications = []
        for dependency in dependencies:
            if dependency not in self._applications:
                self._applications[dependency] = self._build_application(dependency)
            if application := self._applications[dependency]:
                applications.append(application)
        return tuple(
            sort_reproducibly(
                applications,
                key=lambda application: (
                    application.step,
                    application.effect,
                    application.location or (),
                ),
            )
        )

    def _build_application(self, dependency: Dependency) -> StepApplication | None:
        pending = self.recorder.pending_operations[dependency.step]
        if pending.is_chunk or pending.marker or self.recorder.is_same_axis_filter(dependency):
            return None
        if (pending.is_score or pending.is_filter_only) and dependency.effect != "filter":
            return None
        if pending.role is None and self.sample_sources.isdisjoint(pending.rows.get_root_sources()):
            return None  # a per-sample statistic, or one of unrelated data
        if (
            dependency.effect == "filter"
            and pending.role is None
            and self._depends_only_on_outcome(pending)
        ):
            return None
        if pending.role != "resample" and self._is_sliding_window(pending):
            return None
        effect = dependency.effect or "encode"
        self.effects.setdefault(dependency.step, set()).add(effect)
        self.worklist.append(dependency.step)
        location = self._get_location(dependency.span) if dependency.span else None
        return StepApplication(
            dependency.step, effect, location, dependency.rows, dependency.per_fold
        )

    def _depends_only_on_outcome(self, pending: PendingOperation) -> bool:
        """Return whether `pending` reads only the outcome and no feature, like `y.sum() > 5`."""
        return (
            pending.mixing == "by-product"
            and bool(pending.inputs)
            and pending.inputs <= self.outcome
        )

    def _is_sliding_window(self, pending: PendingOperation) -> bool:
        """Return whether `pending` is refitted per sample, on that sample or the preceding ones."""
        variant = [
            p
            for p in self.recorder.get_iteration_partitions(pending.rows)
            if p.kind is PartitionKind.POSITION
        ]
        return any(
            partition not in self.scored_sides.get(partition.split, ()) for partition in variant
        )

    def _get_identifier_caveat(self, pending: PendingOperation) -> str | None:
        splits = (
            partition.split
            for partition in self.recorder.get_iteration_partitions(pending.rows)
            - self._sliced_groups
        )
        groups = pending.groups.union(*(s.fields for s in splits if isinstance(s, ColumnCondition)))
        return (
            get_grouping_caveat(groups, self.recorder.join_keys)
            if pending.role != "resample"
            else None
        )

    def _has_untraced_rows(self, evaluation: PendingEvaluation) -> bool:
        """Return whether the rows of `evaluation` or of its models are untraced, and record a gap.

        Untraced rows appear disjoint from all others, which is not evidence of a split.
        """
        recorder, rows = self.recorder, evaluation.prediction.rows
        trained = [
            recorder.pending_operations[model].rows for model in evaluation.prediction.models
        ]
        if not trained or recorder.is_named_held_out(rows):
            return False
        if any(
            rows.shares_source(item)
            or are_partitions_disjoint(rows.get_partitions(), item.get_partitions())
            for item in trained
        ):
            return False
        is_lost = any(
            item.get_root_sources() <= recorder.synthetic_sources for item in (rows, *trained)
        )
        if is_lost and evaluation.purpose != "predicted":
            recorder.gaps[evaluation.span] = (
                "the scored rows or the training rows could not be followed"
            )
        return is_lost

    def _build_evaluation(
        self, evaluation: PendingEvaluation, has_called_evaluation: bool
    ) -> Evaluation:
        prediction = evaluation.prediction
        # Statistics applied at the same span as a user-defined model are part of that model.
        model_spans = {
            dependency.span
            for dependency in prediction.dependencies
            if dependency.step in prediction.models
        }
        pending_operations = self.recorder.pending_operations
        return Evaluation(
            location=self._get_location(evaluation.span),
            rows=prediction.rows,
            models=prediction.models,
            applications=self._get_applications(
                dependency
                for dependency in prediction.dependencies
                if pending_operations[dependency.step].role or dependency.span not in model_spans
            ),
            metric=evaluation.metric,
            purpose=evaluation.purpose,
            value=evaluation.value,
            named_held_out=self.recorder.is_named_held_out(prediction.rows),
            is_saved=prediction.span in self.recorder.saved_prediction_spans,
            assumption=evaluation.assumption,
            caveat=f"Nothing calls `{evaluation.uncalled_function}`."
            if evaluation.uncalled_function and has_called_evaluation
            else None,
        )

    def _build_step(self, step: int, applications: tuple[StepApplication, ...]) -> Step:
        pending = self.recorder.pending_operations[step]
        classes = self.recorder.get_class_partitions(pending.rows, self.outcome)
        class_sides = _group_partitions_by_split(classes).items()
        by_class = not any(
            all(item.get(s) == sides for s, sides in class_sides) for item in self._cohorts
        )
        uses_outcome = by_class or pending.is_score or self._receives_outcome(pending, step)
        assumption = pending.assumption
        if pending.mixing == "groups" and not uses_outcome:
            assumption = f"the groups that `{pending.name}` compares are classes of the outcome"
        # The rows of one class are on both sides of any split that is not defined by class.
        removed = {
            partition
            for partition in classes | _get_exhaustive_partitions(pending.rows)
            if partition.split not in self.scored_sides
        }
        removed |= self.recorder.get_iteration_partitions(pending.rows) & self._sliced_groups
        record = Step(
            role=self._resolve_role(step, pending),
            name=pending.name,
            location=self._get_location(pending.span),
            rows=pending.rows.remove_partitions(removed),
            uses_outcome=uses_outcome or pending.mixing == "groups",
            applications=applications,
            preserves_row_ids=pending.preserves_row_ids,
            executing_cell=self.recorder.step_cells.get(step),
            assumption=assumption,
            caveat=pending.caveat
            or (None if uses_outcome else self._get_identifier_caveat(pending)),
        )
        if step not in self.models:
            return record
        labels = (
            pending.training_inputs.outcome_dependencies if pending.training_inputs else frozenset()
        )
        return replace(
            record,
            predictors=build_predictors(self.recorder, pending),
            has_other_predictors=has_other_predictors(pending),
            outcome_rows=pending.training_inputs.outcome_rows
            if pending.training_inputs
            else Rows(),
            shuffle=find_upstream_shuffle(self.recorder, pending),
            lags=build_lags(self.recorder, pending, labels),
            label_clustering=find_upstream_clustering(self.recorder, pending, labels),
        )

    def _receives_outcome(self, pending: PendingOperation, step: int) -> bool:
        if pending.mixed_schema and not self.outcome.isdisjoint(
            get_schema_column_names(self.recorder, pending.mixed_schema)
        ):
            return True
        if pending.target is None:
            return self.recorder.mixes_outcome(pending, self.outcome)
        if pending.role != "model" or step in self._scored_models:
            return True
        # A model that predicts one feature from the others, as in imputation, has no outcome.
        target = self.recorder.expand_fields(pending.target)
        if not self.outcome or target & self.outcome:
            return True
        is_filling = any(
            isinstance(partition.split, ColumnCondition) and partition.split.fields & target
            for partition in pending.rows.get_partitions()
            if partition.split not in self.scored_sides
        )
        is_other_column = _has_named_field(target) and _has_named_field(self.outcome)
        return not (is_filling or is_other_column or pending.target <= self._inputs)

    def _resolve_role(self, step: int, pending: PendingOperation) -> Role:
        if step in self.models:
            return "model"
        effects = self.effects.get(step, set())
        order: tuple[Role, ...] = ("impute", "scale", "reduce", "encode", "filter")
        return pending.role or next(role for role in order if role in effects)


def _deduplicate_evaluations(evaluations: list[PendingEvaluation]) -> list[PendingEvaluation]:
    """Return `evaluations` without duplicates or unscored predictions that are scored elsewhere."""
    scored = {
        (evaluation.prediction.models, evaluation.prediction.span)
        for evaluation in evaluations
        if evaluation.purpose != "predicted"
    }
    unique = {
        _get_evaluation_key(evaluation): evaluation
        for evaluation in reversed(evaluations)
        if evaluation.purpose != "predicted"
        or (evaluation.prediction.models, evaluation.prediction.span) not in scored
    }
    first = set(map(id, unique.values()))
    return [evaluation for evaluation in evaluations if id(evaluation) in first]


def _get_evaluation_key(evaluation: PendingEvaluation) -> Hashable:
    """Return a key that is equal for duplicate evaluations."""
    return evaluation.prediction, evaluation.purpose, evaluation.upstream_selections


def _group_partitions_by_split(partitions: Iterable[Partition]) -> dict[Hashable, set[Partition]]:
    sides: dict[Hashable, set[Partition]] = {}
    for partition in partitions:
        sides.setdefault(partition.split, set()).add(partition)
    return sides


def _get_sliced_groups(splits: Iterable[Hashable]) -> set[Partition]:
    """Return the group partitions within which the positional slices in `splits` were taken."""
    slices = (split for split in splits if type(split) is tuple and split[0] == "position")
    return {
        partition
        for _, partitions in slices
        for partition in partitions
        if partition.kind is PartitionKind.RULE
    }


def _get_restricting_partitions(rows: Rows) -> set[Partition]:
    """Return the partitions of `rows`, except conditions that apply to only some blocks.

    Appending copies of one class does not restrict `rows` to that class.
    """
    splits = [{partition.split for partition in block.partitions} for block in rows.blocks]
    return {
        partition
        for partition in rows.get_partitions()
        if partition.kind is not PartitionKind.RULE
        or all(partition.split in item for item in splits)
    }


def _get_exhaustive_partitions(rows: Rows) -> set[Partition]:
    """Return the partitions of `rows` that form complementary pairs, including labels 0 and 1."""
    partitions = {
        partition for partition in rows.get_partitions() if partition.kind is PartitionKind.RULE
    }
    return {
        partition
        for partition in partitions
        if partition.get_complement() in partitions
        or (
            partition.side in (0, 1)
            and partition._replace(side=int(not partition.side)) in partitions
        )
    }


def _has_named_field(fields: Fields) -> bool:
    return any(isinstance(field, str) for field in fields)
