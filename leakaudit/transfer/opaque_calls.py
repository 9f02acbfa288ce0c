"""Heuristics for calls to opaque code, which is neither catalogued nor available as source.

Everything recorded for such a call is an assumption.
"""

import re
from collections.abc import Sequence

from leakaudit.catalogue.entries import CatalogueEntry
from leakaudit.domain import row_selectors
from leakaudit.domain.concatenation import make_composite_field, merge_lineages, union_rows
from leakaudit.domain.evaluations import record_metric_evaluations, record_score, score_predictions
from leakaudit.domain.interpreter_state import InterpreterState, KeywordArguments
from leakaudit.domain.lineage import Dependency, Fields, Lineage, apply_filter_effect
from leakaudit.domain.model_selection import get_score_steps, record_selection
from leakaudit.domain.recorder import PendingOperation
from leakaudit.domain.symbolic_strings import get_concrete_string
from leakaudit.domain.table_conversion import (
    ensure_axis_count,
    get_column_names,
    get_dependencies,
    get_lineage,
)
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    Closure,
    DataValue,
    Estimator,
    FitState,
    InstanceValue,
    PartialFunction,
    SequenceValue,
    get_alternatives,
    get_elements,
    get_string,
)
from leakaudit.heuristics import function_names
from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import Overlap, Partition, PartitionKind, Role
from leakaudit.transfer.cross_validation import GENERIC_MODEL_ENTRY, CrossValidation
from leakaudit.transfer.estimators import make_unfitted_state
from leakaudit.transfer.fit_transform_functions import get_role_effect
from leakaudit.transfer.splits import is_held_out

_PATH_PATTERN = re.compile(r"[/\\]|\.\w+$")


def infer_estimator(state: InterpreterState, value: Lineage, *traits: str) -> Estimator:
    """Return the estimator assumed for the opaque `value`, on which `fit` or `predict`
    is called.
    """
    if value.key not in state.inferred_estimators:
        name = value.label or "estimator"
        entry = CatalogueEntry(
            name, "learns", step="model", supervised=True, traits=("assumed", *traits)
        )
        initial_fit = (
            FitState(initialization_loops=state.creation_loops[value.key])
            if value.key in state.creation_loops
            else make_unfitted_state(state)
        )
        state.inferred_estimators[value.key] = Estimator(entry, initial_fit, {})
    return state.inferred_estimators[value.key]


def evaluate_opaque_call(
    state: InterpreterState,
    name: str,
    args: Sequence[AbstractValue],
    keywords: KeywordArguments,
    span: SourceSpan,
) -> AbstractValue:
    values = [
        state.inferred_estimators.get(value.state.key, value)
        if isinstance(value, DataValue)
        else value
        for value in (*args, *keywords.values())
    ]
    for value in filter(is_callback, values):  # such as an objective, or a thread's target
        callback_arguments = (
            get_elements(keywords.get("args")) if value is keywords.get("target") else ()
        )
        state.recorder.mark_selection_inputs(
            get_dependencies(state, state.call_value(value, callback_arguments, {}, span))
        )
    for value in values:
        # the callee may append to it
        if isinstance(value, SequenceValue) and not value.state.values:
            state.heap.set_state(value, value.state._replace(is_exact=False))
    # A list of names after a path selects the columns to read.
    if values and _PATH_PATTERN.search(get_string(values[0]) or ""):
        values = [
            item
            for item in values
            if not isinstance(item, SequenceValue) or get_dependencies(state, item)
        ]
    operands = [get_lineage(state, value) for value in values]
    combined = merge_lineages([item.flatten_columns() for item in operands])
    if function_names.is_early_stopping_name(name) and (
        scores := get_score_steps(state, combined._replace(is_summary=True))
    ):
        record_selection(state, scores, name, "kept", span)
    state.recorder.mark_reported(combined.dependencies)
    if combined.predictions:
        return DataValue(_record_assumed_metric(state, name, operands, combined, span))
    tables = [item for item in operands if item.axes and item.tag != "constants"]
    model = next(filter(_is_model, values), None)
    if scored := _record_assumed_evaluation(state, name, model, tables, span):
        state.recorder.mark_reported(scored.dependencies)
        return model if model and function_names.is_training_name(name) else DataValue(scored)
    if tables and not function_names.is_output_name(name):
        string_arguments = frozenset(filter(None, map(get_concrete_string, values)))
        has_column_list = any(
            isinstance(value, SequenceValue) and get_column_names(value) for value in values
        )
        role = function_names.guess_role(name)
        # it selects the listed columns
        role = None if role == "filter" and has_column_list else role
        result = _record_assumed_step(state, name, role, tables, combined, string_arguments, span)
    else:
        dependencies = frozenset() if tables else combined.dependencies
        result = state.make_unknown_value().state._replace(
            element_rows=combined.element_rows,
            dependencies=dependencies,
            is_summary=combined.is_summary and bool(dependencies),
            label=name,
        )
    state.creation_loops[result.key] = make_unfitted_state(state).initialization_loops
    return DataValue(result)


