"""A call to a catalogued function, with arguments resolved by their catalogue parameter names."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from leakaudit.catalogue.entries import CatalogueEntry
from leakaudit.domain.assignment import replace_contents
from leakaudit.domain.interpreter_state import InterpreterState, KeywordArguments
from leakaudit.domain.known_literals import record_options
from leakaudit.domain.lineage import Lineage
from leakaudit.domain.numeric_columns import NUMERIC_EVIDENCE_FUNCTIONS, infer_numeric_call
from leakaudit.domain.table_conversion import get_lineage
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    ConstantValue,
    DataValue,
    SequenceValue,
    get_elements,
    is_false,
    is_none,
    is_true,
)
from leakaudit.ir.nodes import SourceSpan

_DEFAULT_PARAMETERS: Mapping[str, list[int | str]] = {
    "data": [0, "X", "x", "a", "data"],
    "y": [1, "y", "Y"],
    "axis": ["axis", "dim"],
}
_AXIS_NAMES: Mapping[object, int] = {"index": 0, "rows": 0, "columns": 1}
_RETURNED_IN_PLACE = ("fill", "carry", "lookup", "where")
"""The forms that return the table under `inplace=True` since pandas 3.

On earlier versions, code that uses their result would fail.
"""


@dataclass
class LibraryCall:
    """A call to a catalogue `entry`. For a method, `args[0]` is the receiver."""

    state: InterpreterState
    entry: CatalogueEntry
    args: Sequence[AbstractValue]
    keywords: KeywordArguments
    span: SourceSpan
    is_method: bool = False

    def get_argument(self, parameter: str) -> AbstractValue | None:
        """Return the argument for the catalogue `parameter`, or None if it is absent.

        A parameter with no catalogue mapping is looked up as a keyword.
        """
        for selector in (
            self.entry.args.get(parameter) or _DEFAULT_PARAMETERS.get(parameter) or [parameter]
        ):
            if isinstance(selector, str):
                argument = self.keywords.get(selector)
            else:
                argument = self.args[selector] if selector < len(self.args) else None
            if not is_none(argument):
                return argument
        return None

    def get_lineage(self, parameter: str = "data") -> Lineage:
        return get_lineage(self.state, self.get_argument(parameter))

    def get_all_arguments(self) -> list[AbstractValue]:
        return [*self.args, *self.keywords.values()]

    def has_trait(self, trait: str) -> bool:
        return trait in self.entry.traits

    def get_axes(self, table: Lineage) -> list[int] | None:
        """Return the axes in the `axis` argument, or the entry's default, or None if neither is
        set.
        """
        axis_argument = self.get_argument("axis")
        if axis_argument is None:
            return None if self.entry.axis is None else [_normalize_axis(self.entry.axis, table)]
        axis_values = (
            axis_argument.state.values
            if isinstance(axis_argument, SequenceValue)
            else [axis_argument]
        )
        constant_axes = [
            _AXIS_NAMES.get(axis.value, axis.value)
            for axis in axis_values
            if isinstance(axis, ConstantValue)
        ]
        return [
            _normalize_axis(axis, table) for axis in constant_axes if isinstance(axis, int)
        ] or None

    def get_axis(self, table: Lineage, default: int = 0) -> int:
        return min((self.get_axes(table) or [default])[0], 2)

    def make_result(self, table: Lineage) -> AbstractValue:
        """Return `table` as a new value, or write it to the receiver if `inplace=True`."""
        if self.has_trait("frame") and table.axes:
            table = table._replace(kind="frame")
        target = self.get_argument("data")
        copy = self.get_argument("copy") if "copy" in self.entry.args else None
        if is_overwritten(target, copy) and isinstance(target, DataValue):
            replace_contents(self.state, target, table, self.span)
            return target
        if isinstance(target, DataValue) and (
            is_true(self.get_argument("inplace")) or self.has_trait("in-place")
        ):
            replace_contents(self.state, target, table, self.span)
            is_returned = self.has_trait("in-place") or self.entry.form in _RETURNED_IN_PLACE
            return target if is_returned else NONE
        return DataValue(table)


def is_overwritten(value: AbstractValue | None, copy: AbstractValue | None) -> bool:
    """Return whether the argument `copy` makes a call write its result to `value`.

    Only an array is overwritten; a data frame or a list is converted to a new array first.
    """
    return is_false(copy) and isinstance(value, DataValue) and value.state.kind == "array"


def _normalize_axis(axis: int, table: Lineage) -> int:
    return int(axis) if axis >= 0 else max(len(table.axes) + axis, 0)


TransferFunction = Callable[[LibraryCall], AbstractValue]
TRANSFER_FUNCTIONS: dict[tuple[str, str], TransferFunction] = {}


def register_transfer[AnyHandler: TransferFunction](
    role: str, name: str = ""
) -> Callable[[AnyHandler], AnyHandler]:
    def register_handler(handler: AnyHandler) -> AnyHandler:
        TRANSFER_FUNCTIONS[role, name] = handler
        return handler

    return register_handler


def dispatch_call(call: LibraryCall) -> AbstractValue:
    entry, state = call.entry, call.state
    if entry.library:
        record_options(state, entry, call.args, call.keywords)
    result = TRANSFER_FUNCTIONS[entry.role, entry.form](call)
    # In a data frame method, `out` is the name of a new column.
    for out in () if call.has_trait("frame") else get_elements(call.get_argument("out"))[:1]:
        if isinstance(out, DataValue) and isinstance(result, DataValue):
            replace_contents(state, out, result.state, call.span)
    is_repeatable = entry.role in ("row-wise", "reduces", "opaque") and entry.form != "shuffle"
    if is_repeatable and isinstance(result, DataValue) and result not in call.args:
        key = state.intern_key(entry.name, *map(state.get_value_key, call.get_all_arguments()))
        result.state = result.state._replace(key=key)
        if entry.name in NUMERIC_EVIDENCE_FUNCTIONS:
            infer_numeric_call(state, entry.name, call.get_all_arguments(), result.state)
    return result
