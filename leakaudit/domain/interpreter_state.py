"""The state of one analysis, and the interpreter callbacks that transfer functions use."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from leakaudit.catalogue.entries import Catalogue
from leakaudit.domain.heap import Heap
from leakaudit.domain.lineage import Dependencies, Fields, Lineage, Prediction, RowSelector
from leakaudit.domain.recorder import LoopIteration, Recorder
from leakaudit.domain.values import (
    AbstractValue,
    ConstantValue,
    DataValue,
    Estimator,
    HeapObject,
    LibraryReference,
    SequenceValue,
    SliceValue,
    UnionValue,
    serial_counter,
)
from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import Partition, PartitionKind, Rows
from leakaudit.records.rows import Source

KeywordArguments = Mapping[str, AbstractValue]


class LoopFrame(NamedTuple):
    """An active loop. Its body is interpreted once, for a symbolic iteration."""

    iteration_key: Hashable
    serial: int
    first_step: int


class ConditionFrame(NamedTuple):
    """An active condition, with its upstream steps and the rows for which it is true."""

    serial: int
    dependencies: Dependencies
    selector: RowSelector
    condition: Lineage


class PooledList(NamedTuple):
    """Metadata for a list that is populated by a loop over persons or recordings."""

    iteration: LoopIteration
    span: SourceSpan
    has_multiple_items: bool
    """Whether each person or recording contributes multiple items."""
    is_shared: bool
    """Whether the list is shared between iterations, rather than local to one."""


class InterpreterState(ABC):
    span: SourceSpan
    """The source span of the statement or operation being interpreted."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.heap = Heap()
        self.recorder = Recorder()
        self.loops: list[LoopFrame] = []
        self.branch_conditions: tuple[Partition, ...] = ()
        self.conditions: list[ConditionFrame] = []
        self.loop_variant_keys = self.recorder.loop_variant_keys
        self.inferred_estimators: dict[Hashable, Estimator] = {}
        """The estimators inferred for opaque objects on which `fit` was called, by value key."""
        self.creation_loops: dict[Hashable, tuple[Hashable, ...]] = {}
        """The loops that were active when each opaque object was created."""
        self.gradients: list[tuple[Prediction, Lineage]] = []
        """The predictions whose loss was backpropagated, pending an optimiser step."""
        self.groupby_depth = 0
        """The nesting depth of functions that are applied per group."""
        self.window_markers: dict[Hashable, Dependencies] = {}
        """The marker dependency of each list that contains moving windows."""
        self.offsets: dict[Hashable, int] = {}
        """The sign of the offset from the loop index, for the keys of indices such as `i - 1`."""
        self.condition_branches: dict[Hashable, Partition] = {}
        """The branch that a condition such as `not x` or `x == "a"` selects, by condition key."""
        self.value_counts: dict[Rows, Lineage] = {}
        """The latest value counts of a column, keyed by the axis that lists the values."""
        self.shuffling_loops: set[int] = set()
        """The serial numbers of the loops that shuffle a value in each iteration."""
        self.staged_prediction_spans: set[SourceSpan] = set()
        """The spans of the calls that predict after each training round."""
        self.visits: list[LoopIteration] = []
        """The current iteration of each active `for` loop, whether symbolic or unrolled."""
        self.person_columns: dict[Source, tuple[str, SourceSpan]] = {}
        self.visit_columns: dict[Source, tuple[str, SourceSpan]] = {}
        """The visit index column of each source; `person_columns` has its person identifier."""
        self.leaving_out: set[Hashable] = set()
        """The keys of the loops that exclude one table of a list per iteration."""
        self.by_person: set[AbstractValue] = set()
        """The lists and dicts that have one entry per person."""
        self.pooled_lists: dict[AbstractValue, PooledList] = {}
        self.container_cache: dict[
            tuple[AbstractValue, bool], tuple[tuple[object, ...], Lineage]
        ] = {}
        """The lineage of each container, top-level or nested, with the inputs that validate the
        entry.
        """
        self.column_names: dict[Hashable, str] = {}
        """The name of each column that was read, by value key."""
        self.numeric_keys: set[Hashable] = set()
        """The keys of the values that are inferred to be numeric."""
        self.flag_constants: dict[tuple[str, Fields], AbstractValue] = {}
        """The first constant assigned to a column under a condition, by column and condition
        fields.
        """
        self.tested_fields: Fields = frozenset()
        """The fields of single rows that conditions have tested."""
        self.write_count = 0
        """The number of file writes so far."""
        self.has_expressions = False
        """Whether a column expression was created, so keys and arguments may need binding."""
        self.key_components: dict[Hashable, tuple[Hashable, ...]] = {}
        """The arguments of `intern_key` that each key was created from."""
        self._keys: dict[Hashable, str] = {}

    def intern_key(self, *components: Hashable) -> str:
        """Return the short, unique key for the computation described by `components`."""
        key = self._keys.get(components)
        if key is None:
            key = self._keys[components] = f"k{len(self._keys)}"
            self.key_components[key] = components
            if (varying := self.loop_variant_keys) and not varying.keys().isdisjoint(components):
                varying[key] = max(
                    [varying[component] for component in components if component in varying]
                )
        return key

    def create_unique_key(self) -> str:
        return self.intern_key("fresh", len(self._keys))

    def get_value_key(self, value: AbstractValue | None) -> Hashable:
        """Return a hashable key that equal values share. A constant int is its own key."""
        if isinstance(value, ConstantValue):
            return value.value if isinstance(value.value, int) else ("is", value.value)
        if isinstance(value, DataValue):
            return value.state.key
        if isinstance(value, UnionValue):
            return value.key
        if isinstance(value, SliceValue):
            return self.intern_key(
                "span", *map(self.get_value_key, (value.lower, value.upper, value.step))
            )
        if (
            isinstance(value, SequenceValue)
            and value.state.is_exact
            and len(value.state.values) < 12
        ):
            items = value.state.values
            return self.intern_key(
                *(v if isinstance(v, SequenceValue) else self.get_value_key(v) for v in items)
            )
        return value.path if isinstance(value, LibraryReference) else value

    def make_scalar(self, key: Hashable = None) -> DataValue:
        return DataValue(Lineage(key=self.create_unique_key() if key is None else key))

    def make_number(self, key: Hashable) -> AbstractValue:
        """Return the number whose value key is `key`."""
        return ConstantValue(key) if isinstance(key, int) else self.make_scalar(key)

    def make_unknown_value(self, key: Hashable = None) -> DataValue:
        """Return a value of unknown type which, if used as a table, is a new row source."""
        key = self.create_unique_key() if key is None else key
        axes = (Rows.from_source((key, 0)), Rows.from_source((key, 1)))
        return DataValue(Lineage(axes, "unknown", key, frozenset([("all", key)])))

    def create_axis(self) -> Rows:
        return Rows.from_source((self.create_unique_key(), 1))

    def apply_path_condition(self, rows: Rows) -> Rows:
        """Return `rows` restricted by the conditions of all enclosing branches."""
        return rows.add_partitions(*self.branch_conditions)

    def get_branch_partition(self, key: Hashable) -> Partition:
        """Return the partition for the branch in which the condition `key` is true."""
        return self.condition_branches.get(key) or Partition(PartitionKind.BRANCH, key, True)

    def get_control_dependencies(self, heap_object: HeapObject[Any]) -> Dependencies:
        """Return the steps that control a mutation of `heap_object` in the current iteration."""
        min_serial = max(heap_object.serial, self.loops[-1].serial if self.loops else -1)
        return frozenset().union(
            *(guard.dependencies for guard in self.conditions if guard.serial > min_serial)
        )

    @contextmanager
    def enter_loop(self) -> Iterator[Hashable]:
        """Push a loop frame for the duration of the context, and yield its iteration key."""
        loop = LoopFrame(self.create_unique_key(), next(serial_counter), self.recorder.next_step)
        self.loop_variant_keys[loop.iteration_key] = loop.serial
        self.loops.append(loop)
        try:
            yield loop.iteration_key
        finally:
            self.loops.pop()

    @abstractmethod
    def call_value(
        self,
        callee: AbstractValue,
        args: Sequence[AbstractValue],
        keywords: KeywordArguments,
        span: SourceSpan,
    ) -> AbstractValue:
        """Call the abstract value `callee` and return the result."""

    @abstractmethod
    def call_method(
        self,
        owner: AbstractValue,
        name: str,
        args: Sequence[AbstractValue],
        keywords: KeywordArguments,
        span: SourceSpan,
    ) -> AbstractValue:
        """Call the method `name` of `owner` and return the result."""

    @abstractmethod
    def read_variable(self, name: str) -> AbstractValue:
        """Return the value of the variable `name`."""

    @abstractmethod
    def get_attribute(self, owner: AbstractValue, name: str, span: SourceSpan) -> AbstractValue:
        """Return the attribute `name` of `owner`."""

    @abstractmethod
    def get_item(self, owner: AbstractValue, key: AbstractValue, span: SourceSpan) -> AbstractValue:
        """Return the value of `owner[key]`."""

    @abstractmethod
    def map_elements(
        self,
        iterable: AbstractValue,
        span: SourceSpan,
        callback: Callable[[AbstractValue], AbstractValue],
    ) -> SequenceValue:
        """Iterate over `iterable`, and return the results of `callback` as a list."""

    @abstractmethod
    def read_file(self, path: AbstractValue) -> AbstractValue | None:
        """Return the value that this analysis or an upstream script wrote to `path`."""

    @abstractmethod
    def write_file(
        self, path: AbstractValue, content: AbstractValue, *, append: bool = False
    ) -> None:
        """Record that `content` is written to `path`."""
