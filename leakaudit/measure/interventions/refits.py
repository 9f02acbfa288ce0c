"""Replace a fit on held-out rows alone with the matching fit on the training rows."""

import copy
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from leakaudit.catalogue.estimator_methods import FIT_AND_APPLY_METHODS
from leakaudit.measure import row_indexing
from leakaudit.measure.interventions.operand_restriction import OperandSlice
from leakaudit.measure.messages import FoldRows, NotMeasuredError, format_location
from leakaudit.measure.replayable_operation import ReplayableOperation
from leakaudit.runtime.tracking.abstraction import get_tag_lineage
from leakaudit.runtime.tracking.estimators import get_abstract_estimator
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter
from leakaudit.runtime.tracking.table_types import get_axis_labels, get_table_kind, get_table_shape
from leakaudit.runtime.tracking.thread_state import override_thread_state

_FIT_METHODS = ("fit", *FIT_AND_APPLY_METHODS)


@dataclass
class _CachedFits:
    """The results that calls with one signature computed from the training rows."""

    unused: list[Any] = field(default_factory=list)
    last_used: Any = None


class TrainingFitCache:
    def __init__(self, state: ShadowInterpreter, fold: FoldRows) -> None:
        self._state, self._fold = state, fold
        self._cached_fits: dict[Hashable, _CachedFits] = {}

    def record_training_fit(self, call: ReplayableOperation, result: Any) -> None:
        is_fit = call.name in _FIT_METHODS and hasattr(call.receiver, "transform")
        tag = self._state.side_table.get_tag(result)
        if not call.is_call or not (is_fit or (tag and get_tag_lineage(tag).is_summary)):
            return
        for operand, table in enumerate(call.operands):
            table_tag = self._state.side_table.get_tag(table) if get_table_kind(table) else None
            for axis_index, axis in enumerate(table_tag.axes if table_tag else ()):
                if self._is_training_axis(axis):
                    fitted = self._snapshot_estimator(call.receiver) if is_fit else result
                    key = self._compute_call_signature(call, operand, axis_index)
                    self._cached_fits.setdefault(key, _CachedFits()).unused.append(fitted)
                    return

    def _is_training_axis(self, axis: Any) -> bool:
        bitsets = row_indexing.get_axis_bitsets(axis)
        return bool(bitsets) and all(
            self._fold.training.get(key) == bits for key, bits in bitsets.items()
        )

    def _snapshot_estimator(self, estimator: Any) -> tuple[dict[str, Any], Any]:
        with override_thread_state(suppression_depth=1):
            return copy.deepcopy(vars(estimator)), get_abstract_estimator(
                self._state, estimator
            ).state

    def _compute_call_signature(
        self, call: ReplayableOperation, operand: int, axis_index: int
    ) -> Hashable:
        """Return a key that is equal for the same `call` on training rows and on held-out rows."""
        table = call.operands[operand]
        shape, labels = list(get_table_shape(table) or ()), list(get_axis_labels(table))
        del shape[axis_index], labels[axis_index : axis_index + 1]
        names = getattr(table, "name", None), *(tuple(each) for each in labels)
        if call.name in _FIT_METHODS:
            return repr(call.receiver), tuple(shape), names
        remaining = [each for each in call.operands[1:] if not get_table_kind(each)]
        return call.callee_name, repr(remaining), tuple(shape), names

    def reuse_training_fit(
        self, call: ReplayableOperation, slices: list[OperandSlice], apply_method: str | None
    ) -> Any:
        axis_slice = slices[0]
        cached = self._cached_fits.get(
            self._compute_call_signature(call, axis_slice.operand_index, axis_slice.axis_index),
            _CachedFits(),
        )
        if len(cached.unused) > 1 or not (cached.unused or cached.last_used is not None):
            raise NotMeasuredError(
                f"`{call.callee_name}` at {format_location(call.location)} is given no "
                "training row, and no one "
                "earlier call on the training rows matches it"
            )
        cached.last_used = cached.unused.pop() if cached.unused else cached.last_used
        if call.name not in _FIT_METHODS:
            return cached.last_used
        estimator, (attributes, fit_state) = call.receiver, cached.last_used
        vars(estimator).update(copy.deepcopy(attributes))
        get_abstract_estimator(self._state, estimator).state = fit_state
        table = call.operands[axis_slice.operand_index]
        apply = ReplayableOperation("method", apply_method or "", call.location, (estimator, table))
        return apply.execute_with_tracing() if apply_method else estimator
