"""Position-independent 64-bit row hashes. This module imports only numpy."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

_BLOCK_CELLS = 1 << 16
"""The number of cells per block, small enough to stay in the CPU cache between passes."""


def hash_rows(values: Any) -> NDArray[np.uint64]:
    """Return a hash of each row of the dense or CSR `values`, compared as float32.

    A row of zeros hashes to 0. The sum uses integers, because a floating-point sum would depend on
    the memory layout.
    """
    keys = _generate_column_keys(values.shape[1])
    if not isinstance(values, np.ndarray):
        terms = _compute_canonical_bits(values.data) * keys[values.indices]
        totals = np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms)])
        return np.asarray(np.diff(totals[values.indptr]), np.uint64)
    hashes = np.empty(len(values), np.uint64)
    step = max(16, _BLOCK_CELLS // len(keys))
    for start in range(0, len(values), step):
        rows = slice(start, start + step)
        np.einsum("ij,j->i", _compute_canonical_bits(values[rows]), keys, out=hashes[rows])
    return hashes


def extend_row_hashes(hashes: NDArray[np.uint64], codes: NDArray[np.intp]) -> NDArray[np.uint64]:
    """Return `hashes` combined with the additional column `codes`, where -1 means missing."""
    return _mix_bits(hashes) + _mix_bits(_mix_bits((codes + 1).astype(np.uint64)))


def sample_indices(count: int, size: int) -> NDArray[np.intp]:
    """Return one pseudorandom index from each of `count` equal intervals of `range(size)`.

    A fixed stride could align with the period of the replicates or classes.
    """
    if count >= size:
        return np.arange(size)
    edges = np.arange(count + 1) * size // count
    offsets = (_mix_bits(np.arange(count, dtype=np.uint64)) >> np.uint64(33)).astype(np.intp)
    return np.asarray(edges[:-1] + offsets % np.diff(edges), np.intp)


def _compute_canonical_bits(values: NDArray[Any]) -> NDArray[np.uint32]:
    cells = values.astype(np.float32)
    cells += np.float32(0)  # -0.0 becomes 0.0
    if cells.size and np.isnan(cells.min()):
        np.copyto(cells, np.float32("nan"), where=np.isnan(cells))
    bits = cells.view(np.uint32)
    bits ^= bits >> np.uint32(19)  # else rows of ±1 differ in high bits alone, and collide
    return bits


@lru_cache(maxsize=8)
def _generate_column_keys(width: int) -> NDArray[np.uint64]:
    return _mix_bits(np.arange(1, width + 1, dtype=np.uint64)) | np.uint64(1)


def _mix_bits(numbers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Apply the SplitMix64 finalizer to `numbers`. It maps 0 to 0."""
    mixed = numbers * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(mixed ^ (mixed >> np.uint64(31)), np.uint64)
