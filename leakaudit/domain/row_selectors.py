"""Row selectors for masks, indices and slices, and their application to row sets."""

from collections.abc import Hashable, Iterable

from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.lineage import Fields, Lineage, Prediction, RowSelector
from leakaudit.domain.recorder import ColumnCondition
from leakaudit.records import Block, Partition, PartitionKind, Rows
from leakaudit.records.ordering import sort_reproducibly
from leakaudit.records.rows import are_partitions_disjoint

ALL_ROWS: RowSelector = (frozenset(),)
POSITION_AXIS = Rows.from_source("positions")
"""The axis of a value such as `arange(100)`, which can index any table."""
_MAX_BLOCKS = 12


def make_selector(*partitions: Partition) -> RowSelector:
    return (frozenset(partitions),)


def make_condition_selector(
    test: str, fields: Fields, bound: Hashable = None, side: Hashable = True
) -> RowSelector:
    return make_selector(Partition(PartitionKind.RULE, ColumnCondition(test, fields, bound), side))


def _limit_selector_size(selector: Iterable[frozenset[Partition]]) -> RowSelector:
    distinct = tuple(dict.fromkeys(selector))
    if len(distinct) <= _MAX_BLOCKS // 2:
        return distinct
    return make_selector(
        *frozenset.intersection(*distinct), Partition(PartitionKind.RULE, frozenset(distinct), True)
    )


def intersect_selectors(a: RowSelector, b: RowSelector) -> RowSelector:
    return _limit_selector_size(x | y for x in a for y in b if not are_partitions_disjoint(x, y))


def union_selectors(a: RowSelector, b: RowSelector) -> RowSelector:
    return _limit_selector_size(a + b)


def negate_selector(selector: RowSelector) -> RowSelector:
    result = ALL_ROWS
    for partitions in selector:
        ordered = sort_reproducibly(
            partitions, key=lambda partition: (partition.kind.value, partition.negated)
        )
        result = intersect_selectors(
            result, tuple(frozenset([partition.get_complement()]) for partition in ordered)
        )
    return result


def get_common_partitions(rows: Rows) -> frozenset[Partition]:
    if len(rows.blocks) == 1:
        return rows.blocks[0].get_row_partitions()
    partitions = [block.get_row_partitions() for block in rows.blocks]
    return frozenset.intersection(*partitions) if partitions else frozenset()


def get_random_partitions(rows: Rows) -> frozenset[Partition]:
    return frozenset(
        partition
        for partition in get_common_partitions(rows)
        if partition.kind is PartitionKind.RANDOM
    )


def make_slice_selector(axis: Rows, lower: Hashable, upper: Hashable) -> RowSelector:
    """Return the selector for a slice of `axis`.

    `lower` and `upper` are value keys, or None if open.
    """
    split = ("position", get_common_partitions(axis))
    partitions = [] if upper is None else [Partition(PartitionKind.POSITION, split, upper)]
    if lower not in (None, 0):
        partitions.append(Partition(PartitionKind.POSITION, split, lower, negated=True))
    return make_selector(*partitions)


def get_prefix_partition(rows: Rows) -> Partition | None:
    """Return the upper-bound partition of `rows` if the last selection was a prefix slice."""
    partitions = get_common_partitions(rows)
    ends = (
        partition
        for partition in partitions
        if partition.kind is PartitionKind.POSITION and not partition.negated
    )
    return next(
        (
            partition
            for partition in ends
            if partition.split == ("position", partitions - {partition})
        ),
        None,
    )


def make_position_selector(state: InterpreterState, axis: Rows, key: Hashable) -> RowSelector:
    """Return the selector for the row at position `key`, as the slice `key:key + 1`."""
    if isinstance(key, int):
        return make_slice_selector(axis, key, key + 1 or None)
    return make_slice_selector(axis, key, state.intern_key("+", key, 1))


