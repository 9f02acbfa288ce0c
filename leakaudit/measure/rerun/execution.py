"""Execute one rerun, from the start of the analysis to the requested score."""

import builtins
import sys
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

from leakaudit.measure.interventions import grouped_folds
from leakaudit.measure.interventions.call_interception import CallInterceptor
from leakaudit.measure.interventions.call_rewriting import (
    INTERCEPTOR_GLOBAL_NAME,
    rewrite_leaking_calls,
)
from leakaudit.measure.interventions.estimator_inputs import EstimatorInputInterceptor
from leakaudit.measure.interventions.resampled_rows import ResampledRowTracker
from leakaudit.measure.messages import AnalysisCommand, NotMeasuredError, RerunJob, ScoredFold
from leakaudit.measure.replayable_operation import ReplayableOperation
from leakaudit.measure.rerun import list_tracking, verification
from leakaudit.measure.sandbox import audit_hook, native_libraries
from leakaudit.measure.sandbox.overlay import FileOverlay
from leakaudit.measure.sandbox.process_exit import abort_rerun, exit_with_result
from leakaudit.measure.score_observations import ScoreObservation
from leakaudit.measure.score_probes import ScoreProbes
from leakaudit.measure.score_series import FoldIndex
from leakaudit.measure.source_names import StableKeySession
from leakaudit.passes.finalization import finalize_records
from leakaudit.runtime import runner
from leakaudit.runtime.hooks import installation
from leakaudit.runtime.instrumentation import statement_rewriter
from leakaudit.runtime.instrumentation.probes import Probes, RawProbePoint
from leakaudit.runtime.session_factory import create_session
from leakaudit.runtime.tracking.bitsets import merge_bitsets
from leakaudit.runtime.tracking.thread_state import override_thread_state


class _RerunProbes(ScoreProbes):
    def __init__(self, session: StableKeySession, job: RerunJob, overlay: FileOverlay) -> None:
        super().__init__(session)
        self._state, self._job, self._overlay = session.stable_interpreter, job, overlay
        self._resampled_rows = ResampledRowTracker(self._state, job.intervention.resampling_calls)
        self.input_interceptor = EstimatorInputInterceptor(
            session, job.intervention, self._resampled_rows
        )
        self.call_interceptor = CallInterceptor(session, job, job.fold) if job.fold else None
        self._is_serial = False

    def handle_import(self) -> None:  # type: ignore[override]
        Probes.handle_import()
        native_libraries.patch_native_libraries()
        # workers would skip the intervention
        if not self._is_serial and "joblib" in sys.modules:
            sys.modules["joblib"].parallel_backend("sequential")
            self._is_serial = True

    def begin_operation(self, raw_point: RawProbePoint) -> RawProbePoint:  # type: ignore[override]
        self._overlay.opened_paths.clear()
        native_libraries.patch_native_libraries()
        return Probes.begin_operation(raw_point)

    def handle_operation(self, operation: ReplayableOperation, result: Any) -> Any:
        try:
            if operation.receiver is not self.call_interceptor:
                audit_hook.check_native_read(self._overlay, operation)
            self._resampled_rows.record_copies(operation, result)
            list_tracking.record_list_extension(self._state, operation)
            super().handle_operation(operation, result)
            if self.observations and self.observations[-1].occurrence == self._job.occurrences[-1]:
                with override_thread_state(suppression_depth=1):
                    exit_with_result(self._collect_scored_folds())
            if self.call_interceptor is None or operation.receiver is self.call_interceptor:
                return result
            return self.call_interceptor.handle_operation(operation, result)
        except NotMeasuredError as failure:
            exit_with_result(failure)
        except Exception as error:
            abort_rerun(f"a rerun could not be followed ({type(error).__name__})")

    def _collect_scored_folds(self) -> list[ScoredFold]:
        job, fold_index = self._job, FoldIndex(finalize_records(self._state.recorder))
        requested = [each for each in self.observations if each.occurrence in job.occurrences]
        results = [
            (self._finalize_scored_fold(observation, scored), series_fold.held_out_evaluations)
            for observation in requested
            for scored, series_fold in zip(
                fold_index.build_scored_folds(observation),
                fold_index.find_observation_folds(observation),
                strict=True,
            )
        ]
        if job.fold is not None:
            results = [each for each in results if each[0].fold.held_out == job.fold.held_out][:1]
            if not results:
                raise NotMeasuredError("without the leak, other rows are held out")
            has_reused_fit = bool(self.call_interceptor and self.call_interceptor.has_reused_fit)
            fold, held_outs = results[0][0].fold, results[0][1]
            verification.verify_restricted_steps(
                fold_index.records, job, fold, held_outs, has_reused_fit=has_reused_fit
            )
        if job.intervention.regrouped_splits != self.input_interceptor.applied_groupings:
            raise NotMeasuredError("the splitter could not be replaced")
        # Purging corrects one fold, but the data checks cover all scored folds.
        is_holdout = len(fold_index.group_observations(self.observations)[-1].folds) == 1
        if job.intervention.regrouped_splits or (job.intervention.purged_splits and is_holdout):
            held_outs = [held_out for _, each in results for held_out in each]
            verification.verify_disjoint_groups(self._state, fold_index.records, job, held_outs)
        return [scored for scored, _ in results]

    def _finalize_scored_fold(
        self, observation: ScoreObservation, scored: ScoredFold
    ) -> ScoredFold:
        job, key = self._job, frozenset(scored.fold.training.items())
        if job.intervention.resampling_calls:
            scored = self._resampled_rows.restrict_to_original_rows(scored, observation.axes)
        if (
            job.intervention.removed_columns
            and key not in self.input_interceptor.ablated_training_sets
        ):
            raise NotMeasuredError(
                "the column could not be found in the table that the model is given"
            )
        related = [
            grouped_folds.find_related_rows(self._state, each.key, scored.fold)
            for each in job.groupings
        ]
        fold = replace(
            scored.fold,
            related_rows=merge_bitsets(related),
            training_order=self.input_interceptor.training_orders.get(key),
        )
        return replace(scored, fold=fold)


def execute_rerun(analysis: AnalysisCommand, job: RerunJob, overlay: FileOverlay) -> NoReturn:
    session = StableKeySession(
        create_session("." if analysis.is_module else analysis.script, is_instrumented=True)
    )
    session.update_target(analysis.target)
    probes = _RerunProbes(session, job, overlay)
    setattr(builtins, INTERCEPTOR_GLOBAL_NAME, probes.call_interceptor)
    statement_rewriter.tree_preprocessors.append(
        partial(rewrite_leaking_calls, job.intervention.restricted_calls if job.fold else ())
    )
    installation.reset_patches(probes.input_interceptor.wrap_patch)
    with runner.activate_session(session, probes):
        probes.handle_import()
        failure = runner.execute_analysis(
            session, analysis.script, analysis.arguments, is_module=analysis.is_module
        )
        abort_rerun(
            failure.replace("the run", "a rerun") if failure else "a rerun did not reach the score"
        )
