"""The abstract state of a table, a vector or a number.

No axis is designated as the sample axis. Each axis has a separate row set, and a statistic learns
from the axis that it reduces: per-sample normalisation learns from the gene axis, on which no
evaluation is scored.
"""

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, NamedTuple

from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import Effect, Partition, Rows
from leakaudit.records.ordering import sort_reproducibly

if TYPE_CHECKING:
    from leakaudit.domain.values import Estimator

Fields = frozenset[Hashable]
"""The columns that a value derives from. Strings are column names; other items are anonymous."""

RowSelector = tuple[frozenset[Partition], ...]
"""A predicate on rows in disjunctive normal form: a union of intersections of partitions."""


LineageTag = Literal[
    "",
    "range",
    "window",
    "constants",
    "repeats",
    "shuffled",
    "share",
    "sorted",
    "earlier",
    "later",
    "names",
]
"""A tag for a value with special semantics.

In order: an unmodified `range`, a moving window, a list of constants, repeated values, a
permutation, a fraction of a length, a sorted column, the value of a row before or after the current
loop index, and a list of column names of which some are literals.
"""


DtypeFilter = Literal["numbers", "others"]


class Dependency(NamedTuple):
    """A value's dependency on `step`. `effect` is None until the step's result is
    applied to data.
    """

    step: int
    effect: Effect | None = None
    span: SourceSpan | None = None
    rows: Rows | None = None
    """The rows that the result was applied to; for a filter, the filtered axis."""
    per_fold: bool = False


Dependencies = frozenset[Dependency]


def sort_dependencies(dependencies: Dependencies) -> list[Dependency]:
    """Return `dependencies` in a reproducible order, for a caller that records a step for each."""
    return sort_reproducibly(dependencies, key=lambda dependency: dependency.step)


class Prediction(NamedTuple):
    """An application of a library model to `rows`."""

    models: tuple[int, ...]
    rows: Rows
    dependencies: Dependencies
    fields: Fields
    span: SourceSpan
    network: Estimator | None = None
    """The network to train if a loss on this prediction is backpropagated."""


def sort_predictions(predictions: frozenset[Prediction]) -> list[Prediction]:
    """Return `predictions` in a reproducible order: by model, position and network."""
    return sort_reproducibly(
        predictions, key=lambda p: (p.models, p.span.start, p.network.serial if p.network else -1)
    )


class ColumnLineage(NamedTuple):
    """The lineage that an assigned column adds to that of its table."""

    dependencies: Dependencies
    fields: Fields
    predictions: frozenset[Prediction]
    selector: RowSelector | None
    is_new: bool
    span: SourceSpan | None = None
    is_alias: bool = False
    """Whether it is a layer that shares its memory with the feature matrix of its table."""


FEATURE_MATRIX = "\0features"
"""The column that lists the dependencies of an annotated table that its layers do not share."""


@dataclass(frozen=True, eq=False)
class ColumnSchema:
    """The columns that a table is known to contain, regardless of later changes to their values."""

    names: Collection[str] = ()
    open_sources: frozenset[Hashable] = frozenset()
    """The sources whose unlisted columns the table also contains."""
    dropped: frozenset[str] = frozenset()
    assigned_columns: Mapping[str, ColumnLineage] = field(default_factory=dict)
    span: SourceSpan | None = None
    column_slice: tuple[ColumnSchema, Hashable, Hashable] | None = None
    """For a positional slice of columns, the parent schema and the lower and upper bounds."""
    is_certain: bool = True
    is_complete: bool = True
    """Whether the table has no other columns, except those of `open_sources`."""
    dtype_filter: DtypeFilter | None = None
    """Restricts the columns to the numeric ones or to the non-numeric ones."""


class ComparisonOperand(NamedTuple):
    """One side of a `ScoreComparison`."""

    scores: frozenset[int]
    terms: frozenset[Hashable]
    """Identifies the operand, and the values that it is computed from by scalar arithmetic."""


class ScoreComparison(NamedTuple):
    """An ordering comparison in which at least one operand derives from a score."""

    left: ComparisonOperand
    right: ComparisonOperand
    span: SourceSpan


