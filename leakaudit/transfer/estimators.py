"""Construction and cloning of estimators, and access to their fitted attributes."""

from collections.abc import Iterable
from dataclasses import replace

from leakaudit.domain import row_selectors
from leakaudit.domain.evaluations import record_prediction, record_score, score_predictions
from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.lineage import Dependencies, Dependency, Lineage
from leakaudit.domain.model_selection import get_score_steps, record_selection, record_sweep
from leakaudit.domain.symbolic_strings import get_concrete_string, make_placeholder
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    ConstantValue,
    DataValue,
    DictState,
    DictValue,
    Estimator,
    EstimatorComponent,
    FitState,
    InstanceValue,
    SequenceState,
    SequenceValue,
    SliceValue,
    UnionValue,
    get_alternatives,
    get_constant_slice,
    get_elements,
    get_string,
    is_none,
    make_tuple,
)
from leakaudit.ir.nodes import SourceSpan
from leakaudit.transfer.fit_transform_functions import get_role_effect
from leakaudit.transfer.frozen_estimators import get_prefit_members, is_frozen
from leakaudit.transfer.library_call import LibraryCall, dispatch_call, register_transfer
from leakaudit.transfer.splits import record_split
from leakaudit.transfer.tuning import get_upstream_selections, run_optimisation

_METADATA_ATTRIBUTES = frozenset(
    [
        "classes_",
        "n_features_in_",
        "feature_names_in_",
        "best_params_",
        "n_iter_",
        "categories_",
        "layers",
        "output",
        "outputs",
    ]
)
_SEARCH_SCORE_ATTRIBUTES = frozenset(
    [
        "best_score_",
        "cv_results_",
        "grid_scores_",
        "best_value",
        "best_values",
        "best_trial",
        "best_trials",
        "trials",
        "trials_dataframe",
        "max",
        "res",
        "fun",
    ]
)
_HISTORY_ATTRIBUTES = frozenset(
    ["history", "evals_result_", "evals_result", "best_score", "best_score_"]
)
_INNER_SCORE_ATTRIBUTES = frozenset(
    ["cv_results_", "grid_scores_", "scores_", "best_score_", "mse_path_"]
)
_SELECTION_ATTRIBUTES = frozenset(
    ["n_features_", "support_", "ranking_", "best_threshold_", "best_score_"]
)
_TUNED_ATTRIBUTES = frozenset(["alpha_", "C_", "l1_ratio_"])
_OUT_OF_BAG_ATTRIBUTES = frozenset(["oob_score_", "oob_prediction_", "oob_decision_function_"])
_KERAS_SCORES = f"""loss acc accuracy binary_accuracy categorical_accuracy auc AUC mae mse precision
    recall {make_placeholder("other")}"""
_NAMED_STEP_ATTRIBUTES = frozenset(["named_steps", "named_transformers_"])
_MAX_DEPTH = 8


def make_unfitted_state(state: InterpreterState) -> FitState:
    return FitState(initialization_loops=tuple(loop.iteration_key for loop in state.loops))


@register_transfer("resamples")
@register_transfer("row-wise", "transformer")
@register_transfer("learns")
def construct_estimator(
    call: LibraryCall, components: tuple[EstimatorComponent, ...] = ()
) -> AbstractValue:
    arguments = {parameter: call.get_argument(parameter) for parameter in call.entry.args}
    settings = {name: value for name, value in arguments.items() if value is not None}
    layers = (*get_elements(arguments.get("layers")), *get_elements(arguments.get("outputs")))
    fit = make_unfitted_state(call.state)._replace(
        layers=collect_layer_dependencies(call.state, layers, call.span),
        selections=get_upstream_selections(call.state, call.get_all_arguments()),
    )
    return Estimator(call.entry, fit, {**call.keywords, **settings}, components)


def collect_layer_dependencies(
    state: InterpreterState, layers: Iterable[AbstractValue], span: SourceSpan
) -> Dependencies:
    """Return the fitted steps in a network's `layers`, such as a Keras `Normalization`."""
    dependencies: set[Dependency] = set()
    for layer in layers:
        if isinstance(layer, Estimator) and layer.entry.step != "model":
            dependencies.update(
                Dependency(step, get_role_effect(layer.entry.step), span)
                for step in layer.state.steps
            )
        elif isinstance(layer, DataValue):
            dependencies.update(
                dependency
                for dependency in layer.state.dependencies
                if state.recorder.pending_operations[dependency.step].role != "model"
            )
    return frozenset(dependencies)


