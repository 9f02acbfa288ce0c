"""Reads a CSV, TSV, Parquet or Excel table, tolerating common export variations."""

import csv
import gzip
import re
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

ROW_NAMES_COLUMN = ""
"""The name of the column in which R and pandas write row names."""

_EXCEL_ENGINES = {".xlsx": "openpyxl", ".xlsm": "openpyxl", ".xls": "xlrd", ".ods": "odfpy"}
_PARQUET_SUFFIXES = (".parquet", ".pq")
_SEPARATORS = "\t;,|"
_PREVIEW_ROWS = 30
_UNNAMED_COLUMN = re.compile(r"Unnamed: \d+|\.\.\.1|__index_level_0__")
_FIELD_COUNT_ERROR = re.compile(r"Expected (\d+) fields in line (\d+), saw (\d+)")


class SheetError(Exception):
    """An unusable table. The message is one line and contains no path or identifier."""


def read_table(path: Path, expected: Collection[str], is_text: Callable[[str], bool]) -> Any:
    """Read the table at `path`, using the `expected` column names to validate its header.

    Columns for which `is_text` returns True are not converted to numbers.
    """
    suffix = path.suffix.lower()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if suffix in _PARQUET_SUFFIXES:
                return _read_parquet(path)
            return (
                _read_workbook(path, expected)
                if suffix in _EXCEL_ENGINES
                else _read_delimited_text(path, expected, is_text)
            )
    except ImportError as error:
        package = _EXCEL_ENGINES.get(suffix, "pyarrow")
        raise SheetError(f"reading {path.name} needs `pip install {package}`") from error
    except UnicodeError as error:
        raise SheetError(f"{path.name} is not UTF-8 text: save it as CSV UTF-8") from error
    except (
        OSError,
        ValueError,
        KeyError,
        EOFError,
        csv.Error,
        zipfile.BadZipFile,
        zlib.error,
    ) as e:
        raise SheetError(f"cannot read {path.name}: {_describe_read_error(e)}") from e


def _describe_read_error(error: Exception) -> str:
    """Describe `error` without its original message, which may contain a path or cell value."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    if match := _FIELD_COUNT_ERROR.search(str(error)):
        return f"line {match[2]} has {match[3]} cells, and the header {match[1]}"
    if "EOF inside string" in str(error):
        return "a quotation mark is never closed"
    return "it is damaged, or not the kind of file that its name says"


def _read_parquet(path: Path) -> Any:
    table = pd.read_parquet(path)
    if any(table.index.names) or not isinstance(table.index, pd.RangeIndex):
        table = table.rename_axis([name or "...1" for name in table.index.names])
        table = table.reset_index(drop=table.index.names[0] in table.columns)
    return table.set_axis(_normalize_column_names(path, list(table.columns), ()), axis=1)


def _read_workbook(path: Path, expected: Collection[str]) -> Any:
    """Read the first worksheet that has the `expected` columns, or else the first worksheet."""
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object).values()
    grids = [grid.dropna(how="all") for grid in sheets]
    heads = [grid.head(_PREVIEW_ROWS).to_numpy(na_value="").astype(str).tolist() for grid in grids]
    has_columns = [bool(head) and set(expected) <= set(map(str.strip, head[0])) for head in heads]
    sheet_index = has_columns.index(True) if any(has_columns) else 0
    _check_header(path, heads[sheet_index], expected)
    return (
        grids[sheet_index]
        .iloc[1:]
        .set_axis(_normalize_column_names(path, heads[sheet_index][0], expected), axis=1)
    )


def _read_delimited_text(
    path: Path, expected: Collection[str], is_text: Callable[[str], bool]
) -> Any:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig") as file:
        lines = list(islice(file, 10 * _PREVIEW_ROWS))
        file.seek(0)
        skipped = next((i for i, line in enumerate(lines) if _is_content_line(line)), len(lines))
        separator = max(_SEPARATORS, key=lambda each: _score_separator(lines[skipped:], each))
        head = _parse_preview_rows(lines[skipped:], separator)
        _check_header(path, head, expected)
        # R's write.table gives the row names no cell in the header.
        has_row_names = all(len(row) == len(head[0]) + 1 and row[-1] for row in head[1:])
        names = _normalize_column_names(path, [""] * has_row_names + head[0], expected)
        has_last_separator = all(len(row) > len(names) and not row[-1] for row in head[1:])
        return pd.read_csv(
            file,
            sep=separator,
            decimal="," if separator == ";" else ".",
            skiprows=skipped + 1,
            header=None,
            names=names,
            index_col=False if has_last_separator else None,
            dtype={name: object for name in names if is_text(name)},
            skipinitialspace=True,
            low_memory=False,
        )


def _is_content_line(line: str) -> bool:
    """Return whether `line` is neither blank nor an Excel directive such as `sep=;`."""
    return bool(line.strip(_SEPARATORS + ' "\n')) and not re.fullmatch(r'"?sep=."?\s*', line)


def _parse_preview_rows(lines: list[str], separator: str) -> list[list[str]]:
    rows = csv.reader(lines[:_PREVIEW_ROWS], delimiter=separator, skipinitialspace=True)
    return [row for row in rows if any(map(str.strip, row))]


def _score_separator(lines: list[str], separator: str) -> tuple[bool, int]:
    """Return whether `separator` also splits the header, and the most common field count.

    A decimal comma splits the data rows but not the header.
    """
    try:
        widths = [len(row) for row in _parse_preview_rows(lines, separator)] or [0]
    except csv.Error:  # a wrong separator can exceed the field size limit
        return False, 0
    modal_width = Counter(widths).most_common(1)[0][0]
    return modal_width > 1 and widths[0] > 1 and widths[0] >= modal_width - 1, modal_width


def _check_header(path: Path, head: list[list[str]], expected: Collection[str]) -> None:
    if len(head) < 2:
        raise SheetError(f"{path.name} has no rows")
    if any("\0" in cell for cell in head[0]):
        raise UnicodeError
    nonempty = [[cell.strip() for cell in row if cell.strip()] for row in head]
    if set(expected) & set(nonempty[0]):
        return
    is_header_later = any(set(expected) & set(row) for row in nonempty[1:])
    max_width = max(map(len, nonempty))
    is_single_cell = (
        len(nonempty[0]) == 1 and max_width > 1 and not (max_width == 2 and not head[0][0].strip())
    )
    if (
        is_single_cell
        or len(nonempty[0]) < max_width / 2
        or (is_header_later and len(nonempty[0]) < max_width)
    ):
        raise SheetError(
            f"{path.name} has a title or a note above its header: "
            "delete it, so that the names of the columns come first"
        )


def _normalize_column_names(
    path: Path, header: Sequence[object], expected: Collection[str]
) -> list[str]:
    names = [" ".join(str(cell).split()) for cell in header]
    names = ["" if _UNNAMED_COLUMN.fullmatch(name) else name for name in names]
    counts = Counter(names)
    for name in expected:
        if counts[name] > 1:
            raise SheetError(f"{path.name} has {counts[name]} columns called `{name}`")
    occurrences: Counter[str] = Counter()
    for position, name in enumerate(names):
        occurrences[name] += 1
        if not name:
            names[position] = f"column {position}" if position else ROW_NAMES_COLUMN
        elif occurrences[name] > 1:
            names[position] = f"{name} ({occurrences[name]})"
    return names
