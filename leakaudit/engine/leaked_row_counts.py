"""Counts the held-out rows that a step was fitted on, over all folds of an evaluation."""

from collections.abc import Iterable
from functools import cache

from leakaudit.engine.held_out_evaluations import HeldOutEvaluation
from leakaudit.records import Block, Location, Rows, Step


class LeakedRowCounter:
    def __init__(
        self,
        held_out_evaluations: Iterable[HeldOutEvaluation],
        leaking_steps: Iterable[tuple[Step, HeldOutEvaluation]],
    ) -> None:
        self._held_out_blocks: dict[Location, list[Block]] = {}
        self._leaked_blocks: dict[tuple[Location, Location], list[Block]] = {}
        for evaluated in held_out_evaluations:
            if (scored_rows := evaluated.evaluation.rows).count_rows():
                self._held_out_blocks.setdefault(evaluated.evaluation.location, []).extend(
                    scored_rows.blocks
                )
        for step, evaluated in leaking_steps:
            fitted_rows, scored_rows = (
                evaluated.training_rows if step.preserves_row_ids else step.rows,
                evaluated.evaluation.rows,
            )
            if fitted_rows.count_shared_rows(scored_rows):
                key = step.location, evaluated.evaluation.location
                self._leaked_blocks.setdefault(key, []).extend(
                    scored_rows.compute_intersection(fitted_rows).blocks
                )
        self.get_counts = cache(self._compute_counts)
        self._get_cached_rows = cache(self._build_leaked_rows)

    def get_leaked_rows(self, step_location: Location, score_location: Location) -> Rows | None:
        return (
            self._get_cached_rows(step_location, score_location)
            if (step_location, score_location) in self._leaked_blocks
            else None
        )

    def _build_leaked_rows(self, step_location: Location, score_location: Location) -> Rows:
        return Rows(tuple(self._leaked_blocks[step_location, score_location]))

    def _compute_counts(
        self, step_location: Location, score_location: Location
    ) -> tuple[int, int] | None:
        """Return the numbers of leaked and of held-out rows, or None if no concrete row leaked."""
        if (step_location, score_location) not in self._leaked_blocks:
            return None
        leaked, held_out = (
            self._leaked_blocks[step_location, score_location],
            self._held_out_blocks[score_location],
        )
        return Rows(tuple(leaked)).count_rows() or 0, Rows(tuple(held_out)).count_rows() or 0
