"""Trace loops and their conditions, and disable probes in hot loops and functions."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from types import FrameType
from typing import Any

from leakaudit.domain import (
    DataValue,
    Dependency,
    Lineage,
    PendingOperation,
    get_lineage,
    get_score_steps,
    merge_lineages,
    record_selection,
)
from leakaudit.records.analysis import UNTRACED_LOOP
from leakaudit.runtime.tracking import python_operations, stores
from leakaudit.runtime.tracking.abstraction import (
    build_abstract_value,
    get_tag_lineage,
    resolve_tag,
)
from leakaudit.runtime.tracking.axes import TrackedAxis
from leakaudit.runtime.tracking.call_sites import ProbePoint
from leakaudit.runtime.tracking.python_operations import may_have_lineage
from leakaudit.runtime.tracking.result_tagging import ResultProvenance, is_taggable, tag_result
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter
from leakaudit.runtime.tracking.side_table import ValueTag
from leakaudit.runtime.tracking.table_types import get_table_kind, is_boolean_mask
from leakaudit.runtime.tracking.thread_state import propagate_lineage, thread_state

_MAX_IDLE_ITERATIONS = 8
"""The number of iterations without new events after which a loop runs uninstrumented."""
_MAX_ITERATIONS_WITHOUT_FIT = 64
"""The number of iterations without a fit after which a loop runs uninstrumented."""
_MAX_IDLE_CALLS = 64


@dataclass
class BackoffState:
    """The counters that decide when a loop or frequently called function stops being traced."""

    last_event_count: int = -1
    last_fit_count: int = -1
    idle_iterations: int = 0
    iterations_without_fit: int = 0
    has_backed_off: bool = False
    iterated_rows: TrackedAxis | None = None
    """The axis that the loop iterates over."""
    tags: dict[str, ValueTag] = field(default_factory=dict)
    """The tags of the tables bound by the loop when it backed off, by variable name."""
    source_range: tuple[int, int] = (0, 0)
    """The number of row sources at the start and at the end of the last traced iteration."""

    def update_counters(self, state: ShadowInterpreter) -> None:
        self.source_range = self.source_range[1], len(state.source_sizes)
        self.idle_iterations = (
            self.idle_iterations + 1 if state.novel_event_count == self.last_event_count else 0
        )
        self.iterations_without_fit = (
            self.iterations_without_fit + 1
            if state.estimator_call_count == self.last_fit_count
            else 0
        )
        self.last_event_count, self.last_fit_count = (
            state.novel_event_count,
            state.estimator_call_count,
        )


def _get_backoff_state(location: Any) -> BackoffState:
    backoff: BackoffState = thread_state.backoff_states.setdefault(location, BackoffState())
    return backoff


def should_trace_function(state: ShadowInterpreter, raw_point: tuple[Any, ...]) -> bool:
    backoff = thread_state.backoff_states.get(raw_point[3]) or _get_backoff_state(raw_point[3])
    backoff.update_counters(state)
    if backoff.idle_iterations == _MAX_IDLE_CALLS:
        state.untraced_regions.begin_region(raw_point[3], state.recorder.next_step)
    return backoff.idle_iterations < _MAX_IDLE_CALLS


def _resolve_dotted_name(frame: FrameType, dotted_name: str) -> Any:
    """Return the value of `dotted_name` in `frame` without executing user code."""
    first, *remaining = dotted_name.split(".")
    value = frame.f_locals.get(first, frame.f_globals.get(first))
    for name in remaining:
        value = getattr(value, "__dict__", {}).get(name)
    return value


def trace_condition(
    state: ShadowInterpreter,
    point: ProbePoint,
    result: Any,
    nested: list[Lineage],
    frame: FrameType,
) -> None:
    dependencies = merge_lineages(
        [*nested, get_tag_lineage(state.side_table.get_tag(result))]
    ).dependencies
    thread_state.untaggable_results.clear()
    if dependencies:
        state.recorder.mark_selection_inputs(dependencies)
        scores = get_score_steps(state, Lineage(dependencies=dependencies))
        if point.name == "binds" and len(scores) > 1:  # as in `if score > best:`
            record_selection(state, scores, "if", "kept", point.source_span)
        propagate_lineage(Lineage(dependencies=dependencies))
        for name in point.details:
            stores.add_control_dependencies(
                state, _resolve_dotted_name(frame, name), dependencies, point.source_span
            )


def should_trace_iteration(state: ShadowInterpreter, point: ProbePoint, frame: FrameType) -> bool:
    backoff = _get_backoff_state(point.location)
    backoff.update_counters(state)
    backoff.has_backed_off = (
        backoff.idle_iterations >= _MAX_IDLE_ITERATIONS
        or backoff.iterations_without_fit >= _MAX_ITERATIONS_WITHOUT_FIT
    )
    if backoff.has_backed_off:
        state.untraced_regions.begin_region(point.location, state.recorder.next_step)
        named_tags = (
            (name, state.side_table.get_tag(_resolve_dotted_name(frame, name)))
            for name in point.details
        )
        backoff.tags = {
            name: tag for name, tag in named_tags if tag and isinstance(tag.value, DataValue)
        }
    return not backoff.has_backed_off


def finalize_loop(state: ShadowInterpreter, point: ProbePoint, frame: FrameType) -> None:
    """Tag the values written by untraced iterations with the lineage of the last traced one."""
    backoff = thread_state.backoff_states.pop(point.location, None)
    if backoff is None:
        return
    if backoff.has_backed_off:
        values = (_resolve_dotted_name(frame, name) for name in point.details)
        has_tables = bool(backoff.tags) or any(map(_contains_tables, values))
        state.untraced_regions.end_region(
            point.location, state.recorder.next_step, has_approximated=has_tables
        )
    for name in point.details:
        value, old = _resolve_dotted_name(frame, name), backoff.tags.get(name)
        if (
            isinstance(value, list)
            and backoff.iterated_rows is not None
            and len(value) == backoff.iterated_rows.size
        ):
            state.side_table.ensure_metadata(value).source_axis = backoff.iterated_rows
        elif old is not None and get_table_kind(value) not in (None, "list"):
            value_lineage = get_tag_lineage(old).flatten_columns()
            if state.side_table.get_tag(value) is old and isinstance(old.value, DataValue):
                old.value.state = get_tag_lineage(old).add_dependencies(value_lineage.dependencies)
            elif state.side_table.get_tag(value) is None and _has_per_iteration_source(
                state, old, backoff
            ):
                state.attach_tag(
                    value,
                    value_lineage._replace(axes=()),
                    list(map(state.create_source_axis, value.shape)),
                )
            elif state.side_table.get_tag(value) is None:
                reordered_axis = None if backoff.idle_iterations >= _MAX_IDLE_ITERATIONS else 0
                tag_result(
                    state,
                    value,
                    DataValue(value_lineage),
                    ResultProvenance(
                        "loop", point.source_span, [old], reordered_axis=reordered_axis
                    ),
                )
    if backoff.has_backed_off and point.name == "branches":  # later iterations may differ
        _mark_untraced_results(state, point, frame)


def _mark_untraced_results(state: ShadowInterpreter, point: ProbePoint, frame: FrameType) -> None:
    """Make each table that the loop at `point` assigns depend on its untraced iterations."""
    for name in point.details:
        tag = state.side_table.get_tag(_resolve_dotted_name(frame, name))
        if tag and isinstance(tag.value, DataValue) and (table := tag.value.state).axes:
            span = point.source_span
            step = state.recorder.record_step(
                PendingOperation(
                    UNTRACED_LOOP, span, table.rows, frozenset(), frozenset(), "unseen"
                )
            )
            tag.value.state = table.add_dependencies([Dependency(step, None, span, table.rows)])


def _contains_tables(value: Any) -> bool:
    """Return whether `value` is a table, or a list or dict whose last element is one."""
    if isinstance(value, list | dict):
        value = next(reversed(value.values() if isinstance(value, dict) else value), None)
    return get_table_kind(value) not in (None, "list")


def _has_per_iteration_source(
    state: ShadowInterpreter, table: ValueTag, backoff: BackoffState
) -> bool:
    """Return whether the rows of `table` were loaded or generated in the last traced iteration.

    If so, later iterations have different rows.
    """
    new = set(islice(state.source_sizes, *backoff.source_range))
    return bool(table.axes) and all(source.key in new for source in table.axes[0].sources)


def wrap_iterable(
    state: ShadowInterpreter, point: ProbePoint, iterable: Any, frame: FrameType
) -> list[Any] | None:
    """Return a one-element list with an iterator that tags each row of `iterable`, or None."""
    if not may_have_lineage(state, iterable):
        return None
    input_tags: list[ValueTag] = []
    value_lineage = get_lineage(state, build_abstract_value(state, iterable, input_tags))
    selection = (
        frozenset(
            dependency
            for dependency in value_lineage.dependencies
            if dependency.effect in ("filter", None)
        )
        if value_lineage.index_kind or not input_tags or is_boolean_mask(iterable)
        else frozenset()
    )
    if selection:  # the loop body depends on the selection of these names
        propagate_lineage(Lineage(dependencies=selection))
        for name in point.details:
            stores.add_control_dependencies(
                state, _resolve_dotted_name(frame, name), selection, point.source_span
            )
    is_rows = get_table_kind(iterable) in ("numpy", "list") or (
        get_table_kind(iterable) in ("pandas", "polars") and len(iterable.shape) == 1
    )
    if (
        not is_rows
        or not input_tags
        or value_lineage.index_kind
        or not (tag := resolve_tag(state, iterable))
    ):
        return None
    backoff = _get_backoff_state(point.location)
    backoff.iterated_rows = backoff.iterated_rows or tag.axes[0]
    return [_iter_tagged_rows(iterable, backoff, point)]


def _iter_tagged_rows(table: Any, backoff: BackoffState, point: ProbePoint) -> Iterator[Any]:
    rows = iter(table)
    for number, row in enumerate(rows):
        if (session := thread_state.session) is not None and is_taggable(row):
            trace_row = partial(
                python_operations.trace_subscript,
                owner=table,
                key=number,
                result=row,
                indexer="iloc",
                span=point.source_span,
            )
            session.run_handler(point.source_span, trace_row)
        yield row
        if backoff.has_backed_off:
            yield from rows


def trace_comprehension(
    state: ShadowInterpreter, point: ProbePoint, result: Any, nested: list[Lineage]
) -> None:
    backoff = thread_state.backoff_states.pop(point.location, None) or BackoffState()
    if backoff.has_backed_off:
        has_tables = bool(nested) or _contains_tables(result)
        state.untraced_regions.end_region(
            point.location, state.recorder.next_step, has_approximated=has_tables
        )
    value_lineage = merge_lineages(
        [each.flatten_columns() for each in nested if not each.axes or each.element_rows]
    )
    source_axis = (
        backoff.iterated_rows
        if backoff.iterated_rows and backoff.iterated_rows.size == len(result)
        else None
    )
    if source_axis or value_lineage.dependencies or value_lineage.predictions:
        metadata = state.side_table.ensure_metadata(result)
        metadata.dependencies.update(value_lineage.dependencies)
        metadata.predictions.update(value_lineage.predictions)
        metadata.source_axis = source_axis
