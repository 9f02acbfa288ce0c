"""Builds a binned map that compares the rows of each fit in a run with the held-out rows."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from leakaudit.engine.facts import RowMap, RowMapStrip
from leakaudit.engine.held_out_evaluations import HeldOutEvaluation
from leakaudit.engine.operations import select_max_overlap_dependencies
from leakaudit.engine.step_facts import StepAnalysis
from leakaudit.records import Rows
from leakaudit.records.masks import convert_bitset_to_mask

_MAX_BINS, _MAX_FOLDS, _MAX_STEPS = 100, 5, 5


def build_row_map(step_analysis: StepAnalysis, folds: Sequence[HeldOutEvaluation]) -> RowMap | None:
    """Return the row map of `folds`, or None if their rows are not concrete.

    Rows are ordered by the fold that holds them out.
    """
    displayed_folds = folds[:_MAX_FOLDS]
    all_rows = Rows(
        tuple(
            b
            for evaluated in displayed_folds
            for rows in (evaluated.training_rows, evaluated.evaluation.rows)
            for b in rows.blocks
        )
    )
    if not (bits_by_source := all_rows.get_bitsets_by_source(layer=0)):
        return None

    def build_mask(rows: Rows) -> NDArray[np.bool_]:
        bits = rows.get_bitsets_by_source() or {}
        return np.concatenate(
            [
                convert_bitset_to_mask(bits.get(s, 0), b.bit_length())
                for s, b in bits_by_source.items()
            ]
        )

    held_out = [build_mask(evaluated.evaluation.rows) for evaluated in displayed_folds]
    rank = np.argmax([*held_out, np.ones_like(held_out[0])], axis=0).astype(np.int8)
    row_indices = np.flatnonzero(build_mask(all_rows))
    order = row_indices[np.argsort(rank[row_indices], kind="stable")]
    edges = np.unique(np.linspace(0, len(order), _MAX_BINS, endpoint=False).astype(int))

    def reduce_to_bins(row_mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return np.asarray(np.logical_or.reduceat(row_mask[order], edges))

    strips = []
    for fold, (evaluated, scored_mask) in enumerate(zip(displayed_folds, held_out, strict=True), 1):
        fitted = [
            dependency.step
            for dependency in select_max_overlap_dependencies(
                step_analysis.iter_dependencies([evaluated])
            )
            if dependency.step.rows.count_rows()
        ]
        for step in fitted[: _MAX_STEPS - 1] + fitted[_MAX_STEPS - 1 :][-1:]:
            fitted_mask = build_mask(step.rows)
            cases = [
                reduce_to_bins(fitted_mask & scored_mask),
                reduce_to_bins(scored_mask),
                reduce_to_bins(fitted_mask),
            ]
            cells = "".join(np.select(cases, ["x", "h", "t"], "."))
            strips.append(RowMapStrip(step.name, step.location.line, fold, cells))
    return RowMap(len(order), len(folds), tuple(strips))
