"""Fitting of estimators, pipelines and feature unions."""

from collections.abc import Sequence

from leakaudit.domain import row_selectors
from leakaudit.domain.concatenation import concatenate_columns
from leakaudit.domain.groupings import record_visit_grouping
from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.lineage import EMPTY_LINEAGE, Dependency, Fields, Lineage
from leakaudit.domain.model_selection import add_model_selections
from leakaudit.domain.pooling import note_training
from leakaudit.domain.recorder import PendingOperation, TrainingInputs
from leakaudit.domain.series_marks import make_shifted_fields
from leakaudit.domain.table_conversion import get_column_names, get_lineage
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    ConstantValue,
    DataValue,
    Estimator,
    get_alternatives,
    get_elements,
    get_string,
    is_none,
)
from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import PartitionKind, Rows
from leakaudit.transfer.cross_validation import fit_search
from leakaudit.transfer.data_frames import apply_formula
from leakaudit.transfer.estimator_settings import (
    get_initial_models,
    is_warm_started,
)
from leakaudit.transfer.estimators import get_active_components, make_unfitted_state
from leakaudit.transfer.frozen_estimators import is_fit_noop
from leakaudit.transfer.groupby import resolve_key_fields
from leakaudit.transfer.inference import (
    get_model_features,
    get_network_inputs_key,
    is_sampler,
    select_component_columns,
)
from leakaudit.transfer.library_call import LibraryCall
from leakaudit.transfer.sampling import resample_tables
from leakaudit.transfer.splits import record_split, select_value_rows
from leakaudit.transfer.tuning import (
    filter_stopping_keywords,
    get_upstream_selections,
)
from leakaudit.transfer.validation_sets import collect_validation_sets, record_validation_scores

_MAX_RETAINED_STEPS = 6


def fit_estimator(
    call: LibraryCall,
    estimator: Estimator,
    x: AbstractValue,
    y: AbstractValue,
    *,
    is_incremental: bool = False,
) -> None:
    state, span, kind = call.state, call.span, estimator.entry.form
    if is_fit_noop(estimator):
        return
    if kind == "pipeline":
        components = get_active_components(estimator)
        for component in components[:-1]:
            x, y = _fit_pipeline_step(state, component.estimator, x, y, span)
        for component in components[-1:]:
            routed = {
                name.removeprefix(f"{component.name}__"): v for name, v in call.keywords.items()
            }
            state.call_method(
                component.estimator, "fit", [x, y], filter_stopping_keywords(routed), span
            )
    elif kind == "union":
        for component in get_active_components(estimator):
            state.call_method(
                component.estimator,
                "fit",
                [select_component_columns(state, x, component.columns, span), y],
                {},
                span,
            )
    elif kind == "search":
        fit_search(call, estimator, x, y)
    elif estimator.entry.role == "learns":
        _fit_with_validation(call, estimator, x, y, is_incremental=is_incremental)


def _fit_with_validation(
    call: LibraryCall,
    estimator: Estimator,
    x: AbstractValue,
    y: AbstractValue,
    *,
    is_incremental: bool,
) -> None:
    state, span = call.state, call.span
    add_model_selections(
        state, estimator, get_upstream_selections(state, get_elements(call.get_argument("epochs")))
    )
    x, target = _resolve_training_data(call, estimator, x, y)
    validation_sets = collect_validation_sets(call, estimator)
    if (
        not validation_sets
        and (fraction := call.keywords.get("validation_split"))
        and fraction != ConstantValue(0)
    ):
        key = state.intern_key(
            "validation_split",
            row_selectors.get_common_partitions(get_lineage(state, x).rows),
            state.get_value_key(fraction),
        )
        partition = record_split(state, key, None, "validation_split", span)
        validation_sets = [
            (select_value_rows(state, x, row_selectors.make_selector(partition), span), y)
        ]
        x = select_value_rows(
            state, x, row_selectors.make_selector(partition.get_complement()), span
        )
        y = select_value_rows(
            state, y, row_selectors.make_selector(partition.get_complement()), span
        )
    is_continued = _adopt_initial_models(call, estimator) or is_warm_started(estimator)
    record_training(
        state,
        estimator,
        get_lineage(state, x),
        target,
        span,
        is_incremental=is_incremental or is_continued,
        outcome=get_lineage(state, y),
    )
    if validation_sets:
        record_validation_scores(call, estimator, validation_sets, get_lineage(state, x).rows)


def _adopt_initial_models(call: LibraryCall, estimator: Estimator) -> bool:
    """Give `estimator` the fit of the models that `call` continues; return whether any exist."""
    models = get_initial_models(call.state, estimator, call.keywords)
    if models:
        fit = estimator.state._replace(
            steps=tuple(dict.fromkeys(step for model in models for step in model.state.steps)),
            selections=estimator.state.selections.union(*(m.state.selections for m in models)),
            initialization_loops=(
                estimator.state.initialization_loops
                if estimator in models
                else make_unfitted_state(call.state).initialization_loops
            ),
        )
        call.state.heap.set_state(estimator, fit)
    return bool(models)


