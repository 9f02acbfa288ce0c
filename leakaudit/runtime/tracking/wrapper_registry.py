"""Map wrapped estimators to their tracers and sessions."""

import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from leakaudit.runtime.tracking.session import TraceSession

TRACER_ATTRIBUTE = "__leakaudit_wrapping__"
"""The class attribute of a wrapped estimator that holds its tracer."""

wrapper_sessions: weakref.WeakSet[TraceSession] = weakref.WeakSet()
_MAX_DEPTH = 4
_MAX_ITEMS = 50


def get_unwrapped_class(cls: type) -> type:
    return cls.__bases__[-1] if TRACER_ATTRIBUTE in vars(cls) else cls


def iter_nested_objects(value: Any, depth: int = _MAX_DEPTH) -> Iterator[Any]:
    """Yield `value`, then recursively the items of small containers and estimator attributes."""
    yield value
    if isinstance(value, dict):
        nested = list(value.values()) if len(value) <= _MAX_ITEMS else []
    elif isinstance(value, (list, tuple)):
        nested = list(value) if len(value) <= _MAX_ITEMS else []
    else:
        is_estimator = hasattr(type(value), "get_params") and hasattr(value, "__dict__")
        nested = [item for _, item in sorted(vars(value).items())] if is_estimator else []
    for item in nested if depth else ():
        if not isinstance(item, str | int | None):
            yield from iter_nested_objects(item, depth - 1)


def find_tracer(value: Any) -> Any:
    """Return the tracer of the wrapped estimator that `value` is or contains, or None."""
    return next(
        filter(
            None,
            (
                vars(type(component)).get(TRACER_ATTRIBUTE)
                for component in iter_nested_objects(value)
            ),
        ),
        None,
    )


def find_wrapper_session(value: Any) -> TraceSession | None:
    tracer = find_tracer(value) if wrapper_sessions else None
    return None if tracer is None else tracer.session


def iter_tracking_sessions(values: Sequence[Any]) -> Iterator[TraceSession]:
    """Yield each session that has a tag for one of `values` or for its base array."""
    for session in list(wrapper_sessions):
        table = session.shadow_interpreter.side_table
        if any(table.get_tag_or_base_tag(value) for value in values):
            yield session
