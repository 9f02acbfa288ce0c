"""Derives facts from `AnalysisRecords`: one per cause, however many evaluations it affects."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from leakaudit.engine import (
    data_facts,
    design_facts,
    evaluation_counts,
    group_facts,
    predictor_facts,
    reuse_facts,
    temporal_facts,
)
from leakaudit.engine.facts import CheckCoverage, DerivedResults, EvaluationSet, Fact, HeldOutScore
from leakaudit.engine.findings import get_location_sort_key
from leakaudit.engine.held_out_evaluations import (
    HeldOutEvaluation,
    find_held_out_evaluations,
    find_unclassified_evaluations,
)
from leakaudit.engine.operations import summarize_operations
from leakaudit.engine.step_facts import StepAnalysis
from leakaudit.records import AnalysisRecords, LineageGap, Overlap, Target

_MAX_ROW_MAPS = 6
_UNKNOWN_OVERLAP_REASON = "the scored rows could not be told apart from the training rows"
_UNKNOWN_TRAINING_REASON = "the training of the model that is scored here was not seen"


def derive_facts(
    records: AnalysisRecords,
    target: Target | None = None,
    earlier_counts: Mapping[int, int] | None = None,
) -> DerivedResults:
    """Return the facts, operations, scores and gaps that `records` imply for `target`.

    `earlier_counts` maps the `order` of an evaluation to the number of times that earlier runs
    evaluated its set.
    """
    target, held_out_evaluations = (
        target or Target(),
        _drop_final_training_losses(records, list(find_held_out_evaluations(records))),
    )
    step_analysis, evaluation_index = (
        StepAnalysis(records, held_out_evaluations, target),
        reuse_facts.HeldOutEvaluationIndex(held_out_evaluations),
    )
    estimates = evaluation_index.get_estimates()
    learned_facts = step_analysis.derive_facts()
    selection_facts = list(reuse_facts.derive_reuse_facts(records, evaluation_index, learned_facts))
    set_usages = evaluation_counts.compute_set_usages(
        records, evaluation_index, earlier_counts or {}
    )
    flow_facts = [
        *learned_facts,
        *group_facts.derive_group_facts(records, estimates, target),
        *predictor_facts.derive_predictor_facts(records, estimates, target),
        *temporal_facts.derive_temporal_facts(records, estimates, target),
        *selection_facts,
        *evaluation_counts.derive_repeated_evaluation_facts(set_usages, selection_facts),
    ]
    all_facts = data_facts.merge_data_facts(records, flow_facts, target)
    scores = (
        HeldOutScore(e.metric, e.location, e.purpose)
        for e in (held_out.evaluation for held_out in held_out_evaluations)
    )
    return DerivedResults(
        facts=_deduplicate_facts(
            [
                *all_facts,
                *design_facts.derive_design_facts(records, held_out_evaluations, all_facts),
            ]
        ),
        operations=summarize_operations(
            records, step_analysis.iter_dependencies(held_out_evaluations)
        ),
        scores=tuple(dict.fromkeys(scores)),
        model_count=len({step.location for step in records.steps.values() if step.role == "model"}),
        gaps=_collect_gaps(
            records,
            held_out_evaluations,
            step_analysis,
            predictor_facts.find_predictor_gaps(records, estimates, target),
        ),
        inputs=records.inputs,
        evaluation_sets=tuple(
            _build_evaluation_set(records, step_analysis, set_usage, set_index)
            for set_index, set_usage in enumerate(set_usages)
        ),
        associations=next(filter(None, (e.result.associations for e in records.data_checks)), ()),
        coverage=CheckCoverage(
            group_facts.are_groups_disjoint(records, estimates),
            predictor_facts.are_predictors_known(records, estimates),
            tuple(dict.fromkeys(data_facts.get_sampling_remarks(records))),
        ),
    )


def _drop_final_training_losses(
    records: AnalysisRecords, held_out_evaluations: list[HeldOutEvaluation]
) -> list[HeldOutEvaluation]:
    """Return `held_out_evaluations` without training losses that an independent test set follows.

    In that case a network's final fit may include its validation rows.
    """
    evaluation_index = reuse_facts.HeldOutEvaluationIndex(held_out_evaluations)

    def is_training_loss(held_out: HeldOutEvaluation) -> bool:
        fit_locations = (records.steps[model].location for model in held_out.evaluation.models)
        return (
            held_out.training_overlap is Overlap.YES
            and held_out.evaluation.metric == "loss"
            and held_out.evaluation.location in fit_locations
        )

    return [
        held_out
        for held_out in held_out_evaluations
        if not (is_training_loss(held_out) and evaluation_index.has_later_test_set([held_out]))
    ]


def _build_evaluation_set(
    records: AnalysisRecords,
    step_analysis: StepAnalysis,
    set_usage: evaluation_counts.EvaluationSetUsage,
    set_index: int,
) -> EvaluationSet:
    blocks = (
        block
        for rows in (
            set_usage.held_out_evaluations[0].training_rows,
            set_usage.held_out_evaluations[0].evaluation.rows,
        )
        for block in rows.blocks
    )
    files = (
        records.files.get(source[0])
        for block in blocks
        for source in (block.source, *sorted(block.joined_sources, key=str))
    )
    record = replace(
        set_usage.evaluation_set,
        sources=tuple(dict.fromkeys(filter(None, files))),
        operations=summarize_operations(
            records, step_analysis.iter_dependencies(set_usage.held_out_evaluations)
        ),
    )
    if not record.size or set_index >= _MAX_ROW_MAPS:
        return record
    from leakaudit.engine.row_map import build_row_map  # it imports numpy

    return replace(record, row_map=build_row_map(step_analysis, set_usage.folds))


def _deduplicate_facts(facts: Iterable[Fact]) -> tuple[Fact, ...]:
    facts_by_cause: dict[tuple[object, ...], Fact] = {}
    for fact in sorted(
        facts, key=lambda f: (bool(f.exemption), bool(f.caveat), bool(f.assumption))
    ):
        facts_by_cause.setdefault(
            (fact.name, *fact.attributes.values(), fact.subject, fact.location), fact
        )
    return tuple(
        sorted(facts_by_cause.values(), key=lambda fact: get_location_sort_key(fact.location))
    )


def _collect_gaps(
    records: AnalysisRecords,
    held_out_evaluations: Sequence[HeldOutEvaluation],
    step_analysis: StepAnalysis,
    predictor_gaps: Iterable[LineageGap],
) -> dict[int, tuple[LineageGap, ...]]:
    undetermined = [
        held_out.evaluation
        for held_out in held_out_evaluations
        if held_out.training_overlap is Overlap.UNKNOWN
    ]
    common_gaps = [
        *records.gaps,
        *(
            LineageGap(evaluation.location, _UNKNOWN_TRAINING_REASON)
            for evaluation in undetermined
            if not evaluation.models
        ),
        *(
            LineageGap(evaluation.location, _UNKNOWN_OVERLAP_REASON)
            for evaluation in find_unclassified_evaluations(records, held_out_evaluations)
        ),
    ]
    specific_gaps = {
        2: [
            LineageGap(evaluation.location, _UNKNOWN_OVERLAP_REASON)
            for evaluation in undetermined
            if evaluation.models
        ],
        3: list(step_analysis.find_gaps()),
        4: list(predictor_gaps),
        5: [],
    }
    gaps = {
        1: [],
        **{step: [*common_gaps, *step_gaps] for step, step_gaps in specific_gaps.items()},
    }
    for step, gap in data_facts.find_data_check_gaps(records):
        gaps[step].append(gap)
    return {
        step: tuple(sorted(set(step_gaps), key=_get_gap_sort_key))
        for step, step_gaps in gaps.items()
    }


def _get_gap_sort_key(gap: LineageGap) -> tuple[object, ...]:
    return get_location_sort_key(gap.location), gap.reason
