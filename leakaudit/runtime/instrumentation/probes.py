"""Define the probes that instrumented code calls.

A probe that receives a value of the user's code returns that value unchanged.
"""

import builtins
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from leakaudit.runtime.tracking.call_sites import PROBES_GLOBAL_NAME, ProbePoint
from leakaudit.runtime.tracking.session import TraceSession
from leakaudit.runtime.tracking.thread_state import thread_state

RawProbePoint = tuple[Any, ...]
import_listeners: list[Callable[[], None]] = []
"""The callbacks that run after each import statement of traced code."""
_MAX_OPEN_OPERATIONS = 2000
"""The stack size at which operations left open by exceptions are discarded."""
_UNTRACED_TYPES = frozenset([int, bool, type(None), range, bytes])


def _get_reference_count(value: object) -> int:
    return sys.getrefcount(value)


_TEMPORARY_REFERENCE_COUNT = _get_reference_count(object())


def _get_active_session() -> TraceSession | None:
    session = thread_state.session
    return (
        session
        if session
        and session.is_instrumented
        and not thread_state.suppression_depth
        and session.is_numpy_loaded
        else None
    )


def _dispatch_event[Value](
    raw_point: RawProbePoint, handler: Callable[..., Value], *args: Any
) -> Value | None:
    """Call `handler` for the event at `raw_point` in the active session.

    The modules of the handlers import numpy, so they are loaded lazily.
    """
    if (session := _get_active_session()) is None:
        return None
    point = ProbePoint._make(raw_point)
    return session.run_handler(point.source_span, lambda state: handler(state, point, *args))


def _pop_operation(raw_point: RawProbePoint) -> list[Any]:
    """Pop and return the operation at `raw_point`, discarding those that an exception left open."""
    stack = thread_state.open_operations
    while stack:
        operation = stack.pop()
        if operation[0] is raw_point or operation[0] == raw_point:
            thread_state.nested_results = operation[1]
            return operation
    return [raw_point, None, None]


@cache
def _import_operation_dispatch() -> Any:
    from leakaudit.runtime.tracking import operation_dispatch

    return operation_dispatch


@cache
def _import_loops() -> Any:
    from leakaudit.runtime.tracking import loops

    return loops


