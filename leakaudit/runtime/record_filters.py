"""Restrict analysis records to the evaluations that a report covers.

Steps are never removed. A step from a deleted cell is therefore still reported when a remaining
evaluation depends on its result.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

from leakaudit.engine.reconciliation import _do_locations_overlap
from leakaudit.records import AnalysisRecords, Evaluation, Step


def exclude_cells(records: AnalysisRecords, cells: frozenset[int]) -> AnalysisRecords:
    """Return `records` without the gaps in `cells` and the evaluations executed only there."""
    if not cells:
        return records
    return replace(
        records,
        evaluations=tuple(_relocate_evaluations(records, cells)),
        gaps=tuple(gap for gap in records.gaps if gap.location.cell not in cells),
    )


def _relocate_evaluations(
    records: AnalysisRecords, excluded_cells: frozenset[int]
) -> Iterator[Evaluation]:
    """Yield each evaluation at its first occurrence outside `excluded_cells`, if it has one."""
    for evaluation in records.evaluations:
        default_occurrence = evaluation.location.cell, evaluation.location
        for cell, location in evaluation.occurrences or [default_occurrence]:
            if cell not in excluded_cells:
                yield replace(evaluation, location=location)
                break


def restrict_to_traced_models(scanned: AnalysisRecords, traced: AnalysisRecords) -> AnalysisRecords:
    """Return `scanned` without the evaluations of models that `traced` shows to be other models.

    An evaluation that takes part in a model selection together with a traced model is retained.
    """
    if not traced.evaluations or not all(each.models for each in traced.evaluations):
        return scanned
    model_indexes = set(_match_model_fits(scanned, traced))
    has_traced_model = [
        not each.models or not model_indexes.isdisjoint(each.models) for each in scanned.evaluations
    ]
    choices = {
        choice
        for evaluation in compress(scanned.evaluations, has_traced_model)
        for choice in evaluation.upstream_selections | evaluation.downstream_selections
    }
    evaluations = (
        evaluation
        for evaluation, is_traced in zip(scanned.evaluations, has_traced_model, strict=True)
        if is_traced or evaluation.downstream_selections & choices
    )
    return replace(scanned, evaluations=tuple(evaluations))


def _match_model_fits(scanned: AnalysisRecords, traced: AnalysisRecords) -> Iterator[int]:
    """Yield the index of each model step in `scanned` that may be a fit in `traced`.

    A traced fit that matches no location could be any fit of its cell, or of its script.
    """
    scanned_fits = _get_model_fits(scanned)
    traced_fits = {(fit.executing_cell, fit.location) for fit in _get_model_fits(traced).values()}
    for cell, location in traced_fits:
        in_cell = [index for index, fit in scanned_fits.items() if fit.executing_cell == cell]
        matches = [
            index
            for index in in_cell
            if _do_locations_overlap(scanned_fits[index].location, location)
        ]
        yield from matches or in_cell


def _get_model_fits(records: AnalysisRecords) -> dict[int, Step]:
    return {index: records.steps[index] for each in records.evaluations for index in each.models}
