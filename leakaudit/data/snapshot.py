"""Size-bounded table copies that are cheap enough to create while user code runs.

This module imports only numpy, and defers all other processing to the data checks.
"""

import math
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakaudit.data.row_hashes import hash_rows, sample_indices

_MAX_FULL_COPY_CELLS = 1 << 22
"""A table with at most this many cells is copied without sampling."""
_SAMPLED_CELLS = 1 << 20
_WIDE_TABLE_ROWS, _WIDE_TABLE_CELLS = 1000, 10_000_000
"""The larger sample limits for a wide table, since too few rows have no statistical power."""
_BLOCK_CELLS = 1 << 20
_MAX_EXACT_COLUMNS = 1000
_MAX_LARGE_NUMBER_COLUMNS = 4
_FLOAT32_INTEGER_LIMIT = 1 << 24
"""From this value upward, float32 cannot distinguish consecutive integers."""
_INSPECTED_ROWS = 8
NUMERIC_KINDS = "biuf"


@dataclass(frozen=True, eq=False)
class TableSnapshot:
    row_count: int
    column_count: int
    rows: NDArray[np.intp]
    """The indices of the rows that `values` contains, in ascending order."""
    values: Any
    """A dense or CSR float32 matrix, in which non-numeric columns are zero."""
    row_hashes: NDArray[np.uint64] | None = None
    """The hash of every row's numeric values, or None if `values` contains every row."""
    exact_columns: dict[int, Any] = field(default_factory=dict)
    """Complete columns that float32 cannot represent: text, categories, dates, large numbers."""
    omitted_columns: frozenset[int] = frozenset()
    """The indices of non-numeric columns that exceeded the size limit of `exact_columns`."""
    names: tuple[str, ...] | None = None

    @property
    def nbytes(self) -> int:
        """The approximate memory use in bytes, counting one pointer per text cell."""
        values = self.values
        arrays = (
            [values]
            if isinstance(values, np.ndarray)
            else [values.data, values.indices, values.indptr]
        )
        pointers = self.row_count * (len(self.exact_columns) + (self.row_hashes is not None)) + len(
            self.rows
        )
        return int(sum(array.nbytes for array in arrays)) + 8 * pointers

    def get_row_hashes(self) -> NDArray[np.uint64]:
        """Return a hash of each row's numeric columns; a row without features hashes to 0."""
        return hash_rows(self.values) if self.row_hashes is None else self.row_hashes


def create_snapshot(table: Any) -> TableSnapshot | None:
    """Return a snapshot of `table`, or None unless it is a table with at least one cell."""
    try:
        with np.errstate(all="ignore"):
            return _snapshot_table(table)
    except TypeError, ValueError, OverflowError, MemoryError:
        return None


def _snapshot_table(table: Any) -> TableSnapshot | None:
    if isinstance(table, list | tuple):
        table = _convert_rows_to_array(table)
    shape = getattr(table, "shape", ())
    if not isinstance(shape, tuple) or not shape or not all(shape):
        return None
    if isinstance(table, np.ndarray):
        return _snapshot_array(np.asarray(table))
    if _is_library_instance(table, "pandas", "DataFrame", "Series"):
        return _snapshot_pandas_frame(table if len(shape) == 2 else table.to_frame())
    if _is_library_instance(table, "polars", "DataFrame", "Series"):
        return _snapshot_polars_frame(table if len(shape) == 2 else table.to_frame())
    if _is_library_instance(table, "scipy.sparse", "spmatrix", "sparray") and len(shape) == 2:
        return _snapshot_sparse_matrix(table.tocsr()) if table.dtype.kind in NUMERIC_KINDS else None
    return None


def _is_library_instance(table: object, module: str, *classes: str) -> bool:
    return any(isinstance(table, getattr(sys.modules.get(module), name, ())) for name in classes)


def _convert_rows_to_array(rows: Sequence[Any]) -> NDArray[Any] | None:
    if not rows or isinstance(rows[0], dict):
        return None
    if isinstance(rows[0], np.ndarray):
        return np.stack(rows)
    if isinstance(rows[0], list | tuple) and len(set(map(len, rows))) > 1:
        return None
    return np.array(rows, dtype=object)


def _snapshot_array(array: NDArray[Any]) -> TableSnapshot | None:
    size, width = len(array), math.prod(array.shape[1:])
    if array.dtype.kind in "cV":
        return None

    def read_rows(rows: slice) -> NDArray[Any]:
        return array[rows].reshape(-1, width)

    def copy_column(position: int) -> NDArray[Any]:
        return read_rows(slice(None))[:, position].copy()

    if array.dtype.kind in NUMERIC_KINDS:
        return _build_snapshot((size, width), read_rows, copy_column, [])
    if array.dtype.kind == "O" and not any(isinstance(cell, str) for cell in array[:1].flat):
        with suppress(TypeError, ValueError):
            return _snapshot_array(array.astype(np.float64))
    return _build_snapshot((size, width), read_rows, copy_column, range(width))


