"""Intercept leaking calls and execute them on training rows only."""

import copy
from contextlib import suppress
from typing import Any

import numpy as np

from leakaudit.catalogue.estimator_methods import FIT_AND_APPLY_METHODS
from leakaudit.measure.interventions import out_of_sample
from leakaudit.measure.interventions.operand_restriction import OperandRestrictor, OperandSlice
from leakaudit.measure.interventions.refits import TrainingFitCache
from leakaudit.measure.interventions.row_counts import RowCountCorrector
from leakaudit.measure.messages import FoldRows, NotMeasuredError, RerunJob, format_location
from leakaudit.measure.replayable_operation import ReplayableOperation
from leakaudit.measure.sandbox.process_exit import abort_rerun, exit_with_result
from leakaudit.measure.sandbox.random_seeds import get_random_state, set_random_state
from leakaudit.measure.source_names import StableKeySession
from leakaudit.records import Location
from leakaudit.runtime.tracking.loops import BackoffState
from leakaudit.runtime.tracking.thread_state import override_thread_state, thread_state


class _DisabledBackoff(BackoffState):
    """A back-off state that never backs off, because a leaking call needs traced rows each time."""

    def update_counters(self, state: object) -> None:
        self.idle_iterations = self.iterations_without_fit = 0


class CallInterceptor:
    def __init__(self, session: StableKeySession, job: RerunJob, fold: FoldRows) -> None:
        self._state, self._job = session.stable_interpreter, job
        self._restrictor = OperandRestrictor(session, fold)
        self._fit_cache = TrainingFitCache(self._state, fold)
        self._row_counts = RowCountCorrector(self._state, self._restrictor)
        self.has_reused_fit = False

    def handle_operation(self, operation: ReplayableOperation, result: Any) -> Any:
        """Process a completed `operation` of user code, and return its possibly
        corrected `result`.
        """
        self._restrictor.record_operation(operation, result)
        self._fit_cache.record_training_fit(operation, result)
        return self._row_counts.correct_result(operation, result)

    def intercept_call(self, point: tuple[str, str, Any], /, *args: Any, **keywords: Any) -> Any:
        kind, name, location = point
        call = ReplayableOperation(
            kind, name, Location(*location), (*args, *keywords.values()), tuple(keywords)
        )
        if thread_state.suppression_depth:
            return call.execute_without_tracing()
        for key, backoff in thread_state.backoff_states.items():
            if type(backoff) is BackoffState and not backoff.has_backed_off:
                thread_state.backoff_states[key] = _DisabledBackoff(**vars(backoff))
        try:
            return self._execute_corrected_call(call)
        except NotMeasuredError as failure:
            exit_with_result(failure)
        except Exception as error:  # user code must not catch this and skip the step
            abort_rerun(
                f"`{call.callee_name}` at {format_location(call.location)} fails on the "
                "training rows alone "
                f"({type(error).__name__})"
            )

    def _compute_slices(self, call: ReplayableOperation) -> list[OperandSlice]:
        self._state.span = call.source_span
        with override_thread_state(suppression_depth=1):
            return self._restrictor.compute_slices(call)

    def _execute_corrected_call(self, call: ReplayableOperation) -> Any:
        slices = self._compute_slices(call)
        if not any(axis_slice.has_held_out for axis_slice in slices):
            result = call.execute_with_tracing()
            self._fit_cache.record_training_fit(call, result)
            return result
        if not any(len(axis_slice.training_positions) for axis_slice in slices):
            self.has_reused_fit = True
            return self._fit_cache.reuse_training_fit(
                call, slices, FIT_AND_APPLY_METHODS.get(call.name)
            )
        if (
            call.location in self._job.intervention.single_fold_calls
            and call.name not in FIT_AND_APPLY_METHODS
        ):
            call = self._restrictor.restore_parent_tables(call, slices)
            slices = self._compute_slices(call)
        first = self._state.recorder.next_step
        restricted = self._restrictor.restrict_operands(call, slices)
        result = _execute_with_original_rng_state(call, restricted)
        self._row_counts.record_row_counts(range(first, self._state.recorder.next_step), slices)
        if call.name in FIT_AND_APPLY_METHODS:
            return out_of_sample.apply_fitted_estimator(
                call, FIT_AND_APPLY_METHODS[call.name], slices[0], result
            )
        if result is call.receiver or not out_of_sample.has_sample_axis(
            self._state, self._restrictor, result
        ):
            return result
        if not any(
            self._is_fitted_on_samples(step)
            for step in range(first, self._state.recorder.next_step)
        ):
            return call.execute_with_tracing()  # this call is row-wise
        return out_of_sample.extend_training_result(
            self._state, call, slices[0], result, self._job.outcome_columns
        )

    def _is_fitted_on_samples(self, step: int) -> bool:
        return self._restrictor.has_sample_rows(self._state.recorder.pending_operations[step].rows)


def _execute_with_original_rng_state(
    original: ReplayableOperation, restricted: ReplayableOperation
) -> Any:
    """Execute `restricted`, then set the random state to what `original` would have produced.

    Later splits are therefore unchanged.
    """
    before = get_random_state()
    result = restricted.execute_with_tracing()
    after = get_random_state()
    if after[1] != before[1] or any(map(_has_different_values, before[0], after[0], strict=False)):
        set_random_state(before)
        owner = (
            copy.deepcopy(original.receiver)
            if hasattr(original.receiver, "fit")
            else original.receiver
        )
        with suppress(Exception):
            original.replace_operands([owner, *original.operands[1:]]).execute_without_tracing()
    return result


def _has_different_values(a: Any, b: Any) -> bool:
    return not np.array_equal(a, b)
