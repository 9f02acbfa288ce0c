"""Counts how many times each evaluation set is evaluated."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from statistics import NormalDist

from leakaudit.engine.facts import EvaluationSet, Fact, HeldOutScore
from leakaudit.engine.held_out_evaluations import HeldOutEvaluation
from leakaudit.engine.reuse_facts import HeldOutEvaluationIndex
from leakaudit.records import AnalysisRecords, Block, Evaluation, Partition, Rows
from leakaudit.records.ordering import sort_reproducibly

SCORE_STANDARD_ERROR = 0.04
"""The standard error of one score that `compute_optimism` assumes."""
_REPEATED_EVALUATION_THRESHOLD = 5
"""The number of evaluations of one set at which a note is reported."""


@dataclass(frozen=True)
class EvaluationSetUsage:
    held_out_evaluations: Sequence[HeldOutEvaluation]
    folds: Sequence[HeldOutEvaluation]
    """One held-out evaluation for each fold of the set's first split."""
    evaluation_set: EvaluationSet


@cache
def compute_optimism(evaluation_count: int) -> float:
    """Return the expected maximum of `evaluation_count` independent normal errors."""
    normal, step = NormalDist(), 0.01
    points = (step * n for n in range(-800, 800))
    expected_max = sum(
        x * evaluation_count * normal.pdf(x) * normal.cdf(x) ** (evaluation_count - 1) * step
        for x in points
    )
    return abs(round(SCORE_STANDARD_ERROR * expected_max, 4))


def _find_held_out_fold(records: AnalysisRecords, rows: Rows) -> Partition | None:
    """Return the fold of a repeating split in which `rows` are held out, or None."""
    folds_by_split = {
        partition.split: partition
        for partition in sort_reproducibly(rows.get_partitions())
        if (split := records.splits.get(partition.split))
        and split.repeats
        and not partition.negated
    }
    if len(folds_by_split) > 1:  # a nested fold belongs to the most recently created split
        return next(
            folds_by_split[split]
            for split in reversed(list(records.splits))
            if split in folds_by_split
        )
    return next(iter(folds_by_split.values()), None)


def group_by_evaluation_set(
    records: AnalysisRecords, held_out_evaluations: Sequence[HeldOutEvaluation]
) -> dict[Rows, list[list[list[HeldOutEvaluation]]]]:
    """Return `held_out_evaluations` grouped by set of rows, then by split, then by fold."""
    by_split: dict[Hashable, dict[Hashable, list[HeldOutEvaluation]]] = {}
    for held_out in held_out_evaluations:
        rows = held_out.evaluation.rows
        fold = _find_held_out_fold(records, rows)
        folds = by_split.setdefault(fold.split if fold else rows.get_canonical_rows(), {})
        is_numbered = rows.count_rows() or (fold and isinstance(fold.fold, int))  # as in a run
        folds.setdefault(fold if is_numbered else None, []).append(held_out)
    splits_by_rows: dict[Rows, list[list[list[HeldOutEvaluation]]]] = {}
    for folds in by_split.values():
        fold_rows = [fold_evaluations[0].evaluation.rows for fold_evaluations in folds.values()]
        rows = Rows(tuple(block for item in fold_rows for block in item.blocks))
        if (bits := rows.get_bitsets_by_source(layer=0)) is not None:
            rows = Rows(
                tuple(Block(source, positions=bits[source]) for source in sorted(bits, key=str))
            )
        elif fold := _find_held_out_fold(records, rows):
            rows = rows.remove_partitions({fold})
        splits_by_rows.setdefault(rows.get_canonical_rows(), []).append(list(folds.values()))
    return splits_by_rows


def compute_set_usages(
    records: AnalysisRecords,
    evaluation_index: HeldOutEvaluationIndex,
    earlier_counts: Mapping[int, int],
) -> list[EvaluationSetUsage]:
    """Return the usage of each evaluation set in `evaluation_index`.

    The inner sets of an outer loop, which have the same score locations, are listed once.
    """
    usages: dict[Hashable, EvaluationSetUsage] = {}
    for rows, splits in group_by_evaluation_set(
        records, evaluation_index.scored_evaluations
    ).items():
        held_out_evaluations = [
            held_out
            for folds in splits
            for fold_evaluations in folds
            for held_out in fold_evaluations
        ]
        evaluations = [held_out.evaluation for held_out in held_out_evaluations]
        counts = [
            [_count_candidates(records, fold_evaluations) for fold_evaluations in folds]
            for folds in splits
        ]
        evaluation_count = sum(max(count for count, _ in folds) for folds in counts)
        earlier_count = max(earlier_counts.get(item.order, 0) for item in evaluations)
        record = EvaluationSet(
            held_out_evaluations[0].split_location,
            rows.count_rows(),
            tuple(
                dict.fromkeys(HeldOutScore(e.metric, e.location, e.purpose) for e in evaluations)
            ),
            evaluation_count,
            any(is_lower_bound for folds in counts for _, is_lower_bound in folds),
            evaluation_index.has_later_test_set(held_out_evaluations),
            earlier_count,
            compute_optimism(evaluation_count + earlier_count),
        )
        usages.setdefault(
            replace(record, size=None),
            EvaluationSetUsage(held_out_evaluations, [fold[0] for fold in splits[0]], record),
        )
    return list(usages.values())


def _count_candidates(
    records: AnalysisRecords, held_out_evaluations: Sequence[HeldOutEvaluation]
) -> tuple[int, bool]:
    """Return the number of candidates evaluated on one fold, and whether it is a lower bound."""
    candidate_counts = get_candidate_counts(records, held_out_evaluations)
    is_lower_bound = any(
        evaluation.is_repeated and count == 1 for evaluation, count in candidate_counts
    )
    return sum(count for _, count in candidate_counts), is_lower_bound


def get_candidate_counts(
    records: AnalysisRecords, held_out_evaluations: Sequence[HeldOutEvaluation]
) -> list[tuple[Evaluation, int]]:
    """Return one evaluation and its candidate count for each model that is scored on one fold.

    The count of a search is its number of candidates, and that of any other model is 1.
    """
    by_model: dict[Hashable, tuple[Evaluation, int]] = {}
    for evaluation in (held_out.evaluation for held_out in held_out_evaluations):
        candidate_counts = {
            n: count
            for n in evaluation.downstream_selections
            if (count := records.selections[n].candidate_count)
        }
        key = frozenset(candidate_counts) or evaluation.models or evaluation.location
        by_model.setdefault(key, (evaluation, max(candidate_counts.values(), default=1)))
    return list(by_model.values())


def derive_repeated_evaluation_facts(
    set_usages: Sequence[EvaluationSetUsage], selection_facts: Sequence[Fact]
) -> Iterator[Fact]:
    """Yield a fact for each frequently evaluated set that `selection_facts` do not
    already cover.
    """
    selection_locations = {
        location for f in selection_facts for location in (f.location, *dict(f.related).values())
    }
    for set_usage in set_usages:
        record = set_usage.evaluation_set
        estimates = [held_out for held_out in set_usage.held_out_evaluations if held_out.is_final]
        total = record.looks + record.earlier_looks
        if total < _REPEATED_EVALUATION_THRESHOLD or record.is_followed or not estimates:
            continue
        if selection_locations.isdisjoint(score.location for score in record.scores):
            runs = f", {record.earlier_looks} of them in earlier runs" * bool(record.earlier_looks)
            yield Fact(
                "set-scored-often",
                {},
                f"{total} times{runs}",
                estimates[-1].evaluation.location,
                "the last of these looks",
                estimates[-1].labelled_locations[:-1],
            )
