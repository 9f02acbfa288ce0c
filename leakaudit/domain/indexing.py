"""Table indexing by column name, row index, mask and slice."""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from leakaudit.domain import row_selectors
from leakaudit.domain.column_patterns import find_rejected_names
from leakaudit.domain.column_schema import (
    get_literal_column_names,
    record_column_reads,
    select_schema,
)
from leakaudit.domain.concatenation import make_composite_field
from leakaudit.domain.groupings import record_person_and_visit_columns
from leakaudit.domain.index_keys import (
    compute_key_selector,
    is_first_or_last_index,
    is_new_axis,
    split_key_by_axis,
    unwrap_index_tuple,
)
from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.lineage import (
    ColumnSchema,
    Dependencies,
    Dependency,
    Fields,
    Lineage,
    apply_filter_effect,
    sort_dependencies,
)
from leakaudit.domain.lookups import (
    is_class_label_lookup,
    is_neighbour_index,
    is_statistic_lookup,
    look_up_statistic,
    match_order_statistic,
    predict_from_neighbours,
    restrict_statistics_to_group,
)
from leakaudit.domain.model_selection import get_ranked_searches, record_top_rank_selection
from leakaudit.domain.recorder import ColumnCondition
from leakaudit.domain.series_marks import shuffle_rows
from leakaudit.domain.symbolic_strings import get_concrete_string
from leakaudit.domain.table_conversion import ensure_axis_count, get_column_names, get_lineage
from leakaudit.domain.values import (
    AbstractValue,
    ConstantValue,
    DataValue,
    SequenceValue,
    SliceValue,
    UnionValue,
    is_none,
    is_table,
)
from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import Rows
from leakaudit.records.ordering import sort_reproducibly

_NON_SCORE_COLUMNS = re.compile(r"params|param_.+|iter|n_resources|(mean|std)_(fit|score)_time")
"""Matches the columns of a search's results that do not contain scores."""


def index_table(
    state: InterpreterState,
    table: Lineage,
    key: AbstractValue,
    span: SourceSpan,
    *,
    rows_first: bool,
) -> Lineage:
    """Return the lineage of `table[key]`, or of `table.loc[key]` if `rows_first` is true."""
    result_key = state.intern_key("item", table.key, state.get_value_key(key))
    if isinstance(key, DataValue) and is_class_label_lookup(key.state, table):
        return key.state.clear_value_tags()._replace(key=result_key)
    if not table.axes:
        return _index_scalar(state, table, key, span)._replace(key=result_key)
    if table.kind == "unknown" and not rows_first and (name := get_concrete_string(key)):
        return get_opaque_member(state, table, name)
    axis_keys = split_key_by_axis(state, table, key, rows_first=rows_first)
    table = ensure_axis_count(
        state, table, min(max((axis for axis, _ in axis_keys), default=0) + 1, 3)
    )
    if _is_row_major_cell_access(state, table, axis_keys):
        axis_keys = [(0, axis_key) for _, axis_key in reversed(axis_keys)]  # as `table[i][j]`
    for axis, axis_key in reversed(axis_keys):
        if axis < len(table.axes):
            table = index_axis(state, table, axis, axis_key, span)
    if (
        table.element_rows
        and isinstance(key, SequenceValue)
        and any(map(is_new_axis, key.state.values[:1]))
    ):
        table = table._replace(axes=(table.element_rows, *table.axes), element_rows=None)
    if name := state.column_names.get(table.key) if axis_keys else None:
        state.column_names[result_key] = name
    return table._replace(key=result_key)


def _is_row_major_cell_access(
    state: InterpreterState, table: Lineage, axis_keys: list[tuple[int, AbstractValue]]
) -> bool:
    """Return whether `axis_keys` is `[i, j]`, with the loop over `j` nested in the loop
    over `i`.
    """
    if [axis for axis, _ in axis_keys] != [0, 1] or len(table.axes) != 2 or table.kind != "array":
        return False
    keys = [key.state for _, key in axis_keys if isinstance(key, DataValue) and not key.state.axes]
    loops = [state.loop_variant_keys[key.key] for key in keys if key.key in state.loop_variant_keys]
    return len(loops) == 2 and loops[0] < loops[1]


