"""Recover the features and outcomes of a score from the tables that are still in memory."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leakaudit.measure import row_indexing
from leakaudit.measure.interventions.column_removal import get_column_names
from leakaudit.measure.messages import FoldRows
from leakaudit.records import Location
from leakaudit.runtime.tracking.axes import IndexArray, TrackedAxis
from leakaudit.runtime.tracking.bitsets import RowBitsets, contains_all_rows, merge_bitsets
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter
from leakaudit.runtime.tracking.table_types import get_table_kind

_MAX_CANDIDATES = 4


class InMemoryDataset(NamedTuple):
    features: Any
    column_names: list[Any]
    outcome: Any
    axis: TrackedAxis

    def get_row_positions(self, bits: RowBitsets, order: TrackedAxis | None = None) -> IndexArray:
        if order is not None and order.sources == self.axis.sources:
            indexes = np.zeros(sum(source.size for source in order.sources), dtype=np.intp)
            indexes[self.axis.ids] = np.arange(self.axis.size)
            return indexes[order.ids]
        return np.flatnonzero(row_indexing.compute_membership_mask(self.axis, bits))


def find_row_order(state: ShadowInterpreter, bits: RowBitsets) -> TrackedAxis | None:
    """Return the axis of a live table, such as `X_train`, that has exactly the rows in `bits`."""
    axes = (
        tag.axes[0]
        for _, tag in state.side_table.iter_live_tables()
        if not tag.axes[0].untracked_at
    )
    return next((axis for axis in axes if row_indexing.get_axis_bitsets(axis) == bits), None)


def find_candidate_datasets(
    state: ShadowInterpreter, folds: Sequence[FoldRows], model: Location, score: Location
) -> list[InMemoryDataset]:
    """Return the datasets that the fit at `model` may have received. Only refitting
    confirms one.
    """
    required_rows = merge_bitsets(side for fold in folds for side in (fold.training, fold.held_out))
    snapshots = (
        each
        for span, each in state.snapshots.outcomes.items()
        if span.get_location() in (model, score)
    )
    outcomes = [(axis, selection.values) for each in snapshots for axis, selection in each.chunks]
    datasets = []
    for table, axis in islice(_iter_candidate_tables(state, model, required_rows), _MAX_CANDIDATES):
        positions = np.flatnonzero(row_indexing.compute_membership_mask(axis, required_rows))
        outcome = row_indexing.look_up_row_values(selection := axis.take_rows(positions), outcomes)
        if not pd.isna(outcome).any():
            features, names = (
                row_indexing.select_rows(table, positions),
                get_column_names(state, table),
            )
            datasets.append(InMemoryDataset(features, names, np.array(outcome.tolist()), selection))
    return datasets


def _iter_candidate_tables(
    state: ShadowInterpreter, model: Location, required_rows: RowBitsets
) -> Iterator[tuple[Any, TrackedAxis]]:
    fit = next((call for call in state.call_log if call.is_fit and call.location == model), None)
    parameters = (fit and fit.parameters) or {}
    names, width = parameters.get("feature_names_in_"), parameters.get("n_features_in_")
    for table, tag in state.side_table.iter_live_tables():
        if len(tag.axes) != 2 or not contains_all_rows(
            row_indexing.get_axis_bitsets(tag.axes[0]), required_rows
        ):
            continue
        if (
            names is not None
            and get_table_kind(table) == "pandas"
            and set(names) <= set(table.columns)
        ):
            yield table[list(names)], tag.axes[0]
        elif table.shape[1] == width or width is None:
            yield table, tag.axes[0]
