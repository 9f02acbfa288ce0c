"""Define the messages that the first run exchanges with its reruns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from leakaudit.records import GroupKey, Location, Target
from leakaudit.runtime.tracking.bitsets import RowBitsets

if TYPE_CHECKING:
    from leakaudit.runtime.tracking.axes import IndexArray, TrackedAxis

MetricArrays = Mapping[int, Any]
"""Maps operand indexes of a metric call to per-row arrays, such as outcomes and predictions."""
ScoreOccurrence = tuple[Location, int]
"""The location of a scoring operation and the number of its earlier executions."""


class NotMeasuredError(Exception):
    """Raised when no valid corrected score exists. The message is a clause stating the reason."""


class AnalysisCommand(NamedTuple):
    script: str
    arguments: tuple[str, ...]
    is_module: bool
    target: Target | None


@dataclass(frozen=True)
class FoldRows:
    training: RowBitsets
    held_out: RowBitsets
    outcome_rows: RowBitsets = field(default_factory=dict)
    """The training rows of the outcome, whose source may differ from that of the features."""
    related_rows: RowBitsets = field(default_factory=dict)
    """The training rows that share a group with a held-out row."""
    training_order: TrackedAxis | None = None
    """The training rows in the order in which the model received them."""


@dataclass(frozen=True)
class ScoredFold:
    """One fold of a score, given by `candidate_scores` or by `positions` in `arrays`."""

    fold: FoldRows
    candidate_scores: Any = None
    """The score of each candidate of a search, or a single score otherwise."""
    arrays: MetricArrays | None = None
    positions: IndexArray | None = None


class SplitGrouping(NamedTuple):
    split: Location
    key: GroupKey | None
    """The key that assigns rows to groups, or None to group identical rows."""


@dataclass(frozen=True)
class Intervention:
    """The changes that a rerun applies to the analysis."""

    restricted_calls: frozenset[Location] = frozenset()
    """The calls that receive only the training rows of one fold."""
    single_fold_calls: frozenset[Location] = frozenset()
    """The `restricted_calls` that originally always receive the training rows of the same fold."""
    resampling_calls: frozenset[Location] = frozenset()
    """The calls whose copied rows must not be separated from their originals by the split."""
    regrouped_splits: frozenset[SplitGrouping] = frozenset()
    """The library splits that are replaced by group-aware splits."""
    purged_splits: frozenset[SplitGrouping] = frozenset()
    """The manual splits whose training rows exclude the groups of the held-out rows."""
    removed_columns: frozenset[str] = frozenset()
    """The predictors that are removed from model inputs."""

    def __or__(self, other: Intervention) -> Intervention:
        return Intervention(
            **{name: value | getattr(other, name) for name, value in vars(self).items()}
        )

    def includes_intervention(self, other: Intervention) -> bool:
        """Return whether this intervention applies every change that `other` applies."""
        return self | other == self

    @property
    def fold_independent_subset(self) -> Intervention:
        """The changes that a single rerun can apply to all folds."""
        return Intervention(
            resampling_calls=self.resampling_calls,
            regrouped_splits=self.regrouped_splits,
            removed_columns=self.removed_columns,
        )


@dataclass(frozen=True)
class RerunJob:
    """The specification of one rerun, which ends at the last of its `occurrences`."""

    occurrences: tuple[ScoreOccurrence, ...]
    intervention: Intervention = Intervention()
    fold: FoldRows | None = None
    uncorrected_steps: frozenset[Location] = frozenset()
    """The steps of other leaks, which may still receive held-out rows."""
    groupings: frozenset[SplitGrouping] = frozenset()
    """The groupings for which this rerun computes the related rows that later reruns need."""
    outcome_columns: frozenset[str] = frozenset()
    """The names of the outcome columns."""


def format_location(location: Location) -> str:
    """Return the cell and line of `location` as text, without its path."""
    return (
        f"cell {location.cell}, line {location.line}" if location.cell else f"line {location.line}"
    )