def _index_scalar(
    state: InterpreterState, value: Lineage, key: AbstractValue, span: SourceSpan
) -> Lineage:
    """Index a `value` without axes: one row's string, or a summary of unknown shape."""
    if (name := get_concrete_string(key)) and (name in value.columns or value.element_rows):
        return read_column(state, value, name)
    indexer = get_lineage(state, key)
    if isinstance(key, SequenceValue) and key.is_tuple and indexer.tag == "constants":
        indexer = Lineage()  # as in `corrcoef(a, b)[0, 1]`
    if value.is_summary and isinstance(key, SliceValue):
        return ensure_axis_count(state, value, 1)
    if value.is_summary and indexer.rank and not indexer.is_summary:
        return look_up_statistic(value, indexer, span)
    return value._replace(
        element_rows=value.element_rows or indexer.element_rows, counted_rows=None
    ).add_dependencies(indexer.dependencies)


def get_opaque_member(state: InterpreterState, owner: Lineage, name: Hashable) -> Lineage:
    """Return the attribute or item `name` of the opaque `owner`, as a column or a nested table."""
    axes = tuple(
        Rows(tuple(block._replace(source=(*block.source[:4], name)) for block in rows.blocks))
        for rows in owner.axes
    )
    key = state.intern_key("member", owner.key, name)
    if not isinstance(name, str):
        return owner._replace(axes=axes, key=key, fields=frozenset([("all", key)]), schema=None)
    entry = read_column(state, owner._replace(axes=()), name)
    state.column_names[key] = name
    return entry._replace(axes=axes, key=key)


def read_column(state: InterpreterState, table: Lineage, name: str) -> Lineage:
    """Return the column `name` of `table`, or the field `name` if `table` is a single row."""
    fields: Fields = frozenset([name])
    record_column_reads(state, table, [name])
    result = _select_pairwise_column(state, table, fields)._replace(
        axes=table.axes[:1] if len(table.axes) > 1 else (),
        key=state.intern_key("column", table.key, name),
        fields=fields,
        columns={},
        selector=None,
        index_kind="",
        is_random=False,
        schema=None,
    )
    state.column_names[result.key] = name
    if _NON_SCORE_COLUMNS.fullmatch(name):
        dependencies = (
            dependency
            for dependency in result.dependencies
            if dependency.effect or dependency.step not in state.recorder.evaluations_by_score
        )
        result = result._replace(dependencies=frozenset(dependencies))
    elif name.startswith("rank_test_"):
        result = result.add_dependencies(get_ranked_searches(state, result.dependencies))
    if len(table.axes) == 1 and not table.element_rows and not table.is_summary:
        result = result._replace(axes=table.axes)  # a column of a record array
    if existing := table.columns.get(name):
        return result._replace(
            dependencies=result.dependencies | existing.dependencies,
            fields=fields | existing.fields,
            predictions=table.predictions | existing.predictions,
            selector=existing.selector,
        )
    return result


def _select_pairwise_column(state: InterpreterState, table: Lineage, fields: Fields) -> Lineage:
    """Return `table` with its pairwise statistics relating every column to `fields`.

    This models reading one row or column of a correlation matrix.
    """
    if not table.is_pairwise:
        return table
    recorder = state.recorder

    def relate_dependency(dependency: Dependency) -> Dependency:
        pending = recorder.pending_operations[dependency.step]
        if dependency.effect or not pending.is_pairwise:
            return dependency
        inputs = fields if pending.mixing == "never" else fields | pending.inputs
        return dependency._replace(
            step=recorder.record_step_variant(dependency.step, inputs=inputs, mixing="by-design")
        )

    return table._replace(
        dependencies=frozenset(map(relate_dependency, sort_dependencies(table.dependencies))),
        is_pairwise=len(table.axes) > 1,
    )