def is_callback(value: AbstractValue) -> bool:
    function = value.callee if isinstance(value, PartialFunction) else value
    return isinstance(function, Closure)


def _record_assumed_metric(
    state: InterpreterState, name: str, operands: list[Lineage], combined: Lineage, span: SourceSpan
) -> Lineage:
    """Record the opaque call `name` as a metric, and return its lineage.

    The predictions are propagated, because the call may be a loss or may only reshape them.
    """
    assumption = f"`{name}` compares the predictions with the outcomes"
    evaluations = record_metric_evaluations(
        state, operands, name, span, is_metric=False, assumption=assumption
    )
    dependencies = record_score(state, evaluations, name, span).dependencies
    state.recorder.mark_reported(dependencies)
    truth = merge_lineages([item for item in operands if not item.predictions]).fields
    return combined._replace(outcome=truth, key=state.create_unique_key()).add_dependencies(
        dependencies
    )


def try_update_meter(
    state: InterpreterState, meter: DataValue, values: Sequence[AbstractValue], span: SourceSpan
) -> bool:
    """Store a score in the opaque `meter` if `values` has scores, or predictions and outcomes.

    Return whether a score was stored.
    """
    operands = [get_lineage(state, value) for value in values]
    combined, name = (
        merge_lineages([item.flatten_columns() for item in operands]),
        meter.state.label or "meter",
    )
    scores = get_score_steps(state, combined)
    if not scores and combined.predictions and len(operands) > 1:
        scores = get_score_steps(
            state, _record_assumed_metric(state, name, operands, combined, span)
        )
    if scores:
        dependencies = meter.state.dependencies.union(map(Dependency, scores))
        state.heap.set_state(
            meter,
            Lineage(
                kind="unknown", key=meter.state.key, dependencies=dependencies, is_summary=True
            ),
        )
    return bool(scores)


def _is_model(value: AbstractValue) -> bool:
    first = get_alternatives(value)[0]
    if isinstance(first, InstanceValue) and first.base is not None:
        first = first.base
    return isinstance(first, Estimator) and (
        first.entry.step == "model" or first.entry.form in ("pipeline", "search")
    )


