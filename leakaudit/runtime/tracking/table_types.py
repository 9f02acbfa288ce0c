"""Classify concrete tables by type without importing libraries that the user has not imported."""

import sys
import weakref
from typing import Any, Literal

import numpy as np

TableKind = Literal["numpy", "pandas", "index", "sparse", "polars", "list"]
_kind_cache: dict[int, TableKind | None] = {}
"""Maps the `id` of each class to its kind, so that the class can be garbage-collected."""


def _classify_table_type(cls: type) -> TableKind | None:
    table_types: tuple[tuple[str, str, TableKind], ...] = (
        ("numpy", "ndarray", "numpy"),
        ("pandas", "DataFrame Series", "pandas"),
        ("pandas", "Index", "index"),
        ("pandas.api.extensions", "ExtensionArray", "index"),
        ("scipy.sparse", "spmatrix sparray", "sparse"),
        ("polars", "DataFrame Series", "polars"),
        ("builtins", "list", "list"),
    )
    for module, names, kind in table_types:
        bases = (getattr(sys.modules.get(module), name, None) for name in names.split())
        if any(isinstance(base, type) and issubclass(cls, base) for base in bases):
            return kind
    return None


def get_table_kind(value: object) -> TableKind | None:
    try:
        return _kind_cache[id(type(value))]
    except KeyError:
        cls = type(value)
        weakref.finalize(cls, _kind_cache.pop, id(cls))
        return _kind_cache.setdefault(id(cls), _classify_table_type(cls))


def is_column_expression(value: object) -> bool:
    """Return whether `value` is a deferred column expression, as from `col` in polars or pandas."""
    return isinstance(
        value, getattr(sys.modules.get("polars"), "Expr", ())
    ) or is_pandas_expression(value)


def is_pandas_expression(value: object) -> bool:
    """Return whether `value` is a pandas expression, which has every attribute and no
    truth value.
    """
    return isinstance(value, getattr(sys.modules.get("pandas.core.col"), "Expression", ()))


def is_boolean_mask(value: Any) -> bool:
    return get_table_kind(value) is not None and getattr(value, "dtype", None) == np.dtype(bool)


def get_table_shape(value: Any) -> tuple[int, ...] | None:
    kind = get_table_kind(value)
    if kind is None:
        return None
    return (len(value),) if kind == "list" else tuple(value.shape)


def get_axis_labels(value: Any) -> tuple[Any, ...]:
    """Return the labels of each axis of `value`, or an empty tuple if it is not a pandas table."""
    return tuple(value.axes) if get_table_kind(value) == "pandas" else ()


def take_strided_sample(items: Any, max_count: int) -> Any:
    """Return at most `max_count` evenly spaced elements of `items`."""
    return items[:: -(-len(items) // max_count) or 1]
