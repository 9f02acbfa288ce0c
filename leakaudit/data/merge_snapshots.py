"""Merging of the snapshots of several chunks of a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakaudit.data.snapshot import NUMERIC_KINDS, TableSnapshot, convert_exact_column


def merge_snapshots(
    chunks: Sequence[tuple[TableSnapshot, NDArray[np.intp]]], size: int
) -> TableSnapshot | None:
    """Merge `chunks`, pairs of a snapshot and `positions`, into a snapshot of `size` rows.

    Row `i` of a chunk is stored at `positions[i]`, or omitted if that is -1. If several chunks
    contain a row, the first takes precedence.
    """
    assignments = _assign_rows_to_chunks(chunks, size)
    if not assignments:
        return None
    hashes = np.zeros(size, np.uint64)
    rows, blocks = [], []
    for chunk, positions in assignments:
        hashes[positions[positions >= 0]] = chunk.get_row_hashes()[positions >= 0]
        retained = np.flatnonzero(positions[chunk.rows] >= 0)
        rows.append(positions[chunk.rows[retained]])
        blocks.append(chunk.values if len(retained) == len(chunk.rows) else chunk.values[retained])
    order = np.argsort(destinations := np.concatenate(rows))
    omitted = frozenset().union(*(chunk.omitted_columns for chunk, _ in assignments))
    exact_indices = {column for chunk, _ in assignments for column in chunk.exact_columns} - omitted
    merged = {
        column: _merge_exact_column(assignments, column, size) for column in sorted(exact_indices)
    }
    exact = {column: cells for column, cells in merged.items() if cells is not None}
    names = next((chunk.names for chunk, _ in assignments if chunk.names), None)
    values = _stack_blocks(blocks)[order]
    return TableSnapshot(
        size, values.shape[1], destinations[order], values, hashes, exact, omitted, names
    )


_PositionedChunk = tuple[TableSnapshot, NDArray[np.intp]]


def _assign_rows_to_chunks(chunks: Sequence[_PositionedChunk], size: int) -> list[_PositionedChunk]:
    """Return the `chunks` that contribute rows, with position -1 for rows already assigned."""
    is_unassigned = np.ones(size, bool)
    assignments = []
    for chunk, positions in chunks:
        if chunk.column_count != chunks[0][0].column_count:
            continue
        new_rows = (
            np.flatnonzero((positions >= 0) & is_unassigned[positions]) if size else positions[:0]
        )
        if len(new_rows):
            destinations, first = np.unique(positions[new_rows], return_index=True)
            assigned = np.full(chunk.row_count, -1, np.intp)
            assigned[new_rows[first]] = destinations
            is_unassigned[destinations] = False
            assignments.append((chunk, assigned))
    return assignments


def _stack_blocks(blocks: list[Any]) -> Any:
    if all(isinstance(block, np.ndarray) for block in blocks):
        return np.concatenate(blocks)
    from scipy import sparse

    return sparse.vstack([sparse.csr_matrix(block) for block in blocks], format="csr")


def _merge_exact_column(
    assignments: list[_PositionedChunk], column: int, size: int
) -> NDArray[Any] | None:
    """Return the exact values of `column` merged from all chunks.

    Return None for a numeric column that some chunk stores only rounded to float32.
    """
    segments = {
        i: convert_exact_column(p.exact_columns[column])
        for i, (p, _) in enumerate(assignments)
        if column in p.exact_columns
    }
    if len(segments) < len(assignments) and all(
        segment.dtype.kind in NUMERIC_KINDS for segment in segments.values()
    ):
        return None
    merged = np.full(size, None, object)
    for index, (chunk, positions) in enumerate(assignments):
        if index not in segments and isinstance(chunk.values, np.ndarray):
            segments[index], positions = chunk.values[:, column], positions[chunk.rows]
        if index in segments:
            cells = segments[index][positions >= 0]
            # Nanosecond timestamps would become plain integers in an object array.
            is_date = cells.dtype.kind == "M"
            merged[positions[positions >= 0]] = cells.astype("M8[us]") if is_date else cells
    return merged