def index_axis(
    state: InterpreterState, table: Lineage, axis: int, key: AbstractValue, span: SourceSpan
) -> Lineage:
    """Return `table` indexed by `key` along `axis`. A scalar `key` removes the axis."""
    if axis == 0 and is_first_or_last_index(key):
        table = table.add_dependencies(record_top_rank_selection(state, table, table.rows, span))
    if len(table.axes) == 1 and (statistic := match_order_statistic(state, table, key, span)):
        return statistic
    if isinstance(key, SliceValue):
        return _slice_axis(state, table, axis, key)
    if axis == 0 and get_concrete_string(key):
        table = restrict_statistics_to_group(state, table, key)
        level = compute_key_selector(state, key, table.rows)
        if any(
            partitions
            <= {p._replace(may_separate_tables=False) for p in table.rows.get_partitions()}
            for partitions in level
        ):
            return row_selectors.restrict_axis(
                table, 0, level
            )  # an index level from `concat(keys=...)`
    is_last = axis == len(table.axes) - 1
    has_names = axis > 0 or table.element_rows or table.columns or table.predictions
    if (name := get_concrete_string(key)) and is_last and has_names:
        return read_column(state, table, name)
    if (names := get_column_names(key)) and axis == 1:
        fields = _get_column_fields(state, table, names)
        if isinstance(key, UnionValue):
            single = table.retain_columns(names).flatten_columns()
            return single._replace(axes=table.axes[:1], fields=fields, schema=None)
        selected = _select_pairwise_column(state, table, fields) if len(names) == 1 else table
        dependencies = apply_filter_effect(
            get_lineage(state, key).dependencies, span, table.axes[1]
        )
        listed_schema = select_schema(state, table, key, names, span)
        return (
            selected.retain_columns(names)
            ._replace(fields=fields, selector=None, schema=listed_schema)
            .add_dependencies(dependencies)
        )
    key = unwrap_index_tuple(key)
    indexer = get_lineage(state, key)
    if axis == 0 and is_neighbour_index(indexer, table):
        return predict_from_neighbours(state, table, indexer, span)
    if axis == 1 and indexer.index_kind == "labels" and indexer.rows.shares_source(table.axes[1]):
        table = _drop_unlisted_columns(table, indexer)
    if not is_table(key) and not isinstance(key, SequenceValue):
        return _index_by_scalar(state, table, axis, key, span)
    if table.is_summary and len(table.axes) == 1 and is_statistic_lookup(indexer, table):
        return look_up_statistic(table, indexer, span)
    if indexer.kind == "unknown" and axis == 1 and not indexer.dependencies:
        table = table._replace(fields=_make_positional_field(state, table, axis, key))
    rows = table.axes[axis]
    if indexer.tag == "shuffled" and axis == 0:
        table = shuffle_rows(state, table, "permutation", span)
    result = row_selectors.restrict_axis(table, axis, compute_key_selector(state, key, rows))
    if axis == 1 and table.columns:
        result = result.drop_columns(
            find_rejected_names(row_selectors.get_common_partitions(result.axes[1]), table.columns)
        )
    if axis == 1 and (schema := _infer_selected_schema(state, table, key, result.axes[1], span)):
        result = result._replace(schema=schema).drop_columns(_get_excluded_names(result.axes[1]))
    return result.add_dependencies(_get_indexer_dependencies(indexer, span, rows))


def _drop_unlisted_columns(table: Lineage, names: Lineage) -> Lineage:
    """Return `table` without the columns that `names` excludes or that were added after it was
    read.
    """
    added = (name for name, c in table.columns.items() if c.is_new and name not in names.columns)
    removed = names.schema.dropped if names.schema else ()
    return table.drop_columns([*added, *_get_excluded_names(names.rows), *removed])


def _infer_selected_schema(
    state: InterpreterState,
    table: Lineage,
    key: AbstractValue,
    selected_axis: Rows,
    span: SourceSpan,
) -> ColumnSchema | None:
    """Return the schema that `key` is known to select, when not all of its names are literals."""
    names = get_lineage(state, key)
    if literals := get_literal_column_names(key):
        return replace(select_schema(state, table, key, literals, span), is_complete=False)
    if not (
        table.schema and names.schema and _is_literal_exclusion(names, table.axes[1], selected_axis)
    ):
        return None
    dropped = table.schema.dropped | names.schema.dropped
    return replace(
        names.schema, assigned_columns=table.schema.assigned_columns, dropped=dropped, span=span
    )


