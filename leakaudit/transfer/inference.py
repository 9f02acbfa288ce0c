"""Application of a fitted estimator to rows, producing transformed features or predictions."""

from collections.abc import Hashable

from leakaudit.domain import row_selectors
from leakaudit.domain.concatenation import concatenate_columns, merge_lineages, promote_to_table
from leakaudit.domain.evaluations import record_prediction
from leakaudit.domain.indexing import index_axis
from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.lineage import Dependency, Fields, Lineage, get_field_names
from leakaudit.domain.table_conversion import ensure_axis_count, get_dataset_tables, get_lineage
from leakaudit.domain.values import (
    AbstractValue,
    Closure,
    ConstantValue,
    DatasetValue,
    DataValue,
    DictValue,
    Estimator,
    FitState,
    PartialFunction,
    SequenceValue,
    get_string,
    is_table,
)
from leakaudit.ir.nodes import SourceSpan
from leakaudit.transfer.data_frames import apply_formula
from leakaudit.transfer.estimator_settings import is_stateless
from leakaudit.transfer.estimators import get_active_components, get_combined_fit
from leakaudit.transfer.fit_transform_functions import get_role_effect
from leakaudit.transfer.frozen_estimators import get_prefit_members


def is_prediction_method(name: str) -> bool:
    return name.startswith("predict") or name in ("decision_function", "forward", "__call__")


def is_sampler(value: AbstractValue) -> bool:
    return isinstance(value, Estimator) and (
        value.entry.role == "resamples" or "sampler" in value.entry.traits
    )


def concatenate_network_inputs(
    state: InterpreterState, estimator: Estimator, inputs: AbstractValue
) -> AbstractValue:
    """Return `inputs` as one table if it is the list or dict of tables of a multi-input network.

    The same applies to the outcomes of a multi-output network.
    """
    if {"incremental", "assumed"}.isdisjoint(estimator.entry.traits):
        return inputs
    if not (
        isinstance(inputs, DictValue)
        or (isinstance(inputs, SequenceValue) and inputs.state.is_exact)
    ):
        return inputs
    tables = [
        get_lineage(state, item)
        for item in get_dataset_tables(DatasetValue(inputs))
        if is_table(item)
    ]
    is_of_rows = len(tables) > 1 and not any(
        table.element_rows or table.is_summary for table in tables
    )
    return (
        DataValue(concatenate_columns(state, [table.flatten_columns() for table in tables]))
        if is_of_rows
        else inputs
    )


def select_component_columns(
    state: InterpreterState, x: AbstractValue, columns: AbstractValue | None, span: SourceSpan
) -> AbstractValue:
    if columns is None:
        return x
    if isinstance(columns, (PartialFunction, Closure)):
        columns = state.call_value(columns, [x], {}, span)
    return DataValue(
        index_axis(state, ensure_axis_count(state, get_lineage(state, x), 2), 1, columns, span)
    )


def apply_estimator(
    state: InterpreterState, estimator: Estimator, method: str, x: AbstractValue, span: SourceSpan
) -> AbstractValue:
    entry = estimator.entry

    def apply_component(step: AbstractValue, name: str, inputs: AbstractValue) -> AbstractValue:
        return inputs if is_sampler(step) else state.call_method(step, name, [inputs], {}, span)

    if entry.form == "search":
        return apply_component(
            estimator.state.refitted or estimator.children[0].estimator, method, x
        )
    if entry.form in ("pipeline", "frozen"):
        components = get_active_components(estimator)
        for component in components:
            x = apply_component(
                component.estimator, method if component is components[-1] else "transform", x
            )
        return x
    if entry.form == "union":
        outputs = [
            get_lineage(
                state,
                columns
                if isinstance(c.estimator, ConstantValue)
                else apply_component(c.estimator, method, columns),
            )
            for c in estimator.children
            if c.estimator != ConstantValue("drop")
            and (columns := select_component_columns(state, x, c.columns, span))
        ]
        return DataValue(
            concatenate_columns(
                state, [output.flatten_columns() for output in outputs] or [get_lineage(state, x)]
            )
        )
    if entry.role != "learns":
        function = estimator.settings.get("function")
        return (
            state.call_value(function, [x], {}, span)
            if function
            else DataValue(get_lineage(state, x).clear_value_tags())
        )
    if entry.step in ("model", "filter") and is_prediction_method(method):
        inputs = [
            _apply_preprocessing(state, member, x, span) for member in get_prefit_members(estimator)
        ] or [x]
        return DataValue(
            _apply_model(
                state,
                estimator,
                merge_lineages([get_lineage(state, item) for item in inputs]),
                span,
            )
        )
    return DataValue(_apply_transformer(state, estimator, get_lineage(state, x), span))


def _apply_preprocessing(
    state: InterpreterState, model: AbstractValue, x: AbstractValue, span: SourceSpan
) -> AbstractValue:
    """Return `x` transformed by all steps of the fitted `model` except the last."""
    while isinstance(model, Estimator) and (components := get_active_components(model)):
        for component in components[:-1]:
            if not is_sampler(component.estimator):
                x = state.call_method(component.estimator, "transform", [x], {}, span)
        model = model.state.refitted or components[-1].estimator
    return x


