"""Transfer functions for score-based selection: early stopping, checkpoints and optimisers."""

from collections.abc import Iterable, Sequence

from leakaudit.domain.evaluations import record_score, score_predictions
from leakaudit.domain.interpreter_state import InterpreterState, KeywordArguments
from leakaudit.domain.lineage import Dependencies, Lineage
from leakaudit.domain.model_selection import get_score_steps, record_selection, record_sweep
from leakaudit.domain.symbolic_strings import get_concrete_string
from leakaudit.domain.table_conversion import get_lineage
from leakaudit.domain.values import (
    AbstractValue,
    DataValue,
    DictValue,
    EarlyStoppingCallback,
    Estimator,
    LazySequence,
    get_alternatives,
    get_elements,
    is_false,
    is_true,
)
from leakaudit.ir.nodes import SourceSpan
from leakaudit.transfer.library_call import LibraryCall, register_transfer

EARLY_STOPPING_KEYWORDS = frozenset([
    "early_stopping_rounds", "early_stopping_round", "early_stopping", "od_wait", "od_type",
    "use_best_model", "patience",
])  # fmt: skip
_FORWARDED_KEYWORDS = EARLY_STOPPING_KEYWORDS | {
    "eval_set",
    "validation_data",
    "X_val",
    "y_val",
    "eval_X",
    "eval_y",
    "xgb_model",
    "init_model",
    "callbacks",
}


@register_transfer("harmless", "stopper")
def _transfer_early_stopping(call: LibraryCall) -> AbstractValue:
    monitored = get_concrete_string(call.get_argument("monitor")) or "val"
    keeps_last = "best" in call.entry.args and not is_true(call.get_argument("best"))
    return (
        EarlyStoppingCallback(call.get_argument("path"))
        if "val" in monitored and not keeps_last
        else call.state.make_unknown_value()
    )


@register_transfer("harmless", "candidates")
def _transfer_parameter_grid(call: LibraryCall) -> AbstractValue:
    return LazySequence(
        lambda iteration_key: call.state.make_scalar(
            call.state.intern_key("settings", iteration_key)
        )
    )


def get_stopping_callbacks(callbacks: AbstractValue | None) -> list[EarlyStoppingCallback]:
    candidates = (
        callback for item in get_elements(callbacks) for callback in get_alternatives(item)
    )
    return [callback for callback in candidates if isinstance(callback, EarlyStoppingCallback)]


def filter_stopping_keywords(keywords: KeywordArguments) -> KeywordArguments:
    """Return the `keywords` of a pipeline's or search's `fit` that control training."""
    return {k: v for k, v in keywords.items() if k.rpartition("__")[2] in _FORWARDED_KEYWORDS}


def has_early_stopping(
    values: Iterable[AbstractValue], settings: KeywordArguments, aliases: Iterable[str] = ()
) -> bool:
    """Return whether `values` or `settings` enable early stopping or best-round selection.

    `aliases` are the library's own keywords for early stopping.
    """
    options, names = dict(settings), EARLY_STOPPING_KEYWORDS.union(aliases)
    for value in values:
        if get_stopping_callbacks(value):
            return True
        if isinstance(value, DictValue):
            options.update(
                {get_concrete_string(key) or "": item for key, item in value.state.pairs.values()}
            )
    is_set = any(name in names and not is_false(value) for name, value in options.items())
    return is_set or bool(get_stopping_callbacks(options.get("callbacks")))


def get_upstream_selections(
    state: InterpreterState, values: Iterable[AbstractValue]
) -> Dependencies:
    if not state.recorder.selections:
        return frozenset()
    lineages = (
        get_lineage(state, value).flatten_columns()
        for value in values
        if isinstance(value, (DataValue, DictValue))
    )
    return frozenset(
        k for item in lineages for k in item.dependencies if k.step in state.recorder.selections
    )


def run_optimisation(
    state: InterpreterState,
    study: Estimator,
    objective: AbstractValue,
    span: SourceSpan,
    extra: Sequence[AbstractValue] = (),
) -> None:
    """Call `objective` for one symbolic trial, and record the selection of the best trial."""
    with state.enter_loop():
        result = get_lineage(
            state,
            state.call_value(objective, [state.make_scalar(), *extra] if extra else [], {}, span),
        )
        # The objective scores its predictions with an unrecognised metric.
        if result.predictions and not get_score_steps(state, result):
            evaluations = score_predictions(
                state, result.predictions, result.outcome, "objective", span
            )
            result = record_score(state, evaluations, "objective", span)
    record_best_trial(state, study, result, span)


def record_best_trial(
    state: InterpreterState, study: Estimator, result: Lineage, span: SourceSpan
) -> None:
    """Record that `study` selects the best trial; `result` represents the score of every trial."""
    state.recorder.mark_selection_inputs(result.dependencies)
    scores = record_sweep(state, result._replace(is_summary=True), "settings")
    selection = record_selection(state, scores, study.entry.name, "kept", span)
    state.heap.set_state(study, study.state._replace(steps=tuple(scores), selections=selection))
