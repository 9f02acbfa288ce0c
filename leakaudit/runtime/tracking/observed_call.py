"""Represent a completed call from user code."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from leakaudit.domain import Lineage
from leakaudit.ir.nodes import SourceSpan


@dataclass
class ObservedCall:
    """A call that has returned, with its callee, arguments and result."""

    owner: Any
    """The called function, or the receiver if `is_attribute` is true."""
    name: str
    is_attribute: bool
    args: list[Any]
    keywords: dict[str, Any]
    result: Any
    span: SourceSpan
    nested_results: list[Lineage]
    """The lineages that hooks and callbacks produced during the call."""

    @property
    def argument_values(self) -> list[Any]:
        return [*self.args, *self.keywords.values()]

    @property
    def qualified_name(self) -> str:
        """The dotted name of the function in the catalogue."""
        owner = self.owner
        if isinstance(owner, ModuleType):
            return f"{owner.__name__}.{self.name}"
        if self.is_attribute and isinstance(owner, type):
            return f"{owner.__module__}.{owner.__name__}.{self.name}"
        if self.is_attribute:
            return f"numpy.random.{self.name}"
        if isinstance(getattr(owner, "__self__", None), np.random.RandomState):
            return f"numpy.random.{owner.__name__}"
        module = "numpy" if isinstance(owner, np.ufunc) else getattr(owner, "__module__", None)
        return f"{module or 'unknown'}.{getattr(owner, '__name__', type(owner).__name__)}"
