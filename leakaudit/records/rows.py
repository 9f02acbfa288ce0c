"""Symbolic and concrete row sets, and the computation of their overlap."""

import re
from collections.abc import Hashable, Iterable, Set
from enum import Enum, IntEnum
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from leakaudit.records.label_bounds import InclusiveBound

Source = tuple[Hashable, ...]
"""The origin of rows. A tuple is a member of each of its prefixes, as in `archive["train"]`."""


class Overlap(IntEnum):
    """A three-valued result for whether two row sets share a sample."""

    NO = 0
    UNKNOWN = 1
    YES = 2


class PartitionKind(Enum):
    """The mechanism that produced a partition of the rows."""

    RANDOM = "random"  # by a splitter, so it intersects all other partitions
    RULE = "rule"  # by a condition on the data
    POSITION = "position"  # by a slice
    OPAQUE = "opaque"  # by an operation that could not be analysed
    BRANCH = "branch"  # a branch of an `if`, exclusive with its other branches

    # `Enum.__hash__` runs in Python, and partitions are hashed frequently.
    __hash__ = object.__hash__


_CACHE_SIZE = 1024
"""The size of the LRU caches; a few partition sets and source sets recur frequently."""


class Partition(NamedTuple):
    """One side of a split, or the complement of that side if `negated` is true."""

    kind: PartitionKind
    split: Hashable
    side: Hashable
    negated: bool = False
    fold: Hashable = None
    """The key of the fold, for a repeated split."""
    may_separate_tables: bool = False
    """Whether it partitions concatenated tables, and so may exclude some of them entirely."""

    def get_complement(self) -> Partition:
        return Partition(
            self.kind, self.split, self.side, not self.negated, self.fold, self.may_separate_tables
        )

    def is_disjoint(self, other: Partition) -> bool:
        if self.split != other.split or self.fold != other.fold:
            return False
        if self.side == other.side:
            return self.negated != other.negated
        return self.kind is not PartitionKind.POSITION and not (self.negated or other.negated)


class Block(NamedTuple):
    """The rows of one source that belong to every one of `partitions`."""

    source: Source
    partitions: frozenset[Partition] = frozenset()
    joined_sources: frozenset[Source] = frozenset()
    """The other sources whose rows were joined column-wise to these rows."""
    positions: int | None = None
    """The bitset of concrete rows: bit `i` is set for row `i` of `source`."""
    layer: int = 0
    """Positive for concrete rows that were joined to layer 0, and so do not add to the row count.
    """

    def shares_source(self, other: Block) -> bool:
        left, right = self.source, other.source
        if left[0] == right[0] and _are_sources_nested(left, right):
            return True
        if other.joined_sources and _has_nested_source(left, other.joined_sources):
            return True
        return bool(self.joined_sources) and _has_nested_source(right, self.joined_sources)

    def replace_partitions(self, partitions: frozenset[Partition]) -> Block:
        return Block(self.source, partitions, self.joined_sources, self.positions, self.layer)

    def get_row_partitions(self) -> frozenset[Partition]:
        """Return `partitions` without the branch conditions."""
        return _remove_branch_partitions(self.partitions)