@register_transfer("learns", "pipeline")
@register_transfer("learns", "union")
def _transfer_composite_estimator(call: LibraryCall) -> AbstractValue:
    steps = call.get_argument("steps")
    step_values = (
        call.args
        if call.has_trait("variadic")
        else steps.state.values
        if isinstance(steps, SequenceValue)
        else ()
    )
    components = [
        _parse_component(step, named=not call.has_trait("variadic")) for step in step_values
    ]
    if call.has_trait("drops-rest"):
        rest = call.get_argument("remainder") or ConstantValue("drop")
        components.append(EstimatorComponent("remainder", rest))
    return construct_estimator(call, tuple(components))


def _parse_component(step: AbstractValue, *, named: bool) -> EstimatorComponent:
    """Parse `step`: `estimator`, `(estimator, columns)`, `(name, estimator)` or a triple of all
    three.
    """
    items = [*get_elements(step), NONE, NONE, NONE]
    name = get_concrete_string(items.pop(0)) if named and isinstance(step, SequenceValue) else None
    if not named and isinstance(items[0], Estimator):
        name = items[0].entry.name.lower()
    return EstimatorComponent(name, items[0], None if is_none(items[1]) else items[1])


@register_transfer("learns", "frozen")
@register_transfer("learns", "search")
def _transfer_meta_estimator(call: LibraryCall) -> AbstractValue:
    return construct_estimator(
        call,
        (
            EstimatorComponent(
                None, call.get_argument("estimator") or call.state.make_unknown_value()
            ),
        ),
    )


@register_transfer("learns", "optimiser")
def _transfer_optimiser(call: LibraryCall) -> AbstractValue:
    """Construct a search over the scores that its objective computes.

    Some optimisers receive the objective on construction, and some also run it immediately.
    """
    state, entry = call.state, replace(call.entry, form="search")
    objective = call.get_argument("objective")
    settings = {"objective": objective} if objective else {}
    study = Estimator(
        entry,
        make_unfitted_state(state),
        settings,
        (EstimatorComponent(None, state.make_unknown_value()),),
    )
    if objective is None or not call.has_trait("runs"):
        return study
    run_optimisation(state, study, objective, call.span, get_elements(call.get_argument("args")))
    if call.has_trait("any-objective") and not study.state.selections:
        return dispatch_call(replace(call, entry=replace(entry, role="row-wise", form="")))
    if isinstance(log := call.get_argument("trials"), Estimator):
        state.heap.set_state(log, study.state)
    return (
        DataValue(state.make_unknown_value().state.add_dependencies(study.state.selections))
        if call.has_trait("settings")
        else study
    )


@register_transfer("harmless", "clone")
def _transfer_clone(call: LibraryCall) -> AbstractValue:
    return clone_estimator(call.state, call.get_argument("data") or NONE)


def clone_estimator(state: InterpreterState, value: AbstractValue, depth: int = 0) -> AbstractValue:
    """Return an unfitted copy of `value`."""
    if depth > _MAX_DEPTH:
        return state.make_unknown_value()
    if is_frozen(value):
        return value
    if isinstance(value, Estimator):
        components = (
            c._replace(estimator=clone_estimator(state, c.estimator, depth + 1))
            for c in value.children
        )
        fit = make_unfitted_state(state)._replace(selections=value.state.selections)
        return Estimator(value.entry, fit, value.settings, tuple(components))
    if isinstance(value, UnionValue):
        return UnionValue(
            tuple(clone_estimator(state, option, depth + 1) for option in value.options), value.key
        )
    if isinstance(value, InstanceValue):
        base = value.base and clone_estimator(state, value.base, depth + 1)
        copied = InstanceValue(value.cls, base if isinstance(base, Estimator) else None)
        copied.names = {
            name: clone_estimator(state, item, depth + 4) for name, item in value.names.items()
        }
        return copied
    if isinstance(value, DataValue) and value.state.kind == "unknown":
        return DataValue(value.state._replace(key=state.create_unique_key()))
    return value


def get_active_components(estimator: Estimator) -> list[EstimatorComponent]:
    """Return the components of `estimator` that are not `"passthrough"` or `"drop"`."""
    return [
        component
        for component in estimator.children
        if not isinstance(component.estimator, ConstantValue)
    ]


def get_combined_fit(estimator: Estimator, depth: int = 0) -> FitState:
    """Return the fit of `estimator`, combined with the final steps of its prefit members."""
    fit = estimator.state
    if depth > _MAX_DEPTH:
        return fit
    members = get_prefit_members(estimator)
    if depth:
        last = [component.estimator for component in get_active_components(estimator)[-1:]]
        members += [fit.refitted] if fit.refitted else last
        fit = fit._replace(steps=()) if estimator.children else fit
    for option in (option for item in members for option in get_alternatives(item)):
        model = option.base if isinstance(option, InstanceValue) else option
        if isinstance(model, Estimator):
            member_fit = get_combined_fit(model, depth + 1)
            fit = fit._replace(
                steps=(*member_fit.steps, *fit.steps),
                features=fit.features if fit.features.blocks else member_fit.features,
                selections=fit.selections | member_fit.selections,
            )
    return fit