def _apply_transformer(
    state: InterpreterState, estimator: Estimator, table: Lineage, span: SourceSpan
) -> Lineage:
    entry, steps = estimator.entry, get_combined_fit(estimator).steps
    effect = get_role_effect(entry.step)
    if is_stateless(entry, estimator.settings):
        return table.clear_value_tags()
    if "assumed" in entry.traits:
        assumption = f"`{entry.name}` learns from the rows that it is fitted on"
        steps = tuple(
            state.recorder.record_step_variant(step, role="encode", assumption=assumption)
            for step in steps
        )
        # An opaque transformer may select a subset of the columns.
        table = table._replace(schema=None)
    if "clusters" in entry.traits:  # a row's cluster depends on all its columns
        field_names = get_field_names(state.recorder.expand_fields(table.fields))
        table = table._replace(fields=table.fields | field_names)
    if effect in ("reduce", "encode") and table.axes:
        table = table.flatten_columns()._replace(axes=(table.axes[0], state.create_axis()))
    elif effect == "filter":
        table = ensure_axis_count(state, table, 2)
    rows = table.axes[1] if effect == "filter" else table.rows
    dependencies = (Dependency(step, effect, span, rows, per_fold=True) for step in steps)
    kind = "array" if table.axes and entry.library == "sklearn" else table.kind
    return (
        table.add_dependencies(list(dependencies))
        .clear_value_tags()
        ._replace(key=state.create_unique_key(), kind=kind, is_random=False)
    )


def _apply_model(
    state: InterpreterState, estimator: Estimator, table: Lineage, span: SourceSpan
) -> Lineage:
    fit, pending_operations = _get_shared_fit(state, estimator), state.recorder.pending_operations
    if _is_calibrated_on(state, estimator, table):
        fit = estimator.state
    if formula := get_string(estimator.settings.get("formula")):
        table, _ = apply_formula(table, formula)
    if len(table.axes) == 1 and not any(
        pending_operations[s].rows.shares_source(table.rows) for s in fit.steps
    ):
        table = promote_to_table(state, table)
    table = get_model_features(
        state, table, frozenset().union(*(pending_operations[s].target or () for s in fit.steps))
    )
    network = estimator if "incremental" in estimator.entry.traits else None
    # A model with no recorded fit may only transform the predictions of a recorded model.
    models = fit.steps or tuple(sorted({s for item in table.predictions for s in item.models}))
    result = record_prediction(state, models, table.add_dependencies(fit.selections), span, network)
    return ensure_axis_count(state, result, 2) if network else result


def _is_calibrated_on(state: InterpreterState, meta_estimator: Estimator, table: Lineage) -> bool:
    """Return whether the prefit `meta_estimator` was calibrated on exactly the rows of `table`.

    A score on those rows is a training score.
    """
    calibration_steps = meta_estimator.state.steps if get_prefit_members(meta_estimator) else ()
    return any(
        state.recorder.pending_operations[s].rows.get_canonical_rows()
        == state.apply_path_condition(table.rows).get_canonical_rows()
        for s in calibration_steps
    )


def apply_forecaster(
    state: InterpreterState, estimator: Estimator, inputs: Lineage, span: SourceSpan
) -> AbstractValue:
    """Predict the rows after the training rows of `estimator`, or those of the
    regressors `inputs`.
    """
    fit = estimator.state
    if len(inputs.axes) < 2 and fit.steps:
        training_rows = state.recorder.pending_operations[fit.steps[-1]].rows
        partitions = row_selectors.get_common_partitions(training_rows)
        future_rows = (
            row_selectors.restrict_rows(
                training_rows.remove_partitions(partitions),
                row_selectors.negate_selector((partitions,)),
            )
            if partitions
            else None
        )
        inputs = Lineage((future_rows or state.make_unknown_value().state.rows,), "array")
    return DataValue(
        record_prediction(
            state, fit.steps, inputs.flatten_columns().add_dependencies(fit.selections), span
        )
    )


def get_network_inputs_key(state: InterpreterState, network: Estimator) -> Hashable:
    return state.intern_key("inputs", state.get_value_key(network.settings.get("inputs", network)))


def _get_shared_fit(state: InterpreterState, estimator: Estimator) -> FitState:
    """Return the fit of `estimator`, or of a trained Keras model with the same inputs
    and layers.
    """
    parent, fit = (
        state.inferred_estimators.get(get_network_inputs_key(state, estimator), estimator),
        get_combined_fit(estimator),
    )
    return fit if fit.steps or parent is estimator else parent.state


def get_model_features(state: InterpreterState, table: Lineage, outcome: Fields) -> Lineage:
    """Return `table` as model inputs. If the column selection is unknown, `outcome` is excluded."""
    if table.is_summary:  # statistics of the outcome are not the outcome
        table = table._replace(fields=frozenset())
    return ensure_axis_count(state, table.drop_columns(outcome).flatten_columns(), 1)