class Rows(NamedTuple):
    """A row set, represented as a union of blocks."""

    blocks: tuple[Block, ...] = ()
    is_stacked: bool = False
    """Whether `blocks` are still contiguous and in concatenation order."""

    @staticmethod
    def from_source(*source: Hashable) -> Rows:
        """Return all rows of `source`."""
        return Rows((Block(source),))

    @staticmethod
    def from_positions(source: Hashable, positions: Iterable[int]) -> Rows:
        """Return the concrete rows at `positions` in `source`."""
        position_list = list(positions)
        bits = bytearray(max(position_list, default=0) // 8 + 1)
        for position in position_list:
            bits[position >> 3] |= 1 << (position & 7)
        return Rows((Block((source,), positions=int.from_bytes(bits, "little")),))

    def compute_union(self, other: Rows) -> Rows:
        if not self.blocks or self == other:
            return other
        return Rows(
            tuple(dict.fromkeys(self.blocks + other.blocks)), self.is_stacked or other.is_stacked
        )

    def add_partitions(self, *partitions: Partition) -> Rows:
        """Return these rows restricted to the intersection of `partitions`."""
        if not partitions:
            return self
        blocks = [
            block.replace_partitions(block.partitions.union(partitions))
            for block in self.blocks
            if not are_partitions_disjoint(block.partitions, partitions)
        ]
        return Rows(_deduplicate_blocks(blocks), self.is_stacked)

    def get_partitions(self) -> frozenset[Partition]:
        """Return the union of the partitions of all blocks."""
        if len(self.blocks) == 1:
            return self.blocks[0].partitions
        return frozenset().union(*(block.partitions for block in self.blocks))

    def get_root_sources(self) -> set[Hashable]:
        """Return the root of each block's source and of each of its joined sources."""
        return {
            source[0] for block in self.blocks for source in (block.source, *block.joined_sources)
        }

    def get_canonical_rows(self) -> Rows:
        """Return these rows without joined sources and branch conditions."""
        blocks = [
            Block(b.source, b.get_row_partitions(), positions=b.positions, layer=b.layer)
            for b in self.blocks
        ]
        return Rows(_deduplicate_blocks(blocks))

    def remove_partitions(self, partitions: Set[Partition]) -> Rows:
        """Return these rows with the restrictions in `partitions` removed."""
        return Rows(
            _deduplicate_blocks(
                [b.replace_partitions(b.partitions - partitions) for b in self.blocks]
            ),
            self.is_stacked,
        )

    def shares_source(self, other: Rows) -> bool:
        for a in self.blocks:
            for b in other.blocks:
                if a.shares_source(b):
                    return True
        return False

    def compute_overlap(self, scored: Rows) -> Overlap:
        """Return whether these training rows include any row of `scored`."""
        overlaps = [
            (
                max(
                    (_compute_block_overlap(trained, block) for trained in self.blocks),
                    default=Overlap.NO,
                ),
                block,
            )
            for block in scored.blocks
            if not all(_are_branches_exclusive(trained, block) for trained in self.blocks)
        ]
        if overlaps and all(overlap is Overlap.YES for overlap, _ in overlaps):
            return Overlap.YES
        return max(
            (min(a, Overlap.UNKNOWN) if _may_be_empty(block) else a for a, block in overlaps),
            default=Overlap.NO,
        )

    def is_in_exclusive_branch(self, other: Rows) -> bool:
        """Return whether these rows and `other` are in mutually exclusive branches of an `if`."""
        pairs = [(a, b) for a in self.blocks for b in other.blocks]
        return bool(pairs) and all(_are_branches_exclusive(a, b) for a, b in pairs)

    def is_superset(self, other: Rows) -> bool:
        """Return whether every row of `other` is known to be in this set."""
        return bool(other.blocks) and all(
            any(_is_block_superset(left, right) for left in self.blocks) for right in other.blocks
        )

    def count_rows(self) -> int | None:
        """Return the row count, or None if the rows are symbolic."""
        return self.count_shared_rows(self)

    def count_shared_rows(self, other: Rows) -> int | None:
        """Return the size of the intersection with `other`, or None if either is symbolic."""
        left, counts = self.get_bitsets_by_source(), [0]
        for layer in {block.layer for block in other.blocks}:
            right = other.get_bitsets_by_source(layer)
            if left is None or right is None:
                return None
            counts.append(
                sum((bits & left.get(source, 0)).bit_count() for source, bits in right.items())
            )
        return None if left is None else max(counts)

    def compute_intersection(self, other: Rows) -> Rows:
        """Return the concrete rows that are also in the concrete set `other`."""
        right = other.get_bitsets_by_source() or {}
        return Rows(
            tuple(
                b._replace(positions=(b.positions or 0) & right.get(b.source, 0))
                for b in self.blocks
            )
        )

    def get_bitsets_by_source(self, layer: int | None = None) -> dict[Source, int] | None:
        """Return the position bitset of each source, or None if the rows are symbolic."""
        bitsets: dict[Source, int] = {}
        for block in self.blocks:
            if block.positions is None:
                return None
            if layer in (None, block.layer):
                bitsets[block.source] = bitsets.get(block.source, 0) | block.positions
        return bitsets


def get_set_bit_indices(bits: int, max_count: int | None = None) -> list[int]:
    return [match.start() for match in islice(re.finditer("1", f"{bits:b}"[::-1]), max_count)]


def are_partitions_disjoint(partitions: Iterable[Partition], others: Iterable[Partition]) -> bool:
    """Return whether no row can belong to all of `partitions` and all of `others`.

    `others` must be a collection, not an iterator.
    """
    for a in partitions:
        for b in others:
            if a.split == b.split and a.is_disjoint(b):
                return True
    return False


def _deduplicate_blocks(blocks: list[Block]) -> tuple[Block, ...]:
    return tuple(dict.fromkeys(blocks) if len(blocks) > 1 else blocks)


def _are_sources_nested(a: Source, b: Source) -> bool:
    return a[0] == b[0] and a[: len(b)] == b[: len(a)]


@lru_cache(maxsize=_CACHE_SIZE)
def _has_nested_source(source: Source, others: frozenset[Source]) -> bool:
    return any(_are_sources_nested(source, other) for other in others)


@lru_cache(maxsize=_CACHE_SIZE)
def _remove_branch_partitions(partitions: frozenset[Partition]) -> frozenset[Partition]:
    return partitions.difference(
        [partition for partition in partitions if partition.kind is PartitionKind.BRANCH]
    )


def _are_branches_exclusive(a: Block, b: Block) -> bool:
    return are_partitions_disjoint(a.partitions - a.get_row_partitions(), b.partitions)


def _may_be_empty(block: Block) -> bool:
    """Return whether splitting a concatenation may have excluded all rows of `block`."""
    return any(partition.may_separate_tables for partition in block.partitions) and not any(
        partition.kind is PartitionKind.RANDOM
        and partition.side == "held-out"
        and not partition.negated
        for partition in block.partitions
    )


def _is_block_superset(a: Block, b: Block) -> bool:
    if not a.shares_source(b) or _are_branches_exclusive(a, b):
        return False
    if a.positions is not None:
        return b.positions is not None and b.positions & ~a.positions == 0
    return a.get_row_partitions() <= b.partitions


def _compute_block_overlap(trained: Block, scored: Block) -> Overlap:
    if not trained.shares_source(scored):
        return Overlap.NO
    if trained.positions is not None and scored.positions is not None:
        return Overlap.YES if trained.positions & scored.positions else Overlap.NO
    if are_partitions_disjoint(trained.partitions, scored.partitions):
        return Overlap.NO
    only_trained, only_scored = (
        trained.get_row_partitions() - scored.partitions,
        scored.get_row_partitions() - trained.partitions,
    )
    if not only_trained and trained.positions is None:
        return Overlap.YES
    if (label_overlap := _compute_label_overlap(only_trained, only_scored)) is not None:
        return label_overlap
    if (range_overlap := _compute_range_overlap(only_trained, only_scored)) is not None:
        return range_overlap
    left, right = (
        {partition.kind for partition in only_trained},
        {partition.kind for partition in only_scored},
    )
    if trained.positions is not None or PartitionKind.OPAQUE in left:
        return Overlap.UNKNOWN
    if right <= {PartitionKind.RANDOM} or (
        left == {PartitionKind.RANDOM} and PartitionKind.OPAQUE not in right
    ):
        return Overlap.YES
    return Overlap.UNKNOWN


def _compute_label_overlap(
    partitions: frozenset[Partition], others: frozenset[Partition]
) -> Overlap | None:
    """Return the overlap of two slices by label, or None if their bounds do not determine it."""
    inclusions = [
        end.side.includes_label(start.side) if isinstance(end.side, InclusiveBound) else None
        for ends, starts in ((partitions, others), (others, partitions))
        for end in ends
        for start in starts
        if end.split == start.split and start.negated and not end.negated
    ]
    if False in inclusions:
        return Overlap.NO
    are_slices = len({partition.split for partition in partitions | others}) == 1
    return Overlap.YES if are_slices and inclusions and all(inclusions) else None


def _compute_range_overlap(
    partitions: frozenset[Partition], others: frozenset[Partition]
) -> Overlap | None:
    """Return the overlap of a prefix slice and a suffix slice, or None if undetermined.

    A POSITION partition contains the rows before the index in its `side`. If two bounds cannot be
    ordered, the prefix is assumed to end before the suffix starts.
    """
    left = [partition for partition in partitions if partition.kind is PartitionKind.POSITION]
    right = [partition for partition in others if partition.kind is PartitionKind.POSITION]
    for a in left:
        for b in right:
            if a.split == b.split and a.negated != b.negated:
                head, tail = (b.side, a.side) if a.negated else (a.side, b.side)
                if isinstance(head, int) and isinstance(tail, int) and (head < 0) == (tail < 0):
                    if head <= tail:
                        return Overlap.NO
                    if len(partitions) == len(others) == 1:
                        return Overlap.YES
                elif len(left) == len(right) == 1:
                    return Overlap.NO
    return None