class Lineage(NamedTuple):
    axes: tuple[Rows, ...] = ()
    kind: Literal["frame", "array", "unknown", "scalar"] = "scalar"
    key: Hashable = None
    """The value key, which is equal for values that are computed by the same expression."""
    fields: Fields = frozenset()
    dependencies: Dependencies = frozenset()
    columns: Mapping[str, ColumnLineage] = {}
    predictions: frozenset[Prediction] = frozenset()
    element_rows: Rows | None = None
    """For an element of a larger value, the rows that locate it in that value."""
    is_summary: bool = False
    """Whether the value is the result of a reduction."""
    selector: RowSelector | None = None
    """For a mask, the rows where it is true."""
    index_kind: Literal["", "labels", "positions"] = ""
    """For an index, whether it lists the labels or the positions of its first axis."""
    counted_rows: Rows | None = None
    renumbered: frozenset[Partition] = frozenset()
    """The random partitions within which its positions or row labels were reset to start at 0."""
    unmasked_selector: RowSelector | None = None
    """The rows that were not set to NaN, which are the only inputs to a statistic."""
    group_fields: Fields | None = None
    is_pairwise: bool = False
    """Whether it is a matrix with an entry for every pair of columns."""
    is_random: bool = False
    buffer_depth: int = 0
    """For an empty buffer, 1 plus the loop depth at its allocation; otherwise 0."""
    label: str | None = None
    """The name of a column expression, or of the opaque call that returned the value."""
    tag: LineageTag = ""
    schema: ColumnSchema | None = None
    outcome: Fields = frozenset()
    """For a loss, the fields that the predictions were compared with."""
    comparisons: tuple[ScoreComparison, ...] = ()
    """For a truth value, the comparisons of scores that determine it."""
    cell_rows: Rows | None = None
    """For a cell of a table, the rows that locate it in the vector at `element_rows`."""

    @property
    def rows(self) -> Rows:
        """The first axis, or `element_rows` for a scalar."""
        return self.axes[0] if self.axes else self.element_rows or Rows()

    @property
    def rank(self) -> int:
        return len(self.axes) + (self.element_rows is not None)

    @property
    def is_data_independent(self) -> bool:
        """Whether it is a number or string that does not depend on the data."""
        return not (self.axes or self.element_rows or self.dependencies or self.predictions)

    @property
    def may_be_row_scalar(self) -> bool:
        """Whether it may be a scalar of one row; an array of unknown rank has an extra axis."""
        has_scalar_shape = not self.axes or (len(self.axes) == 1 and self.kind == "array")
        return bool(self.element_rows) and has_scalar_shape and not self.is_summary

    def add_dependencies(self, dependencies: Iterable[Dependency]) -> Lineage:
        return (
            self._replace(dependencies=self.dependencies.union(dependencies))
            if dependencies
            else self
        )

    def flatten_columns(self) -> Lineage:
        """Return a copy with the lineage of each assigned column merged into the table's."""
        if not self.columns:
            return self
        columns = self.columns.values()
        return self._replace(
            dependencies=self.dependencies.union(*(column.dependencies for column in columns)),
            predictions=self.predictions.union(*(column.predictions for column in columns)),
            columns={},
        )

    def retain_columns(self, names: Iterable[str]) -> Lineage:
        """Return a copy with only the assigned columns in `names`."""
        if not self.columns:
            return self
        return self._replace(columns={n: self.columns[n] for n in names if n in self.columns})

    def drop_columns(self, names: Iterable[Hashable]) -> Lineage:
        removed = {name for name in names if isinstance(name, str)}
        table = self.retain_columns([name for name in self.columns if name not in removed])
        if not (removed and self.schema):
            return table
        return table._replace(schema=replace(self.schema, dropped=self.schema.dropped | removed))

    def clear_value_tags(self) -> Lineage:
        """Return a copy that is no longer tagged as a mask, an index, a length or a buffer."""
        has_tags = self.index_kind or self.counted_rows or self.buffer_depth or self.tag
        has_selector = self.selector is not None or self.unmasked_selector is not None
        if not (has_tags or has_selector or self.comparisons):
            return self
        return self._replace(
            selector=None,
            index_kind="",
            counted_rows=None,
            buffer_depth=0,
            tag="",
            unmasked_selector=None,
            comparisons=(),
        )


def _replace_fields(self: Lineage, /, **changes: object) -> Lineage:
    """Return a copy of `self` with `changes` applied.

    This is the most frequently called function, and `NamedTuple._replace` is slower because it
    looks up every field.
    """
    values = [*self]
    for name, value in changes.items():
        values[_FIELD_INDICES[name]] = value
    return tuple.__new__(Lineage, values)


_FIELD_INDICES = {name: position for position, name in enumerate(Lineage._fields)}
Lineage._replace = _replace_fields  # type: ignore[method-assign, assignment]
EMPTY_LINEAGE = Lineage()


def merge_comparisons(operands: Iterable[Lineage]) -> tuple[ScoreComparison, ...]:
    """Return the distinct comparisons of `operands`, in order."""
    return tuple(dict.fromkeys(item for operand in operands for item in operand.comparisons))


def get_field_names(fields: Fields) -> frozenset[str]:
    return frozenset(entry for entry in fields if isinstance(entry, str))


def apply_effect(
    dependencies: Dependencies, effect: Effect, span: SourceSpan, rows: Rows
) -> Dependencies:
    """Return `dependencies`, with `effect` on `rows` set on each one that has no effect yet."""
    return frozenset(
        dependency
        if dependency.effect
        else Dependency(dependency.step, effect, span, rows, dependency.per_fold)
        for dependency in dependencies
    )


def apply_filter_effect(dependencies: Dependencies, span: SourceSpan, axis: Rows) -> Dependencies:
    """Return the `dependencies` of an index, each marked as a filter on `axis`."""
    return frozenset(
        Dependency(dependency.step, "filter", span, axis, dependency.per_fold)
        for dependency in dependencies
    )


def is_filter_on_axis(dependency: Dependency, axis: Rows) -> bool:
    return (
        dependency.effect == "filter"
        and dependency.rows is not None
        and dependency.rows.shares_source(axis)
    )
