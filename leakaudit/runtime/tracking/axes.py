"""Represent the identity and order of the rows on an axis of a concrete table."""

import weakref
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import Block, Partition, PartitionKind, Rows
from leakaudit.records.masks import convert_mask_to_bitset

IndexArray = NDArray[np.intp]
_MAX_LAYERS = 3


class RowSource(NamedTuple):
    """A set of rows loaded together. A row is identified by its source and position."""

    key: tuple[Hashable, ...]
    size: int


class TrackedAxis:
    """An immutable sequence of row identities along one axis of a table."""

    last_symbolic_rows: Rows | None = None
    """The most recent result of `build_symbolic_rows` for this axis."""
    sampling_call: tuple[str, SourceSpan] | None = None
    """The name and span of the call that sampled this axis with replacement."""

    def __init__(
        self,
        sources: tuple[RowSource, ...],
        ids: IndexArray | None = None,
        layers: tuple[TrackedAxis, ...] = (),
        untracked_at: SourceSpan | None = None,
    ) -> None:
        self.sources = sources
        self._ids = ids
        """Positions in the concatenated `sources`, with -1 for no row. None means all, in order."""
        self.size = sum(source.size for source in sources) if ids is None else len(ids)
        self.layers = layers
        """The axes of other sources that are joined to this one by position."""
        self.estimator_cache: dict[Hashable, Any] = {}
        """The cached results of estimator calls on these rows during a search."""
        self.untracked_at = untracked_at
        """The span at which row identity became unknown, or None if it is known."""

    def __reduce__(self) -> tuple[type[TrackedAxis], tuple[Any, ...]]:
        return TrackedAxis, (self.sources, self._ids, self.layers, self.untracked_at)

    @property
    def ids(self) -> IndexArray:
        return np.arange(self.size) if self._ids is None else self._ids

    @property
    def is_selection(self) -> bool:
        return self._ids is not None

    def take_rows(self, positions: IndexArray) -> TrackedAxis:
        """Return the axis of the rows at `positions`, where -1 selects no row."""
        ids = positions
        if self._ids is not None and self.size:
            ids = self._ids[positions]
            if len(positions) and positions.min() < 0:
                ids[positions < 0] = -1
        layers = tuple(layer.take_rows(positions) for layer in self.layers)
        return TrackedAxis(self.sources, ids, layers, self.untracked_at)

    def build_unknown_subset(self, size: int, span: SourceSpan) -> TrackedAxis:
        """Return an axis of `size` unidentified rows from the same sources."""
        return TrackedAxis(self.sources, np.full(size, -1), untracked_at=self.untracked_at or span)

    def join_axis(self, other: TrackedAxis) -> TrackedAxis:
        existing_sources = {source for axis in (self, *self.layers) for source in axis.sources}
        new = [
            a
            for a in (other, *other.layers)
            if existing_sources.isdisjoint(a.sources) and not a.untracked_at
        ]
        if not new or other.size != self.size:
            return self
        unlayered = (TrackedAxis(axis.sources, axis._ids) for axis in new)
        return TrackedAxis(
            self.sources, self._ids, (*self.layers, *unlayered)[:_MAX_LAYERS], self.untracked_at
        )

    def find_repeated_rows(self) -> TrackedAxis | None:
        """Return the axis of the rows that occur more than once, or None if there are none."""
        if self._ids is None or self.untracked_at or self.size < 2:
            return None
        ids = np.flatnonzero(np.bincount(self._ids + 1)[1:] > 1)
        return TrackedAxis(self.sources, ids) if len(ids) else None

    @cached_property
    def digest(self) -> Hashable:
        return self.sources, None if self._ids is None else hash(self._ids.tobytes())

    @cached_property
    def row_blocks(self) -> tuple[Block, ...]:
        """The rows as one bitset block per source."""
        if self.untracked_at:
            part = frozenset([Partition(PartitionKind.OPAQUE, self.untracked_at, id(self))])
            return tuple(Block(source.key, part) for source in self.sources)
        return tuple(
            Block(source.key, positions=bits, layer=layer)
            for layer, axis in enumerate((self, *self.layers))
            for source, bits in axis._iter_source_bitsets()
            if bits
        )

    def _iter_source_bitsets(self) -> Iterator[tuple[RowSource, int]]:
        if self._ids is None:
            yield from ((source, (1 << source.size) - 1) for source in self.sources)
            return
        present = np.zeros(sum(source.size for source in self.sources) + 1, dtype=bool)
        present[self._ids] = True
        start = 0
        for source in self.sources:
            yield source, convert_mask_to_bitset(present[start : start + source.size])
            start += source.size