def _is_literal_exclusion(names: Lineage, axis: Rows, selected_axis: Rows) -> bool:
    """Return whether `names` selects all columns of `axis` except some literal names."""
    is_names = names.index_kind == "labels" or (names.selector and ("labels", 1) in names.fields)
    if not is_names or names.dependencies or not names.rows.shares_source(axis):
        return False
    literals = (
        partition.negated
        and isinstance(partition.split, ColumnCondition)
        and (isinstance(partition.split.bound, frozenset) or isinstance(partition.side, tuple))
        and partition.split.fields == names.fields
        for partition in (names.rows.get_partitions() | selected_axis.get_partitions())
        - axis.get_partitions()
    )
    return all(literals)


def _get_excluded_names(names: Rows) -> Iterator[Hashable]:
    """Yield the names that a filter such as `if name not in ("id", "y")` removed from `names`."""
    for partition in row_selectors.get_common_partitions(names):
        if partition.negated and isinstance(partition.split, ColumnCondition):
            if isinstance(partition.split.bound, frozenset):
                yield from partition.split.bound
            elif isinstance(partition.side, tuple):
                yield partition.side[-1]


def _get_indexer_dependencies(indexer: Lineage, span: SourceSpan, axis: Rows) -> Dependencies:
    dependencies = (
        indexer.dependencies if indexer.index_kind else indexer.flatten_columns().dependencies
    )
    copies = frozenset(dependency for dependency in dependencies if dependency.effect == "resample")
    retained = copies if indexer.index_kind else frozenset()
    return retained | apply_filter_effect(dependencies - copies, span, axis)


def _index_by_scalar(
    state: InterpreterState, table: Lineage, axis: int, key: AbstractValue, span: SourceSpan
) -> Lineage:
    indexer, rows = get_lineage(state, key), table.axes[axis]
    if (
        table.is_summary
        and len(table.axes) == 1
        and indexer.element_rows
        and is_statistic_lookup(indexer, table)
    ):
        return look_up_statistic(table, indexer, span)
    if len(table.axes) > 1 and (axis == 1 or isinstance(key, ConstantValue)):
        fields = (
            frozenset([name])
            if (name := get_concrete_string(key))
            else _make_positional_field(state, table, axis, key)
        )
        if axis == 1 and isinstance(key, ConstantValue) and table.schema and not name:
            state.recorder.positional_column_schemas.setdefault(fields, []).append(table.schema)
        table = _select_pairwise_column(state, table, fields)._replace(fields=fields)
    if axis == 1:
        table = table.flatten_columns()
    table = row_selectors.restrict_axis(table, axis, compute_key_selector(state, key, rows))
    remaining = (*table.axes[:axis], *table.axes[axis + 1 :])
    is_fixed_column = axis > 0 and isinstance(key, ConstantValue)
    if axis == 0 and (offset := state.offsets.get(indexer.key)):
        table = table._replace(tag="earlier" if offset < 0 else "later")
    return table._replace(
        axes=remaining,
        kind=table.kind if remaining else "scalar",
        element_rows=table.element_rows
        if is_fixed_column or (table.element_rows and axis == 0)
        else table.axes[axis],
        cell_rows=table.axes[0] if table.element_rows and len(table.axes) == 1 else None,
        selector=None,
        schema=table.schema if table.index_kind == "labels" else None,
    ).add_dependencies(_get_indexer_dependencies(indexer, span, rows))


def _get_column_position(state: InterpreterState, key: AbstractValue) -> Hashable:
    """Return the position that `key` denotes, so `table.columns[0]` matches `table.iloc[:, 0]`."""
    name = get_lineage(state, key)
    if name.element_rows and not name.axes and ("labels", 1) in name.fields:
        partitions = row_selectors.get_common_partitions(name.element_rows)
        start = next(
            (partition.side for partition in sort_reproducibly(partitions) if partition.negated), 0
        )
        if isinstance(start, int) and row_selectors.make_position_selector(
            state, name.element_rows.remove_partitions(partitions), start
        ) == (partitions,):
            return start
    return state.get_value_key(key)


def _make_positional_field(
    state: InterpreterState, table: Lineage, axis: int, key: AbstractValue
) -> Fields:
    field_key = ("at", axis, _get_column_position(state, key))
    contents = state.recorder.field_sources
    contents[field_key] = contents.get(field_key, frozenset()) | table.fields
    return frozenset([field_key])


