"""The validation sets of a `fit` call, and the early stopping that they control."""

from leakaudit.domain.evaluations import record_score, score_predictions
from leakaudit.domain.model_selection import record_selection, record_sweep
from leakaudit.domain.recorder import PendingEvaluation
from leakaudit.domain.table_conversion import get_dataset_tables, get_lineage
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    DatasetValue,
    Estimator,
    SequenceValue,
    get_elements,
    is_false,
    is_table,
)
from leakaudit.records import Rows
from leakaudit.transfer.data_sources import snapshot_value
from leakaudit.transfer.estimator_settings import (
    get_keyword_argument,
    get_keywords,
)
from leakaudit.transfer.inference import (
    apply_estimator,
    concatenate_network_inputs,
)
from leakaudit.transfer.library_call import LibraryCall
from leakaudit.transfer.tuning import (
    get_stopping_callbacks,
    has_early_stopping,
)

_VALIDATION_SET_KEYWORDS = ("validation_data", "val_data")
_VALIDATION_LIST_KEYWORDS = ("eval_set", "evals", "valid_sets")


def collect_validation_sets(
    call: LibraryCall, estimator: Estimator
) -> list[tuple[AbstractValue, AbstractValue]]:
    """Return the features and outcomes of each validation set in `call`, a fit of `estimator`."""
    validation_sets = [
        pair
        for name in _VALIDATION_LIST_KEYWORDS
        for pair in _parse_validation_sets(call.keywords.get(name))
    ]
    # Features and outcomes may each be multiple tables.
    for argument in filter(None, map(call.get_argument, _VALIDATION_SET_KEYWORDS)):
        features, truth, *_ = (*get_elements(argument), NONE, NONE)
        validation_sets += (
            _parse_validation_sets(argument)
            if isinstance(features, DatasetValue)
            else [(features, truth)]
        )
    validation_sets += _pair_validation_arguments(call, estimator)
    return validation_sets


def _pair_validation_arguments(
    call: LibraryCall, estimator: Estimator
) -> list[tuple[AbstractValue, AbstractValue]]:
    """Return the validation sets whose features and outcomes are separate arguments of `call`.

    Each argument is one table or a tuple of tables.
    """
    features, truth = (
        get_keyword_argument(estimator.entry, name, call.keywords) or call.get_argument(name)
        for name in ("X_val", "y_val")
    )
    if isinstance(features, SequenceValue) and features.is_tuple:
        return list(zip(features.state.values, get_elements(truth), strict=False))
    return [(features, truth or NONE)] if features else []


def record_validation_scores(
    call: LibraryCall,
    estimator: Estimator,
    validation_sets: list[tuple[AbstractValue, AbstractValue]],
    training_rows: Rows,
) -> None:
    """Record the scores of `validation_sets` during training.

    The last set controls early stopping. With the trait `monitors-all`, so does every set other
    than `training_rows`.
    """
    state, span, traits = call.state, call.span, estimator.entry.traits
    monitored: list[PendingEvaluation] = []
    for pair in validation_sets:
        features, truth = (concatenate_network_inputs(state, estimator, item) for item in pair)
        predictions = get_lineage(
            state, apply_estimator(state, estimator, "predict", features, span)
        ).predictions
        fields = get_lineage(state, truth).fields
        evaluations = score_predictions(
            state, predictions, fields, "validation score", span, "search"
        )
        for evaluation in evaluations:
            evaluation.is_logged = "incremental" in traits  # Keras prints it
        if "monitors-all" in traits and get_lineage(state, features).rows != training_rows:
            monitored += evaluations
    last = record_score(state, monitored or evaluations, "validation score", span)
    is_tuner = "tunes" in traits
    scores = record_sweep(state, last, "settings" if is_tuner else "stopping points")
    settings = {**estimator.settings, **call.keywords}
    by_default = "keeps-best" in traits and not is_false(settings.get("use_best_model"))
    fit = estimator.state._replace(monitored_scores=last.dependencies)
    aliases = get_keywords(estimator.entry, "stopping")
    if is_tuner or by_default or has_early_stopping(call.args, settings, aliases):
        name = estimator.entry.name if is_tuner else "early stopping"
        fit = fit._replace(
            selections=fit.selections | record_selection(state, scores, name, "kept", span)
        )
    state.heap.set_state(estimator, fit)
    for path in filter(
        None, (item.path for item in get_stopping_callbacks(settings.get("callbacks")))
    ):
        state.write_file(path, snapshot_value(estimator))


def _parse_validation_sets(
    argument: AbstractValue | None,
) -> list[tuple[AbstractValue, AbstractValue]]:
    """Return `(features, outcome)` pairs from `(X, y)`, `[(X, y)]`, a dataset or `[(dataset,
    name)]`.
    """
    if isinstance(argument, DatasetValue):
        tables = [*get_dataset_tables(argument), NONE]
        return [(tables[0], tables[1])]
    if not isinstance(argument, SequenceValue) or not argument.state.values:
        return []
    first, *rest = argument.state.values
    if rest and is_table(rest[0]):
        return [(first, rest[0])]
    return [
        pair
        for item in argument.state.values
        if item is not argument
        for pair in _parse_validation_sets(item)
    ]
