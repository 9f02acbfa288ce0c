"""Trace joblib tasks by sending tags to each worker and merging its records back."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import wraps
from itertools import chain, count
from typing import Any

from leakaudit.domain import FitState, Lineage, PendingOperation, Recorder
from leakaudit.engine.reconciliation import PartiallyTracedCode
from leakaudit.ir.nodes import SourceSpan
from leakaudit.runtime.tracking import wrapper_registry
from leakaudit.runtime.tracking.abstraction import get_tag_lineage, resolve_tag
from leakaudit.runtime.tracking.session import TraceSession
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter
from leakaudit.runtime.tracking.table_types import get_table_kind
from leakaudit.runtime.tracking.tag_serialization import (
    PackedTags,
    iter_pickled_objects,
    pack_tags,
    unpack_tags,
)
from leakaudit.runtime.tracking.thread_state import (
    override_thread_state,
    propagate_lineage,
    thread_state,
)

JoblibTask = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]
WorkerActivation = Callable[[bool], AbstractContextManager[None]]
"""Installs the tracer in a worker process. Its argument says whether the code has probes."""

_id_block_counter = count(1)


def wrap_parallel_call(
    activation: WorkerActivation, _: str, original: Callable[..., Any]
) -> Callable[..., Any]:
    @wraps(original)
    def call_parallel(parallel: Any, tasks: Iterable[JoblibTask]) -> Any:
        if thread_state.suppression_depth or not (
            thread_state.session or wrapper_registry.wrapper_sessions
        ):
            return original(parallel, tasks)
        session = thread_state.session
        if session is None:
            tasks = iter(tasks)
            first = next(tasks, None)
            session = wrapper_registry.find_wrapper_session(first)
            tasks = chain([first], tasks) if first else ()
            if session is None:
                return original(parallel, tasks)
        return _run_traced_tasks(session, original, parallel, tasks, activation)

    return call_parallel


def _run_traced_tasks(
    session: TraceSession,
    original: Callable[..., Any],
    parallel: Any,
    tasks: Iterable[JoblibTask],
    activation: WorkerActivation,
) -> Any:
    span, in_search = session.get_current_span(), thread_state.in_search

    def iter_task_wrappers() -> Iterator[JoblibTask]:
        queue = iter(tasks)
        while True:
            # joblib may iterate in another thread
            with override_thread_state(session=session, task_span=span):
                task = next(queue, None)
            if task is None:
                return
            yield TaskWrapper(session, span, in_search, task, activation), (), {}

    def unwrap_task_result(task_result: TaskResult) -> Any:
        session.run_handler(span, task_result.merge_records)
        return task_result.result

    task_results = original(parallel, iter_task_wrappers())
    return (
        list(map(unwrap_task_result, task_results))
        if isinstance(task_results, list)
        else (unwrap_task_result(r) for r in task_results)
    )


@dataclass
class TaskResult:
    result: Any
    calls: list[Any]
    nested_results: list[Lineage]
    recorder: Recorder | None = None
    """The recorder of the worker, if the task ran in another process."""
    tags: PackedTags | None = None
    untraced: PartiallyTracedCode | None = None

    def merge_records(self, state: ShadowInterpreter) -> None:
        if self.recorder is not None:
            state.recorder.merge_recorder(self.recorder)
            state.untraced_regions.merge_worker_regions(self.untraced or PartiallyTracedCode())
            state.count_estimator_call()
            unpack_tags(state, self.result, self.tags or {})
        (state.call_log if thread_state.task_calls is None else thread_state.task_calls).extend(
            self.calls
        )
        for each in self.nested_results:
            propagate_lineage(each)


class TaskWrapper:
    """A traced joblib task. Tags are packed only on pickling, so threads incur no packing cost."""

    def __init__(
        self,
        session: TraceSession,
        span: SourceSpan,
        in_search: bool,
        task: JoblibTask,
        activation: WorkerActivation,
    ) -> None:
        self.activation = activation
        self.session: TraceSession | None = session
        self.span, self.in_search, self.task = span, in_search, task
        self.__name__ = getattr(task[0], "__name__", "task")
        self.payload: _TaskPayload | None = None

    def __getstate__(self) -> dict[str, Any]:
        session = self.session
        if session is not None and self.payload is None:
            self.payload = session.run_handler(
                self.span, lambda state: _build_task_payload(state, session, self.task)
            )
        return {**vars(self), "session": None}

    def __call__(self) -> TaskResult:
        if self.session is not None:
            return self._execute_task(self.session)
        function, args, keywords = self.task
        if (payload := self.payload) is None:
            return TaskResult(function(*args, **keywords), [], [])
        session = TraceSession(
            payload.libraries, is_instrumented=payload.is_instrumented, id_block=payload.id_block
        )
        session.run_handler(self.span, lambda state: payload.restore_state(state, self.task))
        with self.activation(payload.is_instrumented):
            task_result = self._execute_task(session)
        task_result.tags = session.run_handler(
            self.span, lambda state: pack_tags(state, task_result.result)
        )
        task_result.recorder = session.shadow_interpreter.recorder
        task_result.untraced = session.shadow_interpreter.untraced_regions.get_untraced_code(
            task_result.recorder.pending_operations
        )
        return task_result

    def _execute_task(self, session: TraceSession) -> TaskResult:
        function, args, keywords = self.task
        calls: list[Any] = []
        nested: list[Lineage] = []
        with override_thread_state(
            session=session,
            task_span=self.span,
            in_search=self.in_search,
            task_calls=calls,
            nested_results=nested,
            open_operations=[],
        ):
            return TaskResult(function(*args, **keywords), calls, nested)


@dataclass
class _TaskPayload:
    libraries: tuple[str, ...]
    is_instrumented: bool
    id_block: int
    tags: PackedTags
    pending_operations: dict[int, PendingOperation]
    contents: dict[Any, Any]

    def restore_state(self, state: ShadowInterpreter, task: JoblibTask) -> None:
        state.recorder.pending_operations.update(self.pending_operations)
        state.recorder.field_sources.update(self.contents)
        unpack_tags(state, task, self.tags)


def _build_task_payload(
    state: ShadowInterpreter, session: TraceSession, task: JoblibTask
) -> _TaskPayload:
    for value in iter_pickled_objects(task):
        if get_table_kind(value) not in (None, "list"):
            resolve_tag(state, value)  # so that all workers share its row identities
        elif (
            get_table_kind(value) == "list"
            and any(value is arg for arg in task[1])
            and value
            and isinstance(value[0], str)
        ):
            state.side_table.set_tag(
                value, resolve_tag(state, value) or state.register_opaque_table(value)
            )
    tags = pack_tags(state, task)
    steps = [
        s
        for tag in tags.values()
        for s in (
            tag.steps if isinstance(tag, FitState) else _get_upstream_steps(get_tag_lineage(tag))
        )
    ]
    pending_operations: dict[int, PendingOperation] = {}
    while steps:
        if (step := steps.pop()) not in pending_operations:
            pending_operations[step] = state.recorder.pending_operations[step]
            steps += (dependency.step for dependency in pending_operations[step].dependencies)
    id_block = hash((os.getpid(), next(_id_block_counter))) % (1 << 38) + 1
    return _TaskPayload(
        session.libraries,
        session.is_instrumented,
        id_block,
        tags,
        pending_operations,
        dict(state.recorder.field_sources),
    )


def _get_upstream_steps(lineage: Lineage) -> list[int]:
    lineage = lineage.flatten_columns()
    return [
        *(dependency.step for dependency in lineage.dependencies),
        *(model for p in lineage.predictions for model in p.models),
    ]