def _record_assumed_evaluation(
    state: InterpreterState,
    name: str,
    model: AbstractValue | None,
    tables: list[Lineage],
    span: SourceSpan,
) -> Lineage | None:
    """Record an evaluation if the call receives both sides of a split, or a model and rows."""
    samples = [table for table in tables if not (table.is_summary or table.index_kind)]
    if not samples:
        return None
    held_out = [table for table in samples if is_held_out(state, table.rows)]
    roots = {block.source[0] for table in held_out for block in table.rows.blocks}
    first, *rest = sorted(
        [table for table in samples if table not in held_out] or held_out,
        key=lambda table: not any(block.source[0] in roots for block in table.rows.blocks),
    )
    filter_dependencies = merge_lineages(
        [table for table in tables if table.is_summary or table.index_kind]
    ).dependencies
    x = DataValue(
        first.add_dependencies(
            apply_filter_effect(
                filter_dependencies, span, ensure_axis_count(state, first, 2).axes[1]
            )
        )
    )
    y = DataValue(rest[0]) if rest else NONE
    test_sets = (
        []
        if first in held_out
        else [DataValue(t) for t in held_out if first.rows.compute_overlap(t.rows) is Overlap.NO]
    )
    assumption = f"`{name}` trains a model and scores it"
    estimator = model or Estimator(GENERIC_MODEL_ENTRY, make_unfitted_state(state), {})
    if test_sets and (model or (function_names.is_modelling_name(name) and rest)):
        state.call_method(estimator, "fit", [x, y], {}, span)
    elif function_names.is_cross_validation_name(name) and (rest or model):
        return (
            CrossValidation(state, name, x, y, span, is_library=False)
            .run_folds(estimator, None, {})
            .compute_score(assumption=assumption)
        )
    elif model and first in held_out:
        test_sets, assumption = [x], f"`{name}` scores the model on these rows"
    elif model and function_names.is_training_name(name):
        state.call_method(model, "fit", [x, y], {}, span)
        return Lineage(key=state.create_unique_key())
    else:
        return None
    predicted = get_lineage(state, state.call_method(estimator, "predict", test_sets[:1], {}, span))
    truth = get_lineage(state, y).fields
    evaluations = score_predictions(
        state, predicted.predictions, truth, name, span, assumption=assumption
    )
    return record_score(state, evaluations, name, span)


def _record_assumed_step(
    state: InterpreterState,
    name: str,
    role: Role | None,
    tables: list[Lineage],
    combined: Lineage,
    string_arguments: Fields,
    span: SourceSpan,
) -> Lineage:
    """Record a step that may learn from all `tables`, and return a result with the first one's
    rows.

    One of `string_arguments` may be the name of the outcome column.
    """
    key = state.create_unique_key()
    samples = [table for table in tables if not (table.is_summary or table.index_kind)] or tables
    main = max(samples, key=lambda table: table.kind != "unknown" or bool(table.dependencies))
    additional_rows = [
        table.rows
        for table in samples
        if not main.rows.is_superset(table.rows)
        and (
            table.rows.shares_source(main.rows)
            or is_held_out(state, table.rows) != is_held_out(state, main.rows)
        )
    ]
    rows = union_rows([main.rows, *additional_rows])
    if additional_rows or main.is_summary or main.element_rows:
        role = None
    is_relating = (
        (len(samples) > 1 or string_arguments)
        and role in (None, "filter")
        and not function_names.is_split_name(name)
    )
    pending = PendingOperation(
        name,
        span,
        state.apply_path_condition(rows),
        combined.dependencies,
        string_arguments.union(*(table.fields for table in samples)),
        role or "unseen",
        "by-design" if is_relating else "never",
        assumption=f"`{name}` learns from the rows that it is given",
    )
    step = state.recorder.record_step(pending)
    if additional_rows:  # the partition of each result is unknown
        rows = rows.add_partitions(
            Partition(PartitionKind.OPAQUE, key, True, may_separate_tables=True)
        )
    return (
        row_selectors.replace_axis(main, 0, rows)
        .clear_value_tags()
        ._replace(
            key=key,
            kind="unknown",
            fields=main.fields
            if len(samples) == 1
            else make_composite_field(state, main.fields | {("all", key)}),
            dependencies=combined.dependencies
            | {Dependency(step, get_role_effect(role) if role != "filter" else None, span, rows)},
            label=name,
            is_random=False,
            schema=None,
        )
    )
