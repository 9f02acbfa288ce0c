"""Derives facts about selections made on a set whose score is then reported as the estimate."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

from leakaudit.engine.facts import Fact
from leakaudit.engine.held_out_evaluations import HeldOutEvaluation
from leakaudit.records import AnalysisRecords, CandidateKind, Evaluation, Overlap, Selection
from leakaudit.records.ordering import sort_reproducibly
from leakaudit.records.rows import are_partitions_disjoint

_BEST_FOLD_CAVEAT = "It matters only if the score of the best fold is given as the estimate."
_LOGGED_ONLY_CAVEAT = "The score of that set was not seen to be reported, except in a training log."
_LATER_PREDICTION_CAVEAT = "An untouched set is predicted afterwards, and may be scored elsewhere."
_UNCALLED_CODE_CAVEAT = (
    "Nothing here calls this code, and a caller may score a test set afterwards."
)
_LATER_SCORE_CAVEAT = "Other rows are scored afterwards, by a model whose training was not seen."
_SELECTION_SUBJECTS: dict[CandidateKind, str] = {
    "models": "the best model",
    "settings": "the best setting",
    "stopping points": "the stopping point",
    "thresholds": "the threshold",
    "folds": "the best fold",
    "splits": "the best split",
}
_MAX_SAMPLED_EVALUATIONS = 50
"""The maximum number of evaluations sampled to represent all inputs of one selection."""
_UNKNOWN_ORIGIN: Hashable = object()
"""The sentinel origin of a held-out evaluation whose training rows are unknown."""


class HeldOutEvaluationIndex:
    """An index of held-out evaluations by data origin, used to find independent test sets."""

    def __init__(self, held_out_evaluations: Sequence[HeldOutEvaluation]) -> None:
        self.held_out_evaluations = held_out_evaluations
        self.scored_evaluations = [
            held_out
            for held_out in held_out_evaluations
            if held_out.evaluation.purpose != "predicted"
        ]
        final = (held_out for held_out in self.scored_evaluations if held_out.is_final)
        self._final_by_origin = _group_by_origin(
            {
                (held_out.evaluation.rows, held_out.training_rows): held_out for held_out in final
            }.values()
        )
        self._predicted_by_origin = _group_by_origin(
            held_out
            for held_out in held_out_evaluations
            if held_out.evaluation.purpose == "predicted"
        )

    def get_estimates(self) -> list[HeldOutEvaluation]:
        """Return the evaluations that are performance estimates.

        Tuning scores are excluded, as are non-final evaluations that an independent test set
        follows.
        """
        return [
            held_out
            for held_out in self.held_out_evaluations
            if held_out.is_final
            or (held_out.evaluation.purpose != "tuning" and not self.has_later_test_set([held_out]))
        ]

    def has_later_test_set(
        self, evaluations: Sequence[HeldOutEvaluation], *, only_predicted: bool = False
    ) -> bool:
        """Return whether a later evaluation in the same study uses rows disjoint from
        `evaluations`.

        If `only_predicted` is true, search the unscored predictions instead of the final
        evaluations.
        """
        orders, evaluations = (
            [held_out.evaluation.order for held_out in evaluations],
            _sample_evaluations(evaluations),
        )
        first, last = min(orders), max(orders)
        by_origin = self._predicted_by_origin if only_predicted else self._final_by_origin
        origins = {_UNKNOWN_ORIGIN}.union(*map(_get_origins, evaluations))
        return any(
            (
                later.evaluation.order > (last if later.evaluation.downstream_selections else first)
                or all(
                    held_out.evaluation.enclosing_fit in later.evaluation.models
                    for held_out in evaluations
                )
            )
            and all(_is_independent_evaluation(later, held_out) for held_out in evaluations)
            and any(_is_same_study(later, held_out) for held_out in evaluations)
            for later in {held_out for origin in origins for held_out in by_origin.get(origin, ())}
        )


def _get_origins(held_out: HeldOutEvaluation) -> set[Hashable]:
    return held_out.training_rows.get_root_sources() | held_out.evaluation.rows.get_root_sources()


def _group_by_origin(
    held_out_evaluations: Iterable[HeldOutEvaluation],
) -> dict[Hashable, list[HeldOutEvaluation]]:
    by_origin: dict[Hashable, list[HeldOutEvaluation]] = {}
    for held_out in held_out_evaluations:
        for origin in (
            sort_reproducibly(_get_origins(held_out))
            if held_out.training_rows.blocks
            else [_UNKNOWN_ORIGIN]
        ):
            by_origin.setdefault(origin, []).append(held_out)
    return by_origin


def _sample_evaluations(
    held_out_evaluations: Sequence[HeldOutEvaluation],
) -> Sequence[HeldOutEvaluation]:
    return held_out_evaluations[:: -(-len(held_out_evaluations) // _MAX_SAMPLED_EVALUATIONS)]


def _is_independent_evaluation(later: HeldOutEvaluation, earlier: HeldOutEvaluation) -> bool:
    rows = later.evaluation.rows
    if Overlap.YES in (
        earlier.evaluation.rows.compute_overlap(rows),
        earlier.training_rows.compute_overlap(rows),
    ):
        return False
    return not rows.is_in_exclusive_branch(earlier.evaluation.rows)


def _is_same_study(later: HeldOutEvaluation, earlier: HeldOutEvaluation) -> bool:
    return not later.training_rows.blocks or any(
        rows.shares_source(earlier.training_rows.compute_union(earlier.evaluation.rows))
        for rows in (later.training_rows, later.evaluation.rows)
    )


def derive_reuse_facts(
    records: AnalysisRecords,
    evaluation_index: HeldOutEvaluationIndex,
    learned_facts: Sequence[Fact],
) -> Iterator[Fact]:
    inputs_by_choice: dict[int, list[HeldOutEvaluation]] = {}
    for held_out in evaluation_index.scored_evaluations:
        for choice_id in (
            held_out.evaluation.downstream_selections
            if held_out.training_overlap is not Overlap.YES
            else ()
        ):
            inputs_by_choice.setdefault(choice_id, []).append(held_out)
    validated = {
        choice_id: inputs
        for choice_id, inputs in inputs_by_choice.items()
        if evaluation_index.has_later_test_set(inputs)
    }
    filters = {f.location for f in learned_facts if f.attributes.get("outcome") and not f.caveat}
    explained: set[object] = set()
    without_model = [
        evaluation
        for evaluation in records.evaluations
        if not evaluation.models and evaluation.purpose != "predicted"
    ]
    for choice_id, inputs in sorted(
        inputs_by_choice.items(), key=lambda pair: records.selections[pair[0]].order
    ):
        choice, locations = (
            records.selections[choice_id],
            {held_out.evaluation.location for held_out in inputs},
        )
        # Scores that select features are reported as a filter, and each cause is reported once.
        cause = frozenset(locations), choice.candidate_kind == "thresholds"
        if choice_id in validated or cause in explained or locations <= filters:
            continue
        if _is_final_refit(records, choice, inputs, validated):
            continue
        if fact := _build_reuse_fact(choice, choice_id, inputs, evaluation_index):
            if any(
                _may_be_independent_test(evaluation, choice, inputs[0])
                for evaluation in without_model
            ):
                fact = replace(fact, caveat=fact.caveat or _LATER_SCORE_CAVEAT)
            explained.update([] if fact.caveat else [cause])
            yield fact


def _may_be_independent_test(
    later: Evaluation, choice: Selection, selection_input: HeldOutEvaluation
) -> bool:
    used_rows = selection_input.evaluation.rows.compute_union(selection_input.training_rows)
    is_related = bool(later.upstream_selections) or are_partitions_disjoint(
        used_rows.get_partitions(), later.rows.get_partitions()
    )
    return (
        is_related
        and later.order >= choice.order
        and used_rows.compute_overlap(later.rows) is Overlap.NO
    )


def _is_final_refit(
    records: AnalysisRecords,
    choice: Selection,
    inputs: list[HeldOutEvaluation],
    validated: dict[int, list[HeldOutEvaluation]],
) -> bool:
    """Return whether `choice` repeats, on all rows, a search that nested validation has
    evaluated.
    """
    all_rows = inputs[0].training_rows.compute_union(inputs[0].evaluation.rows)
    return choice.candidate_kind == "settings" and any(
        records.selections[choice_id].name == choice.name
        and all_rows.shares_source(inner[0].training_rows)
        and _is_nested_evaluation(records, inner[0])
        for choice_id, inner in validated.items()
    )


def _is_nested_evaluation(records: AnalysisRecords, inner: HeldOutEvaluation) -> bool:
    outer = (partition for partition in inner.evaluation.rows.get_partitions() if partition.negated)
    return any(
        partition.split in records.splits and records.splits[partition.split].repeats
        for partition in outer
    )


def _build_reuse_fact(
    choice: Selection,
    choice_id: int,
    inputs: list[HeldOutEvaluation],
    evaluation_index: HeldOutEvaluationIndex,
) -> Fact | None:
    caveat = inputs[0].evaluation.caveat
    reported = _find_biased_evaluation(choice, choice_id, inputs, evaluation_index)
    if reported is None:
        if choice.candidate_kind != "stopping points" or inputs[0].evaluation.purpose == "tuning":
            return None
        reported, caveat = inputs[0], _LOGGED_ONLY_CAVEAT
    if evaluation_index.has_later_test_set(inputs, only_predicted=True):
        caveat = caveat or _LATER_PREDICTION_CAVEAT
    if choice.may_have_test_set:
        caveat = caveat or _UNCALLED_CODE_CAVEAT
    candidate_location, related = inputs[-1].evaluation.location, reported.labelled_locations
    if candidate_location not in (choice.location, reported.evaluation.location):
        related = (("the candidates are scored here", candidate_location), *related)
    return Fact(
        "choice-is-scored",
        {},
        _SELECTION_SUBJECTS[choice.candidate_kind],
        choice.location,
        "chooses by the score of the held-out samples",
        tuple(entry for entry in related if entry[1] != choice.location),
        inputs[0].assumption,
        caveat or (_BEST_FOLD_CAVEAT if choice.candidate_kind == "folds" else None),
    )


def _find_biased_evaluation(
    choice: Selection,
    choice_id: int,
    inputs: list[HeldOutEvaluation],
    evaluation_index: HeldOutEvaluationIndex,
) -> HeldOutEvaluation | None:
    """Return a reported evaluation on the rows of `inputs` that `choice` biases, or None."""
    models, sampled_inputs = (
        {held_out.evaluation.models for held_out in inputs},
        _sample_evaluations(inputs),
    )
    selects_model = choice.candidate_kind not in ("thresholds", "folds", "splits")
    if choice.candidate_kind == "settings" and not choice.is_reported:
        # reporting the score of every setting does not select the best one
        selects_model = False
    for held_out in reversed(evaluation_index.scored_evaluations):
        evaluation = held_out.evaluation
        is_selected_model = (
            selects_model and choice.retains_candidate and evaluation.models in models
        )
        if (
            (evaluation.is_output or evaluation.purpose == "reported")
            and (
                is_selected_model
                or (
                    choice_id in evaluation.upstream_selections and choice.candidate_kind != "folds"
                )
            )
            and any(
                sampled.evaluation.rows.compute_overlap(evaluation.rows) is Overlap.YES
                for sampled in sampled_inputs
            )
        ):
            return held_out
    is_reported = inputs[-1].evaluation.is_output or inputs[-1].evaluation.purpose == "reported"
    return inputs[-1] if choice.is_reported and is_reported else None