class Probes:
    """The entry points that the rewriters call by name.

    An open operation is a list of its probe point, the outer result collector, its own collector
    and its operands.
    """

    @staticmethod
    def begin_operation(raw_point: RawProbePoint) -> RawProbePoint:
        thread = thread_state
        if len(thread.open_operations) > _MAX_OPEN_OPERATIONS:
            del thread.open_operations[: _MAX_OPEN_OPERATIONS // 2]
        outer = thread.nested_results
        thread.nested_results = (
            [] if raw_point[0] in ("method", "function", "test", "comprehension") else outer
        )
        thread.open_operations.append([raw_point, outer, thread.nested_results])
        return raw_point

    @staticmethod
    def capture_operand[Value](value: Value) -> Value:
        if stack := thread_state.open_operations:
            stack[-1].append(value)
            raw_point = stack[-1][0]
            if (
                raw_point[1].endswith("shuffle") or "inplace" in raw_point[2]
            ) and _get_active_session():
                _dispatch_event(
                    raw_point, _import_operation_dispatch().snapshot_row_fingerprints, value
                )
        return value

    @staticmethod
    def capture_mutated_operand[Value](value: Value) -> Value:
        """Capture `value` unless it is a pandas temporary, as in `df["a"][0] = 1`."""
        is_temporary = (
            sys.getrefcount(value) <= _TEMPORARY_REFERENCE_COUNT or type(value).__name__ == "Series"
        )
        Probes.capture_operand(
            None if is_temporary and type(value).__module__.startswith("pandas") else value
        )
        return value

    @staticmethod
    def end_operation[Value](raw_point: RawProbePoint, result: Value) -> Value:
        _, _, nested, *operands = _pop_operation(raw_point)
        if _get_active_session() and (
            type(result) not in _UNTRACED_TYPES
            or not _UNTRACED_TYPES.issuperset(map(type, operands))
            or thread_state.untaggable_results
        ):
            _dispatch_event(
                raw_point,
                _import_operation_dispatch().trace_operation,
                operands,
                result,
                nested or [],
            )
        return result

    @staticmethod
    def end_statement(raw_point: RawProbePoint, result: Any = None) -> None:
        Probes.end_operation(raw_point, result)

    @staticmethod
    def remove_tag(value: object) -> None:
        if (session := _get_active_session()) is not None:
            session.shadow_interpreter.side_table.remove_tag(value)

    @staticmethod
    def record_formatted_value[Value](value: Value) -> Value:
        if isinstance(value, float) and (session := _get_active_session()):
            _import_operation_dispatch().python_operations.record_reported_scores(
                session.shadow_interpreter, [value]
            )
        return value

    @staticmethod
    def handle_import(value: Any = None) -> Any:
        if thread_state.session is not None:
            for listener in import_listeners:
                listener()
        return value

    @staticmethod
    def end_condition[Value](raw_point: RawProbePoint, result: Value) -> Value:
        nested = _pop_operation(raw_point)[2]
        if _get_active_session() and (nested or type(result) not in _UNTRACED_TYPES):
            _dispatch_event(
                raw_point, _import_loops().trace_condition, result, nested or [], sys._getframe(1)
            )
        return result

    @staticmethod
    def record_return_value[Value](result: Value) -> Value:
        if thread_state.nested_results is not None and (session := _get_active_session()):
            _import_operation_dispatch().propagate_return_value(session.shadow_interpreter, result)
        return result

    @staticmethod
    def wrap_iterable[Value](raw_point: RawProbePoint, iterable: Value) -> Value:
        if type(iterable) in _UNTRACED_TYPES or _get_active_session() is None:
            return iterable
        return _build_tagging_iterable(raw_point, iterable, sys._getframe(1))

    @staticmethod
    def begin_comprehension(raw_point: RawProbePoint) -> RawProbePoint:
        Probes.enter_loop(raw_point)
        return Probes.begin_operation(raw_point)

    @staticmethod
    def enter_loop(raw_point: RawProbePoint) -> None:
        thread_state.backoff_states.pop(raw_point[3], None)

    @staticmethod
    def should_trace_iteration(raw_point: RawProbePoint) -> bool:
        backoff = thread_state.backoff_states.get(raw_point[3])
        if backoff is not None and backoff.has_backed_off:
            return False
        return bool(
            _get_active_session()
            and _dispatch_event(raw_point, _import_loops().should_trace_iteration, sys._getframe(1))
        )

    @staticmethod
    def exit_loop(raw_point: RawProbePoint) -> None:
        if _get_active_session():
            _dispatch_event(raw_point, _import_loops().finalize_loop, sys._getframe(1))

    @staticmethod
    def should_trace_function(raw_point: RawProbePoint) -> bool:
        if thread_state.session is None:  # a thread started by the analysis joins the session
            thread_state.session = TraceSession.global_session
        session = _get_active_session()
        return session is not None and bool(
            _import_loops().should_trace_function(session.shadow_interpreter, raw_point)
        )


def _build_tagging_iterable[Value](raw_point: RawProbePoint, iterable: Value, frame: Any) -> Value:
    wrapped: list[Value] | None = _dispatch_event(
        raw_point, _import_loops().wrap_iterable, iterable, frame
    )
    return wrapped[0] if wrapped else iterable


def install_probes(probes: object = Probes) -> None:
    """Store `probes` in `builtins`.

    They are never removed, because instrumented code may run later. Without a session they have no
    effect.
    """
    setattr(builtins, PROBES_GLOBAL_NAME, probes)
