"""Transfer functions for the methods common to estimators, dispatched by name."""

from collections.abc import Sequence

from leakaudit.catalogue.entries import CatalogueEntry
from leakaudit.catalogue.estimator_methods import (
    FIT_AND_APPLY_METHODS,
    FIT_METHODS,
    RESAMPLE_METHODS,
    SCORE_METHODS,
    TRANSFORM_METHODS,
)
from leakaudit.domain.assignment import replace_contents
from leakaudit.domain.evaluations import record_score, score_predictions
from leakaudit.domain.interpreter_state import InterpreterState, KeywordArguments
from leakaudit.domain.known_literals import record_options
from leakaudit.domain.model_selection import add_model_selections
from leakaudit.domain.table_conversion import get_dataset_tables, get_lineage
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    DatasetValue,
    DataValue,
    Estimator,
    is_table,
    make_inexact_list,
    make_tuple,
)
from leakaudit.ir.nodes import SourceSpan
from leakaudit.transfer.data_sources import get_path, read_source, snapshot_value
from leakaudit.transfer.estimator_settings import get_keyword_argument, update_settings
from leakaudit.transfer.estimators import (
    collect_layer_dependencies,
    get_active_components,
    get_estimator_attribute,
    get_learned_parameters,
    make_unfitted_state,
    record_selection_read,
)
from leakaudit.transfer.fitting import apply_sampler, fit_estimator
from leakaudit.transfer.inference import (
    apply_estimator,
    apply_forecaster,
    concatenate_network_inputs,
    is_prediction_method,
)
from leakaudit.transfer.library_call import LibraryCall, is_overwritten
from leakaudit.transfer.tuning import (
    EARLY_STOPPING_KEYWORDS,
    get_upstream_selections,
    record_best_trial,
    run_optimisation,
)

_FORECAST_METHODS = frozenset(["forecast", "get_forecast", "predict", "get_prediction"])
_RESET_METHODS = frozenset(
    ["set_weights", "load_weights", "load_state_dict", "apply", "reset_parameters"]
)
_METHODS_RETURNING_SELF = frozenset(
    [
        "set_params",
        "set_output",
        "set_callbacks",
        "set_fit_request",
        "set_partial_fit_request",
        "set_predict_request",
        "set_score_request",
        "set_transform_request",
        "densify",
        "sparsify",
        "compile",
        "add",
        "to",
        "cuda",
        "cpu",
        "train",
        "eval",
        "float",
        "double",
        "get_booster",
    ]
)
_ARGUMENTS: dict[str, list[int | str]] = {
    "data": [0, "X", "x", "df", "exog", "data", "raw_documents", "X_train", "generator"],
    "y": [1, "y", "Y", "y_train"],
}
_METHOD_ENTRY = CatalogueEntry("method", "learns", args=_ARGUMENTS)


def is_estimator_method(name: str) -> bool:
    is_listed = (
        name in FIT_METHODS
        or name in TRANSFORM_METHODS
        or name in RESAMPLE_METHODS
        or name in SCORE_METHODS
    )
    return is_listed or name in FIT_AND_APPLY_METHODS or name.startswith("predict")


def call_estimator_method(
    state: InterpreterState,
    estimator: Estimator,
    name: str,
    args: Sequence[AbstractValue],
    keywords: KeywordArguments,
    span: SourceSpan,
) -> AbstractValue:
    if "takes-model" in estimator.entry.traits:
        name, args, keywords = _convert_to_keras_call(name, args, keywords)
    record_options(state, _METHOD_ENTRY, (), keywords)
    call = LibraryCall(state, _METHOD_ENTRY, args, keywords, span)
    x, y = call.get_argument("data") or NONE, call.get_argument("y") or NONE
    if isinstance(x, DatasetValue):
        x, y, *_ = (*get_dataset_tables(x), NONE)
    x, y = (
        concatenate_network_inputs(state, estimator, x),
        concatenate_network_inputs(state, estimator, y),
    )
    if name in FIT_METHODS or (name == "search" and "tunes" in estimator.entry.traits):
        fit_estimator(call, estimator, x, y, is_incremental=name == "partial_fit")
        return estimator
    if name in _FORECAST_METHODS and "forecasts" in estimator.entry.traits:
        return apply_forecaster(
            state,
            estimator,
            get_lineage(state, call.get_argument("exog") or call.get_argument("X")),
            span,
        )
    if name in RESAMPLE_METHODS:
        return apply_sampler(state, estimator, x, y, span)
    if name in FIT_AND_APPLY_METHODS:
        fit_estimator(call, estimator, x, y)
        name = name.removeprefix("fit_")
    if name in SCORE_METHODS:
        predictions = get_lineage(
            state, apply_estimator(state, estimator, "predict", x, span)
        ).predictions
        evaluations = score_predictions(
            state, predictions, get_lineage(state, y).fields, name, span
        )
        if name != "score":  # Keras prints evaluation results
            state.recorder.mark_reported(
                (result := record_score(state, evaluations, name, span)).dependencies
            )
            return DataValue(result)
        return DataValue(record_score(state, evaluations, name, span))
    if name in TRANSFORM_METHODS or is_prediction_method(name):
        output = apply_estimator(state, estimator, name, x, span)
        copy = get_keyword_argument(estimator.entry, "copy", {**estimator.settings, **keywords})
        if is_overwritten(x, copy) and isinstance(x, DataValue):
            replace_contents(state, x, get_lineage(state, output), span)
            return x
        return output
    if name.startswith("staged_"):  # the predictions after each round of boosting
        state.staged_prediction_spans.add(span)
        return make_inexact_list(apply_estimator(state, estimator, "predict", x, span))
    if name == "inverse_transform":
        return DataValue(get_lineage(state, x))
    if name.startswith("flow") and estimator.entry.library == "keras":
        return _make_image_dataset(call, name, x, y)
    return (
        _call_search_method(call, estimator, name, x, y)
        or _call_mutator_method(call, estimator, name, x)
        or _call_accessor_method(call, estimator, name, x)
    )


