"""Define probes that also record each score, in the first run and in reruns."""

from collections import Counter
from typing import TYPE_CHECKING, Any

from leakaudit.measure.replayable_operation import ReplayableOperation
from leakaudit.records import Location
from leakaudit.runtime.instrumentation.probes import Probes, RawProbePoint
from leakaudit.runtime.tracking.session import TraceSession
from leakaudit.runtime.tracking.thread_state import override_thread_state, thread_state

if TYPE_CHECKING:
    from leakaudit.domain import PendingEvaluation
    from leakaudit.ir.nodes import SourceSpan
    from leakaudit.measure.score_observations import ScoreObservation

_METRIC_INFERENCE_WINDOW = 16
"""The number of operations after a residual within which a known metric must be computed."""


class ScoreProbes(Probes):
    def __init__(self, session: TraceSession) -> None:
        self.session = session
        self.observations: list[ScoreObservation] = []
        self._occurrence_counts = Counter[Location]()
        self._evaluation_count = 0
        self._open_evaluations: dict[SourceSpan, list[PendingEvaluation]] = {}
        """The evaluations of unfinished operations, by span."""
        self._inference_steps_left = 0

    def end_operation(self, raw_point: RawProbePoint, result: Any) -> Any:  # type: ignore[override]
        captured = next(
            (each[3:] for each in reversed(thread_state.open_operations) if each[0] == raw_point),
            None,
        )
        Probes.end_operation(raw_point, result)
        if (
            not captured
            or thread_state.suppression_depth
            or thread_state.session is not self.session
            or not self.session.is_numpy_loaded
        ):
            return result
        return self.handle_operation(
            ReplayableOperation.parse_probe_event(raw_point, captured), result
        )

    def end_statement(self, raw_point: RawProbePoint, result: Any = None) -> None:  # type: ignore[override]
        self.end_operation(raw_point, result)

    def handle_operation(self, operation: ReplayableOperation, result: Any) -> Any:
        """Process the traced `operation`, and return the value that user code receives as its
        result.
        """
        evaluations = self.session.shadow_interpreter.recorder.evaluations
        for evaluation in evaluations[self._evaluation_count :]:
            if evaluation.origin != "prediction":
                self._open_evaluations.setdefault(evaluation.span, []).append(evaluation)
        self._evaluation_count = len(evaluations)
        if self._open_evaluations and (
            completed := self._open_evaluations.pop(operation.source_span, None)
        ):
            self._record_observation(operation, result, completed)
        elif self._inference_steps_left:
            self._inference_steps_left -= 1
            self.observations[-1].infer_metric(result)
        return result

    def _record_observation(
        self, operation: ReplayableOperation, result: Any, evaluations: list[PendingEvaluation]
    ) -> None:
        from leakaudit.measure.score_observations import observe_score

        occurrence = operation.location, self._occurrence_counts[operation.location]
        self._occurrence_counts[operation.location] += 1
        with self.session.lock, override_thread_state(suppression_depth=1):
            self.observations.append(
                observe_score(
                    self.session.shadow_interpreter, occurrence, operation, result, evaluations
                )
            )
        self._inference_steps_left = _METRIC_INFERENCE_WINDOW * (operation.name == "-")
