"""Conversion of a column of any dtype to integer codes, numbers or timestamps."""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from leakaudit.data.row_hashes import sample_indices

Codes = NDArray[np.intp]
"""Zero-based integer codes that are equal for equal values; -1 marks a missing value."""
Mask = NDArray[np.bool_]
FloatArray = NDArray[np.float64]

_SAMPLE_SIZE = 2000
_NUMBER_KINDS = ("integer", "floating", "mixed-integer-float", "boolean", "decimal", "empty")
_ISO_DATE = re.compile(r"\s*\d{4}([-/])\d\d?(\1\d\d?([T ].*)?)?\s*$")
_YEAR_LAST_FORMATS = ("%d %m %Y", "%m %d %Y", "%d %b %Y", "%b %d %Y", "%d %B %Y", "%B %d %Y")
_TIME_FORMATS = ("", " %H:%M", " %H:%M:%S")


class FactorizedColumn(NamedTuple):
    codes: Codes
    levels: NDArray[Any]


def factorize_column(cells: NDArray[Any]) -> FactorizedColumn:
    """Encode `cells` as integer codes, with levels in order of first occurrence."""
    if cells.dtype.kind in "US":
        cells = cells.astype(str).astype(object)
    try:
        codes, levels = pd.factorize(cells.astype(np.float32) if cells.dtype == "f2" else cells)
    except TypeError:  # lists and dicts cannot be hashed
        codes, levels = pd.factorize(np.array([str(cell) for cell in cells], object))
    return FactorizedColumn(np.asarray(codes, np.intp), np.asarray(levels))


def sort_levels(column: FactorizedColumn) -> FactorizedColumn:
    """Return `column` with sorted levels: numerically if all are numbers, else as text."""
    numbers = convert_to_floats(column.levels)
    keys = [str(level) for level in column.levels] if numbers is None else numbers.tolist()
    order = np.array(sorted(range(len(keys)), key=keys.__getitem__), np.intp)
    return FactorizedColumn(remap_codes(column.codes, np.argsort(order)), column.levels[order])


def remap_codes(codes: Codes, new_codes: NDArray[Any]) -> Codes:
    """Replace each code with its entry in `new_codes`, preserving the missing code -1."""
    return np.asarray(np.append(new_codes, -1)[codes], np.intp)


def count_levels(codes: Codes) -> int:
    return int(np.count_nonzero(np.bincount(codes + 1)[1:]))


def find_first_occurrences(codes: Codes) -> NDArray[np.intp]:
    """Return the index of the first row with each non-missing code in `codes`."""
    return np.flatnonzero(~pd.Series(codes).duplicated().to_numpy() & (codes >= 0))


def convert_to_floats(cells: NDArray[Any]) -> FloatArray | None:
    """Return `cells` as float64, or None if any is non-numeric. Strings are not parsed."""
    if cells.dtype.kind in "biuf":
        return cells.astype(np.float64)
    if cells.dtype.kind != "O" or pd.api.types.infer_dtype(cells) not in _NUMBER_KINDS:
        return None
    return np.where(pd.isna(cells), np.nan, cells).astype(np.float64)


def is_integer_valued(numbers: NDArray[Any]) -> bool:
    return bool(((numbers == np.round(numbers)) | np.isnan(numbers)).all())


def sample_cells(cells: NDArray[Any]) -> NDArray[Any]:
    """Return up to `_SAMPLE_SIZE` of `cells`, which suffices to infer the column type."""
    return np.asarray(cells[sample_indices(_SAMPLE_SIZE, len(cells))])


def is_date_column(levels: NDArray[Any]) -> bool:
    if levels.dtype.kind in "mM":
        return True
    return len(levels) > 0 and all(_ISO_DATE.match(str(level)) for level in sample_cells(levels))


def parse_time_order(cells: NDArray[Any]) -> FloatArray | None:
    """Return floats that sort chronologically, or None unless `cells` are numbers or dates."""
    if (numbers := convert_to_floats(cells)) is not None:
        return numbers
    codes, levels = factorize_column(cells)
    series = pd.Series(levels).infer_objects()
    if series.dtype.kind not in "mM":
        text = series.astype(str).str.strip()
        try:
            if is_date_column(levels):
                series = pd.to_datetime(text.str.replace("/", "-"), utc=True, format="ISO8601")
            elif (series := _parse_year_last_dates(text)) is None:
                return np.asarray(np.append(pd.to_numeric(text), np.nan)[codes], np.float64)
        except ValueError, OverflowError:
            return None
    return np.asarray(np.append(series.rank(method="dense"), np.nan)[codes], np.float64)


def _parse_year_last_dates(text: Any) -> Any:
    """Parse the strings in `text` as dates that end with the year.

    Return None if no format matches, or if the day-first and month-first formats both match and
    order the dates differently.
    """
    normalized, interpretations = text.str.replace(r"[-/.,\s]+", " ", regex=True), []
    for date_format, time_format in product(_YEAR_LAST_FORMATS, _TIME_FORMATS):
        with suppress(ValueError):
            interpretations.append(pd.to_datetime(normalized, format=date_format + time_format))
    is_unambiguous = bool(interpretations) and all(
        dates.rank().equals(interpretations[0].rank()) for dates in interpretations
    )
    return interpretations[0] if is_unambiguous else None


def format_name_list(names: Iterable[str], max_count: int = 3) -> str:
    """Format up to `max_count` of `names` as in "`a`, `b`, `c` and 2 more"."""
    quoted = [f"`{name}`" for name in names]
    if len(quoted) > max_count:
        quoted[max_count:] = [f"{len(quoted) - max_count:,} more"]
    return " and ".join(filter(None, [", ".join(quoted[:-1]), *quoted[-1:]]))
