"""Transfer functions for holdout splits, folds and chunks."""

from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise

from leakaudit.catalogue.entries import CatalogueEntry
from leakaudit.domain import row_selectors
from leakaudit.domain.groupings import is_sample_level, record_grouping, record_identifier_grouping
from leakaudit.domain.indexing import index_axis
from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.lineage import Lineage, RowSelector, get_field_names
from leakaudit.domain.table_conversion import ensure_axis_count, get_lineage
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    ConstantValue,
    DatasetValue,
    DataValue,
    DictState,
    DictValue,
    InstanceValue,
    LazySequence,
    RandomGenerator,
    SequenceState,
    SequenceValue,
    SliceValue,
    Splitter,
    is_false,
    is_true,
    make_inexact_list,
    make_tuple,
)
from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import Partition, PartitionKind, Rows, Split
from leakaudit.records.analysis import GroupingKind
from leakaudit.transfer.data_sources import make_position_index
from leakaudit.transfer.library_call import LibraryCall, register_transfer

HELD_OUT = "held-out"


def record_split(
    state: InterpreterState,
    key: Hashable,
    fold: Hashable,
    name: str,
    span: SourceSpan,
    **attributes: bool,
) -> Partition:
    """Register the split `key` and return its held-out partition, whose complement is
    for training.
    """
    if key not in state.recorder.splits:
        state.recorder.splits[key] = Split(name, span.get_location(), HELD_OUT, **attributes)
    return Partition(PartitionKind.RANDOM, key, HELD_OUT, fold=fold)


def select_value_rows(
    state: InterpreterState, value: AbstractValue, selector: RowSelector, span: SourceSpan
) -> AbstractValue:
    """Return the table `value`, or every table of the dataset `value`, restricted to `selector`."""
    if isinstance(value, InstanceValue):
        value = convert_to_dataset(state, value, span)
    if isinstance(value, DatasetValue):
        tables = map_tables(
            value.tables, lambda table: select_value_rows(state, table, selector, span)
        )
        return DatasetValue(tables, dataset=value)
    return DataValue(
        row_selectors.restrict_axis(
            ensure_axis_count(state, get_lineage(state, value), 1), 0, selector
        )
    )


def convert_to_dataset(
    state: InterpreterState, instance: InstanceValue, span: SourceSpan
) -> DatasetValue:
    """Return the tables whose rows the user-defined dataset `instance` returns by index."""
    # Created before the loop, so that a moving window of rows is detected.
    outer_list = make_inexact_list()
    with state.enter_loop() as fold_key:
        row = state.get_item(instance, state.make_number(fold_key), span)

    def build_table(cell: AbstractValue) -> AbstractValue:
        cells = make_inexact_list(cell)
        cells.serial = outer_list.serial
        return DataValue(
            get_lineage(
                state, cells if len(get_lineage(state, cell).axes) > 1 else make_tuple(cell)
            )
        )

    return DatasetValue(map_tables(row, build_table))


def map_tables(
    tables: AbstractValue, transform: Callable[[AbstractValue], AbstractValue]
) -> AbstractValue:
    if isinstance(tables, SequenceValue) and tables.state.is_exact:
        return make_tuple(*map(transform, tables.state.values))
    if isinstance(tables, DictValue):
        pairs = tables.state.pairs.items()
        return DictValue(DictState({name: (key, transform(value)) for name, (key, value) in pairs}))
    return transform(tables)


def compute_split_key(call: LibraryCall, *settings: Hashable) -> tuple[Hashable, Hashable]:
    """Return the key and fold of a split; equal seeds and `settings` give equal splits.

    A non-constant seed is returned as the fold, because two such seeds may or may not be equal.
    A generator advances with each use, so only generators in the same state give equal splits.
    """
    state, seed = call.state, call.get_argument("seed")
    if isinstance(seed, RandomGenerator):
        seed.use_count += 1
        # A new generator gives the same split as its seed.
        settings += (("use", seed.use_count),) if seed.use_count > 1 else ()
        seed = seed.seed
    if seed is None:
        return state.create_unique_key(), None
    if isinstance(seed, ConstantValue):
        return state.intern_key(call.entry.name, state.get_value_key(seed), *settings), None
    return state.intern_key(call.entry.name, *settings), state.get_value_key(seed)


