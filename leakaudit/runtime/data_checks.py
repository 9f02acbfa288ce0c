"""Combine value snapshots with the folds of each score and run the data checks."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakaudit.data.merge_snapshots import merge_snapshots
from leakaudit.data.snapshot import TableSnapshot
from leakaudit.data.study import Fold, Study
from leakaudit.debug import ModuleLogger
from leakaudit.engine.held_out_evaluations import HeldOutEvaluation, find_held_out_evaluations
from leakaudit.engine.reuse_facts import HeldOutEvaluationIndex
from leakaudit.records import (
    AnalysisRecords,
    CheckLimitation,
    DataCheckRecord,
    DataCheckResult,
    Location,
    Target,
)
from leakaudit.runtime.row_numbering import RowNumbering
from leakaudit.runtime.tracking.axes import TrackedAxis
from leakaudit.runtime.tracking.bitsets import RowBitsets, merge_bitsets
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter
from leakaudit.runtime.tracking.snapshots import ChunkedValues, OutcomeSnapshot

_logger = ModuleLogger(__name__)

_GROUPS_MISMATCH_MESSAGE = (
    "`groups` does not have one entry for each row of the table that was split"
)
_NO_FEATURES_MESSAGE = (
    "the values of this model's features were not kept, so only its identifiers were checked"
)


@dataclass(frozen=True)
class _FoldMasks:
    numbering: RowNumbering
    fold_rows: Sequence[tuple[RowBitsets, RowBitsets]]

    def __iter__(self) -> Iterator[Fold]:
        for training, scored in self.fold_rows:
            held_out = self.numbering.build_mask(scored)
            yield Fold(self.numbering.build_mask(training) & ~held_out, held_out)


def run_data_checks(
    state: ShadowInterpreter, records: AnalysisRecords, target: Target
) -> tuple[DataCheckRecord, ...]:
    """Return one data check result for each model and split, over all of its folds."""
    fitted = {
        span.get_location(): listed for span, listed in state.snapshots.fit_signatures.items()
    }
    grouped: dict[tuple[Location, Location, Location, Hashable], list[HeldOutEvaluation]] = {}
    for estimate in HeldOutEvaluationIndex(
        list(find_held_out_evaluations(records))
    ).get_estimates():
        evaluation = estimate.evaluation
        if (
            evaluation.models
            and evaluation.rows.count_rows()
            and estimate.training_rows.count_rows()
        ):
            model = records.steps[evaluation.models[-1]].location
            tables = (
                each for order, each in reversed(fitted.get(model, ())) if order <= evaluation.order
            )
            key = estimate.split_location or model, model, evaluation.location, next(tables, None)
            grouped.setdefault(key, []).append(estimate)
    return tuple(
        _check_model_split(state, *key, held_outs, target) for key, held_outs in grouped.items()
    )


def _check_model_split(
    state: ShadowInterpreter,
    split: Location,
    model: Location,
    score: Location,
    table: Hashable,
    held_outs: Sequence[HeldOutEvaluation],
    target: Target,
) -> DataCheckRecord:
    fold_rows = _get_fold_rows(held_outs)
    # A notebook's report is built after each cell, and several models share one split.
    groups = [
        each
        for span, each in state.snapshots.groups.items()
        if span and span.get_location() == split
    ]
    bits = tuple(tuple(side.items()) for pair in fold_rows for side in pair)
    key = table, bits, tuple(map(id, groups)), len(state.snapshots.columns), repr(target)
    if key not in state.snapshots.check_results:
        numbering = RowNumbering([side for pair in fold_rows for side in pair])
        study = _build_study(
            state,
            numbering,
            fold_rows,
            (model, score),
            table,
            groups,
            held_outs[0].evaluation.order,
        )
        is_unmatched = state.snapshots.declared_groups is not None and study.groups is None
        held_out = numbering.build_mask(merge_bitsets(scored for _, scored in fold_rows))
        examination = _examine_study(
            study, target, [CheckLimitation(2, _GROUPS_MISMATCH_MESSAGE, True)] * is_unmatched
        )
        state.snapshots.check_results[key] = DataCheckRecord(
            examination,
            split,
            model,
            score,
            int(held_out.sum()),
            study.features is not None,
            tuple(
                numbering.resolve_source_rows(each.affected_bitset)
                for each in examination.measurements
            ),
        )
    cached: DataCheckRecord = state.snapshots.check_results[key]
    return cached._replace(split=split, model=model, score=score)


def _get_fold_rows(held_outs: Sequence[HeldOutEvaluation]) -> list[tuple[RowBitsets, RowBitsets]]:
    """Return the training and scored rows of each distinct fold in `held_outs`."""
    folds = {
        (each.training_rows.get_canonical_rows(), each.evaluation.rows.get_canonical_rows()): each
        for each in held_outs
    }
    return [
        (
            held_out.training_rows.get_bitsets_by_source(0) or {},
            held_out.evaluation.rows.get_bitsets_by_source(0) or {},
        )
        for held_out in folds.values()
    ]


def _examine_study(study: Study, target: Target, remarks: list[CheckLimitation]) -> DataCheckResult:
    from leakaudit.data.run_checks import (
        run_data_checks,
    )  # it imports pandas, scipy and scikit-learn

    try:
        examination = run_data_checks(study, target)
    except Exception as error:  # a failure must not discard the trace
        _logger.debug("the checks on values failed", exc_info=True)
        failure = f"the values could not be examined ({type(error).__name__})"
        return DataCheckResult(
            limitations=(CheckLimitation(2, failure, True), CheckLimitation(4, failure, True))
        )
    remarks += [CheckLimitation(2, _NO_FEATURES_MESSAGE, False)] * (study.features is None)
    return replace(examination, limitations=(*examination.limitations, *remarks))


def _build_study(
    state: ShadowInterpreter,
    numbering: RowNumbering,
    fold_rows: Sequence[tuple[RowBitsets, RowBitsets]],
    calls: tuple[Location, Location],
    table: Hashable,
    groups: Sequence[ChunkedValues[Any]],
    order: int,
) -> Study:
    values = state.snapshots
    outcome_chunks: list[tuple[TrackedAxis, OutcomeSnapshot]] = [
        chunk
        for span, each in values.outcomes.items()
        if span.get_location() in calls
        for chunk in each.chunks
    ]
    snapshots = values.features[table].chunks if table in values.features else []
    aligned = [(snapshot.rows, rows) for rows, snapshot in outcome_chunks if snapshot.rows]
    aligned += [(layer, rows) for rows, _ in snapshots for layer in rows.layers]
    numbering.aliases = [
        (other, numbering.get_row_numbers(rows))
        for other, rows in aligned
        if not other.untracked_at
    ]
    columns = {
        name: numbering.assemble_column(_order_column_versions(order, versions.values()))
        for name, versions in values.columns.items()
    }
    split_groups = numbering.assemble_column([chunk for each in groups for chunk in each.chunks])
    return Study(
        numbering.size,
        _FoldMasks(numbering, fold_rows),
        _gather_features(numbering, snapshots),
        _gather_outcome(numbering, outcome_chunks),
        {name: column for name, column in columns.items() if column is not None},
        _gather_source_values(numbering, state.row_labels),
        _gather_declared_groups(state, numbering)
        if values.declared_groups is not None
        else split_groups,
    )


def _order_column_versions(
    order: int, versions: Collection[ChunkedValues[Any]]
) -> list[tuple[TrackedAxis, Any]]:
    """Return the chunks of a column's `versions` in increasing priority for evaluation `order`.

    A version assigned after that evaluation applies only to rows that had no earlier value.
    """
    by_priority = sorted(
        versions, key=lambda each: -each.evaluation_order if each.evaluation_order > order else 1
    )
    return [chunk for each in by_priority for chunk in each.chunks]


def _gather_features(
    numbering: RowNumbering, chunks: Sequence[tuple[TrackedAxis, TableSnapshot]]
) -> TableSnapshot | None:
    indexed = [(snapshot, numbering.get_row_numbers(rows)) for rows, snapshot in chunks]
    return (
        merge_snapshots([chunk for chunk in indexed if (chunk[1] >= 0).any()], numbering.size)
        if indexed
        else None
    )


def _gather_outcome(
    numbering: RowNumbering, outcome_chunks: Sequence[tuple[TrackedAxis, OutcomeSnapshot]]
) -> NDArray[Any] | None:
    """Return the outcome column, or None if `outcome_chunks` mixes numbers and text.

    Labels may be text at scoring and integer codes at fitting.
    """
    is_numbers = {snapshot.values.dtype.kind in "biuf" for _, snapshot in outcome_chunks}
    chunks = [(rows, snapshot.values) for rows, snapshot in reversed(outcome_chunks)]
    return numbering.assemble_column(chunks) if len(is_numbers) == 1 else None


def _gather_source_values(
    numbering: RowNumbering, names: Mapping[Hashable, Any]
) -> NDArray[Any] | None:
    if not all(source in names for source in numbering.source_positions):
        return None
    return np.concatenate(
        [
            np.asarray(names[source])[positions]
            for source, positions in numbering.source_positions.items()
        ]
    )


def _gather_declared_groups(
    state: ShadowInterpreter, numbering: RowNumbering
) -> NDArray[Any] | None:
    groups = state.snapshots.declared_groups
    sources = (
        source
        for source in numbering.source_positions
        if state.source_sizes.get(source) == len(groups)
    )
    return (
        _gather_source_values(numbering, dict.fromkeys(sources, groups))
        if len(numbering.source_positions) == 1
        else None
    )
