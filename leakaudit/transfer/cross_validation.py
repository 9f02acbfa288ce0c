"""Transfer functions for library helpers that split, fit and score in one call."""

from collections.abc import Hashable

from leakaudit.catalogue.entries import CatalogueEntry
from leakaudit.domain import row_selectors
from leakaudit.domain.concatenation import merge_lineages
from leakaudit.domain.evaluations import find_predictions, record_score, score_predictions
from leakaudit.domain.interpreter_state import InterpreterState, KeywordArguments
from leakaudit.domain.lineage import Lineage
from leakaudit.domain.model_selection import (
    add_model_selections,
    get_score_steps,
    record_selection,
    record_sweep,
)
from leakaudit.domain.recorder import EvaluationOrigin, PendingEvaluation
from leakaudit.domain.table_conversion import ensure_axis_count, get_dataset_tables, get_lineage
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    ConstantValue,
    DatasetValue,
    DataValue,
    DictState,
    DictValue,
    Estimator,
    LazySequence,
    SequenceValue,
    Splitter,
    is_none,
    make_inexact_list,
)
from leakaudit.ir.nodes import SourceSpan
from leakaudit.transfer.estimator_settings import get_keywords
from leakaudit.transfer.estimators import clone_estimator, make_unfitted_state
from leakaudit.transfer.library_call import LibraryCall, register_transfer
from leakaudit.transfer.splits import generate_folds, select_value_rows
from leakaudit.transfer.tuning import (
    filter_stopping_keywords,
    get_upstream_selections,
    has_early_stopping,
)

GENERIC_MODEL_ENTRY = CatalogueEntry("model", "learns", step="model", supervised=True)
_OUTCOME_KEYWORDS = ("duration_col", "event_col")


class CrossValidation:
    """The cross-validation of one model on one table."""

    def __init__(
        self,
        state: InterpreterState,
        name: str,
        x: AbstractValue,
        y: AbstractValue,
        span: SourceSpan,
        *,
        is_library: bool = True,
    ) -> None:
        self.is_library = is_library
        self.state, self.name, self.x, self.y, self.span = state, name, x, y, span
        self.table = ensure_axis_count(state, get_lineage(state, x), 1)
        self.fitted_models: list[AbstractValue] = []
        self.fold_predictions: list[Lineage] = []

    def run_folds(
        self,
        estimator: AbstractValue,
        cv: AbstractValue | None,
        fit_keywords: KeywordArguments,
        groups: AbstractValue | None = None,
    ) -> CrossValidation:
        state, span = self.state, self.span
        if not (
            isinstance(cv, LazySequence) or (isinstance(cv, SequenceValue) and cv.state.values)
        ):
            is_default_cv = self.is_library and (cv is None or isinstance(cv, ConstantValue))
            entry = CatalogueEntry(self.name, "split", form="folds" if is_default_cv else "")
            default = Splitter(entry, ("folds", state.get_value_key(cv)), shuffled=False)
            cv = generate_folds(
                state, cv if isinstance(cv, Splitter) else default, self.table, span, groups
            )

        def run_fold(pair: AbstractValue) -> AbstractValue:
            sides = (
                get_lineage(state, state.get_item(pair, ConstantValue(side), span))
                for side in (0, 1)
            )
            train, test = (
                row_selectors.compute_index_selector(side, self.table.rows) for side in sides
            )
            model = clone_estimator(state, estimator)
            data = [
                v if is_none(v) else select_value_rows(state, v, train, span)
                for v in (self.x, self.y)
            ]
            state.call_method(model, "fit", data, fit_keywords, span)
            held_out = select_value_rows(state, self.x, test, span)
            self.fold_predictions.append(
                get_lineage(state, state.call_method(model, "predict", [held_out], {}, span))
            )
            self.fitted_models.append(model)
            return NONE

        state.map_elements(cv, span, run_fold)
        return self

    def record_evaluations(
        self, origin: EvaluationOrigin = "metric", assumption: str | None = None
    ) -> list[PendingEvaluation]:
        state, truth = self.state, get_lineage(self.state, self.y).fields
        predictions = [
            p
            for result in self.fold_predictions
            for p in find_predictions(state, result, truth, self.span)
        ]
        return score_predictions(
            state, predictions, truth, self.name, self.span, origin, assumption
        )

    def compute_score(
        self, origin: EvaluationOrigin = "metric", assumption: str | None = None
    ) -> Lineage:
        return record_score(
            self.state, self.record_evaluations(origin, assumption), self.name, self.span
        )


