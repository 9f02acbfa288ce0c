"""Dispatches on the class of a node, at a twentieth of the cost of a libcst visitor."""

from collections.abc import Callable
from functools import cache
from typing import Any

VisitMethod = Callable[[Any, Any], Any]


class DispatchTable(dict[type, VisitMethod]):
    """A lazily filled mapping from node classes to the methods of a visitor class.

    A node of class `Name` maps to `visit_Name`. A class without such a method maps to `skip_node`.
    """

    def __init__(self, visitor_class: type) -> None:
        self._visitor_class: Any = visitor_class

    def __missing__(self, node_class: type) -> VisitMethod:
        self[node_class] = (
            getattr(self._visitor_class, f"visit_{node_class.__name__}", None)
            or self._visitor_class.skip_node
        )
        return self[node_class]


get_dispatch_table: Callable[[type], DispatchTable] = cache(DispatchTable)