@register_transfer("split")
def _transfer_holdout(call: LibraryCall) -> AbstractValue:
    state = call.state
    arrays = list(call.args) or [call.get_argument("data") or NONE]
    sizes = [state.get_value_key(call.get_argument(size)) for size in ("test_size", "train_size")]
    base = row_selectors.get_common_partitions(get_lineage(state, arrays[0]).rows)
    shuffled = not is_false(call.get_argument("shuffle"))
    settings = base, call.get_argument("stratify") is None, *sizes
    key, fold = (
        compute_split_key(call, *settings)
        if shuffled
        else (state.intern_key("in order", *settings), None)
    )
    attributes = {
        "shuffled": shuffled,
        "by_row": is_sample_level(
            state, ensure_axis_count(state, get_lineage(state, arrays[0]), 1)
        ),
        "repeats": shuffled
        and bool(state.loops)
        and not isinstance(call.get_argument("seed"), ConstantValue),
    }
    strata = call.get_lineage("stratify")  # each stratum is on both sides
    record_identifier_grouping(
        state, strata.fields, get_lineage(state, arrays[0]).rows, "repeated", call.span
    )
    if attributes["repeats"]:
        state.recorder.redrawn_splits[key] = state.loops[-1].serial
    test = record_split(state, key, fold, call.entry.name, call.span, **attributes)
    sides = row_selectors.make_selector(test.get_complement()), row_selectors.make_selector(test)
    return SequenceValue(
        SequenceState(
            tuple(
                select_value_rows(state, array, side, call.span)
                for array in arrays
                for side in sides
            )
        )
    )


@register_transfer("split", "lengths")
def _transfer_split_by_lengths(call: LibraryCall) -> AbstractValue:
    state, lengths = call.state, call.get_argument("lengths")
    count = (
        len(lengths.state.values)
        if isinstance(lengths, SequenceValue) and lengths.state.is_exact
        else 2
    )
    subsets, rest = [], call.get_argument("data") or NONE
    key, fold = compute_split_key(
        call,
        row_selectors.get_common_partitions(get_lineage(state, rest).rows),
        state.get_value_key(lengths),
    )
    for index in range(min(count, 8) - 1):
        test = record_split(
            state,
            state.intern_key(key, index),
            fold,
            call.entry.name,
            call.span,
            shuffled=True,
            by_row=True,
        )
        subsets.append(select_value_rows(state, rest, row_selectors.make_selector(test), call.span))
        rest = select_value_rows(
            state, rest, row_selectors.make_selector(test.get_complement()), call.span
        )
    return make_tuple(rest, *reversed(subsets))


@register_transfer("split", "subset")
def _transfer_subset(call: LibraryCall) -> AbstractValue:
    selector = row_selectors.compute_index_selector(
        call.get_lineage("indices"), call.get_lineage().rows
    )
    return select_value_rows(call.state, call.get_argument("data") or NONE, selector, call.span)


@register_transfer("split", "folds")
def _transfer_splitter(call: LibraryCall) -> AbstractValue:
    state = call.state
    shuffled = call.has_trait("random") or is_true(call.get_argument("shuffle"))
    counts = [state.get_value_key(call.get_argument("folds"))]
    key = (
        compute_split_key(call, *counts) if shuffled else state.intern_key(call.entry.name, *counts)
    )
    return Splitter(call.entry, key, shuffled, call.has_trait("random") and counts == [1])


def get_split_attributes(entry: CatalogueEntry | None) -> dict[str, bool]:
    """Return the `Split` attributes that the splitter's catalogue `entry` implies."""
    traits = entry.traits if entry else ()
    attributes = {trait: trait in traits for trait in ("grouped", "ordered")}
    is_known = entry is not None and entry.form == "folds" and "given" not in traits
    return {**attributes, "by_row": is_known and not attributes["grouped"], "repeats": True}


