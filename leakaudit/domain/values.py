"""The abstract values that variables are bound to."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from leakaudit.catalogue.entries import CatalogueEntry
from leakaudit.domain.lineage import Dependencies, Lineage
from leakaudit.ir import nodes
from leakaudit.records import Rows

serial_counter = count()
"""Numbers objects in creation order, so a branch can identify the objects that it created."""


class AbstractValue:
    __slots__ = ()


# A frozen dataclass takes twice as long to construct.
@dataclass(slots=True, unsafe_hash=True)
class ConstantValue(AbstractValue):
    """A known constant. A string may contain placeholders: see `symbolic_strings.py`."""

    value: object
    operands: tuple[AbstractValue, ...] = field(default=(), compare=False, repr=False)
    """The values that it was folded from, or the dict for whose missing key it is the default."""


NONE = ConstantValue(None)


class HeapObject[State](AbstractValue):
    """A mutable object whose `state` is replaced only through `Heap`."""

    __slots__ = ("serial", "state")

    def __init__(self, state: State) -> None:
        self.state = state
        self.serial = next(serial_counter)


class DataValue(HeapObject[Lineage]):
    """A table, vector, number or other value of which only the lineage is known."""

    __slots__ = ("parent",)

    def __init__(
        self, state: Lineage, parent: tuple[DataValue, AbstractValue | None] | None = None
    ) -> None:
        self.state = state
        self.serial = next(serial_counter)
        self.parent = parent
        """The table that this value is a view of, and the key that selects the view."""


class SequenceState(NamedTuple):
    values: tuple[AbstractValue, ...]
    is_exact: bool = True
    """If False, `values` only represents the elements that the sequence may contain."""
    dependencies: Dependencies = frozenset()
    """The steps that determined which elements the sequence contains."""


class SequenceValue(HeapObject[SequenceState]):
    """An abstract list, tuple or set."""

    __slots__ = ("is_summary", "is_tuple")

    def __init__(self, state: SequenceState, is_tuple: bool = False) -> None:
        super().__init__(state)
        self.is_tuple = is_tuple
        self.is_summary = False
        """Whether it represents every list in a nested list, so its elements may be in different
        lists.
        """


def make_tuple(*values: AbstractValue) -> SequenceValue:
    return SequenceValue(SequenceState(values), is_tuple=True)


def make_inexact_list(*values: AbstractValue) -> SequenceValue:
    return SequenceValue(SequenceState(values, is_exact=False))


class DictState(NamedTuple):
    pairs: Mapping[Hashable, tuple[AbstractValue, AbstractValue]]
    """The `(key, value)` pairs, indexed by the value key of `key`."""
    dependencies: Dependencies = frozenset()


class DictValue(HeapObject[DictState]):
    """An abstract dict."""

    __slots__ = ("default", "is_ranked")

    def __init__(self, state: DictState, default: AbstractValue | None = None) -> None:
        super().__init__(state)
        self.default = default
        self.is_ranked = False
        """Whether its keys were sorted by score."""


class FitState(NamedTuple):
    steps: tuple[int, ...] = ()
    features: Rows = Rows()
    refitted: AbstractValue | None = None
    """For a search, the best estimator."""
    layers: Dependencies = frozenset()
    """For a network, the steps that were fitted separately and then added as layers."""
    initialization_loops: tuple[Hashable, ...] = ()
    """The keys of the loops that were active when the weights were last initialized."""
    selections: Dependencies = frozenset()
    """The selections that determined its hyperparameters; for a search, the search's selection."""
    monitored_scores: Dependencies = frozenset()
    """The validation scores that were computed during training."""


class Estimator(HeapObject[FitState]):
    """An abstract library object that can be fitted."""

    __slots__ = ("children", "entry", "settings")

    def __init__(
        self,
        entry: CatalogueEntry,
        state: FitState,
        settings: Mapping[str, AbstractValue],
        children: tuple[EstimatorComponent, ...] = (),
    ) -> None:
        super().__init__(state)
        self.entry = entry
        self.settings = settings
        self.children = children


class EstimatorComponent(NamedTuple):
    """A component of a pipeline, a feature union or a search."""

    name: str | None
    estimator: AbstractValue
    columns: AbstractValue | None = None


class Namespace(AbstractValue):
    """A mapping from names to values that is mutated only through `Heap`."""

    def __init__(self) -> None:
        self.names: dict[str, AbstractValue] = {}
        self.serial = next(serial_counter)


class Scope(Namespace):
    """The namespace of a module or of a call frame."""

    def __init__(self, parent: Scope | None, path: str = "") -> None:
        super().__init__()
        self.parent = parent
        self.module: Scope = parent.module if parent else self
        self.path = path
        self.outer_scopes: dict[str, Scope] = {}
        """The scope that binds each `global` and `nonlocal` name."""
        self.star_imports: list[str] = []