@register_transfer("split", "cross-validate")
def _transfer_cross_validate(call: LibraryCall) -> AbstractValue:
    state, x = call.state, call.get_argument("data") or NONE
    y = (call.get_argument("y") if "y" in call.entry.args else None) or NONE
    if isinstance(x, DatasetValue):
        x, y, *_ = (*get_dataset_tables(x), NONE)
    estimator = call.get_argument("estimator") or Estimator(
        GENERIC_MODEL_ENTRY, make_unfitted_state(state), {}
    )
    keywords = {name: value for name in _OUTCOME_KEYWORDS if (value := call.get_argument(name))}
    validation = CrossValidation(state, call.entry.name, x, y, call.span)
    validation.run_folds(estimator, call.get_argument("cv"), keywords, call.get_argument("groups"))
    if call.has_trait("predicts"):
        return DataValue(
            merge_lineages(validation.fold_predictions)._replace(
                axes=validation.table.axes[:1], kind="array"
            )
        )
    scores = validation.compute_score()
    if call.has_trait("sweeps"):
        record_sweep(state, scores, "settings")
    if _is_stopped_early(call):
        scores = scores.add_dependencies(
            record_selection(
                state, get_score_steps(state, scores), "early stopping", "kept", call.span
            )
        )
    if call.has_trait("shows"):
        state.recorder.mark_reported(scores.dependencies)
    if call.get_argument("return_estimator") is None:
        return DataValue(scores)
    models = ConstantValue("estimator")
    entries: dict[Hashable, tuple[AbstractValue, AbstractValue]] = {
        state.get_value_key(models): (models, make_inexact_list(*validation.fitted_models)),
        "scores": (state.make_scalar(), DataValue(scores)),
    }
    return DictValue(DictState(entries))


def _is_stopped_early(call: LibraryCall) -> bool:
    aliases = get_keywords(call.entry, "stopping")
    return has_early_stopping(call.get_all_arguments(), call.keywords, aliases)


def fit_search(call: LibraryCall, search: Estimator, x: AbstractValue, y: AbstractValue) -> None:
    """Cross-validate the estimator of `search` on inner folds, then refit it on all of
    `x` and `y`.
    """
    state, span, estimator = call.state, call.span, search.children[0].estimator
    inner = CrossValidation(state, search.entry.name, x, y, span)
    inner.run_folds(estimator, search.settings.get("cv"), {}, call.keywords.get("groups"))
    scores = record_sweep(state, inner.compute_score("search"), "settings")
    selection = record_selection(state, scores, search.entry.name, "kept", span)
    best = add_model_selections(state, clone_estimator(state, estimator), selection)
    state.call_method(best, "fit", [x, y], filter_stopping_keywords(call.keywords), span)
    state.heap.set_state(
        search, search.state._replace(steps=tuple(scores), refitted=best, selections=selection)
    )


@register_transfer("learns", "train")
def _transfer_train(call: LibraryCall) -> AbstractValue:
    """Evaluate a function that returns a fitted model, such as `xgboost.train`."""
    selections = get_upstream_selections(call.state, call.get_all_arguments())
    model = Estimator(
        call.entry, make_unfitted_state(call.state)._replace(selections=selections), {}
    )
    fit_keywords = (
        {"evals": validation_sets} if (validation_sets := call.get_argument("watched")) else {}
    )
    if initial_model := call.get_argument("initial_model"):
        fit_keywords |= dict.fromkeys(get_keywords(call.entry, "initial_model"), initial_model)
    if _is_stopped_early(call):
        fit_keywords["early_stopping_rounds"] = call.state.make_scalar()
    return call.state.call_method(
        model, "fit", [call.get_argument("data") or NONE], fit_keywords, call.span
    )
