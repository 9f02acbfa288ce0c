"""Define wrappers that call a library function unchanged and trace its result."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial, wraps
from itertools import count
from typing import Any

from leakaudit.domain import (
    DataValue,
    Lineage,
    get_random_partitions,
    is_sample_level,
    make_selector,
    merge_lineages,
    record_metric_evaluations,
    restrict_axis,
)
from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import Partition, PartitionKind, Split
from leakaudit.runtime.hooks import fit_cache, meta_estimators, sklearn_internals
from leakaudit.runtime.tracking import call_log, estimators, python_operations, wrapper_registry
from leakaudit.runtime.tracking.abstraction import get_tag_lineage, resolve_tag
from leakaudit.runtime.tracking.call_sites import is_user_file
from leakaudit.runtime.tracking.row_matching import match_untracked_rows
from leakaudit.runtime.tracking.session import TraceSession
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter
from leakaudit.runtime.tracking.side_table import ValueTag
from leakaudit.runtime.tracking.snapshot_policy import (
    snapshot_compared_outcomes,
    snapshot_groups,
    snapshot_model_inputs,
)
from leakaudit.runtime.tracking.table_types import get_axis_labels, get_table_kind
from leakaudit.runtime.tracking.thread_state import (
    override_thread_state,
    propagate_lineage,
    thread_state,
)
from leakaudit.transfer.data_sources import make_position_index
from leakaudit.transfer.splits import HELD_OUT, get_split_attributes

AnyCallable = Callable[..., Any]
_META_ESTIMATOR_FORMS = ("pipeline", "union", "search")


@cache
def _get_data_parameter_names(function: AnyCallable) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)[1:3]


def wrap_estimator_method(method: str, original: AnyCallable) -> AnyCallable:
    @wraps(original)
    def call_estimator_method(*args: Any, **keywords: Any) -> Any:
        if thread_state.suppression_depth or not args:
            return original(*args, **keywords)
        session = thread_state.session or wrapper_registry.find_wrapper_session(args[0])
        if session is None:
            return original(*args, **keywords)
        if session is thread_state.session:
            return _call_and_trace_estimator(session, method, original, args, keywords)
        with override_thread_state(session=session):
            return _call_and_trace_estimator(session, method, original, args, keywords)

    return call_estimator_method


def _call_and_trace_estimator(
    session: TraceSession,
    method: str,
    original: AnyCallable,
    args: tuple[Any, ...],
    keywords: dict[str, Any],
) -> Any:
    estimator, *arguments = args
    span, remaining = session.get_current_span(), dict(keywords)
    if (
        cls := wrapper_registry.get_unwrapped_class(type(estimator))
    ) not in session.estimator_forms:
        session.estimator_forms[cls] = session.run_handler(
            span, lambda state: _get_meta_estimator_form(state, cls)
        )
    form = session.estimator_forms[cls]
    for name in _get_data_parameter_names(original)[len(arguments) :] if remaining else ():
        if name in remaining:
            arguments.append(remaining.pop(name))
    if not (
        thread_state.in_meta_estimator
        or thread_state.in_search
        or method.endswith(("transform", "resample"))
    ):
        session.run_handler(
            span,
            lambda state: _snapshot_estimator_inputs(state, estimator, method, arguments, span),
        )
    if form is None:
        with override_thread_state(suppression_depth=1):
            result = original(*args, **keywords)
        tag = session.run_handler(
            span,
            lambda state: _trace_leaf_estimator(
                state, estimator, method, arguments, remaining, result, span
            ),
        )
    else:
        session.run_handler(span, lambda state: _register_tables(state, arguments[:2], span))
        nested: list[Lineage] = []
        is_search = form == "search" and method == "fit"
        with override_thread_state(
            nested_results=nested,
            in_search=thread_state.in_search or is_search,
            in_meta_estimator=True,
        ):
            result = original(*args, **keywords)
        tag = session.run_handler(
            span,
            lambda state: meta_estimators.trace_meta_estimator(
                state, method, arguments, nested, result, span
            ),
        )
        if is_search:
            session.run_handler(
                span, lambda state: meta_estimators.trace_search(state, estimator, nested, span)
            )
    if tag is not None:
        propagate_lineage(get_tag_lineage(tag))
    return result


def _trace_leaf_estimator(
    state: ShadowInterpreter,
    estimator: Any,
    method: str,
    arguments: list[Any],
    remaining: dict[str, Any],
    result: Any,
    span: SourceSpan,
) -> ValueTag | None:
    if thread_state.in_search and all(each is None for each in remaining.values()):
        return fit_cache.trace_cached_estimator_call(
            state, estimator, method, arguments, result, span
        )
    return estimators.trace_estimator_call(
        state, estimator, method, arguments, remaining, result, span
    )


def _snapshot_estimator_inputs(
    state: ShadowInterpreter, estimator: Any, method: str, arguments: list[Any], span: SourceSpan
) -> None:
    if method != "fit" or hasattr(estimator, "predict"):
        _register_tables(state, arguments[:2], span)
        snapshot_model_inputs(state, method, arguments, span)


def _register_tables(state: ShadowInterpreter, tables: list[Any], span: SourceSpan) -> None:
    """Assign row identities to `tables` before a meta-estimator passes subsets to its steps."""
    for table in tables:
        match_untracked_rows(state, table, span)
        resolve_tag(state, table)


def _get_meta_estimator_form(state: ShadowInterpreter, cls: type) -> str | None:
    """Return the kind of meta-estimator that `cls` is, or None if its nested calls are untraced."""
    entry = estimators.get_estimator_entry(state, cls)
    if entry.form in _META_ESTIMATOR_FORMS:
        return entry.form
    module = sys.modules.get(cls.__module__)
    is_user_defined = is_user_file(getattr(module, "__file__", None) or "<cell>") and not hasattr(
        cls, "predict"
    )
    runs_probes = state.is_instrumented and (is_user_defined or "function" in entry.args)
    return "own" if runs_probes or (is_user_defined and cls.__module__ == "__main__") else None


def get_split_arguments(args: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
    """Return `X`, `y` and `groups` of a `split` call, where `args[0]` is the splitter."""
    return [*args[1:], *map(keywords.get, ("X", "y", "groups")[len(args) - 1 :])]


def wrap_split_method(_: str, original: AnyCallable) -> AnyCallable:
    @wraps(original)
    def call_split_method(*args: Any, **keywords: Any) -> Any:
        # The session of a wrapped model is not yet active when its folds are requested.
        sessions = (
            [thread_state.session]
            if thread_state.session
            else list(wrapper_registry.wrapper_sessions)
        )
        if thread_state.suppression_depth or not sessions:
            return original(*args, **keywords)
        with override_thread_state(
            suppression_depth=1
        ):  # one splitter's `split` may call another's
            folds = original(*args, **keywords)
        arguments = get_split_arguments(args, keywords)
        span, is_fitted = (
            sessions[0].get_current_span(),
            sklearn_internals.is_cross_validation_frame(sys._getframe(1)),
        )
        keys = [
            each.run_handler(
                span,
                lambda state: _register_split(state, args[0], arguments, span, is_fitted=is_fitted),
            )
            for each in sessions
        ]
        return _iter_tagged_folds(sessions, keys, iter(folds), span)

    return call_split_method


def _iter_tagged_folds(
    sessions: list[TraceSession], keys: list[Any], folds: Iterator[Any], span: SourceSpan
) -> Iterator[Any]:
    for number in count():
        with override_thread_state(suppression_depth=1):
            fold = next(folds, None)
        if fold is None:
            return
        for session, key in zip(sessions, keys, strict=True):
            session.run_handler(span, partial(_tag_fold, key=key, number=number, fold=fold))
        yield fold


def _register_split(
    state: ShadowInterpreter,
    splitter: Any,
    arguments: list[Any],
    span: SourceSpan,
    *,
    is_fitted: bool,
) -> tuple[int, str]:
    """Record a new split and return its key, which begins with its nesting depth."""
    name, (table, _, groups, *_) = type(splitter).__name__, arguments
    match_untracked_rows(state, table, span)
    lineage = get_tag_lineage(resolve_tag(state, table))
    key = len(get_random_partitions(lineage.rows)), state.create_unique_key()
    entry = state.catalogue.get_function(f"sklearn.{name}")
    traits = get_split_attributes(entry)
    traits["by_row"] &= is_sample_level(state, lineage)
    traits["shuffled"] = vars(splitter).get("shuffle") is True or "random" in (
        entry.traits if entry else ()
    )
    state.recorder.splits[key] = Split(
        name, span.get_location(), HELD_OUT, **traits | {"repeats": False}
    )
    snapshot_groups(state, table, groups, span)
    if (
        is_fitted and not thread_state.in_meta_estimator
    ):  # the fits themselves may run in other processes
        snapshot_model_inputs(state, "fit", arguments, span)
    return key


def _tag_fold(state: ShadowInterpreter, key: Any, number: int, fold: Any) -> None:
    held_out = Partition(PartitionKind.RANDOM, key, HELD_OUT, fold=number)
    state.last_fold = tuple(fold)
    if number == 1:
        state.recorder.splits[key] = replace(state.recorder.splits[key], repeats=True)
    for indices, partition in zip(fold, (held_out.get_complement(), held_out), strict=True):
        lineage = restrict_axis(make_position_index(state, None), 0, make_selector(partition))
        state.side_table.set_tag(
            indices, ValueTag(DataValue(lineage), (state.create_source_axis(len(indices)),))
        )


def _wrap_safe_indexing(_: str, original: AnyCallable) -> AnyCallable:
    @wraps(original)
    def call_safe_indexing(table: Any, indices: Any, *args: Any, **keywords: Any) -> Any:
        result = original(table, indices, *args, **keywords)
        if thread_state.suppression_depth or result is table or not get_table_kind(table):
            return result
        for session in (
            [thread_state.session]
            if thread_state.session
            else wrapper_registry.iter_tracking_sessions([indices])
        ):
            span, axis = session.get_current_span(), keywords.get("axis", 0)
            session.run_handler(
                span,
                partial(
                    _trace_safe_indexing,
                    table=table,
                    indices=indices,
                    axis=axis,
                    result=result,
                    span=span,
                ),
            )
        return result

    return call_safe_indexing


def _trace_safe_indexing(
    state: ShadowInterpreter, table: Any, indices: Any, axis: int, result: Any, span: SourceSpan
) -> None:
    if get_table_kind(table) == "list" and resolve_tag(state, table) is None:
        state.register_opaque_table(table)
    match_untracked_rows(state, table, span, is_expected=False)
    is_named = axis == 1 and any(
        isinstance(each, str) for each in (indices if isinstance(indices, list) else [indices])
    )
    key = (slice(None), indices) if axis == 1 else indices
    table_tag, fold = resolve_tag(state, table), state.side_table.get_tag(indices)
    # A search indexes the same folds once per candidate, so the result is cached.
    if (
        fold
        and (cached := fold.indexing_cache.get((id(table), axis)))
        and cached[0] is get_tag_lineage(table_tag)
    ):
        state.side_table.set_tag(
            result,
            ValueTag(
                DataValue(cached[1]),
                cached[2],
                table_tag.selected_row if table_tag else None,
                get_axis_labels(result),
            ),
        )
        return
    tag = python_operations.trace_subscript(
        state, table, key, result, "loc" if is_named else "iloc", span
    )
    if (
        tag
        and fold
        and thread_state.task_calls is not None
        and tag.selected_row is (table_tag and table_tag.selected_row)
    ):
        fold.indexing_cache[id(table), axis] = (
            get_tag_lineage(table_tag),
            get_tag_lineage(tag),
            tag.axes,
        )


def _wrap_fold_scorer(_: str, original: AnyCallable) -> AnyCallable:
    @wraps(original)
    def call_fold_scorer(
        estimator: Any, table: Any, truth: Any, *args: Any, **keywords: Any
    ) -> Any:
        if thread_state.suppression_depth or (session := thread_state.session) is None:
            return original(estimator, table, truth, *args, **keywords)
        nested: list[Lineage] = []
        with override_thread_state(nested_results=nested, in_scorer=True):
            result = original(estimator, table, truth, *args, **keywords)
        span, is_search = session.get_current_span(), thread_state.in_search
        if score_lineage := session.run_handler(
            span,
            lambda state: meta_estimators.record_fold_score(
                state, nested, truth, is_search, result, span
            ),
        ):
            propagate_lineage(score_lineage)
        return result

    return call_fold_scorer


def _wrap_length_check(_: str, original: AnyCallable) -> AnyCallable:
    @wraps(original)
    def call_length_check(*arrays: Any, **keywords: Any) -> Any:
        if not (thread_state.suppression_depth or thread_state.in_scorer):
            session = thread_state.session or next(
                wrapper_registry.iter_tracking_sessions(arrays), None
            )
            if session is not None and not session.is_instrumented:
                span, name = session.get_current_span(), _get_calling_metric_name()
                session.run_handler(
                    span, lambda state: _trace_metric_inputs(state, name, arrays, span)
                )
        return original(*arrays, **keywords)

    return call_length_check


def _get_calling_metric_name() -> str:
    frame, name = sys._getframe(2), "metric"
    while frame.f_back is not None and not is_user_file(frame.f_code.co_filename):
        if frame.f_globals.get("__name__", "").startswith("sklearn.metrics"):
            name = frame.f_code.co_name
        frame = frame.f_back
    return name


def _trace_metric_inputs(
    state: ShadowInterpreter, name: str, arrays: tuple[Any, ...], span: SourceSpan
) -> None:
    tags = [state.side_table.get_tag_or_base_tag(array) for array in arrays]
    predictions = merge_lineages([get_tag_lineage(tag) for tag in tags]).predictions
    if predictions and state.last_metric_key != (span, predictions):
        state.last_metric_key, first = (span, predictions), len(state.recorder.evaluations)
        record_metric_evaluations(state, [get_tag_lineage(tag) for tag in tags], name, span)
        snapshot_compared_outcomes(state, arrays, span)
        call_log.log_metric_call(state, name, first, None, span)


FUNCTION_WRAPPERS = {
    "_safe_indexing": _wrap_safe_indexing,
    "_score": _wrap_fold_scorer,
    "check_consistent_length": _wrap_length_check,
}
