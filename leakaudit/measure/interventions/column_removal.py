"""Remove predictor columns from the input table of a model."""

from typing import Any

import numpy as np

from leakaudit.runtime.tracking.abstraction import get_tag_lineage, infer_column_names
from leakaudit.runtime.tracking.column_sources import get_column_ancestors
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter
from leakaudit.runtime.tracking.table_types import get_table_kind, get_table_shape
from leakaudit.runtime.tracking.wrapper_registry import iter_nested_objects


def get_column_names(state: ShadowInterpreter, table: Any) -> list[Any]:
    if hasattr(table, "columns"):
        return list(table.columns)
    shape = get_table_shape(table) or ()
    return (
        infer_column_names(state, get_tag_lineage(state.side_table.get_tag(table)), shape[1])
        if len(shape) == 2
        else []
    )


def find_derived_columns(
    state: ShadowInterpreter, names: list[Any], leaking: frozenset[str]
) -> tuple[frozenset[str], bool]:
    """Return the `names` that equal, encode or rename a column in `leaking`.

    The second result is whether every column in `leaking` was matched.
    """
    matches = {
        name: leaking & get_column_ancestors(state.snapshots.column_sources, [name])
        for name in names
    }
    derived = frozenset(name for name, ancestors in matches.items() if ancestors)
    return derived, leaking == frozenset().union(*matches.values())


def remove_columns(model: Any, table: Any, names: list[Any], removed: frozenset[str]) -> Any:
    """Return `table` without the `removed` columns.

    If `model` selects columns itself, they are set to a constant instead.
    """
    is_removed = np.array([name in removed for name in names])
    retained = np.flatnonzero(~is_removed)
    if not any(
        hasattr(type(component), "named_transformers_") for component in iter_nested_objects(model)
    ):
        return table.iloc[:, retained] if get_table_kind(table) == "pandas" else table[:, retained]
    if get_table_kind(table) != "pandas":
        return np.where(is_removed, 0, table)
    is_number = {name: table[name].dtype.kind in "biuf" for name in removed.intersection(names)}
    return table.assign(**{name: 0 if is_numeric else "" for name, is_numeric in is_number.items()})
