"""Keep row counts consistent with corrected statistics.

In `X.sum(0) / len(X)`, both operands must refer to the training rows of the same fold.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from leakaudit.measure.interventions.operand_restriction import OperandRestrictor, OperandSlice
from leakaudit.measure.replayable_operation import BINARY_OPERATORS, ReplayableOperation
from leakaudit.runtime.tracking.abstraction import get_tag_lineage
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter
from leakaudit.runtime.tracking.table_types import get_table_kind


class _RowCountMixin:
    """A number derived from a table's sample count, with its value for the training rows."""

    training_value: Any


class _RowCountInt(int, _RowCountMixin):
    pass


class _RowCountFloat(float, _RowCountMixin):
    pass


def _attach_training_value(number: Any, training_value: Any) -> Any:
    if number == training_value or not isinstance(number, int | float) or isinstance(number, bool):
        return number
    counted = _RowCountInt(number) if isinstance(number, int) else _RowCountFloat(number)
    counted.training_value = training_value
    return counted


class RowCountCorrector:
    def __init__(self, state: ShadowInterpreter, restrictor: OperandRestrictor) -> None:
        self._state, self._restrictor = state, restrictor
        self._step_row_counts: dict[int, dict[int, int]] = {}
        """For each corrected statistic, maps its original row count to its training row count."""

    def record_row_counts(self, steps: Iterable[int], slices: list[OperandSlice]) -> None:
        sizes = {axis_slice.axis.size: len(axis_slice.training_positions) for axis_slice in slices}
        pending_operations = self._state.recorder.pending_operations
        self._step_row_counts.update(
            (step, sizes) for step in steps if pending_operations[step].role is None
        )

    def correct_result(self, operation: ReplayableOperation, result: Any) -> Any:
        if operation.name in ("len", "shape", "size"):
            return self._annotate_table_size(operation, result)
        is_arithmetic = operation.kind == "binary" and operation.name in BINARY_OPERATORS
        if not (is_arithmetic or operation.is_call):
            return result
        if not any(isinstance(each, int | _RowCountFloat) for each in operation.operands):
            return result
        sizes = self._get_upstream_row_counts(operation.operands)
        operands = [self._get_training_value(each, operation, sizes) for each in operation.operands]
        if all(new is old for new, old in zip(operands, operation.operands, strict=True)):
            return result
        if not (is_arithmetic or _is_numeric_function(operation)):
            return result
        if sizes:
            return operation.replace_operands(operands).execute_with_tracing()
        is_plain = all(get_table_kind(each) is None for each in operands) and isinstance(
            result, int | float
        )
        with suppress(ArithmeticError, ValueError):  # a table of held-out rows has no training row
            return (
                _attach_training_value(
                    result, operation.replace_operands(operands).execute_without_tracing()
                )
                if is_plain
                else result
            )
        return result

    def _get_training_value(
        self, value: Any, operation: ReplayableOperation, sizes: dict[int, int]
    ) -> Any:
        if isinstance(value, _RowCountMixin):
            return value.training_value
        is_divisor = operation.name == "/" and value is operation.operands[1]
        return sizes.get(value, value) if is_divisor and type(value) is int else value

    def _get_upstream_row_counts(self, operands: Iterable[Any]) -> dict[int, int]:
        """Return the row counts of the corrected, not yet applied statistics upstream of
        `operands`.
        """
        result: dict[int, int] = {}
        for tag in (
            filter(None, map(self._state.side_table.get_tag, operands))
            if self._step_row_counts
            else ()
        ):
            if not any(map(self._restrictor.is_sample_axis, tag.axes)):
                for dependency in (
                    each for each in get_tag_lineage(tag).dependencies if each.effect is None
                ):
                    result.update(self._step_row_counts.get(dependency.step, ()))
        return result

    def _annotate_table_size(self, operation: ReplayableOperation, result: Any) -> Any:
        table = operation.operands[-1]
        tag = self._state.side_table.get_tag(table) if get_table_kind(table) else None
        if tag is None or not tag.axes or any(axis.untracked_at for axis in tag.axes):
            return result
        shape = [
            _attach_training_value(
                axis.size, int(self._restrictor.compute_training_mask(axis).sum())
            )
            if self._restrictor.is_sample_axis(axis)
            else axis.size
            for axis in tag.axes
        ]
        if operation.name == "shape":
            return tuple(shape) if result == tuple(shape) else result
        return shape[0] if result == shape[0] else result


def _is_numeric_function(call: ReplayableOperation) -> bool:
    """Return whether `call` is a numeric function, such as a square root or a distribution tail."""
    function = call.callee_function
    module = getattr(function, "__module__", None) or ""
    is_tail = call.name in ("sf", "cdf", "ppf", "isf") and module.startswith("scipy")
    is_plain = call.callee_name in ("float", "int", "round", "div", "divide") or module == "math"
    return isinstance(function, np.ufunc) or is_tail or is_plain