def _snapshot_pandas_frame(frame: Any) -> TableSnapshot:
    dtypes = frame.dtypes.tolist()
    kinds = set(dtypes)
    is_numeric = all(dtype.kind in NUMERIC_KINDS for dtype in kinds)
    is_nullable = any(d.kind in NUMERIC_KINDS and not isinstance(d, np.dtype) for d in kinds)
    non_numeric = (
        [] if is_numeric else [i for i, d in enumerate(dtypes) if d.kind not in NUMERIC_KINDS]
    )
    numeric = np.delete(np.arange(len(dtypes)), non_numeric) if non_numeric else None

    def read_rows(rows: slice) -> Any:
        block = frame.iloc[rows].take(numeric, axis=1) if non_numeric else frame.iloc[rows]
        if is_nullable:
            return block.to_numpy(np.float32, na_value=np.nan)
        return block.to_numpy(None if len(kinds) == 1 else np.float32)

    snapshot = _build_snapshot(
        frame.shape, read_rows, lambda i: frame.iloc[:, i].array.copy(), non_numeric
    )
    if frame.columns.dtype.kind in "iu" and (frame.columns == np.arange(len(dtypes))).all():
        return snapshot
    return replace(snapshot, names=tuple(map(str, frame.columns.tolist())))


def _snapshot_polars_frame(frame: Any) -> TableSnapshot:
    polars = sys.modules["polars"]
    names = frame.columns
    is_numeric = [dtype.is_numeric() or dtype == polars.Boolean for dtype in frame.dtypes]
    non_numeric = [position for position, numeric in enumerate(is_numeric) if not numeric]
    numbers = frame.drop([names[position] for position in non_numeric]) if non_numeric else frame

    def read_rows(rows: slice) -> Any:
        block = numbers[rows].to_numpy()
        return block if block.dtype.kind in NUMERIC_KINDS else block.astype(np.float64)

    snapshot = _build_snapshot(
        frame.shape, read_rows, lambda i: frame.to_series(i).clone(), non_numeric
    )
    return replace(snapshot, names=tuple(names))


def _snapshot_sparse_matrix(matrix: Any) -> TableSnapshot:
    size, width = matrix.shape
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    if matrix.nnz <= _MAX_FULL_COPY_CELLS:
        return TableSnapshot(size, width, np.arange(size), matrix.astype(np.float32))
    rows = sample_indices(_compute_sample_size(size, matrix.nnz // size + 1), size)
    step = max(1, size * _BLOCK_CELLS // matrix.nnz)
    hashes = [hash_rows(matrix[start : start + step]) for start in range(0, size, step)]
    return TableSnapshot(size, width, rows, matrix[rows].astype(np.float32), np.concatenate(hashes))


def _compute_sample_size(size: int, width: int) -> int:
    if size * width <= _MAX_FULL_COPY_CELLS:
        return size
    return min(
        size, max(_SAMPLED_CELLS // width, min(_WIDE_TABLE_ROWS, _WIDE_TABLE_CELLS // width), 1)
    )


def _build_snapshot(
    shape: tuple[int, int],
    read_rows: Callable[[slice], Any],
    copy_column: Callable[[int], Any],
    non_numeric: Sequence[int],
) -> TableSnapshot:
    """Build the snapshot of a table with the dimensions `shape`.

    `read_rows` returns the numeric columns of a row slice, and `non_numeric` lists the indices of
    the remaining columns.
    """
    size, width = shape
    numeric = np.delete(np.arange(width), non_numeric) if non_numeric else np.arange(width)

    def read_padded_rows(rows: slice) -> Any:
        if not non_numeric:
            return read_rows(rows)
        block = np.zeros((len(range(size)[rows]), width), np.float32, order="F")
        if len(numeric):
            block[:, numeric] = read_rows(rows)
        return block

    rows = sample_indices(_compute_sample_size(size, width), size)
    if len(rows) == size:
        values, hashes = read_padded_rows(slice(None)).astype(np.float32), None
    else:
        values, hashes = _sample_and_hash_rows(size, width, read_padded_rows, rows)
    max_exact = min(
        _MAX_EXACT_COLUMNS, max(_MAX_LARGE_NUMBER_COLUMNS, _MAX_FULL_COPY_CELLS // size)
    )
    exact = {
        position: copy_column(position)
        for position in [*non_numeric[:max_exact], *_find_large_number_columns(values)]
    }
    return TableSnapshot(
        size, width, rows, values, hashes, exact, frozenset(non_numeric[max_exact:])
    )


def _sample_and_hash_rows(
    size: int, width: int, read_rows: Callable[[slice], Any], rows: NDArray[np.intp]
) -> tuple[NDArray[np.float32], NDArray[np.uint64]]:
    values, hashes = np.empty((len(rows), width), np.float32), np.empty(size, np.uint64)
    step = max(64, _BLOCK_CELLS // width)
    for start in range(0, size, step):
        block = read_rows(slice(start, start + step))
        hashes[start : start + step] = hash_rows(block)
        first, end = np.searchsorted(rows, [start, start + step])
        values[first:end] = block[rows[first:end] - start]
    return values, hashes


def _find_large_number_columns(values: NDArray[np.float32]) -> list[int]:
    """Return the columns too large for float32 precision, such as IDs and timestamps.

    If many columns are that large, they are assumed to be measurements and none is returned.
    """
    indices = np.flatnonzero((values[:_INSPECTED_ROWS] >= _FLOAT32_INTEGER_LIMIT).any(axis=0))
    return indices.tolist() if len(indices) <= _MAX_LARGE_NUMBER_COLUMNS else []


def convert_exact_column(column: Any) -> NDArray[Any]:
    """Convert `column`, an `exact_columns` entry in its library's type, to a 1-D array."""
    cells = np.asarray(
        column.to_numpy() if _is_library_instance(column, "polars", "Series") else column
    )
    return cells if cells.ndim == 1 else np.array([str(cell) for cell in cells], object)
