"""Track pandas rows by their index labels and through merges."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from leakaudit.runtime.tracking.axes import IndexArray, TrackedAxis

_LEFT_POSITION_COLUMN, _RIGHT_POSITION_COLUMN = "<left row>", "<right row>"


def align_axis_by_labels(axis: TrackedAxis, before: Any, after: Any) -> TrackedAxis | None:
    """Return the rows of `axis`, labelled `before`, that have the labels `after`.

    Return None if `before` has duplicates or no label matches.
    """
    if before is after or before.equals(after):
        return axis
    if not before.is_unique or before.nlevels != after.nlevels:
        return None
    positions = before.get_indexer(after)
    return axis.take_rows(positions) if not len(after) or (positions >= 0).any() else None


def compute_merge_positions(
    method: str, left: Any, right: Any, args: Sequence[Any], keywords: Mapping[str, Any]
) -> tuple[IndexArray, IndexArray]:
    """Return the position in `left` and in `right` of each row of their merge.

    The merge is repeated on only the key columns and a position column.
    """
    key_options = [keywords.get(key) for key in ("on", "left_on", "right_on")]
    keys = {
        k
        for each in key_options
        for k in (each if isinstance(each, (list, tuple)) else [each])
        if isinstance(k, str)
    }
    if right.ndim == 1:
        right = right.to_frame()

    def add_position_column(table: Any, name: str) -> Any:
        if keys and not args:
            table = table[[column for column in table.columns if column in keys]]
        return table.assign(**{name: np.arange(len(table))})

    merged = getattr(add_position_column(left, _LEFT_POSITION_COLUMN), method)(
        add_position_column(right, _RIGHT_POSITION_COLUMN), *args, **keywords
    )
    left_positions, right_positions = (
        merged[name].fillna(-1).to_numpy(dtype=np.intp)
        for name in (_LEFT_POSITION_COLUMN, _RIGHT_POSITION_COLUMN)
    )
    return left_positions, right_positions