def get_learned_parameters(state: InterpreterState, estimator: Estimator) -> Lineage:
    """Return the lineage of the parameters of `estimator`, with one entry per feature."""
    fit = get_combined_fit(estimator)
    dependencies = {Dependency(step) for step in fit.steps}.union(
        *(state.recorder.pending_operations[step].dependencies for step in fit.steps)
    )
    retained = frozenset(
        dependency for dependency in dependencies if dependency.effect != "resample"
    )
    axes = (fit.features if fit.features.blocks else state.create_axis(),)
    return Lineage(axes, "array", state.create_unique_key(), dependencies=retained, is_summary=True)


def get_estimator_attribute(
    state: InterpreterState, estimator: Estimator, name: str, span: SourceSpan
) -> AbstractValue:
    fit, kind = estimator.state, estimator.entry.form
    if kind == "search":
        if name in _SEARCH_SCORE_ATTRIBUTES:
            # these select no candidate
            covers_all_candidates = name in ("cv_results_", "grid_scores_")
            dependencies = frozenset(map(Dependency, fit.steps)).union(
                () if covers_all_candidates else fit.selections
            )
            return DataValue(
                state.make_unknown_value().state._replace(
                    dependencies=dependencies, is_summary=True
                )
            )
        if name.startswith("n_"):  # the number of folds, rounds or candidates
            return state.make_unknown_value()
        if name in ("best_estimator_", "estimator"):
            return fit.refitted or estimator.children[0].estimator
        return DataValue(state.make_unknown_value().state.add_dependencies(fit.selections))
    if name in _SELECTION_ATTRIBUTES:
        record_selection_read(state, estimator)
    if fit.steps and name in _INNER_SCORE_ATTRIBUTES and "keeps-curve" in estimator.entry.traits:
        return _record_tuning_curve(state, estimator, name, span)
    if fit.monitored_scores and name in _HISTORY_ATTRIBUTES:
        return _make_training_history(state, name, fit.monitored_scores)
    if fit.monitored_scores and name.startswith("best_iteration"):
        return DataValue(Lineage(key=state.create_unique_key(), dependencies=fit.selections))
    if name in _NAMED_STEP_ATTRIBUTES:
        keys = [
            ConstantValue(component.name) if component.name else state.make_scalar()
            for component in estimator.children
        ]
        pairs = zip(keys, estimator.children, strict=True)
        return DictValue(
            DictState(
                {state.get_value_key(key): (key, component.estimator) for key, component in pairs}
            )
        )
    if name in ("steps", "transformers_", "transformers"):
        pairs_ = (
            make_tuple(ConstantValue(component.name), component.estimator)
            for component in estimator.children
        )
        return SequenceValue(SequenceState(tuple(pairs_)))
    if "data-first" in estimator.entry.traits and (data := estimator.settings.get("data")):
        path = f"{estimator.entry.library}.{estimator.entry.name}.{name}"
        entry = state.catalogue.get_function(path)
        if entry is not None and (entry.role, entry.form) == ("learns", "at-once"):
            return dispatch_call(LibraryCall(state, entry, [data], {}, span))
    if name in estimator.settings:
        return estimator.settings[name]
    if name in ("input", "inputs"):
        return estimator.settings.get("inputs", estimator)
    if name in _METADATA_ATTRIBUTES or name.startswith("__"):
        return state.make_scalar()
    if name in ("estimator_", "booster_", "model", "module"):
        return estimator
    if components := get_active_components(estimator):
        return state.get_attribute(components[-1].estimator, name, span)
    is_inner = name in _INNER_SCORE_ATTRIBUTES and estimator.entry.name.endswith("CV")
    if fit.steps and (name in _OUT_OF_BAG_ATTRIBUTES or is_inner or name == "k_score_"):
        return _record_internal_validation(state, estimator, name, span)
    learned = get_learned_parameters(state, estimator)
    if fit.steps and name in _TUNED_ATTRIBUTES and estimator.entry.name.endswith("CV"):
        scores = get_score_steps(
            state, _record_internal_validation(state, estimator, name, span).state
        )
        fitted = state.recorder.pending_operations[fit.steps[-1]].span
        return DataValue(
            learned.add_dependencies(
                record_selection(state, scores, estimator.entry.name, "kept", fitted)
            )
        )
    if name in ("labels_", "embedding_", "resid", "fittedvalues") and fit.steps:
        rows = state.recorder.pending_operations[fit.steps[-1]].rows
        dependencies = frozenset(
            dependency if dependency.effect else Dependency(dependency.step, "reduce", span, rows)
            for dependency in learned.dependencies
        )
        # Gene clusters are learned from the sample axis, and sample clusters from the gene axis.
        transposed_step = state.recorder.record_step_variant(
            fit.steps[-1], rows=learned.rows, role=None
        )
        dependencies |= {Dependency(transposed_step, "filter", span, rows)}
        return DataValue(
            learned._replace(
                axes=(rows, state.create_axis()), dependencies=dependencies, is_summary=False
            )
        )
    return DataValue(learned)


