"""Implement `leakaudit.wrap`, which copies an estimator into a traced subclass."""

import copy
import copyreg
import weakref
from typing import Any

from leakaudit.api.tracing import ColumnOrName, Tracer
from leakaudit.errors import AuditError
from leakaudit.output.report import Report
from leakaudit.records import Target
from leakaudit.runtime.hooks import installation
from leakaudit.runtime.tracking import wrapper_registry
from leakaudit.runtime.tracking.session import TraceSession


def wrap[Model](
    estimator: Model,
    *,
    ids: ColumnOrName = None,
    groups: ColumnOrName = None,
    target: Target | None = None,
) -> Model:
    """Return a copy of `estimator` that records which rows each fit receives, as do its clones.

    `ids` identifies the rows, and `groups` assigns them to groups. Each is a column name or a
    sequence with one entry per row of the full table. `target` is merged into the configured
    target.
    """
    if (
        not hasattr(estimator, "fit")
        or not hasattr(estimator, "get_params")
        or isinstance(estimator, type)
    ):
        raise TypeError(f"wrap takes a scikit-learn estimator, not {type(estimator).__name__}")
    import sklearn.model_selection  # noqa: F401 - so that it is patched before the user imports it

    tracer, original_class = (
        Tracer(ids, groups, target),
        wrapper_registry.get_unwrapped_class(type(estimator)),
    )
    cls = _create_traced_subclass(original_class, tracer)
    tracer.estimator = _copy_with_class(estimator, original_class)
    wrapper_registry.wrapper_sessions.add(tracer.session)
    installation.acquire_patches()
    installation.patch_estimator(
        original_class
    )  # it need not descend from scikit-learn's base class
    weakref.finalize(cls, installation.release_patches).atexit = False
    return _copy_with_class(estimator, cls)


def _create_traced_subclass(original_class: type, tracer: Tracer) -> type:
    """Return a new subclass of `original_class` that holds `tracer`.

    Storing `tracer` on the class preserves it through `clone` and pipeline slicing.
    """

    def reduce_unwrapped_estimator(self: Any, protocol: int) -> Any:
        """Return the pickle state of the estimator as an instance of `original_class`."""
        state = _copy_with_class(self, original_class).__reduce_ex__(2)[2:]
        return (copyreg._reconstructor, (original_class, object, None), *state)  # type: ignore[attr-defined]

    def deep_copy_estimator(self: Any, memo: dict[int, Any]) -> Any:
        return _copy_with_class(
            copy.deepcopy(_copy_with_class(self, original_class), memo), type(self)
        )

    members = {
        wrapper_registry.TRACER_ATTRIBUTE: tracer,
        "__module__": original_class.__module__,
        "__qualname__": original_class.__qualname__,
        "__doc__": original_class.__doc__,
        "__reduce_ex__": reduce_unwrapped_estimator,
        "__deepcopy__": deep_copy_estimator,
        "__copy__": lambda self: _copy_with_class(self, type(self)),
    }
    return type(original_class)(original_class.__name__, (original_class,), members)


def _copy_with_class[Model](estimator: Model, cls: type) -> Model:
    """Return a shallow copy of `estimator` whose class is `cls`."""
    duplicate: Model = object.__new__(cls)
    vars(duplicate).update(vars(estimator))
    return duplicate


def unwrap[Model](model: Model) -> Model:
    """Return `model` as an instance of its original class, with its fitted state."""
    cls = type(model)
    return (
        _copy_with_class(model, wrapper_registry.get_unwrapped_class(cls))
        if wrapper_registry.TRACER_ATTRIBUTE in vars(cls)
        else model
    )


def report(model: Any = None, *, include_data: bool = False) -> Report:
    """Return the report of a wrapped `model`, or of a search or pipeline that contains one.

    If `model` is None, return the report of `leakaudit run` or of the notebook traced by `%load_ext
    leakaudit`.
    """
    tracer: Tracer | None = wrapper_registry.find_tracer(model)
    if tracer is not None:
        return tracer.report(include_data=include_data)
    if model is None and TraceSession.global_session is not None:
        return Tracer().report(include_data=include_data)
    raise AuditError("nothing was traced: pass a model from leakaudit.wrap, or %load_ext leakaudit")
