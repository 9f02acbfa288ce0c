"""Implement `leakaudit run --measure`: the first run, then the reruns for each leak."""

import os
import time
from functools import partial
from typing import Any

from leakaudit.debug import ModuleLogger
from leakaudit.engine.findings import Impact
from leakaudit.measure.messages import AnalysisCommand, NotMeasuredError
from leakaudit.measure.progress import RerunProgress
from leakaudit.measure.report_update import add_impacts, mark_leaks_unmeasured
from leakaudit.measure.rerun import process_pool, process_setup
from leakaudit.measure.sandbox import journal
from leakaudit.measure.sandbox.random_seeds import SeedLog, preserve_random_state
from leakaudit.measure.score_probes import ScoreProbes
from leakaudit.output.report import Report
from leakaudit.runtime import runner
from leakaudit.runtime.tracking.session import TraceSession
from leakaudit.runtime.tracking.thread_state import override_thread_state

_logger = ModuleLogger(__name__)

TIMEOUT_FACTOR = 20
"""The rerun timeout as a multiple of the first run's duration, at least `MIN_TIMEOUT_SECONDS`."""
MIN_TIMEOUT_SECONDS = 120.0


class _FirstRunProbes(ScoreProbes):
    def __init__(self, session: TraceSession, file_journal: journal.FileJournal) -> None:
        super().__init__(session)
        self._journal = file_journal

    def capture_operand(self, value: Any) -> Any:  # type: ignore[override]
        self._journal.record_path_operand(value)
        return ScoreProbes.capture_operand(value)


def measure_analysis(
    analysis: AnalysisCommand, *, include_data: bool, max_folds: int
) -> runner.RunResult:
    script, arguments, is_module, target = analysis
    first_run = partial(
        runner.trace_analysis,
        script,
        arguments,
        is_module=is_module,
        include_data=include_data,
        target=target,
    )
    if not hasattr(os, "fork"):
        result = first_run()
        return result._replace(
            report=mark_leaks_unmeasured(result.report, "reruns need Linux or macOS")
        )
    created_probes: list[ScoreProbes] = []

    def create_probes(session: TraceSession) -> ScoreProbes:
        created_probes.append(_FirstRunProbes(session, file_journal))
        return created_probes[0]

    with process_pool.start_pool() as workers:
        seeds, start_time = SeedLog(), time.monotonic()
        with (
            journal.open_journal(workers.scratch_directory) as file_journal,
            seeds.intercept_seeding(),
        ):
            result = first_run(probe_factory=create_probes)
        report, seconds = result.report, time.monotonic() - start_time
        if not report.leaks():
            return result
        if not result.is_complete:
            return result._replace(
                report=mark_leaks_unmeasured(report, "the analysis did not run to its end")
            )
        timeout = max(MIN_TIMEOUT_SECONDS, TIMEOUT_FACTOR * seconds)
        settings = process_setup.get_thread_settings(), process_setup.get_preloadable_modules()
        workers.send_setup(
            process_setup.RerunSetup(analysis, seeds, file_journal.snapshot, timeout, *settings)
        )
        progress = RerunProgress(seconds, len(workers.workers))
        with override_thread_state(suppression_depth=1), preserve_random_state():
            report = _measure_leaks(report, created_probes[0], workers, progress, max_folds)
        return result._replace(report=report)


def _measure_leaks(
    report: Report,
    probes: ScoreProbes,
    workers: process_pool.RerunPool,
    progress: RerunProgress,
    max_folds: int,
) -> Report:
    from leakaudit.measure.fold_aggregation import RerunScorer
    from leakaudit.measure.intervention_planning import InterventionPlanner
    from leakaudit.measure.score_selection import plan_measurements
    from leakaudit.measure.score_series import FoldIndex
    from leakaudit.passes.finalization import finalize_records

    results: dict[int, Impact | str] = {}
    reason = "measuring was interrupted"
    try:
        state = probes.session.shadow_interpreter
        fold_index = FoldIndex(finalize_records(state.recorder))
        planner = InterventionPlanner(state, fold_index.records, probes.session.script)
        tasks, reasons = plan_measurements(
            report.leaks(), fold_index.group_observations(probes.observations), planner
        )
        results.update(reasons)
        scorer = RerunScorer(workers, progress, fold_index, planner, max_folds)
        for number, task in enumerate(tasks):  # a fallback may be appended meanwhile
            progress.set_remaining_count(scorer.count_reruns(tasks[number:]))
            try:
                results[id(task.finding)] = task.label_impact(scorer.measure_task(task), report)
            except NotMeasuredError as failure:
                results[id(task.finding)] = str(failure)
                failed_ids = {key for key, result in results.items() if isinstance(result, str)}
                if task.fallback and (fallback_task := task.fallback(failed_ids)):
                    tasks.append(fallback_task)
    except KeyboardInterrupt:  # return the report with the completed measurements
        pass
    except Exception as error:
        _logger.debug("measuring failed", exc_info=True)
        reason = f"measuring failed ({type(error).__name__})"
    progress.print_summary()
    combined = results.get(id(None))
    if isinstance(combined, str):
        progress.print_message(f"measuring: the leaks together were not measured, as {combined}")
    unfinished = {id(finding): reason for finding in report.leaks()}
    return add_impacts(
        report, unfinished | results, combined if isinstance(combined, Impact) else None
    )
