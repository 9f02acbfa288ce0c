"""Isolate the private scikit-learn names that the tracer uses.

A missing name is reported as a gap.
"""

import sys
from collections.abc import Iterator
from types import FrameType, ModuleType
from typing import Any

_FUNCTION_MODULES = {
    "_safe_indexing": ("sklearn.utils", "sklearn."),
    "_score": ("sklearn.model_selection._validation", "sklearn.model_selection."),
    "check_consistent_length": ("sklearn.utils", "sklearn.metrics._"),
}
"""Maps each function to its module and the prefix of the modules in which it is patched.

`_safe_indexing` selects the rows of every split, and `_score` scores every fold. Every metric
passes its arguments to `check_consistent_length`, which exposes metrics that were imported before
tracing began.
"""


def get_private_function(name: str) -> Any:
    return getattr(sys.modules.get(_FUNCTION_MODULES[name][0]), name, None)


def find_missing_functions() -> list[str]:
    return [
        name
        for name, (module_name, _) in _FUNCTION_MODULES.items()
        if module_name in sys.modules and not get_private_function(name)
    ]


def iter_referencing_modules(name: str, value: Any) -> Iterator[ModuleType]:
    prefix = _FUNCTION_MODULES[name][1]
    for path, module in list(sys.modules.items()):
        if path.startswith(prefix) and getattr(module, "__dict__", {}).get(name) is value:
            yield module


def get_splitter_base_classes() -> list[type]:
    module = sys.modules.get("sklearn.model_selection._split")
    names = (
        "BaseCrossValidator",
        "BaseShuffleSplit",
        "_RepeatedSplits",
        "_UnsupportedGroupCVMixin",
    )
    return [getattr(module, name) for name in names if hasattr(module, name)]


def is_cross_validation_frame(caller: FrameType) -> bool:
    """Return whether `caller` is a scikit-learn function that fits on the table that it splits."""
    return bool(caller.f_globals.get("__name__") == _FUNCTION_MODULES["_score"][0])
