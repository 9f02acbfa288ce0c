"""Construction of a `Study` from a sample sheet, or from a training and a test table."""

import re
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from leakaudit.data.column_parsing import factorize_column
from leakaudit.data.identifiers import MISSING_VALUE_TOKENS, has_identifier_name, is_text_identifier
from leakaudit.data.snapshot import create_snapshot
from leakaudit.data.split_labels import build_folds
from leakaudit.data.study import Fold, Study
from leakaudit.data.table_reader import ROW_NAMES_COLUMN, SheetError, read_table
from leakaudit.records import Target

__all__ = ["SheetError", "read_study"]

_SPREADSHEET_ERRORS = {"#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"}

_SINGLE_COLUMN_HINT = ": it reads as one column, so save it with commas, semicolons or tabs"


def read_study(
    paths: Sequence[str], *, split: str | None, outcome: str | None, target: Target
) -> Study:
    """Read the tables at `paths` into a `Study`, omitting empty rows.

    Row order is preserved, with the rows of the first table first.
    """
    if len(paths) != (2 if split is None else 1):
        raise SheetError("give one table with --split COLUMN, or a training table and a test table")
    required = [name for name in (split, target.group, target.time, target.batch) if name]

    def is_text_column(name: str) -> bool:
        is_other = name in (outcome, target.time) or not has_identifier_name(name)
        return name in (split, target.group, target.batch, ROW_NAMES_COLUMN) or not is_other

    # A test table may come without its outcomes.
    expected = [[*required, outcome] if outcome else required, required]
    tables = [
        _read_validated_table(Path(path), expected[index], is_text_column)
        for index, path in enumerate(paths)
    ]
    table = _concatenate_tables(tables, paths, outcome)
    if split is None:
        is_held_out = np.arange(len(table)) >= len(tables[0])
        folds = [Fold(~is_held_out, is_held_out)]
    else:
        folds = build_folds(_parse_cells(table[split], is_text=True), split)
    is_assigned = np.logical_or.reduce([side for fold in folds for side in fold])
    # A row in no fold, such as totals or units, retains its index but its values become NaN.
    source_rows = np.where(is_assigned, np.cumsum(is_assigned) - 1, -1)
    cells = {
        name: np.append(_parse_cells(column, is_text_column(name)), np.nan)[source_rows]
        for name, column in table[is_assigned].items()
    }
    return _build_study(cells, folds, split, outcome, target)


def _build_study(
    cells: dict[str, NDArray[Any]],
    folds: list[Fold],
    split: str | None,
    outcome: str | None,
    target: Target,
) -> Study:
    for name in filter(None, (outcome, target.batch)):
        cells[name] = _unify_label_case(cells[name])
    columns, features = {}, {}
    for name, column in cells.items():
        if name in (target.group, target.time, target.batch):
            columns[name] = column
        elif name in (split, outcome, ROW_NAMES_COLUMN):
            continue
        elif has_identifier_name(name) or is_text_identifier(column):
            columns[name] = column
        elif not pd.isna(column).all():
            features[name] = column
    outcomes = cells[outcome] if outcome else None
    snapshot = create_snapshot(pd.DataFrame(features))
    return Study(
        len(folds[0].training), folds, snapshot, outcomes, columns, cells.get(ROW_NAMES_COLUMN)
    )


def _read_validated_table(path: Path, expected: list[str], is_text: Callable[[str], bool]) -> Any:
    table = read_table(path, expected, is_text)
    for name in expected:
        if name not in table.columns:
            hint = _suggest_column_name(name, table.columns) or (
                _SINGLE_COLUMN_HINT if table.shape[1] == 1 else ""
            )
            raise SheetError(f"{path.name} has no column `{name}`{hint}")
    is_empty = table.isna().all(axis=1)
    if is_empty.all():
        raise SheetError(f"{path.name} has no rows")
    return table[~is_empty]


def _suggest_column_name(name: str, columns: Sequence[str]) -> str:
    """Return a "did you mean" hint if one of `columns` resembles `name`, else "".

    No other column is listed, because in a file without a header they are data values.
    """
    digits = re.findall(r"\d", name)
    by_casefold = {c.casefold(): c for c in columns if re.findall(r"\d", c) == digits}
    matches = get_close_matches(name.casefold(), by_casefold, n=1, cutoff=0.8)
    return f": did you mean `{by_casefold[matches[0]]}`?" if matches else ""


def _concatenate_tables(tables: list[Any], paths: Sequence[str], outcome: str | None) -> Any:
    first, last = tables[0], tables[-1]
    shared = [name for name in first.columns if name in last.columns or name == outcome]
    if not last.columns.isin(first.columns).any():
        names = " and ".join(Path(path).name for path in paths)
        raise SheetError(f"{names} have no column in common")
    return pd.concat(tables, ignore_index=True)[shared]


def _parse_cells(column: Any, is_text: bool) -> NDArray[Any]:
    """Return `column` as floats if every value is numeric, otherwise as stripped text.

    If `is_text` is true, leading zeros are significant: `007` differs from 7.
    """
    if column.dtype.kind in "biuf" and not is_text:
        return np.asarray(column.to_numpy(np.float64, na_value=np.nan))
    codes, levels = factorize_column(column.to_numpy(object))
    texts = pd.Series([str(level).strip() for level in levels], dtype=object)
    texts = texts.where(~texts.isin(MISSING_VALUE_TOKENS | _SPREADSHEET_ERRORS), None)
    present = texts.dropna()
    if is_text:
        # An integer column with missing values is written as 7.0 and 8.0.
        texts = texts.str.replace(r"^(\d+)[.,]0$", r"\1", regex=True)
        is_number = texts.dropna().str.fullmatch(r"0|-?[1-9]\d{0,14}").all()
        numbers = pd.to_numeric(texts) if is_number else None
    else:
        numbers = pd.to_numeric(texts.str.replace(",", "."), errors="coerce")
        numbers = numbers if numbers.count() == len(present) else None
    if numbers is None:
        return np.asarray(np.append(texts.to_numpy(object), np.nan)[codes])
    return np.asarray(np.append(numbers.to_numpy(np.float64), np.nan)[codes])


def _unify_label_case(cells: NDArray[Any]) -> NDArray[Any]:
    """Replace labels in `cells` that differ only in case with the first such label."""
    if cells.dtype != object:
        return cells
    codes, levels = factorize_column(cells)
    first: dict[str, str] = {}
    canonical = [first.setdefault(level.casefold(), level) for level in levels]
    return np.asarray(np.array([*canonical, None], object)[codes])
