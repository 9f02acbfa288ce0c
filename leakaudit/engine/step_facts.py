"""Derives facts about learned steps and models whose rows overlap those of an evaluation."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from leakaudit.engine.backward_slice import StepDependency, find_step_dependencies
from leakaudit.engine.facts import Fact
from leakaudit.engine.findings import get_location_sort_key
from leakaudit.engine.held_out_evaluations import HeldOutEvaluation, find_separating_splits
from leakaudit.engine.leaked_row_counts import LeakedRowCounter
from leakaudit.records import AnalysisRecords, LineageGap, Location, Overlap, PartitionKind, Target
from leakaudit.records.analysis import UNTRACED_LOOP
from leakaudit.records.target import matches_pattern

_TRANSDUCTIVE_EXEMPTION = (
    "the setting is transductive, so held-out features may be used without their outcomes"
)
ROW_COPY_OPERATIONS = ("repeat", "tile", "indexing", "take", "merge", "join")
"""The operations that copy rows exactly, for example to give a table one row per specimen."""
_EXTERNAL_DATA_EXEMPTION = "it learns from declared external data alone"
_TUNING_ONLY_CAVEAT = (
    "The scores that it reaches only guide the analysis, so it matters only if they are reported."
)
_NOT_REPORTED_CAVEAT = (
    "This score was not seen to be reported, and another one is on untouched rows."
)
_OUT_OF_FOLD_CAVEAT = "It is learned out of fold, but on other folds than those of the score."
_NOT_SCORED_CAVEAT = "These predictions were not seen to be scored, while others are."


class StepAnalysis:
    """The upstream learned steps of every held-out evaluation, and the facts derived from them."""

    def __init__(
        self,
        records: AnalysisRecords,
        held_out_evaluations: Sequence[HeldOutEvaluation],
        target: Target,
    ) -> None:
        self._records, self._held_out_evaluations, self._target = (
            records,
            held_out_evaluations,
            target,
        )
        self._dependencies_by_evaluation = {
            held_out: find_step_dependencies(records, held_out) for held_out in held_out_evaluations
        }
        self._all_dependencies = [
            dependency
            for dependencies in self._dependencies_by_evaluation.values()
            for dependency in dependencies
        ]

    def derive_facts(self) -> tuple[Fact, ...]:
        records, held_out_evaluations, all_dependencies = (
            self._records,
            self._held_out_evaluations,
            self._all_dependencies,
        )
        leak_free_step_ids = {
            id(dependency.step)
            for dependency in all_dependencies
            if dependency.overlap is Overlap.NO and dependency.held_out_evaluation.is_final
        }
        model_fits = (
            (records.steps[model_id], held_out)
            for held_out in held_out_evaluations
            for model_id in held_out.evaluation.models
        )
        counter = LeakedRowCounter(
            held_out_evaluations,
            [
                *(
                    (dependency.step, dependency.held_out_evaluation)
                    for dependency in all_dependencies
                    if dependency.is_leaking
                ),
                *model_fits,
            ],
        )
        facts = [
            (
                replace(
                    fact,
                    exemption=self._get_exemption(dependency),
                    origin=self._get_load_location(dependency),
                ),
                dependency.use_location,
            )
            for dependency in all_dependencies
            if not _are_copies_grouped(records, dependency)
            if dependency.is_leaking
            or (not dependency.step.uses_outcome and self._is_fitted_on_external_data(dependency))
            if (
                fact := _build_step_fact(
                    dependency, counter, id(dependency.step) in leak_free_step_ids
                )
            )
        ]
        is_any_scored = any(
            held_out.evaluation.purpose != "predicted" for held_out in held_out_evaluations
        )
        for held_out, dependencies in self._dependencies_by_evaluation.items():
            if not any(
                dependency.is_leaking and dependency.role == "resample"
                for dependency in dependencies
            ):
                models = _derive_model_overlap_facts(records, held_out, counter, is_any_scored)
                facts += [(fact, None) for fact in models]
        return _deduplicate_by_cause(facts)

    def iter_dependencies(
        self, held_out_evaluations: Iterable[HeldOutEvaluation]
    ) -> Iterator[StepDependency]:
        """Yield the step dependencies of `held_out_evaluations`, including the evaluated models."""
        for held_out in held_out_evaluations:
            yield from self._dependencies_by_evaluation[held_out]
            for model in held_out.evaluation.models[-1:]:
                yield StepDependency(
                    held_out, self._records.steps[model], None, held_out.training_overlap
                )

    def find_gaps(self) -> Iterator[LineageGap]:
        return _find_step_gaps(
            dependency
            for dependency in self._all_dependencies
            if not self._is_fitted_on_external_data(dependency)
        )

    def _get_load_location(self, dependency: StepDependency) -> Location | None:
        blocks = dependency.held_out_evaluation.evaluation.rows.blocks
        return self._records.read_locations.get(blocks[0].source[0]) if blocks else None

    def _get_exemption(self, dependency: StepDependency) -> str | None:
        if dependency.step.uses_outcome or dependency.role == "resample":
            return None
        if self._is_fitted_on_external_data(dependency):
            return _EXTERNAL_DATA_EXEMPTION
        return _TRANSDUCTIVE_EXEMPTION if self._target.setting == "transductive" else None

    def _is_fitted_on_external_data(self, dependency: StepDependency) -> bool:
        if not self._target.external or dependency.role in ("resample", "unseen"):
            return False
        files = [self._records.files.get(block.source[0]) for block in dependency.step.rows.blocks]
        return bool(files) and all(
            file and any(_matches_path_suffix(file, pattern) for pattern in self._target.external)
            for file in files
        )


def _are_copies_grouped(records: AnalysisRecords, dependency: StepDependency) -> bool:
    """Return whether `dependency` makes exact row copies that a grouped split keeps together."""
    is_copy = dependency.role == "resample" and dependency.step.name in ROW_COPY_OPERATIONS
    is_symbolic = is_copy and not dependency.step.rows.count_rows()
    return is_symbolic and any(
        split.grouped for split in find_separating_splits(records, dependency.held_out_evaluation)
    )


def _matches_path_suffix(path: str, pattern: str) -> bool:
    """Return whether the trailing components of `path` match those of `pattern`.

    The code and the target declaration may use paths relative to different directories.
    """
    names, patterns = (
        [name for name in text.replace("\\", "/").split("/") if name not in ("", ".", "..", "…")]
        for text in (path, pattern)
    )
    pairs = list(zip(reversed(names), reversed(patterns), strict=False))
    return bool(pairs) and all(
        matches_pattern(name, component_pattern) for name, component_pattern in pairs
    )


def _build_step_fact(
    dependency: StepDependency, counter: LeakedRowCounter, has_independent_score: bool
) -> Fact | None:
    step, held_out, role = dependency.step, dependency.held_out_evaluation, dependency.role
    purpose, caveat = held_out.evaluation.purpose, step.caveat or held_out.evaluation.caveat
    if purpose == "tuning" or (
        has_independent_score and purpose in ("tuning-reported", "predicted")
    ):
        if role != "resample" and not step.uses_outcome and purpose != "tuning-reported":
            return None
        caveat = caveat or _TUNING_ONLY_CAVEAT
    if (
        has_independent_score
        and purpose == "computed"
        and role != "resample"
        and not step.uses_outcome
    ):
        caveat = caveat or _NOT_REPORTED_CAVEAT
    if (
        role != "resample"
        and held_out.training_rows.count_rows()
        and held_out.training_rows.is_superset(step.rows)
    ):
        # fitted on training rows only; their overlap is reported separately
        return None
    if _is_out_of_fold(dependency):
        caveat = caveat or _OUT_OF_FOLD_CAVEAT
    related = held_out.labelled_locations
    if dependency.use_location and dependency.use_location[:3] != step.location[:3]:
        use_label = "the choice is applied here" if role == "filter" else "applied here"
        related = ((use_label, dependency.use_location), *related)
    fact = Fact(
        "copies-cross-split",
        {},
        step.name,
        step.location,
        "copies samples that are later held out",
        related,
        step.assumption or held_out.assumption,
        caveat,
        counter.get_counts(step.location, held_out.evaluation.location),
        leaked_rows=counter.get_leaked_rows(step.location, held_out.evaluation.location),
    )
    if role == "resample":
        return fact
    is_held_out_only = dependency.is_leaking and dependency.is_held_out_only
    data_description = "held-out outcomes" if step.uses_outcome else "held-out samples"
    label = (
        f"learns from {data_description} too"
        if dependency.is_leaking
        else "learns from other samples"
    )
    return replace(
        fact,
        name="step-saw-held-out",
        attributes={
            "role": role,
            "outcome": step.uses_outcome,
            "saw": "held-out-only" if is_held_out_only else "both-sides",
        },
        label=f"learns again, from {data_description} alone" if is_held_out_only else label,
    )


def _is_out_of_fold(dependency: StepDependency) -> bool:
    """Return whether the step is applied only to the fold excluded from its fit, as in stacking."""
    rows, applied_rows = dependency.step.rows, dependency.use.rows if dependency.use else None
    if (
        dependency.role != "encode"
        or applied_rows is None
        or rows.compute_overlap(applied_rows) is not Overlap.NO
    ):
        return False
    scored_partitions = dependency.held_out_evaluation.evaluation.rows.get_partitions()
    return any(
        partition.kind is PartitionKind.RANDOM
        and partition.fold is not None
        and partition.get_complement() in applied_rows.get_partitions() - scored_partitions
        for partition in rows.get_partitions()
    )


def _derive_model_overlap_facts(
    records: AnalysisRecords,
    held_out: HeldOutEvaluation,
    counter: LeakedRowCounter,
    is_any_scored: bool,
) -> Iterator[Fact]:
    evaluation = held_out.evaluation
    if held_out.training_overlap is not Overlap.YES:
        return
    caveat = evaluation.caveat
    if evaluation.purpose == "tuning":
        caveat = _TUNING_ONLY_CAVEAT
    elif evaluation.purpose == "predicted" and is_any_scored:
        caveat = _NOT_SCORED_CAVEAT
    for step in (records.steps[model] for model in evaluation.models):
        if step.rows.compute_overlap(evaluation.rows) is Overlap.YES:
            yield Fact(
                "model-saw-held-out",
                {},
                step.name,
                step.location,
                "trains on samples that it is scored on",
                held_out.labelled_locations,
                step.assumption or held_out.assumption,
                caveat,
                counter.get_counts(step.location, evaluation.location),
                leaked_rows=counter.get_leaked_rows(step.location, evaluation.location),
            )
            return


def _deduplicate_by_cause(located_facts: list[tuple[Fact, Location | None]]) -> tuple[Fact, ...]:
    """Return one fact per cause in `located_facts`.

    Facts of the same type share a cause if their steps are fitted, or are applied, on the same
    line.
    """
    causes: dict[object, list[Fact]] = {}
    for fact, use_location in located_facts:
        fact_type = (fact.name, fact.exemption, *fact.attributes.values())
        keys = [(fact_type, "learns", fact.location[:3])]
        if use_location and fact.attributes.get("role") != "filter":
            keys.append((fact_type, "applied", use_location[:3]))
        groups = {id(group): group for key in keys if (group := causes.get(key)) is not None}
        merged_group, *others = [*groups.values()] or [[]]
        merged_group.append(fact)
        for other in others:
            merged_group += other
            causes.update({key: merged_group for key, group in causes.items() if group is other})
        causes.update(dict.fromkeys(keys, merged_group))
    distinct = {id(group): group for group in causes.values()}.values()
    representatives = [min(group, key=_get_precedence_key) for group in distinct]
    # A step that is interpreted under several calls may have several uses, but is one cause.
    by_location: dict[object, Fact] = {}
    for fact in sorted(
        representatives,
        key=lambda fact: (_get_precedence_key(fact)[:2], fact.attributes.get("role") == "filter"),
    ):
        by_location.setdefault(
            (fact.name, fact.subject, fact.location, fact.attributes.get("outcome")), fact
        )
    return tuple(
        sorted(by_location.values(), key=lambda fact: get_location_sort_key(fact.location))
    )


def _get_precedence_key(fact: Fact) -> tuple[object, ...]:
    location_keys = [get_location_sort_key(location) for _, location in fact.related]
    return (
        fact.caveat is not None,
        fact.assumption is not None,
        get_location_sort_key(fact.location),
        fact.subject,
        len(location_keys),
        location_keys,
    )


def _find_step_gaps(all_dependencies: Iterable[StepDependency]) -> Iterator[LineageGap]:
    for dependency in all_dependencies:
        step = dependency.step
        if dependency.role == "unseen" and dependency.overlap is not Overlap.NO:
            yield LineageGap(
                step.location,
                "this loop may write held-out samples, and its later iterations were not traced"
                if step.name == UNTRACED_LOOP
                else f"`{step.name}` may be given held-out samples, and its code was not seen",
            )
        elif dependency.overlap is Overlap.UNKNOWN:
            yield LineageGap(
                step.location,
                f"the rows that `{step.name}` learns from may or may not be held out",
            )
