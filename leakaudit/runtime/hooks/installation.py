"""Install and remove the patches on scikit-learn and joblib that tracing needs."""

import copy
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FunctionType
from typing import Any

from leakaudit.catalogue.estimator_methods import ESTIMATOR_METHODS
from leakaudit.runtime.hooks import sklearn_internals
from leakaudit.runtime.instrumentation import probes

WrapperFactory = Callable[[str, Callable[..., Any]], Callable[..., Any]]

_lock = threading.RLock()
_outer_wrappers: list[WrapperFactory] = []
_reference_count = 0
_last_module_count = 0
_attribute_patches: dict[tuple[int, str], tuple[Any, Any]] = {}
"""Maps each patched attribute to its owner and original value."""
_function_patches: dict[str, tuple[Any, Any]] = {}
"""Maps the name of each private function to the original and its replacement."""


def acquire_patches() -> None:
    global _reference_count, _last_module_count
    with _lock:
        _reference_count, _last_module_count = _reference_count + 1, 0
        patch_new_modules()


def release_patches() -> None:
    global _reference_count
    with _lock:
        _reference_count -= 1
        if _reference_count:
            return
        for (_, name), (owner, original) in _attribute_patches.items():
            if original is None:
                delattr(owner, name)
            else:
                setattr(owner, name, original)
        for name, (original, patch) in _function_patches.items():
            for module in sklearn_internals.iter_referencing_modules(name, patch):
                setattr(module, name, original)
        _attribute_patches.clear()
        _function_patches.clear()


@contextmanager
def _activate_worker(has_probes: bool) -> Iterator[None]:
    """Install the hooks in a worker process, and the probes too if `has_probes` is set."""
    if has_probes:
        probes.install_probes()
    acquire_patches()
    try:
        yield
    finally:
        release_patches()


def reset_patches(outer_wrapper: WrapperFactory) -> None:
    """Remove all patches and apply `outer_wrapper` to each later one, for a measurement rerun."""
    global _reference_count
    _reference_count = 1
    release_patches()
    _outer_wrappers.append(outer_wrapper)


def patch_new_modules() -> None:
    """Patch the modules that were imported since the previous call."""
    global _last_module_count
    with _lock:
        if not _reference_count or len(sys.modules) == _last_module_count:
            return
        if "sklearn.base" in sys.modules or "joblib" in sys.modules:
            _patch_loaded_libraries()
        _last_module_count = len(sys.modules)


probes.import_listeners.append(patch_new_modules)


def _patch_loaded_libraries() -> None:
    from leakaudit.runtime.hooks import joblib_tasks, wrappers

    _patch_method(
        getattr(sys.modules.get("joblib"), "Parallel", None),
        "__call__",
        partial(joblib_tasks.wrap_parallel_call, _activate_worker),
    )
    if (base := getattr(sys.modules.get("sklearn.base"), "BaseEstimator", None)) is not None:
        _patch_init_subclass(base)
        for cls in _iter_class_hierarchy(base):
            patch_estimator(cls)
    for cls in (
        each
        for root in sklearn_internals.get_splitter_base_classes()
        for each in _iter_class_hierarchy(root)
    ):
        _patch_method(cls, "split", wrappers.wrap_split_method)
    for name, wrapper in wrappers.FUNCTION_WRAPPERS.items():
        if (
            name not in _function_patches
            and (original := sklearn_internals.get_private_function(name)) is not None
        ):
            _function_patches[name] = original, _apply_wrappers(wrapper, name, original)
        if name in _function_patches:
            original, patch = _function_patches[name]
            for module in sklearn_internals.iter_referencing_modules(name, original):
                setattr(module, name, patch)


def _apply_wrappers(
    wrapper: WrapperFactory, name: str, function: Callable[..., Any]
) -> Callable[..., Any]:
    for each in (wrapper, *_outer_wrappers):
        function = each(name, function)
    return function


def _iter_class_hierarchy(root: type) -> Iterator[type]:
    seen, queue = {root}, [root]
    while queue:
        yield (cls := queue.pop())
        new = set[type](type.__subclasses__(cls)) - seen
        seen |= new
        queue += new


def patch_estimator(cls: type) -> None:
    from leakaudit.runtime.hooks import wrappers

    for owner in cls.__mro__:
        for name in ESTIMATOR_METHODS.intersection(vars(owner)):
            _patch_method(owner, name, wrappers.wrap_estimator_method)


def _patch_method(owner: Any, name: str, wrapper: WrapperFactory) -> None:
    original = vars(owner).get(name) if owner is not None else None
    method = name
    if isinstance(
        getattr(original, "fn", None), FunctionType
    ):  # inside scikit-learn's `available_if`
        owner, name, original = original, "fn", original.fn  # type: ignore[union-attr]
    if isinstance(original, FunctionType) and (id(owner), name) not in _attribute_patches:
        _attribute_patches[id(owner), name] = owner, original
        patch = _apply_wrappers(wrapper, method, original)
        is_main_class = vars(owner).get("__module__") == "__main__"
        setattr(owner, name, _TransientPatch(patch, original) if is_main_class else patch)


class _TransientPatch:
    """A patch on a `__main__` class that pickles as `original` if the class is pickled by value."""

    def __init__(self, patch: Any, original: FunctionType) -> None:
        self.patch, self.original = patch, original

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self.patch.__get__(instance, owner)

    def __reduce__(self) -> tuple[Any, ...]:
        return copy.copy, (self.original,)


def _patch_init_subclass(base: Any) -> None:
    """Patch `base.__init_subclass__` so that each later subclass is patched on creation."""
    if (id(base), "__init_subclass__") in _attribute_patches:
        return
    original = vars(base).get("__init_subclass__")
    _attribute_patches[id(base), "__init_subclass__"] = base, original

    def init_subclass(cls: Any, /, **keywords: Any) -> None:
        inherited = super(base, cls).__init_subclass__
        (inherited if original is None else original.__get__(None, cls))(**keywords)
        with _lock:
            patch_estimator(cls)

    base.__init_subclass__ = classmethod(init_subclass)
