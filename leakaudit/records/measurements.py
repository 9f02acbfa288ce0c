"""Results of the checks on data values. Only `Crosstab` contains any of those values."""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from leakaudit.records.target import Unit

MeasurementKind = Literal[
    "duplicates",
    "shared-identifier",
    "shared-stem",
    "respelled-identifier",
    "missing-identifier",
    "close-rows",
    "later-training",
    "outcome-copy",
    "identifier-feature",
    "decisive-feature",
    "shift",
    "confounding",
]


class Crosstab(NamedTuple):
    """Row counts for each batch, by outcome and by side of the split."""

    batches: tuple[str, ...]
    outcomes: tuple[str, ...]
    sides: tuple[str, ...]
    counts: tuple[tuple[tuple[int, ...], ...], ...]
    """The row counts, indexed by batch, then side, then outcome."""


class GroupKey(NamedTuple):
    """A specification for computing the group of a row from its identifier."""

    column: str
    """The name of the identifier column, or an empty string for the row labels."""
    prefix_pattern: re.Pattern[str] | None = None
    """The pattern that matches the identifier prefix shared by related rows."""
    is_normalized: bool = False


@dataclass(frozen=True)
class Measurement:
    """A result of a data check that is not explained by chance."""

    kind: MeasurementKind
    subject: str
    """The column or block names, each in backticks; empty if it applies to whole rows."""
    detail: str
    """A clause that states the counts or statistics."""
    affected_bitset: int = 0
    """The affected held-out rows: bit `i` is set for row `i` of the study."""
    unit: Unit | None = None
    """The unit that the related rows share, if a column name identifies it."""
    is_declared: bool = False
    """Whether the analyst declared this column or passed it to a splitter."""
    assumption: str | None = None
    """A clause that states an assumption, such as "`donor` identifies a person"."""
    caveat: str | None = None
    """A sentence that explains why the measurement needs review by the analyst."""
    table: Crosstab | None = None
    group_key: GroupKey | None = None


class DisjointIdentifier(NamedTuple):
    """An identifier column with no value on both sides of any fold."""

    name: str
    unit: Unit | None
    is_declared: bool


class CheckLimitation(NamedTuple):
    """A limitation of a data check. `text` is a sentence without its final period."""

    step: int
    text: str
    is_gap: bool
    """True if the check could not run; False if it ran on a sample."""


class Association(NamedTuple):
    """The association of a block or feature with the outcome, on each side of the first fold."""

    name: str
    measure: Literal["AUC", "rank correlation"]
    training: float
    held_out: float


@dataclass(frozen=True)
class DataCheckResult:
    """The results of all data checks for one study."""

    measurements: tuple[Measurement, ...] = ()
    disjoint_identifiers: tuple[DisjointIdentifier, ...] = ()
    is_time_ordered: bool = False
    """Whether the declared time column was found, and no training row is later than a held-out row
    that it must precede.
    """
    limitations: tuple[CheckLimitation, ...] = ()
    associations: tuple[Association, ...] = ()
    covers_all_folds: bool = True
    """False if only the first folds were checked."""
