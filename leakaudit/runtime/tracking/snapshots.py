"""Store size-limited snapshots of model inputs for the data checks of the report.

Snapshots are taken immediately, because the analysis may later mutate its tables in place.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from leakaudit.data.snapshot import TableSnapshot
from leakaudit.ir.nodes import SourceSpan
from leakaudit.runtime.tracking.axes import TrackedAxis
from leakaudit.runtime.tracking.column_sources import ColumnSources

MAX_SNAPSHOT_TABLES = 16
MAX_SNAPSHOT_BYTES = 96 << 20


class ChunkedValues[Payload]:
    """Chunks of values, each aligned with an axis. A chunk without new rows is not copied."""

    def __init__(self, order: int = 0) -> None:
        self.evaluation_order = order
        """The number of evaluations that preceded the first chunk."""
        self.chunks: list[tuple[TrackedAxis, Payload]] = []
        self._covered_rows: dict[Hashable, int] = {}

    def add_chunk(self, rows: TrackedAxis, copy: Callable[[], Payload | None]) -> Payload | None:
        blocks = [block for block in rows.row_blocks if block.positions and not block.layer]
        if all((b.positions or 0) & ~self._covered_rows.get(b.source, 0) == 0 for b in blocks):
            return None
        for block in blocks:
            self._covered_rows[block.source] = self._covered_rows.get(block.source, 0) | (
                block.positions or 0
            )
        if (values := copy()) is not None:
            self.chunks.append((rows, values))
        return values


class OutcomeSnapshot(NamedTuple):
    values: Any
    rows: TrackedAxis | None
    """The axis of the table that `values` came from, whose source may differ from the features'."""


@dataclass
class SnapshotStore:
    features: dict[Hashable, ChunkedValues[TableSnapshot]] = field(default_factory=dict)
    """The feature snapshots, by feature signature."""
    fit_signatures: dict[SourceSpan, list[tuple[int, Hashable]]] = field(default_factory=dict)
    """For each fit call, its feature signatures, each with the first evaluation that it applies to.
    """
    outcomes: dict[SourceSpan, ChunkedValues[OutcomeSnapshot]] = field(default_factory=dict)
    """The outcome snapshots, by the span of the fit or score call."""
    groups: dict[SourceSpan | None, ChunkedValues[Any]] = field(default_factory=dict)
    """The `groups` arguments, by the span of the split call."""
    declared_groups: Any = None
    """The `groups` argument of `wrap` or `trace`, with one entry per row of the full table."""
    columns: dict[str, dict[Hashable, ChunkedValues[Any]]] = field(default_factory=dict)
    """The identifier and declared columns, by name and then by the span of their last assignment.
    """
    masked_column_names: dict[str, str] = field(default_factory=dict)
    """Maps each column name that contains a cell value, such as a dummy, to its masked name."""
    column_sources: ColumnSources = field(default_factory=dict)
    visited_keys: set[Hashable] = field(default_factory=set)
    total_bytes: int = 0
    """The total size of the feature snapshots in bytes."""
    check_results: dict[Hashable, Any] = field(default_factory=dict)