class UserClass(Namespace):
    def __init__(self, definition: nodes.ClassDefinition, bases: tuple[AbstractValue, ...]) -> None:
        super().__init__()
        self.definition = definition
        self.bases = bases

    def get_mro(self) -> list[AbstractValue]:
        """Return this class and its ancestors in attribute lookup order."""
        classes: list[AbstractValue] = [self]
        for base in self.bases:
            classes += base.get_mro() if isinstance(base, UserClass) else [base]
        return list(dict.fromkeys(classes))


class InstanceValue(Namespace):
    def __init__(self, cls: UserClass | None, base: Estimator | None = None) -> None:
        super().__init__()
        self.cls = cls
        self.base = base
        """The state that it inherits from a library estimator or network class."""


@dataclass(eq=False)
class Closure(AbstractValue):
    function: nodes.FunctionDefinition
    scope: Scope
    defaults: Mapping[str, AbstractValue]
    owner: UserClass | None = None
    opaque_decorator: nodes.Decorator | None = None
    """A decorator of the function that could not be followed."""


@dataclass(slots=True, unsafe_hash=True)
class LibraryReference(AbstractValue):
    """An imported or undefined name, identified by its dotted `path`."""

    path: str


@dataclass(eq=False)
class RandomGenerator(LibraryReference):
    """A random number generator, whose methods are the functions under `path`."""

    seed: AbstractValue | None = None
    use_count: int = 0
    """The number of calls that have drawn from it since it was seeded."""


@dataclass(eq=False)
class PartialFunction(AbstractValue):
    """A callable with some arguments already bound, such as a bound method."""

    callee: AbstractValue
    args: tuple[AbstractValue, ...]
    keywords: Mapping[str, AbstractValue] = field(default_factory=dict)


@dataclass(eq=False)
class LibraryMethod(AbstractValue):
    """A bound method of a library object."""

    owner: AbstractValue
    name: str


@dataclass(eq=False)
class SuperProxy(AbstractValue):
    instance: InstanceValue
    current_class: UserClass


@dataclass(eq=False)
class UnionValue(AbstractValue):
    """A union of alternative values that cannot be joined into one value."""

    options: tuple[AbstractValue, ...]
    key: Hashable


@dataclass(eq=False)
class SliceValue(AbstractValue):
    """An abstract `slice` object."""

    lower: AbstractValue = NONE
    upper: AbstractValue = NONE
    step: AbstractValue = NONE


@dataclass(eq=False)
class RowIndexer(AbstractValue):
    """An indexer such as `frame.loc` or `frame.iloc`, whose first key selects rows."""

    table: DataValue
    is_by_label: bool = False
    """Whether a slice includes its upper bound."""


@dataclass(eq=False)
class LazySequence(AbstractValue):
    """A sequence whose element is computed on demand from the key of its index."""

    element: Callable[[Hashable], AbstractValue]


@dataclass(eq=False)
class DatasetValue(AbstractValue):
    """A container of row-aligned tables: a dataset, a data loader or a DMatrix."""

    tables: AbstractValue
    """A tuple or dict of tables, or a single table."""
    dataset: DatasetValue | None = None
    """The value of its `dataset` attribute."""
    is_reshuffled: bool = False
    """Whether each pass over it has a new order."""


@dataclass(eq=False)
class Splitter(AbstractValue):
    entry: CatalogueEntry
    key: Hashable
    shuffled: bool
    is_single_split: bool = False
    """Whether it generates exactly one split, like a holdout."""


@dataclass(eq=False)
class EarlyStoppingCallback(AbstractValue):
    """A callback that stops training or retains the best weights by validation score."""

    path: AbstractValue | None
    """The checkpoint path that it saves the model to."""


@dataclass(eq=False)
class FileHandle(AbstractValue):
    path: AbstractValue


def get_string(value: AbstractValue | None) -> str | None:
    return (
        value.value if isinstance(value, ConstantValue) and isinstance(value.value, str) else None
    )


def is_none(value: AbstractValue | None) -> bool:
    return value is None or (isinstance(value, ConstantValue) and value.value is None)


def is_true(value: AbstractValue | None) -> bool:
    return isinstance(value, ConstantValue) and bool(value.value)


def is_false(value: AbstractValue | None) -> bool:
    return isinstance(value, ConstantValue) and not value.value


def is_table(value: AbstractValue | None) -> bool:
    return isinstance(value, DataValue) and bool(value.state.axes)


def get_alternatives(value: AbstractValue) -> tuple[AbstractValue, ...]:
    return value.options if isinstance(value, UnionValue) else (value,)


def get_elements(value: AbstractValue | None) -> tuple[AbstractValue, ...]:
    """Return the elements of a sequence, `(value,)` for another value, or `()` for None."""
    return value.state.values if isinstance(value, SequenceValue) else (value,) if value else ()


def get_constant_slice(slice_value: SliceValue) -> slice | None:
    bounds = [
        end.value
        for end in (slice_value.lower, slice_value.upper, slice_value.step)
        if isinstance(end, ConstantValue)
    ]
    valid_bounds = [bound for bound in bounds if isinstance(bound, int | None)]
    return slice(*valid_bounds) if len(valid_bounds) == 3 and valid_bounds[2] != 0 else None