def _record_internal_validation(
    state: InterpreterState, estimator: Estimator, name: str, span: SourceSpan
) -> DataValue:
    """Record the out-of-bag or internal cross-validation of `estimator` on its training rows."""
    pending, is_bagged = (
        state.recorder.pending_operations[estimator.state.steps[-1]],
        name in _OUT_OF_BAG_ATTRIBUTES,
    )
    key = state.intern_key("own folds", is_bagged, pending.rows.get_canonical_rows())
    held_out = record_split(
        state, key, state.intern_key(key), estimator.entry.name, pending.span, repeats=True
    )
    training, scored = (
        row_selectors.restrict_rows(pending.rows, row_selectors.make_selector(layer))
        for layer in (held_out.get_complement(), held_out)
    )
    model = state.recorder.record_step_variant(
        estimator.state.steps[-1], rows=training, role="model"
    )
    table = Lineage((scored,), "array", fields=pending.inputs, dependencies=pending.dependencies)
    predicted = record_prediction(state, (model,), table, span)
    if is_bagged and name != "oob_score_":
        return DataValue(predicted._replace(axes=(pending.rows,)))
    evaluations = score_predictions(
        state, predicted.predictions, pending.target or frozenset(), name, span, "search"
    )
    for evaluation in evaluations:
        evaluation.enclosing_fit = estimator.state.steps[-1]
    result = record_score(state, evaluations, name, span)
    scores = frozenset() if is_bagged else record_sweep(state, result, "settings")
    if name == "k_score_":  # the score of the best subset
        result = result.add_dependencies(
            record_selection(state, scores, estimator.entry.name, "kept", pending.span)
        )
    return DataValue(result)


def _record_tuning_curve(
    state: InterpreterState, estimator: Estimator, name: str, span: SourceSpan
) -> DataValue:
    """Record that `estimator` selected a feature count or threshold by scores on internal folds."""
    step, curve = (
        estimator.state.steps[-1],
        _record_internal_validation(state, estimator, name, span),
    )
    fitted = state.recorder.pending_operations[step].span
    for dependency in record_selection(
        state, get_score_steps(state, curve.state), estimator.entry.name, "kept", fitted
    ):
        state.recorder.selections[dependency.step].enclosing_fit = step
    return curve


def record_selection_read(state: InterpreterState, estimator: Estimator) -> None:
    """Record that the selected result of `estimator` is read, so its best score counts
    as reported.
    """
    if "keeps-curve" in estimator.entry.traits:
        state.recorder.reported_selection_fits.update(estimator.state.steps)


def _make_training_history(
    state: InterpreterState, name: str, monitored_scores: Dependencies
) -> AbstractValue:
    """Return the per-round validation scores. In Keras, `history` also has training scores."""
    scores = DataValue(
        Lineage(
            (state.create_axis(),),
            "array",
            state.create_unique_key(),
            dependencies=monitored_scores,
            is_summary=True,
        )
    )
    if name != "history":
        return DataValue(scores.state._replace(kind="unknown"))
    keys = (ConstantValue(f"val_{score}") for score in _KERAS_SCORES.split())
    return DictValue(DictState({state.get_value_key(key): (key, scores) for key in keys}))


def get_estimator_item(
    state: InterpreterState, estimator: Estimator, key: AbstractValue
) -> AbstractValue:
    """Return the result of indexing `estimator`, as in `pipeline[-1]`, `["scale"]` or `[:-1]`."""
    components, position = estimator.children, state.get_value_key(key)
    if isinstance(key, SliceValue):
        return Estimator(
            estimator.entry,
            estimator.state,
            estimator.settings,
            components[get_constant_slice(key) or slice(None)],
        )
    if isinstance(position, int) and -len(components) <= position < len(components):
        return components[position].estimator
    named = (component.estimator for component in components if component.name == get_string(key))
    return next(named, None) or DataValue(get_learned_parameters(state, estimator))