def _slice_axis(
    state: InterpreterState, table: Lineage, axis: int, slice_value: SliceValue
) -> Lineage:
    rows = table.axes[axis]
    selected = compute_key_selector(state, slice_value, rows)
    if (unstacked := _recover_concatenated_rows(state, rows, slice_value)) is not None:
        return row_selectors.replace_axis(
            table, axis, row_selectors.restrict_rows(unstacked, selected)
        )
    if selected == row_selectors.ALL_ROWS:
        return table
    if axis == 1:
        table = table._replace(fields=_make_positional_field(state, table, axis, slice_value))
        upper = state.get_value_key(slice_value.upper)
        if isinstance(upper, int):  # assigned columns are appended last
            added = [name for name, existing in table.columns.items() if existing.is_new]
            table = table.drop_columns(added[upper:] if upper < 0 else added)
            if (
                -len(added) <= upper < 0
                and is_none(slice_value.lower)
                and is_none(slice_value.step)
            ):
                return row_selectors.restrict_axis(table, axis, selected)._replace(
                    schema=table.schema
                )
        if table.schema and is_none(slice_value.step):
            lower, upper = (
                None if is_none(e) else state.get_value_key(e)
                for e in (slice_value.lower, slice_value.upper)
            )
            schema = ColumnSchema(
                span=state.span, column_slice=(table.schema, lower, upper), is_complete=False
            )
            return row_selectors.restrict_axis(table, axis, selected)._replace(schema=schema)
    return row_selectors.restrict_axis(table, axis, selected)


def _recover_concatenated_rows(
    state: InterpreterState, rows: Rows, slice_value: SliceValue
) -> Rows | None:
    """Return the blocks of `rows` that a slice such as `both[:len(train)]` recovers, or None."""
    if not rows.is_stacked or is_none(slice_value.lower) == is_none(slice_value.upper):
        return None
    counted_rows = get_lineage(
        state, slice_value.upper if is_none(slice_value.lower) else slice_value.lower
    ).counted_rows
    if counted_rows is None:
        return None
    end = row_selectors.get_prefix_partition(counted_rows)
    head = [
        b
        for b in rows.blocks
        if counted_rows.is_superset(Rows((b,)).add_partitions(*([end] if end else [])))
    ]
    tail = [block for block in rows.blocks if block not in head]
    if not (head and tail) or rows.blocks[0] not in head:
        return None
    blocks = head if is_none(slice_value.lower) else tail
    return Rows(tuple(blocks))


def _get_column_fields(state: InterpreterState, table: Lineage, names: Sequence[str]) -> Fields:
    """Return the fields of the columns `names`; a single column includes its source fields."""
    existing = table.columns.get(names[0]) if len(names) == 1 else None
    return (
        existing.fields | {names[0]} if existing else make_composite_field(state, frozenset(names))
    )


def _drop_named_columns(state: InterpreterState, table: Lineage, names: list[str]) -> Lineage:
    table = table.drop_columns(names)
    schema = table.schema
    if not (schema and schema.is_complete) or schema.open_sources:
        return table
    remaining = [name for name in schema.names if name not in schema.dropped]
    return (
        table._replace(fields=_get_column_fields(state, table, remaining))
        if len(remaining) == 1
        else table
    )


def drop_from_axis(
    state: InterpreterState, table: Lineage, axis: int, key: AbstractValue, span: SourceSpan
) -> Lineage:
    """Return `table` without the entries that `key` selects along `axis`."""
    table = ensure_axis_count(state, table, axis + 1)
    indexer, rows = get_lineage(state, key), table.axes[axis]
    dependencies = apply_filter_effect(indexer.dependencies, span, rows)
    if axis == 1 and isinstance(key, SequenceValue):
        table = table.drop_columns(
            name for item in key.state.values for name in get_column_names(item) or ()
        )
    if names := get_column_names(key):
        record_person_and_visit_columns(state, table, names, are_used=False)
        return _drop_named_columns(state, table, names).add_dependencies(dependencies)
    selected = compute_key_selector(state, key, rows)
    if selected == row_selectors.ALL_ROWS:
        selected = row_selectors.get_mask_selector(
            indexer._replace(axes=(), key=state.get_value_key(key))
        )
    return row_selectors.restrict_axis(
        table, axis, row_selectors.negate_selector(selected)
    ).add_dependencies(dependencies)
