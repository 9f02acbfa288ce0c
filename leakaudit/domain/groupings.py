"""Records evidence in the code that one person or specimen has multiple rows."""

from collections.abc import Iterable

from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.lineage import Fields, Lineage, get_field_names
from leakaudit.domain.pooling import is_pooled
from leakaudit.domain.recorder import ColumnCondition
from leakaudit.heuristics.column_names import infer_unit, is_visit_index_name
from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import Partition, PartitionKind, RowGrouping, Rows
from leakaudit.records.analysis import GroupingKind


def record_grouping(
    state: InterpreterState, name: str, rows: Rows, kind: GroupingKind, span: SourceSpan
) -> None:
    state.recorder.groupings[span, None] = RowGrouping(
        name, span.get_location(), state.apply_path_condition(rows), kind
    )


def record_identifier_grouping(
    state: InterpreterState, fields: Fields | None, rows: Rows, kind: GroupingKind, span: SourceSpan
) -> None:
    """Record a grouping of `rows` if a column in `fields` identifies a person or a specimen."""
    for name in sorted(get_field_names(fields)) if fields else ():
        if infer_unit(name) in ("person", "specimen"):
            record_grouping(state, name, rows, kind, span)
            return


def record_repeated_identifier(
    state: InterpreterState, name: str, value: Lineage, rows: Rows, span: SourceSpan
) -> None:
    if value.tag == "repeats":
        record_identifier_grouping(state, frozenset([name]), rows, "repeated", span)


def record_person_and_visit_columns(
    state: InterpreterState, table: Lineage, names: Iterable[str], *, are_used: bool
) -> None:
    """Record the person identifier and visit index columns in `names`.

    A visit column requires `are_used`: one that is only dropped may contain only first visits.
    """
    for name in names:
        is_visit = are_used and is_visit_index_name(name)
        if is_visit or infer_unit(name) == "person":
            columns_by_source = state.visit_columns if is_visit else state.person_columns
            for block in table.rows.blocks:
                columns_by_source.setdefault(block.source, (name, state.span))


def record_visit_grouping(state: InterpreterState, model: int, table: Lineage) -> None:
    """Record a grouping for `model` if `table` has person and visit columns but is split by
    neither.
    """
    for block in table.rows.blocks if state.visit_columns else ():
        person, visit = (
            state.person_columns.get(block.source),
            state.visit_columns.get(block.source),
        )
        if (
            person
            and visit
            and all(
                _is_independent_of_columns(p, {person[0], visit[0]})
                for p in block.get_row_partitions()
            )
        ):
            grouping = RowGrouping(person[0], visit[1].get_location(), Rows(), "numbered", model)
            state.recorder.groupings[visit[1], model] = grouping


def _is_independent_of_columns(partition: Partition, names: set[str]) -> bool:
    """Return whether `partition` is known to be random or defined by columns outside `names`."""
    if not isinstance(test := partition.split, ColumnCondition):
        return partition.kind is PartitionKind.RANDOM
    return bool(test.fields) and all(isinstance(f, str) and f not in names for f in test.fields)


def record_deduplication(state: InterpreterState, table: Lineage) -> None:
    state.recorder.deduplicated.update(block.source[0] for block in table.rows.blocks)


def is_sample_level(state: InterpreterState, table: Lineage) -> bool:
    """Return whether splitting `table` partitions samples rather than a list of persons."""
    if any(block.source[0] in state.recorder.deduplicated for block in table.rows.blocks):
        return False
    is_index = table.index_kind == "positions" or ("labels", 0) in table.fields
    if is_pooled(state, table):
        return is_index or not table.index_kind
    return not table.is_summary and (is_index or (len(table.axes) > 1 and not table.index_kind))
