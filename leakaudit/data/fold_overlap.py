"""Overlap between held-out rows and training rows across all folds of a study."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from leakaudit.data.column_parsing import Codes, Mask
from leakaudit.data.study import Fold

_MAX_STORED_INDICES = 20_000_000
_MAX_MASK_CELLS = 400_000_000


class FoldCollection:
    """The folds of a study, each stored as the indices of its non-training rows.

    This is compact, because the more folds there are, the fewer rows each one excludes.
    """

    def __init__(self, folds: Iterable[Fold], size: int) -> None:
        self.size = size
        self.held_out: Mask = np.zeros(size, bool)
        """The mask of rows that are held out in at least one fold."""
        self.training: Mask = np.zeros(size, bool)
        self.is_truncated = False
        self._folds: list[tuple[NDArray[np.intp], NDArray[np.intp]]] = []
        index_count = 0
        for training, held_out in folds:
            if index_count > _MAX_STORED_INDICES or len(self) * size > _MAX_MASK_CELLS:
                self.is_truncated = True
                break
            held_out_rows, non_training = np.flatnonzero(held_out), np.flatnonzero(~training)
            if len(held_out_rows) and len(non_training) < size:
                self._folds.append(
                    (
                        non_training if len(held_out_rows) == len(non_training) else held_out_rows,
                        non_training,
                    )
                )
                self.held_out[held_out_rows] = True
                self.training |= training
                index_count += len(non_training)

    def __len__(self) -> int:
        return len(self._folds)

    def __iter__(self) -> Iterator[Fold]:
        for held_out_rows, non_training in self._folds:
            fold = Fold(np.ones(self.size, bool), np.zeros(self.size, bool))
            fold.training[non_training] = False
            fold.held_out[held_out_rows] = True
            yield fold

    def find_overlapping_rows(self, codes: Codes) -> Mask:
        """Return the mask of held-out rows that share a code with a training row of their fold."""
        overlapping = np.zeros(self.size, bool)
        shifted = codes + 1
        totals = np.bincount(shifted)
        totals[0] = 0
        if totals.max() < 2:
            return overlapping
        for held_out_rows, non_training in self._folds:
            excluded_counts = np.bincount(shifted[non_training], minlength=len(totals))
            overlapping[
                held_out_rows[
                    totals[shifted[held_out_rows]] > excluded_counts[shifted[held_out_rows]]
                ]
            ] = True
        return overlapping

    def find_separated_pairs(self, rows: NDArray[np.intp], others: NDArray[np.intp]) -> Mask:
        """Return a mask of whether any fold holds out `rows[i]` and trains on `others[i, j]`."""
        is_separated = np.zeros(others.shape, bool)
        for training, held_out in self:
            selected = np.flatnonzero(held_out[rows])
            is_separated[selected] |= training[others[selected]]
        return is_separated

    def format_row_fraction(self, overlapping: Mask) -> str:
        return f"{overlapping.sum():,} of {self.held_out.sum():,} held-out rows"