def _resolve_training_data(
    call: LibraryCall, estimator: Estimator, x: AbstractValue, y: AbstractValue
) -> tuple[AbstractValue, Fields | None]:
    """Return the training features and the outcome fields.

    Some libraries receive the data in the constructor, and some identify the outcome by column
    name.
    """
    state, settings, traits = call.state, estimator.settings, estimator.entry.traits
    if "data-first" in traits:
        x, y = settings.get("data", NONE), settings.get("y", NONE)
    if "forecasts" in traits:  # the predictors are past values of the series
        series = get_lineage(state, x if is_none(y) and "data-first" not in traits else y)
        past = series.flatten_columns()._replace(
            fields=make_shifted_fields(state, series.fields, "past")
        )
        regressors = [get_lineage(state, x)] if "data-first" in traits else []
        return DataValue(
            concatenate_columns(state, [past, *regressors])._replace(schema=None)
        ), series.fields
    table = get_lineage(state, x)
    if formula := get_string(settings.get("formula") or call.keywords.get("formula")):
        table, outcome = apply_formula(table, formula)
        if outcome:
            return DataValue(table), outcome
    if "names-outcome" in traits:
        named = [y, *call.args[2:3], *(call.keywords.get(k) for k in ("duration_col", "event_col"))]
        keys = [key for key in named if not is_none(key)]
        names = [name for key in keys for name in get_column_names(key) or ()]
        fields = [resolve_key_fields(state, table, key, call.span) for key in keys]
        return DataValue(table.drop_columns(names)), frozenset().union(*fields)
    if not estimator.entry.supervised or (is_none(y) and "data-first" not in traits):
        return x, None
    is_autoencoder = state.get_value_key(y) == state.get_value_key(x)
    return x, None if is_autoencoder else get_lineage(state, y).fields


def record_training(
    state: InterpreterState,
    estimator: Estimator,
    table: Lineage,
    target: Fields | None,
    span: SourceSpan,
    *,
    is_incremental: bool = False,
    outcome: Lineage = EMPTY_LINEAGE,
) -> None:
    entry, previous, training_inputs = estimator.entry, estimator.state, None
    if target is not None:
        is_aligned = not outcome.axes or _are_same_rows(
            state.apply_path_condition(outcome.rows), state.apply_path_condition(table.rows)
        )
        training_inputs = TrainingInputs(
            table.schema,
            outcome.flatten_columns().dependencies,
            state.apply_path_condition(outcome.rows),
            is_aligned,
        )
    table = get_model_features(state, table, target or frozenset()).add_dependencies(
        previous.layers | previous.selections
    )
    rows = table.rows
    is_incremental = is_incremental or "incremental" in entry.traits
    if is_incremental:
        rows = _widen_across_folds(state, rows, previous.initialization_loops)
    pending = PendingOperation(
        entry.name,
        span,
        state.apply_path_condition(rows),
        table.dependencies,
        table.fields,
        entry.step,
        target=target,
        is_repeated=bool(state.loops),
        is_clustering="clusters" in entry.traits,
        training_inputs=training_inputs,
        mixed_schema=table.schema if "mixes-columns" in entry.traits else None,
    )
    steps = (
        *(previous.steps[-_MAX_RETAINED_STEPS:] if is_incremental else ()),
        state.recorder.record_step(pending),
    )
    note_training(state, steps[-1], table)
    record_visit_grouping(state, steps[-1], table)
    if "incremental" in entry.traits:
        state.inferred_estimators[get_network_inputs_key(state, estimator)] = estimator
    features = table.axes[1] if len(table.axes) > 1 else Rows()
    state.heap.set_state(estimator, previous._replace(steps=steps, features=features))


def _are_same_rows(rows: Rows, others: Rows) -> bool:
    if rows.count_rows() is not None:
        return rows.count_shared_rows(others) == rows.count_rows() == others.count_rows()
    return row_selectors.get_common_partitions(rows) == row_selectors.get_common_partitions(others)


def _widen_across_folds(
    state: InterpreterState, rows: Rows, initialization_loops: Sequence[object]
) -> Rows:
    """Return `rows` widened to all folds of each loop that does not reinitialize the network."""
    carried = {
        loop.iteration_key for loop in state.loops if loop.iteration_key not in initialization_loops
    }
    folds = {
        partition
        for partition in rows.get_partitions()
        if partition.kind is PartitionKind.RANDOM and partition.fold in carried
    }
    return rows.remove_partitions(folds)


def _fit_pipeline_step(
    state: InterpreterState,
    step: AbstractValue,
    x: AbstractValue,
    y: AbstractValue,
    span: SourceSpan,
) -> tuple[AbstractValue, AbstractValue]:
    """Fit `step`, and return the features and outcome that it passes to the next step."""
    if any(map(is_sampler, get_alternatives(step))):
        resampled = state.call_method(step, "fit_resample", [x, y], {}, span)
        return state.get_item(resampled, ConstantValue(0), span), y
    return state.call_method(step, "fit_transform", [x, y], {}, span), y


def apply_sampler(
    state: InterpreterState,
    estimator: Estimator,
    x: AbstractValue,
    y: AbstractValue,
    span: SourceSpan,
) -> AbstractValue:
    for component in get_active_components(estimator):
        x, y = _fit_pipeline_step(state, component.estimator, x, y, span)
    if "sampler" in estimator.entry.traits and estimator.entry.supervised:
        x = _record_row_filter(state, estimator, get_lineage(state, x), get_lineage(state, y), span)
    is_copying = estimator.entry.role == "resamples" or "assumed" in estimator.entry.traits
    if "under" in estimator.entry.name.lower():
        is_copying = False
    return resample_tables(state, [x, y], estimator.entry.name if is_copying else None, span)


def _record_row_filter(
    state: InterpreterState, sampler: Estimator, table: Lineage, outcome: Lineage, span: SourceSpan
) -> DataValue:
    """Return `table` with a step in which `sampler` selects rows by features and `outcome`."""
    rows = state.apply_path_condition(table.rows)
    pending = PendingOperation(
        sampler.entry.name,
        span,
        rows,
        frozenset(),
        table.fields,
        "subsample",
        target=outcome.fields,
    )
    dependency = Dependency(state.recorder.record_step(pending), "resample", span, table.rows)
    return DataValue(table.add_dependencies([dependency]))