def _call_search_method(
    call: LibraryCall, estimator: Estimator, name: str, x: AbstractValue, y: AbstractValue
) -> AbstractValue | None:
    state, keywords, span = call.state, call.keywords, call.span
    if name in ("optimize", "maximize") and estimator.entry.form == "search":
        objective = estimator.settings.get("objective") or keywords.get("func") or x
        run_optimisation(state, estimator, objective, span)
        return NONE
    if name == "tell" and estimator.entry.form == "search":
        record_best_trial(state, estimator, get_lineage(state, keywords.get("values", y)), span)
        return NONE
    if name == "get_best_models":
        return make_inexact_list(estimator)
    if name == "get_best_hyperparameters":
        return DataValue(
            state.make_unknown_value().state.add_dependencies(estimator.state.selections)
        )
    if name in ("trials_dataframe", "evals_result"):
        return get_estimator_attribute(state, estimator, name, span)
    return None


def _call_mutator_method(
    call: LibraryCall, estimator: Estimator, name: str, x: AbstractValue
) -> AbstractValue | None:
    state, args, keywords, span = call.state, call.args, call.keywords, call.span
    if name == "set_params":
        add_model_selections(state, estimator, get_upstream_selections(state, keywords.values()))
        estimator.settings = {
            **estimator.settings,
            **{k: v for k, v in keywords.items() if k in EARLY_STOPPING_KEYWORDS},
        }
        update_settings(estimator, keywords)
    if name == "add":
        layers = estimator.state.layers | collect_layer_dependencies(state, args, span)
        state.heap.set_state(estimator, estimator.state._replace(layers=layers))
    # A tree's `apply(X)` returns leaf indices.
    is_reset = name in _RESET_METHODS and not (name == "apply" and is_table(x))
    if is_reset:
        state.heap.set_state(
            estimator,
            estimator.state._replace(
                initialization_loops=make_unfitted_state(state).initialization_loops
            ),
        )
    if name in ("save", "save_model") and args:
        state.write_file(get_path(args[0]), snapshot_value(estimator))
    return estimator if is_reset or name in _METHODS_RETURNING_SELF else None


def _call_accessor_method(
    call: LibraryCall, estimator: Estimator, name: str, x: AbstractValue
) -> AbstractValue:
    """Evaluate any other method of `estimator` as returning its learned parameters."""
    state, args, keywords, span = call.state, call.args, call.keywords, call.span
    inner = estimator.state.refitted or next(
        (c.estimator for c in get_active_components(estimator)[::-1]), None
    )
    if inner is not None:
        return state.call_method(inner, name, args, keywords, span)
    if is_table(x) and "incremental" in estimator.entry.traits:  # such as `encode`
        return apply_estimator(state, estimator, "predict", x, span)
    if name in ("get_support", "get_feature_names_out"):
        record_selection_read(state, estimator)
    learned = get_learned_parameters(state, estimator)
    if is_table(x):  # such as SHAP values
        return DataValue(learned._replace(axes=(get_lineage(state, x).rows, *learned.axes)))
    if name.startswith("get_feature_names") and estimator.entry.step != "filter":
        return DataValue(learned._replace(dependencies=frozenset(), index_kind="labels"))
    return DataValue(learned)


def _convert_to_keras_call(
    name: str, args: Sequence[AbstractValue], keywords: KeywordArguments
) -> tuple[str, Sequence[AbstractValue], KeywordArguments]:
    """Convert a Lightning trainer call, which takes a model and then loaders, to a Keras call."""
    named = (
        keywords[key]
        for key in ("train_dataloaders", "val_dataloaders", "dataloaders")
        if key in keywords
    )
    loaders = [*args[1:], *named]
    validation_keywords = {"validation_data": loaders[1]} if len(loaders) > 1 else {}
    return "evaluate" if name in ("test", "validate") else name, loaders[:1], validation_keywords


def _make_image_dataset(
    call: LibraryCall, name: str, x: AbstractValue, y: AbstractValue
) -> AbstractValue:
    """Return the dataset of a Keras image generator, from arrays, a table of paths or a
    directory.
    """
    state, subset = call.state, call.state.get_value_key(call.get_argument("subset"))
    if name != "flow_from_directory" and subset is None:
        return DatasetValue(make_tuple(call.get_argument("dataframe") or x, y))
    images = get_lineage(
        state, read_source(state, call.get_argument("directory") or x, (subset,))
    )._replace(kind="array")
    labels = images._replace(axes=images.axes[:1], fields=frozenset([("outcome", images.key)]))
    return DatasetValue(make_tuple(DataValue(images), DataValue(labels)))
