"""Serialize the tags of objects that are pickled to a worker or a file.

Tags are stored separately and never enter the pickle of the objects.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from types import FunctionType
from typing import Any

from leakaudit.domain import DataValue, Estimator, FitState
from leakaudit.runtime.tracking.abstraction import get_tag_lineage
from leakaudit.runtime.tracking.estimators import get_abstract_estimator
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter
from leakaudit.runtime.tracking.side_table import ValueTag
from leakaudit.runtime.tracking.table_types import get_table_shape
from leakaudit.runtime.tracking.wrapper_registry import iter_nested_objects

PackedTags = dict[Hashable, ValueTag | FitState]
"""Maps an object's position in a deterministic traversal to its tag or fit state."""


def iter_pickled_objects(value: Any) -> Iterator[Any]:
    """Yield the objects pickled with `value`, including globals and closures of script
    functions.
    """
    for item in iter_nested_objects(value, 6):
        yield item
        function = getattr(item, "function", item) if callable(item) else None
        if isinstance(function, FunctionType) and function.__module__ == "__main__":
            yield from (function.__globals__.get(name) for name in function.__code__.co_names)
            yield from (cell.cell_contents for cell in function.__closure__ or ())


def _iter_keyed_objects(value: Any) -> Iterator[tuple[Hashable, Any]]:
    """Yield each object in `value`, keyed by its shape or type and its occurrence number.

    A plain index would be unstable, because pickling may add or drop objects of other types.
    """
    counts = Counter[Hashable]()
    for item in iter_pickled_objects(value):
        category = get_table_shape(item) or type(item).__name__
        counts[category] += 1
        yield (category, counts[category]), item


def pack_tags(state: ShadowInterpreter, value: Any) -> PackedTags:
    packed: PackedTags = {}
    for key, item in _iter_keyed_objects(value):
        tag = state.side_table.get_tag(item)
        if tag is not None and isinstance(tag.value, Estimator):
            packed[key] = tag.value.state
        elif tag is not None and isinstance(tag.value, DataValue):
            packed[key] = ValueTag(DataValue(tag.value.state), tag.axes, tag.selected_row)
    return packed


def unpack_tags(state: ShadowInterpreter, value: Any, packed: PackedTags) -> None:
    for key, item in _iter_keyed_objects(value):
        tag = packed.get(key)
        if isinstance(tag, FitState):
            get_abstract_estimator(state, item).state = tag
        elif tag is not None and _is_fold_index(tag):
            state.side_table.set_tag(item, tag)
        elif tag is not None:
            state.attach_tag(item, get_tag_lineage(tag), tag.axes, tag.selected_row)


def _is_fold_index(tag: ValueTag) -> bool:
    lineage = get_tag_lineage(tag)
    return lineage.index_kind == "positions" and any(
        p.fold is not None for p in lineage.rows.get_partitions()
    )
