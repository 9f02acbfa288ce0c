"""Derives facts about study design problems that are not leaks."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from leakaudit.engine.facts import Fact
from leakaudit.engine.held_out_evaluations import HeldOutEvaluation
from leakaudit.records import AnalysisRecords, Location, Overlap, Rows

_MIN_PERFECT_SCORE_ROWS = 20
"""The minimum number of held-out rows for which a perfect score is reported."""
_ERROR_METRIC_KEYWORDS = ("error", "loss", "deviance")


def derive_design_facts(
    records: AnalysisRecords,
    held_out_evaluations: Sequence[HeldOutEvaluation],
    other_facts: Sequence[Fact],
) -> Iterator[Fact]:
    yield from _find_circular_labels(records, held_out_evaluations)
    if not any(map(_may_explain_perfect_score, other_facts)):
        yield from _find_perfect_scores(
            held_out_evaluations
        )  # otherwise that fact explains the score
    if not held_out_evaluations:
        yield from _find_training_only_evaluation(records)


def _may_explain_perfect_score(fact: Fact) -> bool:
    is_leak = not (fact.caveat or fact.exemption or fact.name in ("design", "set-scored-often"))
    return is_leak or fact.attributes.get("is") == "decisive"


def _find_circular_labels(
    records: AnalysisRecords, held_out_evaluations: Sequence[HeldOutEvaluation]
) -> Iterator[Fact]:
    for held_out in held_out_evaluations:
        for model in held_out.evaluation.models:
            if labelling := records.steps[model].label_clustering:
                label = "makes the labels from the features"
                yield Fact(
                    "design",
                    {"shows": "circular"},
                    *labelling,
                    label,
                    held_out.labelled_locations[-1:],
                )


def _find_perfect_scores(held_out_evaluations: Sequence[HeldOutEvaluation]) -> Iterator[Fact]:
    by_location: dict[Location, list[HeldOutEvaluation]] = {}
    for held_out in held_out_evaluations:
        if held_out.is_final and held_out.evaluation.value is not None:
            by_location.setdefault(held_out.evaluation.location, []).append(held_out)
    for location, folds in by_location.items():
        evaluations = [held_out.evaluation for held_out in folds]
        size = (
            Rows(
                tuple(block for evaluation in evaluations for block in evaluation.rows.blocks)
            ).count_rows()
            or 0
        )
        perfect_value = (
            0 if any(word in evaluations[0].metric for word in _ERROR_METRIC_KEYWORDS) else 1
        )
        mean_deviation = fmean(
            abs((evaluation.value or 0) - perfect_value) for evaluation in evaluations
        )
        if size >= _MIN_PERFECT_SCORE_ROWS and mean_deviation < 1e-9:
            label = f"perfect on all {size} held-out rows"
            yield Fact("design", {"shows": "perfect"}, evaluations[0].metric, location, label)


def _find_training_only_evaluation(records: AnalysisRecords) -> Iterator[Fact]:
    for evaluation in records.evaluations:
        steps = [records.steps[model] for model in evaluation.models]
        if evaluation.purpose == "reported" and not evaluation.caveat:
            for step in (
                step for step in steps if step.rows.compute_overlap(evaluation.rows) is Overlap.YES
            ):
                yield Fact(
                    "design",
                    {"shows": "no-held-out"},
                    step.name,
                    evaluation.location,
                    "scores the rows that the model was trained on",
                    (("trained here", step.location),) * (step.location != evaluation.location),
                )
                return
