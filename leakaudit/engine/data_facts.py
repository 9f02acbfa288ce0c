"""Derives facts from the results of data checks on the values of the rows."""

from collections.abc import Iterator, Sequence

from leakaudit.engine.facts import Fact
from leakaudit.engine.group_facts import get_unit_exemption
from leakaudit.engine.step_facts import ROW_COPY_OPERATIONS
from leakaudit.records import (
    AnalysisRecords,
    DataCheckRecord,
    LineageGap,
    Measurement,
    Rows,
    Target,
)
from leakaudit.records.measurements import MeasurementKind

RELATED_ROWS_FACT = "related-rows-cross-split"
_FACT_TEMPLATES: dict[MeasurementKind, tuple[str, dict[str, str | bool], str]] = {
    "duplicates": ("record-on-both-sides", {}, "puts the same record on both sides"),
    "shared-identifier": (RELATED_ROWS_FACT, {}, "separates rows with the same identifier"),
    "shared-stem": (RELATED_ROWS_FACT, {}, "separates rows whose identifiers share a stem"),
    "respelled-identifier": (
        RELATED_ROWS_FACT,
        {},
        "separates rows whose identifiers differ only in spelling",
    ),
    "missing-identifier": (
        RELATED_ROWS_FACT,
        {},
        "cannot keep rows without an identifier together",
    ),
    "close-rows": (RELATED_ROWS_FACT, {}, "separates rows that are nearly the same"),
    "later-training": ("later-rows-train", {}, "trains on later rows than it holds out"),
    "outcome-copy": ("predictor", {"is": "outcome"}, "is given a copy of the outcome"),
    "identifier-feature": ("predictor", {"is": "identifier"}, "is given an identifier"),
    "decisive-feature": ("predictor", {"is": "decisive"}, "is given this column"),
    "shift": ("design", {"shows": "shift"}, "scores rows in which the association differs"),
    "confounding": ("design", {"shows": "confounding"}, "this score may reflect the batch"),
}
_ROW_OVERLAP_FACTS = ("copies-cross-split", "model-saw-held-out")


def merge_data_facts(
    records: AnalysisRecords, flow_facts: Sequence[Fact], target: Target
) -> list[Fact]:
    """Return `flow_facts` merged with the facts from the data checks in `records`, one
    per cause.
    """
    facts = list(flow_facts)
    for check in records.data_checks:
        pairs = zip(check.result.measurements, check.affected_rows, strict=True)
        data_facts = [_build_measurement_fact(check, *pair, target) for pair in pairs]
        facts = [fact for fact in facts if not _is_superseded_by_data(fact, check, data_facts)]
        facts += [fact for fact in data_facts if not _is_redundant_fact(fact, check, facts)]
    return facts


def _build_measurement_fact(
    check: DataCheckRecord, measurement: Measurement, leaked_rows: Rows, target: Target
) -> Fact:
    name, attributes, label = _FACT_TEMPLATES[measurement.kind]
    location = {"predictor": check.model, "design": check.score}.get(name, check.split)
    subject, leaked_count = measurement.subject, measurement.affected_bitset.bit_count()
    if name == RELATED_ROWS_FACT:
        is_column = (
            subject[:1] == "`" and subject != "`groups`" and measurement.kind == "shared-identifier"
        )
        subject = f"a {subject}" if is_column else f"a {measurement.unit or 'person or specimen'}"
    return Fact(
        name,
        attributes,
        subject,
        location,
        label,
        (("scored here", check.score),) * (location != check.score),
        measurement.assumption,
        measurement.caveat,
        (leaked_count, check.held_out_count) if leaked_count else None,
        measurement.detail,
        measurement.table,
        _get_measurement_exemption(check, measurement, target)
        if name == RELATED_ROWS_FACT
        else None,
        leaked_rows=leaked_rows if leaked_count else None,
        group_key=measurement.group_key,
    )


def _get_measurement_exemption(
    check: DataCheckRecord, measurement: Measurement, target: Target
) -> str | None:
    """Return why `target` permits the related rows of `measurement`, or None.

    If specimens are verified to be disjoint, similar rows are taken to share only a person.
    """
    disjoint_identifiers = check.result.disjoint_identifiers
    are_specimens_disjoint = any(
        e.unit == "specimen" or (e.is_declared and not e.unit) for e in disjoint_identifiers
    )
    unit = measurement.unit or ("person" if are_specimens_disjoint else None)
    return get_unit_exemption(target, unit, is_declared=measurement.is_declared)


def _matches_data_check(fact: Fact, check: DataCheckRecord) -> bool:
    locations = (fact.location, *(location for _, location in fact.related))
    return check.score in locations or (check.model in locations and fact.name == "predictor")


def _is_superseded_by_data(fact: Fact, check: DataCheckRecord, data_facts: Sequence[Fact]) -> bool:
    """Return whether `check` or its `data_facts` supersede `fact`, which data flow only
    suggests.
    """
    if fact.detail or not (_matches_data_check(fact, check) or fact.location == check.split):
        return False
    if fact.name == "predictor" and fact.attributes["is"] == "identifier":
        return any(item.attributes == fact.attributes and not item.caveat for item in data_facts)
    if fact.name == "copies-cross-split" and fact.subject in ROW_COPY_OPERATIONS:
        signs = (item.kind for item in check.result.measurements if item.unit == "person")
        return "shared-identifier" in signs  # the copies are the rows of one person
    if any(item.name == fact.name for item in data_facts):
        return fact.name != "predictor"
    return is_refuted_by_data(fact.name, fact.subject, check)


def is_refuted_by_data(name: str, subject: str, check: DataCheckRecord) -> bool:
    """Return whether `check` verified, in every fold, the groups or the time order of fact `name`.

    `subject` is the subject of the fact, which names the group column.
    """
    examination = check.result
    if not examination.covers_all_folds:
        return False
    if name == RELATED_ROWS_FACT:
        return any(
            item.is_declared or f"`{item.name}`" in subject
            for item in examination.disjoint_identifiers
        )
    return name == "later-rows-train" and examination.is_time_ordered


def _is_redundant_fact(fact: Fact, check: DataCheckRecord, facts: Sequence[Fact]) -> bool:
    if fact.name in ("predictor", "design") and any(
        (item.name, item.subject, item.detail) == (fact.name, fact.subject, fact.detail)
        for item in facts
    ):
        return True  # already reported for another model with the same column
    flow_facts = [item for item in facts if _matches_data_check(item, check) and not item.detail]
    if fact.name == "predictor":
        return any(
            item.name == "predictor"
            and (item.attributes["is"] == "outcome" or fact.subject in item.subject)
            for item in flow_facts
        )
    is_of_rows = fact.name in (RELATED_ROWS_FACT, "record-on-both-sides")
    return is_of_rows and any(
        item.name in _ROW_OVERLAP_FACTS and not item.caveat for item in flow_facts
    )


def find_data_check_gaps(records: AnalysisRecords) -> Iterator[tuple[int, LineageGap]]:
    for check in records.data_checks:
        remarks = check.result.limitations
        yield from (
            (item.step, LineageGap(check.split, item.text)) for item in remarks if item.is_gap
        )


def get_sampling_remarks(records: AnalysisRecords) -> Iterator[tuple[int, str]]:
    remarks = (remark for item in records.data_checks for remark in item.result.limitations)
    return ((remark.step, remark.text) for remark in remarks if not remark.is_gap)