def compute_index_selector(index: Lineage, axis: Rows) -> RowSelector:
    """Return the selector for the rows of `axis` that the mask or index array `index` selects."""
    if index.selector is not None:
        return index.selector
    axis_partitions = get_common_partitions(axis)
    # Positions that were reset within other partitions denote different rows of `axis`.
    stale = index.renumbered - axis_partitions
    selector = tuple(
        dict.fromkeys(
            _rebase_positions(block, axis_partitions) - axis_partitions - stale
            for block in index.rows.blocks
        )
    )
    if any(
        partition.kind is not PartitionKind.BRANCH
        for partitions in selector
        for partition in partitions
    ):
        return selector
    if stale or index.is_random:
        return make_selector(Partition(PartitionKind.RANDOM, stale or index.fields, "sampled"))
    if index.index_kind == "positions" or (index.index_kind and index.rows.shares_source(axis)):
        return ALL_ROWS
    return get_mask_selector(index)


def _rebase_positions(block: Block, partitions: frozenset[Partition]) -> frozenset[Partition]:
    """Return the partitions of `block`, with table-independent positions made relative to
    `partitions`.
    """
    if not partitions or block.source != POSITION_AXIS.blocks[0].source:
        return block.partitions
    return frozenset(
        partition._replace(split=("position", partitions))
        if partition.split == ("position", frozenset())
        else partition
        for partition in block.partitions
    )


def get_mask_selector(value: Lineage) -> RowSelector:
    """Return the selector of the mask `value`, or a symbolic selector if its content is unknown."""
    if value.selector is not None:
        return value.selector
    sources = frozenset(block.source for block in value.rows.blocks)
    return make_condition_selector(
        "true", frozenset() if value.index_kind else value.fields, sources or value.key
    )


def restrict_rows(rows: Rows, selector: RowSelector) -> Rows:
    if selector == ALL_ROWS:
        return rows
    # The concrete positions of the selected rows are unknown.
    if any(block.positions is not None for block in rows.blocks):
        rows = Rows(tuple(block._replace(positions=None) for block in rows.blocks))
    blocks: dict[Block, None] = {}
    for partitions in selector:
        if rows.is_stacked:
            partitions = frozenset(
                partition._replace(may_separate_tables=_may_separate_tables(partition))
                for partition in partitions
            )
        blocks.update(dict.fromkeys(rows.add_partitions(*partitions).blocks))
    # An empty result means that two distinct partitions were given the same key.
    if not blocks:
        return rows.add_partitions(Partition(PartitionKind.OPAQUE, selector, True))
    return limit_block_count(Rows(tuple(blocks)))


def _may_separate_tables(partition: Partition) -> bool:
    """Return whether `partition` may exclude a whole table from a concatenation.

    Random masks and round-robin folds such as `arange(n) % k` select rows from every table.
    """
    if isinstance(test := partition.split, ColumnCondition):
        is_round_robin = {field[:1] for field in test.fields if isinstance(field, tuple)} == {
            ("positions",)
        }
        if test.test == "by chance" or (test.test == "equals" and is_round_robin):
            return False
    return partition.kind in (PartitionKind.RULE, PartitionKind.POSITION)


def limit_block_count(rows: Rows) -> Rows:
    """Return `rows`, widened to one block per source if it exceeds `_MAX_BLOCKS`.

    Each merged block retains only the partitions that its blocks share.
    """
    if len(rows.blocks) <= _MAX_BLOCKS:
        return rows
    by_source: dict[Hashable, list[Block]] = {}
    for block in rows.blocks:
        by_source.setdefault(block.source, []).append(block)
    merged = [blocks[0] for blocks in by_source.values() if len(blocks) == 1]
    for blocks in (blocks for blocks in by_source.values() if len(blocks) > 1):
        shared = frozenset.intersection(*(block.partitions for block in blocks))
        if (
            discarded := frozenset().union(*(block.get_row_partitions() for block in blocks))
            - shared
        ):
            kind = (
                PartitionKind.RULE
                if all(partition.kind is PartitionKind.RULE for partition in discarded)
                else PartitionKind.OPAQUE
            )
            shared |= {
                Partition(kind, discarded, True, may_separate_tables=kind is PartitionKind.OPAQUE)
            }
        merged.append(blocks[0]._replace(partitions=shared))
    return Rows(tuple(merged[: 4 * _MAX_BLOCKS]), rows.is_stacked)