def concatenate_axes(axes: Sequence[TrackedAxis]) -> TrackedAxis:
    sources = tuple(dict.fromkeys(source for axis in axes for source in axis.sources))
    starts = dict(zip(sources, np.cumsum([0, *(source.size for source in sources)]), strict=False))
    chunks = []
    for axis in axes:
        ids, start = axis.ids, 0
        shifted = ids.copy()
        for source in axis.sources:
            shifted[(ids >= start) & (ids < start + source.size)] += starts[source] - start
            start += source.size
        chunks.append(shifted)
    depth = min(len(axis.layers) for axis in axes)
    layers = tuple(concatenate_axes([axis.layers[n] for axis in axes]) for n in range(depth))
    untracked_at = next((axis.untracked_at for axis in axes if axis.untracked_at), None)
    return TrackedAxis(sources, np.concatenate(chunks), layers, untracked_at)


class AxisHandle:
    """A weak reference to an axis within symbolic rows, so that records do not retain its ids."""

    def __init__(
        self, axis: TrackedAxis | None = None, parts: frozenset[Partition] = frozenset()
    ) -> None:
        self._axis = weakref.ref(axis) if axis else None
        self.partitions = parts
        """The symbolic partitions that already contain the axis."""

    def __reduce__(self) -> tuple[type[AxisHandle], tuple[()]]:
        return AxisHandle, ()

    @property
    def axis(self) -> TrackedAxis | None:
        return self._axis() if self._axis else None


def build_symbolic_rows(axis: TrackedAxis, template: Rows | None = None) -> Rows:
    """Return symbolic rows for `axis` that belong to the same partitions as `template`."""
    if template is not None and template is axis.last_symbolic_rows:
        return template
    shared = [block.partitions for block in template.blocks] if template else []
    partitions = frozenset.intersection(*shared) if shared else frozenset()
    partitions = frozenset(
        partition for partition in partitions if partition.kind is not PartitionKind.OPAQUE
    )
    marked = partitions | {Partition(PartitionKind.OPAQUE, "axis", AxisHandle(axis, partitions))}
    joined = frozenset(source.key for layer in axis.layers for source in layer.sources)
    axis.last_symbolic_rows = Rows(
        tuple(Block(source.key, marked, joined) for source in axis.sources)
    )
    return axis.last_symbolic_rows


def get_axis_handles(block: Block) -> list[AxisHandle]:
    return [
        partition.side
        for partition in block.partitions
        if type(partition.side) is AxisHandle and not partition.negated
    ]


def get_upstream_axes(rows: Rows) -> list[TrackedAxis]:
    """Return the concrete axes that `rows` derives from, with those of its own source first."""
    # common case
    if len(rows.blocks) == 1 and len(handles := get_axis_handles(rows.blocks[0])) == 1:
        return [] if (only := handles[0].axis) is None else [only]
    ranked = [
        (block.source not in {source.key for source in axis.sources}, axis)
        for block in rows.blocks
        for handle in get_axis_handles(block)
        if (axis := handle.axis) is not None
    ]
    return list(dict.fromkeys(axis for _, axis in sorted(ranked, key=lambda pair: pair[0])))


def resolve_concrete_rows(rows: Rows) -> Rows:
    """Return `rows` with each block that represents an entire axis replaced by exact positions."""
    blocks: list[Block] = []
    for block in rows.blocks:
        handles = [handle for handle in get_axis_handles(block) if handle.axis is not None]
        partitions = frozenset(
            [partition for partition in block.partitions if type(partition.side) is not AxisHandle]
        )
        if not handles:
            blocks.append(block)
        elif partitions <= frozenset().union(*(handle.partitions for handle in handles)):
            axes = get_upstream_axes(Rows((block,)))
            joined_axis = axes[0]
            for other in axes[1:]:
                joined_axis = joined_axis.join_axis(other)
            blocks += (
                each.replace_partitions(each.partitions | partitions)
                for each in joined_axis.row_blocks
            )
        else:
            blocks.append(
                Block(
                    block.source, partitions | {Partition(PartitionKind.OPAQUE, "narrowed", True)}
                )
            )
    return Rows(tuple(dict.fromkeys(blocks)))
