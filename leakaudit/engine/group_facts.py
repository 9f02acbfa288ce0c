"""Derives facts about related samples from the code, and the exemptions of a declared unit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import get_args

from leakaudit.engine.facts import Fact
from leakaudit.engine.held_out_evaluations import HeldOutEvaluation, find_separating_splits
from leakaudit.heuristics.column_names import infer_unit, is_category_name
from leakaudit.records import AnalysisRecords, RowGrouping, Split, Target, Unit
from leakaudit.records.analysis import GroupingKind
from leakaudit.records.rows import are_partitions_disjoint

_GROUPING_LABELS: dict[GroupingKind, str] = {
    "ignored": "these groups are ignored by the splitter",
    "repeated": "each identifier is given several rows here",
    "within": "several rows are treated as one group here",
    "folds": "the same rows are split by group here",
    "pooled": "the rows of each one are gathered here",
    "numbered": "a column numbers the visits of each one here",
    "summarised": "rows are grouped by this identifier here",
}
_POOLING_ASSUMPTIONS = {
    "person": "some people have several rows",
    "recording": "each file is a recording of one person or specimen, who gives several rows",
}
_AGGREGATION_ONLY_CAVEAT = "The code groups the rows by it, but does not show that any has several."
_CATEGORY_GROUP_CAVEAT = "It matters only if this score is claimed to hold for a new group as well."
_UNIT_RANKS = {unit: rank for rank, unit in enumerate(get_args(Unit))}


def get_unit_exemption(
    target: Target, shared_unit: Unit | None, *, is_declared: bool
) -> str | None:
    """Return why `target` permits rows on both sides of a split to share `shared_unit`, or None.

    Rows may share any unit that is coarser than `target.unit`.
    """
    unit = target.unit or "person"
    if unit == "aliquot" and shared_unit != "aliquot" and (shared_unit or not is_declared):
        return "the unit is the aliquot, so its specimen and its person may be known"
    if unit == "specimen" and shared_unit and _UNIT_RANKS[shared_unit] > _UNIT_RANKS[unit]:
        return "the unit is the specimen, so its person may be known"
    return None


def derive_group_facts(
    records: AnalysisRecords, estimates: Sequence[HeldOutEvaluation], target: Target
) -> Iterator[Fact]:
    visited: set[tuple[Split, bool]] = set()
    for held_out in estimates:
        for split in find_separating_splits(records, held_out):
            if split.by_row and (key := (split, held_out.is_final)) not in visited:
                visited.add(key)
                candidates = [
                    *_derive_declared_group_facts(held_out, split, target),
                    *_derive_inferred_group_facts(records, held_out, split, target),
                ]
                yield from sorted(candidates, key=lambda fact: bool(fact.exemption))[:1]


def _build_group_fact(held_out: HeldOutEvaluation, split: Split, name: str) -> Fact:
    return Fact(
        "related-rows-cross-split",
        {},
        name,
        split.location,
        "splits row by row",
        held_out.labelled_locations[-1:] if held_out.evaluation.location != split.location else (),
        caveat=held_out.evaluation.caveat,
    )


def _derive_declared_group_facts(
    held_out: HeldOutEvaluation, split: Split, target: Target
) -> Iterator[Fact]:
    if target.unit == "cohort" and (split.shuffled or split.repeats):
        yield _build_group_fact(held_out, split, "a cohort")
    elif target.group:
        yield replace(
            _build_group_fact(held_out, split, f"a `{target.group}`"),
            assumption=f"some values of `{target.group}` have several rows",
            exemption=get_unit_exemption(target, infer_unit(target.group), is_declared=True),
        )


def _derive_inferred_group_facts(
    records: AnalysisRecords, held_out: HeldOutEvaluation, split: Split, target: Target
) -> Iterator[Fact]:
    for grouping in sorted(
        records.groupings, key=lambda item: list(_GROUPING_LABELS).index(item.kind)
    ):
        if not _is_grouping_relevant(grouping, records, held_out, split):
            continue
        subject, assumption = _describe_grouping(grouping)
        fact = _build_group_fact(held_out, split, subject)
        evidence = (_GROUPING_LABELS[grouping.kind], grouping.location)
        is_at_split = grouping.location == split.location
        yield replace(
            fact,
            label="splits row by row, and ignores the groups" if is_at_split else fact.label,
            related=fact.related if is_at_split else (evidence, *fact.related),
            assumption=assumption,
            caveat=fact.caveat or _get_grouping_caveat(grouping, target),
            exemption=get_unit_exemption(target, infer_unit(grouping.name), is_declared=False),
        )


def _describe_grouping(grouping: RowGrouping) -> tuple[str, str | None]:
    """Return the subject and the assumption of a fact about `grouping`.

    Only rows that a loop pools can lack an identifier column.
    """
    name = grouping.name
    if grouping.kind == "pooled" and name in _POOLING_ASSUMPTIONS:
        return f"a {name}", _POOLING_ASSUMPTIONS[name]
    subject = "a group" if name == "groups" else f"a `{name}`"
    is_proven = grouping.kind == "repeated"
    return subject, None if is_proven else f"some values of `{name}` have several rows"


def _get_grouping_caveat(grouping: RowGrouping, target: Target) -> str | None:
    if grouping.kind == "folds" and is_category_name(grouping.name) and target.unit != "cohort":
        return _CATEGORY_GROUP_CAVEAT
    return _AGGREGATION_ONLY_CAVEAT if grouping.kind == "summarised" else None


def _is_grouping_relevant(
    grouping: RowGrouping, records: AnalysisRecords, held_out: HeldOutEvaluation, split: Split
) -> bool:
    """Return whether `split` may separate the groups of `grouping` in the evaluation `held_out`.

    A split that preserves row order separates few groups or none, so it is relevant only if it
    ignores explicitly passed groups.
    """
    if grouping.kind == "ignored":
        return grouping.location in (split.location, held_out.evaluation.location)
    is_person_level = infer_unit(grouping.name) == "person"
    if grouping.kind == "folds" and not (
        is_person_level or grouping.rows.is_superset(held_out.evaluation.rows)
    ):
        return False
    ignores_order = split.shuffled or (split.repeats and not split.ordered)
    if grouping.model is not None:
        was_split = are_partitions_disjoint(
            grouping.rows.get_partitions(), held_out.evaluation.rows.get_partitions()
        )
        return ignores_order and grouping.model in held_out.evaluation.models and not was_split
    outcomes = (records.steps[model].outcome_rows for model in held_out.evaluation.models)
    return ignores_order and any(
        map(grouping.rows.shares_source, (held_out.evaluation.rows, *outcomes))
    )


def are_groups_disjoint(records: AnalysisRecords, estimates: Sequence[HeldOutEvaluation]) -> bool:
    checked = {item.score for item in records.data_checks if item.result.disjoint_identifiers}
    return all(
        held_out.evaluation.location in checked
        or any(split.grouped for split in find_separating_splits(records, held_out))
        for held_out in estimates
    )