def replace_axis(table: Lineage, axis: int, rows: Rows) -> Lineage:
    axes = (*table.axes[:axis], rows, *table.axes[axis + 1 :])
    tag = "" if table.tag == "range" else table.tag
    return table._replace(axes=axes, tag=tag, schema=None if axis else table.schema)


def restrict_axis(table: Lineage, axis: int, selector: RowSelector) -> Lineage:
    """Return `table` with `axis`, and the rows of its predictions, restricted to `selector`."""
    original = table.axes[axis]

    def restrict_predictions(predictions: frozenset[Prediction]) -> frozenset[Prediction]:
        return frozenset(
            p._replace(rows=restrict_rows(p.rows, selector))
            # the tracer restricts concrete rows
            if p.rows.shares_source(original) and p.rows.count_rows() is None
            else p
            for p in predictions
        )

    if table.predictions:
        table = table._replace(predictions=restrict_predictions(table.predictions))
    if any(column.predictions for column in table.columns.values()):
        columns = table.columns.items()
        table = table._replace(
            columns={
                n: c._replace(predictions=restrict_predictions(c.predictions)) for n, c in columns
            }
        )
    return replace_axis(table, axis, restrict_rows(original, selector))


def align_rows(main: Rows, other: Rows) -> Rows:
    """Return `main`, annotated as row-aligned with the sources of `other`."""
    if main is other or not other.blocks or other == POSITION_AXIS or main.shares_source(other):
        return main
    if not main.blocks or main == POSITION_AXIS:
        return other
    sources = frozenset(s for block in other.blocks for s in (block.source, *block.joined_sources))
    partitions = get_common_partitions(other)
    blocks = (
        block._replace(
            joined_sources=block.joined_sources | sources,
            partitions=block.partitions
            if are_partitions_disjoint(partitions, block.partitions)
            else block.partitions | partitions,
        )
        for block in main.blocks
    )
    return Rows(tuple(blocks), main.is_stacked)


def add_joined_sources(rows: Rows, others: Rows) -> Rows:
    sources = frozenset(block.source for block in others.blocks)
    blocks = (
        b._replace(joined_sources=b.joined_sources | sources - {b.source}) for b in rows.blocks
    )
    return Rows(tuple(blocks), rows.is_stacked)


def widen_over_iterations(
    state: InterpreterState, rows: Rows, value: Lineage, min_serial: int | None = None
) -> Rows:
    """Return the rows that all iterations of a loop cover, from the `rows` of one iteration.

    This applies to loops that started after `min_serial`, or to completed loops if it is None.
    `rows` is unchanged if a step upstream of `value` learned from the complement, as in
    leave-one-out.
    """
    if not (variant := state.recorder.get_iteration_partitions(rows)):
        return rows
    active_loops = {loop.serial for loop in state.loops}
    completed = {
        partition
        for partition in variant
        if (
            state.loop_variant_keys[partition.side] not in active_loops
            if min_serial is None
            else state.loop_variant_keys[partition.side] > min_serial
        )
    }
    steps_by_partition = state.recorder.steps_by_partition
    complement_steps = {
        step
        for partition in completed
        for step in steps_by_partition.get(partition.get_complement(), ())
    }
    if not completed or (
        complement_steps
        and any(dependency.step in complement_steps for dependency in value.dependencies)
    ):
        return rows
    return rows.remove_partitions(completed)


def get_fold_complement(fold: Lineage, iteration_key: Hashable) -> Lineage:
    """Return the complement of `fold` within the rows that it was split from."""
    blocks = (
        block._replace(
            partitions=frozenset(
                p.get_complement() if p.fold == iteration_key else p for p in block.partitions
            )
        )
        for block in fold.rows.blocks
    )
    return replace_axis(fold, 0, Rows(tuple(blocks)))
