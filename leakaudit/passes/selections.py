"""Finalizes pending selections and associates each evaluation with them."""

from dataclasses import replace

from leakaudit.domain.lineage import Prediction
from leakaudit.domain.recorder import PendingEvaluation, PendingSelection, Recorder
from leakaudit.records import Evaluation, Selection


class SelectionResolver:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self._order = {id(pending): index for index, pending in enumerate(recorder.evaluations)}
        extrema: dict[frozenset[int], set[bool]] = {}
        for selection in recorder.selections.values():
            # Early stopping may minimize loss and maximize accuracy.
            if _is_extremum(selection) and selection.candidate_kind != "stopping points":
                extrema.setdefault(selection.scores, set()).add("max" in selection.name)
        # A minimum and a maximum of the same scores report a range, not a selection.
        self._selections = {
            step: selection
            for step, selection in recorder.selections.items()
            if not _is_extremum(selection) or len(extrema.get(selection.scores, ())) < 2
            if not self._has_outer_cross_validation(selection)
        }
        self._selections_by_prediction: dict[Prediction, set[int]] = {}
        for step, selection in self._selections.items():
            for pending in (
                pending
                for score in selection.scores
                for pending in recorder.evaluations_by_score.get(score, ())
            ):
                self._selections_by_prediction.setdefault(pending.prediction, set()).add(step)
        self._reported = {
            (pending.prediction, pending.upstream_selections)
            for pending in recorder.evaluations
            if pending.is_output
        }

    def build_selections(self) -> dict[int, Selection]:
        return {
            step: Selection(
                selection.name,
                selection.span.get_location(),
                selection.candidate_kind,
                selection.order,
                selection.is_reported
                or selection.enclosing_fit in self.recorder.reported_selection_fits,
                selection.mode == "kept",
                selection.candidate_count,
                self._has_test_set(selection),
            )
            for step, selection in self._selections.items()
        }

    def _has_outer_cross_validation(self, selection: PendingSelection) -> bool:
        """Return whether the estimator class of `selection` is also fitted within outer folds."""
        if selection.enclosing_fit is None:
            return False
        recorder = self.recorder
        fits = (
            pending
            for pending in recorder.pending_operations.values()
            if pending.name == selection.name
        )
        splits = (
            recorder.splits.get(partition.split)
            for fit in fits
            for partition in fit.rows.get_partitions()
        )
        return any(split and split.repeats and split.name != selection.name for split in splits)

    def _has_test_set(self, selection: PendingSelection) -> bool:
        recorder = self.recorder
        evaluations = [
            pending
            for score in selection.scores
            for pending in recorder.evaluations_by_score.get(score, ())
        ]
        sources = {
            block.source[0] for pending in evaluations for block in pending.prediction.rows.blocks
        }
        are_not_test_sets = all(
            recorder.uncalled_parameters.get(source) is False for source in sources
        )
        return are_not_test_sets and any(recorder.uncalled_parameters.values())

    def attach_selections(self, evaluation: Evaluation, pending: PendingEvaluation) -> Evaluation:
        prediction, recorder = pending.prediction, self.recorder
        upstream = (
            prediction.dependencies,
            *(recorder.pending_operations[model].dependencies for model in prediction.models),
        )
        is_scored = pending.origin != "prediction"
        return replace(
            evaluation,
            order=self._order[id(pending)],
            enclosing_fit=pending.enclosing_fit,
            is_output=is_scored and (prediction, pending.upstream_selections) in self._reported,
            is_repeated=pending.is_retrained
            or pending.sweep_kind in ("settings", "stopping points"),
            downstream_selections=frozenset(
                self._selections_by_prediction.get(prediction, ()) if is_scored else ()
            ),
            upstream_selections=pending.upstream_selections.union(
                *map(recorder.get_selections, upstream)
            ),
        )


def _is_extremum(selection: PendingSelection) -> bool:
    return selection.mode == "value" or (
        selection.mode == "kept" and selection.name in ("min", "max")
    )
