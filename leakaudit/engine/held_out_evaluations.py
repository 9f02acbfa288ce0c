"""Distinguishes evaluations on held-out rows from evaluations on training rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce

from leakaudit.engine.findings import get_location_sort_key
from leakaudit.records import (
    AnalysisRecords,
    Evaluation,
    Location,
    Overlap,
    Partition,
    PartitionKind,
    Rows,
    Split,
)
from leakaudit.records.label_bounds import InclusiveBound
from leakaudit.records.ordering import sort_reproducibly
from leakaudit.records.rows import are_partitions_disjoint


@dataclass(frozen=True, eq=False)
class HeldOutEvaluation:
    """An evaluation on rows that the code treats as held out."""

    evaluation: Evaluation
    training_rows: Rows
    training_overlap: Overlap
    split_location: Location | None
    assumption: str | None

    @property
    def is_final(self) -> bool:
        """Whether the evaluation is a performance estimate, and not only input to a search."""
        return self.evaluation.purpose in ("reported", "computed")

    @property
    def labelled_locations(self) -> tuple[tuple[str, Location], ...]:
        """The labelled locations at which the rows are split and scored."""
        evaluation = self.evaluation
        verb = "predicted" if evaluation.purpose == "predicted" else "scored"
        score_location = f"{verb} here", evaluation.location
        if self.split_location is None or self.split_location == evaluation.location:
            return (score_location,)
        return ("split here", self.split_location), score_location


def find_held_out_evaluations(records: AnalysisRecords) -> Iterator[HeldOutEvaluation]:
    rows_by_models = {e.models: _get_training_rows(records, e) for e in records.evaluations}
    overlaps = [(e, _compute_training_overlap(records, e)) for e in records.evaluations]
    disjointly_scored = {
        e.models for e, overlap in overlaps if overlap is Overlap.NO and e.purpose != "predicted"
    }
    possibly_disjoint = {e.models for e, overlap in overlaps if overlap is not Overlap.YES}
    held_out_locations = {
        e.location for e, overlap in overlaps if overlap is Overlap.NO and e.purpose != "predicted"
    }
    for evaluation, overlap in overlaps:
        training_rows = rows_by_models[evaluation.models]
        held_out_partitions = _get_held_out_partitions(records, evaluation.rows)
        exclusive_partitions = [
            partition
            for partition in held_out_partitions
            if not _is_within_partition(training_rows, partition)
        ]
        covers_training = bool(training_rows.blocks) and evaluation.rows.is_superset(training_rows)
        assumption = evaluation.assumption
        if evaluation.purpose == "predicted":
            is_split_off = overlap is Overlap.NO and are_partitions_disjoint(
                training_rows.get_partitions(), evaluation.rows.get_partitions()
            )
            is_test_partition = (
                is_split_off and evaluation.named_held_out and not evaluation.is_saved
            )
            if not (exclusive_partitions or is_test_partition) or covers_training:
                continue
            assumption = assumption or "the predictions for the held-out part are scored"
        elif overlap is Overlap.YES and (
            _is_overlap_across_split(training_rows, evaluation.rows)
            or _are_split_at_label(training_rows, evaluation.rows)
        ):
            pass
        elif covers_training:
            if evaluation.models in disjointly_scored:
                continue
            if _has_only_held_out_partitions(evaluation.rows, held_out_partitions):
                assumption = "the part that the split holds out is meant as the test set"
            elif evaluation.models not in possibly_disjoint and _scores_both_partitions(
                records, evaluation, training_rows
            ):
                assumption = "this score is meant for the part that the split holds out"
            else:
                continue
        elif not exclusive_partitions and not (evaluation.models and overlap is Overlap.NO):
            if evaluation.named_held_out and evaluation.models:
                assumption = assumption or "the scored rows are held out, as their name says"
            elif evaluation.models in disjointly_scored:
                continue
            elif overlap is Overlap.UNKNOWN and _have_distinct_conditions(
                training_rows, evaluation.rows
            ):
                assumption = assumption or "the two conditions pick different samples"
            elif _is_partly_held_out(evaluation, training_rows, held_out_locations):
                assumption = (
                    assumption or "all the rows scored here are meant to be held out, as some are"
                )
            else:
                continue
        splits = [
            records.splits[partition.split].location
            for partition in exclusive_partitions or held_out_partitions
        ]
        yield HeldOutEvaluation(
            evaluation,
            training_rows,
            overlap,
            max(splits, key=get_location_sort_key, default=None),
            assumption,
        )


def find_separating_splits(records: AnalysisRecords, held_out: HeldOutEvaluation) -> list[Split]:
    """Return the splits that separate the evaluated rows of `held_out` from its training rows."""
    training_partitions = held_out.training_rows.get_partitions()
    partitions = (
        partition
        for partition in held_out.evaluation.rows.get_partitions()
        if partition.get_complement() in training_partitions
    )
    splits = {
        records.splits[partition.split]
        for partition in partitions
        if partition.split in records.splits
    }
    if not splits:
        splits.update(
            filter(
                None, (records.steps[model_id].shuffle for model_id in held_out.evaluation.models)
            )
        )
    return sort_reproducibly(splits, key=lambda split: get_location_sort_key(split.location))


def find_unclassified_evaluations(
    records: AnalysisRecords, held_out_evaluations: Iterable[HeldOutEvaluation]
) -> Iterator[Evaluation]:
    """Yield the evaluations in `records` whose rows are known to be neither training
    nor held out.
    """
    classified_ids = {id(held_out.evaluation) for held_out in held_out_evaluations}
    for evaluation in records.evaluations:
        if (
            evaluation.models
            and evaluation.purpose != "predicted"
            and id(evaluation) not in classified_ids
        ):
            rows, training_rows = evaluation.rows, _get_training_rows(records, evaluation)
            if not rows.is_superset(training_rows) and (
                _compute_training_overlap(records, evaluation) is Overlap.UNKNOWN
            ):
                yield evaluation


def compute_per_fold_overlap(fitted_rows: Rows, scored_rows: Rows) -> Overlap:
    """Return the overlap of `fitted_rows` and `scored_rows` for a result that is stored per fold.

    An overlap with another fold of the same split is `UNKNOWN`, because the result that is used may
    belong to the scored fold.
    """
    overlap = fitted_rows.compute_overlap(scored_rows)
    if overlap is Overlap.YES and not fitted_rows.count_shared_rows(scored_rows):
        folds = {
            (partition.split, partition.fold)
            for partition in scored_rows.get_partitions()
            if partition.fold is not None
        }
        splits = {split for split, _ in folds}
        if any(
            p.split in splits and (p.split, p.fold) not in folds
            for p in fitted_rows.get_partitions()
        ):
            return Overlap.UNKNOWN
    return overlap


def _get_training_rows(records: AnalysisRecords, evaluation: Evaluation) -> Rows:
    return reduce(
        Rows.compute_union, (records.steps[model].rows for model in evaluation.models), Rows()
    )


def _is_partly_held_out(
    evaluation: Evaluation, training_rows: Rows, held_out_locations: set[Location]
) -> bool:
    """Return whether a run found training rows in an evaluation that is otherwise held out.

    Either it also has other rows, or its location is in `held_out_locations` for another fold.
    """
    is_other_fold = evaluation.location in held_out_locations
    return bool(training_rows.count_shared_rows(evaluation.rows)) and (
        is_other_fold or not training_rows.is_superset(evaluation.rows)
    )


def _scores_both_partitions(
    records: AnalysisRecords, evaluation: Evaluation, training_rows: Rows
) -> bool:
    """Return whether the model is trained on one partition of a holdout split and
    scored on both.
    """
    exclusive_partitions = training_rows.get_partitions() - evaluation.rows.get_partitions()
    is_holdout = any(
        partition.split in records.splits and partition.fold is None
        for partition in exclusive_partitions
    )
    return is_holdout and evaluation.purpose == "reported"


def _have_distinct_conditions(training_rows: Rows, scored_rows: Rows) -> bool:
    """Return whether `training_rows` and `scored_rows` are each selected by a different condition.

    A development cohort and a validation cohort are an example.
    """
    training_partitions, scored_partitions = (
        training_rows.get_partitions(),
        scored_rows.get_partitions(),
    )
    return all(
        any(p.kind is PartitionKind.RULE for p in exclusive_partitions)
        for exclusive_partitions in (
            training_partitions - scored_partitions,
            scored_partitions - training_partitions,
        )
    )


def _is_overlap_across_split(training_rows: Rows, scored_rows: Rows) -> bool:
    """Return whether a run found shared rows although the code takes opposite sides of a split."""
    pairs = [
        (a.get_row_partitions(), b.get_row_partitions())
        for a in training_rows.blocks
        for b in scored_rows.blocks
    ]
    return bool(training_rows.count_shared_rows(scored_rows)) and all(
        are_partitions_disjoint(a, b) for a, b in pairs
    )


def _are_split_at_label(training_rows: Rows, scored_rows: Rows) -> bool:
    """Return whether one set ends at the label at which the other starts, so both include it."""
    trained, scored = training_rows.get_partitions(), scored_rows.get_partitions()
    return any(
        end._replace(side=end.side.label, negated=True) in starts - ends
        for ends, starts in ((trained, scored), (scored, trained))
        for end in ends - starts
        if isinstance(end.side, InclusiveBound)
    )


def _compute_training_overlap(records: AnalysisRecords, evaluation: Evaluation) -> Overlap:
    overlaps = (
        compute_per_fold_overlap(records.steps[model_id].rows, evaluation.rows)
        for model_id in evaluation.models
    )
    return max(overlaps, default=Overlap.UNKNOWN)


def _get_held_out_partitions(records: AnalysisRecords, rows: Rows) -> list[Partition]:
    """Return the splitter-designated held-out partitions of `rows`, or [] if a block has none."""
    by_block = [
        [
            partition
            for partition in block.partitions
            if not partition.negated
            and (split := records.splits.get(partition.split))
            and split.held_out == partition.side
        ]
        for block in rows.blocks
    ]
    return (
        [partition for partitions in by_block for partition in partitions] if all(by_block) else []
    )


def _is_within_partition(rows: Rows, partition: Partition) -> bool:
    return bool(rows.blocks) and all(partition in block.partitions for block in rows.blocks)


def _has_only_held_out_partitions(rows: Rows, held_out_partitions: list[Partition]) -> bool:
    return bool(held_out_partitions) and all(
        partition in held_out_partitions
        for partition in rows.get_partitions()
        if partition.kind is PartitionKind.RANDOM
    )
