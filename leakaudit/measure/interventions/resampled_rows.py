"""Keep copied and synthetic rows in the same partition as their original rows."""

import copy
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from leakaudit.ir.nodes import SourceSpan
from leakaudit.measure import row_indexing
from leakaudit.measure.messages import FoldRows, NotMeasuredError, ScoredFold
from leakaudit.measure.replayable_operation import ReplayableOperation
from leakaudit.measure.sandbox.random_seeds import preserve_random_state
from leakaudit.records import Location
from leakaudit.runtime.tracking.abstraction import get_tag_lineage, resolve_tag
from leakaudit.runtime.tracking.axes import IndexArray, RowSource, TrackedAxis, concatenate_axes
from leakaudit.runtime.tracking.bitsets import RowBitsets, has_common_rows
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter
from leakaudit.runtime.tracking.table_types import get_table_shape
from leakaudit.runtime.tracking.thread_state import override_thread_state

_UNKNOWN_COPIES_MESSAGE = "it is not known which of the rows are copies"


class ResampledRowTracker:
    """Assigns each copied row to the partition of its original, without changing the split."""

    def __init__(self, state: ShadowInterpreter, locations: Collection[Location]) -> None:
        self._state, self._locations = state, locations
        self._original_rows: dict[RowSource, TrackedAxis | None] = {}
        """Maps each source of copies to its original rows, or to None if a sampler regenerates it.
        """
        self._sampler: Any = None
        self._source_count = 0

    def _create_copy_source(self, size: int) -> RowSource:
        self._source_count += 1
        return RowSource((f"copies {self._source_count}",), size)

    def record_copies(self, operation: ReplayableOperation, result: Any) -> None:
        """Assign a new source to the copied rows in the `result` of `operation`."""
        if operation.location not in self._locations:
            return
        is_sampler = operation.name == "fit_resample"
        tables = (
            list(result)
            if isinstance(result, tuple | list) and get_table_shape(result[0])
            else [result]
        )
        tags = [self._state.side_table.get_tag(table) for table in tables]
        if not tags[0] or not tags[0].axes or (axis := tags[0].axes[0]).untracked_at:
            raise NotMeasuredError(_UNKNOWN_COPIES_MESSAGE)
        is_first = np.zeros(axis.size, dtype=bool)
        is_first[np.unique(axis.ids, return_index=True)[1]] = True
        if is_sampler:
            input_tag = resolve_tag(self._state, operation.operands[1])
            is_first &= row_indexing.compute_membership_mask(
                axis, row_indexing.get_axis_bitsets(input_tag.axes[0]) if input_tag else {}
            )
            self._sampler = copy.deepcopy(operation.receiver)
        if not len(copy_positions := np.flatnonzero(~is_first)):
            return
        source = self._create_copy_source(len(copy_positions))
        self._original_rows[source] = None if is_sampler else axis.take_rows(copy_positions)
        order = np.arange(axis.size)
        order[copy_positions] = axis.size + np.arange(len(copy_positions))
        marked = concatenate_axes([axis, TrackedAxis((source,))]).take_rows(order)
        for table, tag in zip(tables, tags, strict=True):
            if tag and tag.axes and tag.axes[0].size == axis.size:
                self._state.attach_tag(table, get_tag_lineage(tag), (marked, *tag.axes[1:]))

    @property
    def _copy_bitsets(self) -> RowBitsets:
        return {source.key: (1 << source.size) - 1 for source in self._original_rows}

    def _get_axis_with_copies(self, table: Any) -> TrackedAxis | None:
        tag = self._state.side_table.get_tag(table)
        if (
            tag is None
            or not tag.axes
            or row_indexing.get_source_keys(tag.axes[0]).isdisjoint(self._copy_bitsets)
        ):
            return None
        if tag.axes[0].untracked_at:
            raise NotMeasuredError(_UNKNOWN_COPIES_MESSAGE)
        return tag.axes[0]

    def _add_descendant_rows(self, originals: RowBitsets) -> RowBitsets:
        result = dict(originals)
        for source, parents in self._original_rows.items():
            if parents is not None:
                descendants = TrackedAxis(
                    (source,), np.flatnonzero(row_indexing.compute_membership_mask(parents, result))
                )
                result.update(row_indexing.get_axis_bitsets(descendants))
        return result

    def _select_argument_rows(
        self, arguments: list[Any], axis: TrackedAxis, positions: IndexArray, span: SourceSpan
    ) -> list[Any]:
        return [
            row_indexing.select_and_tag_rows(self._state, each, positions, 0, span)
            if (get_table_shape(each) or (None,))[0] == axis.size
            else each
            for each in arguments
        ]

    def recompute_folds(
        self, splitter: Any, arguments: list[Any]
    ) -> list[tuple[IndexArray, IndexArray]] | None:
        """Return folds of the original rows for an unshuffled `splitter`, or None for any other.

        Copies are appended to a table, so they shift contiguous folds. Each copy is also assigned a
        fold, because `cross_val_predict` requires every row to be held out once.
        """
        is_in_order = (
            type(splitter).__name__ in ("KFold", "StratifiedKFold") and not splitter.shuffle
        )
        if not is_in_order or (axis := self._get_axis_with_copies(arguments[0])) is None:
            return None
        originals = np.flatnonzero(~row_indexing.compute_membership_mask(axis, self._copy_bitsets))
        outcome = (
            None if arguments[1] is None else row_indexing.select_rows(arguments[1], originals)
        )
        numbers = np.arange(axis.size) % splitter.n_splits
        for number, (_, test) in enumerate(splitter.split(originals, outcome)):
            numbers[
                row_indexing.compute_membership_mask(
                    axis,
                    self._add_descendant_rows(
                        row_indexing.get_axis_bitsets(axis.take_rows(originals[test]))
                    ),
                )
            ] = number
        masks = (numbers == number for number in range(splitter.n_splits))
        return [(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in masks]

    def filter_score_arguments(self, arguments: list[Any], span: SourceSpan) -> list[Any]:
        """Return the features, outcomes and weights in `arguments` without copied rows."""
        if (axis := self._get_axis_with_copies(arguments[0])) is None:
            return arguments
        return self._select_argument_rows(
            arguments,
            axis,
            np.flatnonzero(~row_indexing.compute_membership_mask(axis, self._copy_bitsets)),
            span,
        )

    def filter_fit_arguments(self, arguments: list[Any], span: SourceSpan) -> list[Any]:
        if (axis := self._get_axis_with_copies(arguments[0])) is None:
            return arguments
        originals = row_indexing.get_axis_bitsets(
            axis.take_rows(
                np.flatnonzero(~row_indexing.compute_membership_mask(axis, self._copy_bitsets))
            )
        )
        retained = np.flatnonzero(
            row_indexing.compute_membership_mask(axis, self._add_descendant_rows(originals))
        )
        arguments = self._select_argument_rows(arguments, axis, retained, span)
        return (
            arguments
            if self._sampler is None
            else self._resample_arguments(arguments, axis.take_rows(retained))
        )

    def _resample_arguments(self, arguments: list[Any], axis: TrackedAxis) -> list[Any]:
        if any(get_table_shape(each) for each in arguments[2:]):
            raise NotMeasuredError("the model's weights cannot be resampled with its rows")
        with override_thread_state(suppression_depth=1), preserve_random_state():
            resampled = copy.deepcopy(self._sampler).fit_resample(*arguments[:2])
        size = (get_table_shape(resampled[0]) or (0,))[0]
        # Only the set of upstream rows of the new table matters, not their positions.
        resampled_axis = axis.take_rows(np.arange(size) % axis.size)
        for old, new in zip(arguments, resampled, strict=False):
            if tag := self._state.side_table.get_tag(old):
                self._state.attach_tag(new, get_tag_lineage(tag), (resampled_axis, *tag.axes[1:]))
        return [*resampled, *arguments[2:]]

    def restrict_to_original_rows(
        self, scored: ScoredFold, axes: Collection[TrackedAxis]
    ) -> ScoredFold:
        """Return `scored` without copied rows.

        Raise `NotMeasuredError` if the model was trained on a copy of a scored row.
        """
        if not self._original_rows:
            raise NotMeasuredError("the resampling makes no copies that could be kept apart")
        fold = scored.fold
        held_out = {
            key: bits for key, bits in fold.held_out.items() if key not in self._copy_bitsets
        }
        regenerated = {s.key: -1 for s, parents in self._original_rows.items() if parents is None}
        if has_common_rows(fold.training, {**self._add_descendant_rows(held_out), **regenerated}):
            raise NotMeasuredError("the copies could not be kept from the model")
        original_fold = FoldRows(fold.training, held_out, fold.outcome_rows)
        if held_out == fold.held_out:
            return replace(scored, fold=original_fold)
        axis = next(
            (
                each
                for each in axes
                if has_common_rows(row_indexing.get_axis_bitsets(each), fold.held_out)
            ),
            None,
        )
        if axis is None or scored.positions is None:
            raise NotMeasuredError(_UNKNOWN_COPIES_MESSAGE)
        indexes = scored.positions[
            ~row_indexing.compute_membership_mask(axis, self._copy_bitsets)[scored.positions]
        ]
        return replace(scored, fold=original_fold, positions=indexes)
