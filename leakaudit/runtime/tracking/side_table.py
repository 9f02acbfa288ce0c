"""Map runtime objects to their tags by identity, without mutating or wrapping them."""

import sys
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from leakaudit.domain import AbstractValue, Dependencies, Dependency, Lineage, Prediction
from leakaudit.runtime.tracking.axes import IndexArray, TrackedAxis

_INITIAL_SWEEP_THRESHOLD = 256


class WriteRecord(NamedTuple):
    """An assignment to some rows, with the dependencies of the values that remain there."""

    columns: str
    positions: IndexArray
    dependencies: Dependencies


@dataclass(eq=False)
class ValueTag:
    value: AbstractValue
    axes: tuple[TrackedAxis, ...] = ()
    selected_row: TrackedAxis | None = None
    """The row or column that the value represents, if it is a single element of a table."""
    labels: tuple[Any, ...] = ()
    """The axis labels of a pandas table at the time of tagging."""
    previous_fingerprints: Any = None
    """The row fingerprints from before a call that may reorder the table in place."""
    is_buffer: bool = False
    """Whether the array was allocated empty, to be filled with rows of other tables."""
    write_records: tuple[WriteRecord, ...] = ()
    indexing_cache: dict[tuple[int, int], tuple[Lineage, Lineage, tuple[TrackedAxis, ...]]] = field(
        default_factory=dict
    )
    """For fold indices, the lineage of each indexed table and the lineage and axes of the result.
    """


@dataclass(eq=False)
class ContainerMetadata:
    """The dependencies and predictions of a list or dict that its items do not carry."""

    dependencies: set[Dependency] = field(default_factory=set)
    predictions: set[Prediction] = field(default_factory=set)
    source_axis: TrackedAxis | None = None
    """The axis whose rows correspond one to one to the items of the container."""


class SideTable:
    """A mapping from object identity to tags and container metadata.

    Lists, floats and strings do not support weak references, so they are held strongly and released
    periodically.
    """

    def __init__(self) -> None:
        self._weak_tags: dict[int, tuple[object, ValueTag]] = {}
        self._strong_tags: dict[int, tuple[object, ValueTag]] = {}
        self._container_metadata: dict[int, tuple[object, ContainerMetadata]] = {}
        self._sweep_threshold = _INITIAL_SWEEP_THRESHOLD

    def get_tag(self, value: object) -> ValueTag | None:
        entry = self._weak_tags.get(id(value)) or self._strong_tags.get(id(value))
        return entry[1] if entry else None

    def get_tag_or_base_tag(self, value: object) -> ValueTag | None:
        """Return the tag of `value`, or that of the array that `value` is a view of."""
        return self.get_tag(value) or self.get_tag(getattr(value, "base", None))

    def set_tag(self, value: object, tag: ValueTag) -> None:
        key, tags = id(value), self._weak_tags
        try:
            tags[key] = weakref.ref(value, lambda _: tags.pop(key, None)), tag
        except TypeError:
            self._strong_tags[key] = value, tag
            self._enforce_sweep_threshold()

    def remove_tag(self, value: object) -> None:
        self._weak_tags.pop(id(value), None)
        self._strong_tags.pop(id(value), None)

    def get_metadata(self, container: object) -> ContainerMetadata | None:
        entry = self._container_metadata.get(id(container))
        return entry[1] if entry else None

    def ensure_metadata(self, container: object) -> ContainerMetadata:
        self._enforce_sweep_threshold()
        return self._container_metadata.setdefault(id(container), (container, ContainerMetadata()))[
            1
        ]

    def iter_live_tables(self) -> Iterator[tuple[Any, ValueTag]]:
        """Yield each live table with its tag, newest first."""
        for reference, tag in reversed(list(self._weak_tags.values())):
            if (
                tag.axes
                and isinstance(reference, weakref.ref)
                and (table := reference()) is not None
            ):
                yield table, tag

    def release_unreferenced_objects(self) -> None:
        """Remove the entries of objects that only this table references."""
        for key in list(self._strong_tags.keys() | self._container_metadata.keys()):
            pairs = [
                pair
                for table in (self._strong_tags, self._container_metadata)
                if (pair := table.get(key))
            ]
            if sys.getrefcount(pairs[0][0]) <= len(pairs) + 1:
                self._strong_tags.pop(key, None)
                self._container_metadata.pop(key, None)
        self._sweep_threshold = max(
            _INITIAL_SWEEP_THRESHOLD, 2 * (len(self._strong_tags) + len(self._container_metadata))
        )

    def _enforce_sweep_threshold(self) -> None:
        if len(self._strong_tags) + len(self._container_metadata) > self._sweep_threshold:
            self.release_unreferenced_objects()
