"""Detection of training rows that are later than held-out rows of the same series."""

import numpy as np

from leakaudit.data.check_context import CheckContext
from leakaudit.data.column_parsing import Codes, FloatArray, Mask, parse_time_order
from leakaudit.data.fold_overlap import FoldCollection
from leakaudit.records import Measurement
from leakaudit.records.masks import convert_mask_to_bitset


def check_time_order(
    context: CheckContext, person_grouping: tuple[str, Codes] | None
) -> tuple[list[Measurement], bool]:
    """Return the time-order violations, and whether the times were parsed and are in order."""
    name, splits = context.target.time, context.splits
    if name is None or (column := context.get_declared_column(name, "time", 4)) is None:
        return [], False
    times = parse_time_order(column[0])
    if times is None or np.isnan(times[splits.held_out]).all():
        text = f"The declared time column `{name}` holds no numbers, nor dates that read one way"
        context.record_limitation(4, f"{text}, such as 2024-01-31", is_gap=True)
        return [], False
    missing_count = np.count_nonzero(np.isnan(times) & (splits.training | splits.held_out))
    if missing_count:
        context.record_limitation(
            4, f"The order in time was checked without {missing_count:,} rows"
        )
    affected = _find_rows_preceding_training(
        splits, times, person_grouping[1] if person_grouping else np.zeros(splits.size, np.intp)
    )
    if not affected.any():
        return [], True
    detail = f"{splits.format_row_fraction(affected)} have an earlier `{name}` than a training row"
    assumption = None
    if person_grouping:
        detail += f" with the same {person_grouping[0]}"
    else:
        assumption = "all rows form one series, as no column says whose they are"
    subject, rows = f"`{name}`", convert_mask_to_bitset(affected)
    return [Measurement("later-training", subject, detail, rows, None, True, assumption)], False


def _find_rows_preceding_training(splits: FoldCollection, times: FloatArray, series: Codes) -> Mask:
    affected = np.zeros(splits.size, bool)
    valid_rows = np.flatnonzero((series >= 0) & ~np.isnan(times))
    if not len(valid_rows):
        return affected
    order = valid_rows[np.argsort(series[valid_rows], kind="stable")]
    is_first = np.diff(series[order], prepend=-1) > 0
    starts, series_indices, ordered = (
        np.flatnonzero(is_first),
        np.cumsum(is_first) - 1,
        times[order],
    )
    for training, held_out in splits:
        latest = np.maximum.reduceat(np.where(training[order], ordered, -np.inf), starts)
        held_out_rows = np.flatnonzero(held_out[order])
        affected[
            order[held_out_rows[ordered[held_out_rows] < latest[series_indices[held_out_rows]]]]
        ] = True
    return affected
