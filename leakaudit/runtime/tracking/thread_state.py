"""Hold the tracing state of each thread.

This module does not import numpy.
"""

import threading
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from leakaudit.domain import Lineage
from leakaudit.ir.nodes import SourceSpan

if TYPE_CHECKING:
    from leakaudit.engine.call_trace import TracedCall
    from leakaudit.runtime.tracking.loops import BackoffState
    from leakaudit.runtime.tracking.session import TraceSession
    from leakaudit.runtime.tracking.side_table import ValueTag


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.session: TraceSession | None = None
        self.open_operations: list[list[Any]] = []
        """The stack of unfinished operations, each with its probe point and captured operands."""
        self.suppression_depth = 0
        """Positive inside a leaf estimator call or the tracer itself, where tracing is suppressed.
        """
        self.nested_results: list[Lineage] | None = None
        """The collector for the lineages of calls nested in the current call."""
        self.task_span: SourceSpan | None = None
        """In a worker, the span of the call that dispatched the task."""
        self.in_search = False
        self.in_scorer = False
        self.in_meta_estimator = False
        """Whether a pipeline or search is running, whose inputs have already been snapshotted."""
        self.task_calls: list[TracedCall] | None = None
        """The calls of the current task, appended to the session's log in collection order."""
        self.untaggable_results: list[tuple[Any, ValueTag]] = []
        """Untaggable results with their tags, retained until an operation consumes them."""
        self.backoff_states: dict[Hashable, BackoffState] = {}


thread_state = _ThreadState()


class override_thread_state:
    """Set attributes of `thread_state` for the duration of a `with` block."""

    def __init__(self, **values: Any) -> None:
        self._values = values

    def __enter__(self) -> None:
        state = vars(thread_state)
        self._previous_values = {name: state[name] for name in self._values}
        state.update(self._values)

    def __exit__(self, *_: object) -> None:
        vars(thread_state).update(self._previous_values)


def propagate_lineage(lineage: Lineage) -> None:
    if thread_state.nested_results is not None:
        thread_state.nested_results.append(lineage)
