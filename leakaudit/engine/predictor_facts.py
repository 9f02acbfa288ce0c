"""Derives facts about predictors that would be unavailable at prediction time."""

from collections.abc import Iterator, Sequence

from leakaudit.engine.facts import Fact
from leakaudit.engine.held_out_evaluations import HeldOutEvaluation
from leakaudit.heuristics.column_names import is_identifier_name
from leakaudit.records import AnalysisRecords, LineageGap, Location, Predictor, Step, Target

IDENTIFIER_CAVEAT = (
    "An identifier matters only if it tells something of the outcome, as by its order."
)
_OUTCOME_RELATION_LABELS = {
    "itself": "`{}` is the outcome",
    "derived": "`{}` is computed from the outcome, or from the column that it comes from",
    "source": "the outcome is computed from `{}`",
    "sources": "the outcome is computed from `{}`",
}
_ALL_SOURCES_ASSUMPTION = "the outcome follows from these columns alone"


def _get_distinct_models(
    records: AnalysisRecords, estimates: Sequence[HeldOutEvaluation]
) -> Iterator[tuple[Step, HeldOutEvaluation]]:
    """Return each model in `estimates` with its first evaluation, once for all of its folds."""
    models = {
        (step.location, step.predictors): (step, held_out)
        for held_out in reversed(estimates)
        for step in (records.steps[model] for model in held_out.evaluation.models[-1:])
    }
    return reversed(models.values())


def derive_predictor_facts(
    records: AnalysisRecords, estimates: Sequence[HeldOutEvaluation], target: Target
) -> Iterator[Fact]:
    for step, held_out in _get_distinct_models(records, estimates):
        groups: dict[tuple[str, str, Location], list[Predictor]] = {}
        for predictor in step.predictors:
            if category := _classify_predictor(predictor, target):
                key = category, predictor.outcome_relation, predictor.location or step.location
                groups.setdefault(key, []).append(predictor)
        for (category, outcome_relation, location), group in groups.items():
            yield _build_predictor_fact(category, outcome_relation, location, group, step, held_out)


def _classify_predictor(predictor: Predictor, target: Target) -> str | None:
    if predictor.outcome_relation:
        return "outcome"
    if any(map(target.is_unavailable, (predictor.name, *predictor.source_columns))):
        return "unavailable"
    is_identifier_column = predictor.name == target.group or is_identifier_name(predictor.name)
    return "identifier" if is_identifier_column else None


def _build_predictor_fact(
    category: str,
    outcome_relation: str,
    location: Location,
    group: list[Predictor],
    step: Step,
    held_out: HeldOutEvaluation,
) -> Fact:
    names = "`, `".join(predictor.name for predictor in group[:3])
    suffix = f" and {len(group) - 3} more" if len(group) > 3 else ""
    assumption = held_out.assumption or (
        _ALL_SOURCES_ASSUMPTION if outcome_relation == "sources" else None
    )
    if not group[0].is_certain:
        assumption = f"no condition keeps `{group[0].name}` out of the list of features"
    related = (("trained here", step.location), held_out.labelled_locations[-1])
    return Fact(
        "predictor",
        {"is": category},
        f"`{names}`{suffix}",
        location,
        _OUTCOME_RELATION_LABELS.get(outcome_relation, "`{}` is among the features").format(names),
        tuple(
            {
                related_location: (label, related_location)
                for label, related_location in related
                if related_location != location
            }.values()
        ),
        assumption,
        held_out.evaluation.caveat or (IDENTIFIER_CAVEAT if category == "identifier" else None),
        columns=tuple(predictor.name for predictor in group),
    )


def _find_models_with_unknown_predictors(
    records: AnalysisRecords, estimates: Sequence[HeldOutEvaluation]
) -> Iterator[Step]:
    return (
        step for step, _ in _get_distinct_models(records, estimates) if step.has_other_predictors
    )


def are_predictors_known(records: AnalysisRecords, estimates: Sequence[HeldOutEvaluation]) -> bool:
    """Return whether the predictors of every model in `estimates` are known by name or by value."""
    checked_models = {check.model for check in records.data_checks if check.has_features}
    return all(
        step.location in checked_models
        for step in _find_models_with_unknown_predictors(records, estimates)
    )


def find_predictor_gaps(
    records: AnalysisRecords, estimates: Sequence[HeldOutEvaluation], target: Target
) -> Iterator[LineageGap]:
    for step in (
        _find_models_with_unknown_predictors(records, estimates) if target.unavailable else ()
    ):
        yield LineageGap(
            step.location,
            "the names of its predictors are not all known, so some may be unavailable",
        )
