"""Map encoded and renamed columns to their source columns."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

from leakaudit.records import AnalysisRecords, Predictor
from leakaudit.runtime.tracking.table_types import get_table_kind

ColumnSources = dict[str, set[str]]
"""For each new column name, the names of the columns that it replaced."""

RENAMING_METHODS = frozenset(["rename", "add_prefix", "add_suffix", "set_axis"])


def _get_column_names(table: Any) -> list[Any]:
    """Return the column names of a frame, or the name of a series."""
    return list(table.columns) if hasattr(table, "columns") else [getattr(table, "name", None)]


def record_renamed_columns(
    sources: ColumnSources, masks: dict[str, str], before: Any, after: Any
) -> None:
    """Add to `sources` the columns of `after` that rename those of `before`, by position.

    `masks` holds replacements for names that contain a cell value, and a new name inherits the
    entry of the old one.
    """
    old_names, new_names = _get_column_names(before), _get_column_names(after)
    if len(old_names) == len(new_names):
        for old, new in zip(old_names, new_names, strict=True):
            if isinstance(old, str) and isinstance(new, str) and old != new:
                sources.setdefault(new, set()).add(old)
                if old in masks:
                    masks[new] = masks[old]


def record_encoded_columns(sources: ColumnSources, before: Any, after: Any) -> None:
    """Match each new column of `after` with the longest replaced name that it starts with.

    If a single column was replaced, it is the source whatever the prefix. Otherwise a name with a
    custom prefix is matched by the category that it ends with.
    """
    if not hasattr(after, "columns"):
        return
    old_names, new_names = (
        {name for name in _get_column_names(table) if isinstance(name, str)}
        for table in (before, after)
    )
    replaced = old_names - new_names
    get_categories = cache(partial(_get_categories, before, replaced))
    for name in new_names - old_names:
        # A ColumnTransformer puts `transformer__` before each name.
        name_variants = name, name.partition("__")[2]
        prefixes = (text[:end] for text in name_variants for end in range(1, len(text) + 1))
        matches = replaced if len(replaced) == 1 else replaced.intersection(prefixes)
        if matches:
            sources.setdefault(name, set()).add(max(sorted(matches), key=len))
        elif by_category := {old for old, each in get_categories().items() if name.endswith(each)}:
            sources.setdefault(name, set()).update(by_category)


def _get_categories(table: Any, names: set[str]) -> dict[str, tuple[str, ...]]:
    """Return the distinct values of each text or categorical column of `table` in `names`."""
    if get_table_kind(table) != "pandas" or not names:
        return {}
    columns = table.select_dtypes(["object", "string", "category"]).items()
    return {name: tuple(set(map(str, values)) - {""}) for name, values in columns if name in names}


def get_column_ancestors(sources: Mapping[str, set[str]], names: Iterable[str]) -> set[str]:
    """Return `names` and their transitive source columns in `sources`."""
    ancestors = set(names)
    pending = list(ancestors)
    while pending:
        new = sources.get(pending.pop(), set()) - ancestors
        ancestors |= new
        pending += new
    return ancestors


def add_column_sources(
    records: AnalysisRecords, sources: Mapping[str, set[str]]
) -> AnalysisRecords:
    """Return `records` with the ancestor columns of each predictor added to that predictor."""

    def add_ancestors(predictor: Predictor) -> Predictor:
        names = (predictor.name, *predictor.source_columns)
        if sources.keys().isdisjoint(names):
            return predictor
        return predictor._replace(
            source_columns=tuple(sorted(get_column_ancestors(sources, names)))
        )

    steps = {
        number: replace(step, predictors=tuple(map(add_ancestors, step.predictors)))
        for number, step in records.steps.items()
        if sources and step.predictors
    }
    return replace(records, steps={**records.steps, **steps})
