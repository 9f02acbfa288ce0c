"""Transfer functions for joining two tables on a key."""

from collections.abc import Hashable

from leakaudit.domain import row_selectors
from leakaudit.domain.arithmetic import is_group_source
from leakaudit.domain.concatenation import concatenate_columns
from leakaudit.domain.lineage import Lineage, apply_effect
from leakaudit.domain.symbolic_strings import get_concrete_string
from leakaudit.domain.table_conversion import get_column_names
from leakaudit.domain.values import AbstractValue
from leakaudit.records import Partition, PartitionKind
from leakaudit.transfer.library_call import LibraryCall, register_transfer


@register_transfer("row-wise", "merge")
def _transfer_merge(call: LibraryCall) -> AbstractValue:
    left, right = call.get_lineage(), call.get_lineage("other")
    if left.is_summary and right.axes and not right.is_summary:
        left, right = right, left
    if not (left.is_summary or _get_ungrouped_sources(left) & _get_ungrouped_sources(right)):
        call.state.recorder.join_keys.update(get_column_names(call.keywords.get("on")) or ())
    if right.is_summary and not left.is_summary:
        right = _attach_steps_to_added_columns(call, left, right) or right.flatten_columns()
        right = right._replace(schema=None)  # a mean of the outcome is not the outcome
    if (
        left.axes
        and not right.is_summary
        and row_selectors.get_common_partitions(right.rows)
        - row_selectors.get_common_partitions(left.rows)
    ):
        left = _restrict_to_joined_rows(call, left, right)
    return call.make_result(
        concatenate_columns(call.state, [left, right], call.span)._replace(group_fields=None)
    )


def _attach_steps_to_added_columns(
    call: LibraryCall, left: Lineage, summary: Lineage
) -> Lineage | None:
    """Return `summary` with its steps attached to the columns that the join adds, or None.

    All of them must be assigned and listed by the code, because other columns may have been renamed
    by position or suffix.
    """
    keys, schema = get_column_names(call.keywords.get("on")), summary.schema
    if not (keys and schema and schema.is_complete) or schema.open_sources:
        return None
    added = [name for name in schema.names if name not in keys]
    if not all(name in summary.columns and summary.columns[name].is_new for name in added):
        return None
    dependencies = summary.dependencies.union(
        *(left.columns[key].dependencies for key in keys if key in left.columns)
    )
    columns = {
        name: column._replace(
            dependencies=apply_effect(
                column.dependencies | dependencies, "encode", call.span, left.rows
            )
        )
        for name, column in summary.retain_columns(added).columns.items()
    }
    return summary._replace(dependencies=frozenset(), columns=columns)


def _get_ungrouped_sources(table: Lineage) -> set[Hashable]:
    """Return the root sources of `table`, with each group source replaced by its
    underlying source.
    """
    sources = set()
    for block in table.rows.blocks:
        origin = block.source[0]
        sources.add(origin[-1] if is_group_source(origin) else origin)
    return sources


def _restrict_to_joined_rows(call: LibraryCall, left: Lineage, right: Lineage) -> Lineage:
    """Return `left` restricted to the rows of `right`, or to their complement for an anti-join."""
    how = get_concrete_string(call.get_argument("how")) or (
        "left" if call.entry.name == "join" else "inner"
    )
    selector = row_selectors.compute_index_selector(right._replace(selector=None), left.rows)
    if call.get_argument("indicator") is not None:
        selector = row_selectors.make_selector(
            Partition(PartitionKind.OPAQUE, call.state.create_unique_key(), True)
        )
    elif how in ("left", "outer", "full") or not left.rows.shares_source(right.rows):
        return left
    return row_selectors.restrict_axis(
        left,
        0,
        row_selectors.negate_selector(selector) if how in ("anti", "left_anti") else selector,
    )