def generate_folds(
    state: InterpreterState,
    splitter: Splitter,
    table: Lineage | None,
    span: SourceSpan,
    groups: AbstractValue | None = None,
) -> LazySequence:
    """Return the training and held-out positions of each fold of `splitter`."""
    positions, entry = make_position_index(state, table.rows if table else None), splitter.entry
    positions = positions._replace(renumbered=row_selectors.get_random_partitions(positions.rows))
    key = state.intern_key(splitter.key, row_selectors.get_common_partitions(positions.rows))
    attributes = get_split_attributes(entry) | {"repeats": not splitter.is_single_split}
    if table is not None:
        attributes["by_row"] &= is_sample_level(state, table)
        if get_lineage(state, groups).axes and (attributes["grouped"] or attributes["by_row"]):
            names = sorted(get_field_names(get_lineage(state, groups).fields))
            grouping_kind: GroupingKind = "folds" if attributes["grouped"] else "ignored"
            record_grouping(state, names[0] if names else "groups", table.rows, grouping_kind, span)

    def build_fold(fold_key: Hashable) -> AbstractValue:
        test = record_split(
            state, key, fold_key, entry.name, span, shuffled=splitter.shuffled, **attributes
        )
        sides = (
            row_selectors.restrict_axis(positions, 0, row_selectors.make_selector(p))
            for p in (test.get_complement(), test)
        )
        return make_tuple(
            *(DataValue(side._replace(key=state.intern_key(side.rows, fold_key))) for side in sides)
        )

    if "given" in entry.traits and (stacked := _find_concatenated_holdout(positions.rows)):
        subsets = (
            row_selectors.restrict_axis(positions, 0, row_selectors.make_selector(p))
            for p in (stacked.get_complement(), stacked)
        )
        predefined = make_tuple(
            *(DataValue(side._replace(key=state.intern_key(side.rows))) for side in subsets)
        )
        return LazySequence(lambda _: predefined)
    single_key = state.create_unique_key()
    return LazySequence(
        lambda fold_key: build_fold(single_key if splitter.is_single_split else fold_key)
    )


def _find_concatenated_holdout(rows: Rows) -> Partition | None:
    """Return the held-out partition if `rows` concatenates both sides of exactly one split.

    Predefined folds over such rows reproduce that split.
    """
    partitions = rows.get_partitions()
    paired = [
        p
        for p in partitions
        if p.side == HELD_OUT and not p.negated and p.get_complement() in partitions
    ]
    return paired[0] if len(paired) == 1 else None


def generate_opaque_folds(
    state: InterpreterState, span: SourceSpan, table: Lineage | None = None, key: Hashable = None
) -> LazySequence:
    """Return the folds of a splitter whose source code is unavailable."""
    return generate_folds(
        state, Splitter(CatalogueEntry("split", "split"), key or span, shuffled=False), table, span
    )


def add_validation_partition(
    state: InterpreterState, fold: Sequence[AbstractValue], span: SourceSpan
) -> list[AbstractValue] | None:
    """Return `fold` with its training positions split again, for a splitter that yields triples."""
    sides = [item.state for item in fold if isinstance(item, DataValue)]
    if len(fold) != 2 or [side.index_kind for side in sides] != ["positions"] * 2:
        return None
    validation = record_split(state, state.create_unique_key(), None, "split", span)
    subsets = (
        row_selectors.restrict_axis(sides[0], 0, row_selectors.make_selector(p))
        for p in (validation.get_complement(), validation)
    )
    return [
        *(DataValue(subset._replace(key=state.create_unique_key())) for subset in subsets),
        fold[1],
    ]


@register_transfer("split", "chunks")
def _transfer_chunks(call: LibraryCall) -> AbstractValue:
    state, table, sections = (
        call.state,
        ensure_axis_count(call.state, call.get_lineage(), 1),
        call.get_argument("sections"),
    )
    if (axis := call.get_axis(table)) != 0:
        return LazySequence(lambda _: DataValue(table))
    if isinstance(sections, SequenceValue) and sections.state.is_exact:
        bounds: Sequence[AbstractValue] = (NONE, *sections.state.values, NONE)
        slices = (SliceValue(*limits) for limits in pairwise(bounds))
        return SequenceValue(
            SequenceState(
                tuple(
                    DataValue(index_axis(state, table, axis, slice_value, call.span))
                    for slice_value in slices
                )
            )
        )
    key = state.intern_key("chunks", table.key, state.get_value_key(sections))

    def get_chunk(fold_key: Hashable) -> AbstractValue:
        if isinstance(fold_key, int):
            return select_value_rows(
                state,
                DataValue(table),
                row_selectors.make_selector(Partition(PartitionKind.RANDOM, key, fold_key)),
                call.span,
            )
        test = record_split(state, key, fold_key, call.entry.name, call.span, repeats=True)
        return select_value_rows(
            state, DataValue(table), row_selectors.make_selector(test), call.span
        )

    return ChunkSequence(get_chunk)


class ChunkSequence(LazySequence):
    """Disjoint chunks that cover a table, so each is the complement of all the others."""


def is_held_out(state: InterpreterState, rows: Rows) -> bool:
    is_labelled = any(
        p.side == HELD_OUT and not p.negated for p in row_selectors.get_common_partitions(rows)
    )
    return is_labelled or state.recorder.is_named_held_out(rows)
