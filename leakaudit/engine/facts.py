"""The facts and summaries that the engine derives, with the attributes that rules match on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from leakaudit.records import (
    Association,
    Crosstab,
    GroupKey,
    LineageGap,
    Location,
    Purpose,
    Role,
    Rows,
)

FACT_SCHEMAS: Mapping[str, Mapping[str, tuple[str | bool, ...]]] = {
    "step-saw-held-out": {
        "role": ("scale", "impute", "filter", "encode", "reduce", "subsample"),
        "outcome": (True, False),
        "saw": ("both-sides", "held-out-only"),
    },
    "model-saw-held-out": {},
    "copies-cross-split": {},
    "record-on-both-sides": {},
    "related-rows-cross-split": {},
    "predictor": {"is": ("outcome", "unavailable", "identifier", "decisive")},
    "later-rows-train": {},
    "feature-looks-ahead": {},
    "choice-is-scored": {},
    "set-scored-often": {},
    "design": {"shows": ("shift", "confounding", "circular", "perfect", "no-held-out")},
}
"""The attributes of each fact name, with the values that each attribute can take."""


FittedRowsCategory = Literal["both sides", "training", "held out", "other data", "unknown"]


@dataclass(frozen=True)
class Fact:
    """One cause of leakage or one design problem, before it is matched to a rule."""

    name: str
    attributes: Mapping[str, str | bool]
    subject: str
    """The name of the step or column as it appears in the code, such as `StandardScaler` or `mean`.
    """
    location: Location
    label: str
    """A description of the operation at `location`."""
    related: tuple[tuple[str, Location], ...] = ()
    assumption: str | None = None
    """A clause that states an assumption. It limits the level of the finding to `warning`."""
    caveat: str | None = None
    """A sentence that explains why the analyst must review the fact. It sets the level to `note`.
    """
    row_counts: tuple[int, int] | None = None
    """The number of leaked held-out rows, and the total number of held-out rows."""
    detail: str | None = None
    """A clause that describes the result of the data check."""
    table: Crosstab | None = None
    exemption: str | None = None
    """A clause that states why the prediction target permits the fact, which is then not a leak."""
    origin: Location | None = None
    """The location at which the rows are loaded."""
    leaked_rows: Rows | None = None
    """The leaked held-out rows, or None if they are not concrete."""
    group_key: GroupKey | None = None
    columns: tuple[str, ...] = ()
    """The predictors that `subject` abbreviates."""


@dataclass(frozen=True)
class LearnedOperation:
    """A learned step upstream of a held-out evaluation, and a summary of its training rows."""

    name: str
    role: Role
    location: Location
    saw_outcome: bool
    saw_held_out: Literal["yes", "no", "unknown"]
    learned_from: FittedRowsCategory = "unknown"
    in_folds: bool = False
    """Whether the step is refitted in each fold."""
    size: int | None = None
    """The number of rows that the step was fitted on, or None if it is unknown."""


@dataclass(frozen=True)
class HeldOutScore:
    """The metric, location and purpose of an evaluation on held-out rows."""

    metric: str
    location: Location
    purpose: Purpose


class RowMapStrip(NamedTuple):
    """The rows of one fit, encoded in `cells` as one character per bin of rows.

    `t` means fitted on, `h` held out, `x` both held out and fitted on, and `.` neither.
    """

    name: str
    line: int
    fold: int
    cells: str


@dataclass(frozen=True)
class RowMap:
    rows: int
    folds: int
    strips: tuple[RowMapStrip, ...]


@dataclass(frozen=True)
class EvaluationSet:
    """A set of rows that are held out together, and the evaluations on it."""

    split: Location | None
    size: int | None
    scores: tuple[HeldOutScore, ...]
    looks: int
    """The number of models or settings that were evaluated on the set."""
    may_be_more: bool
    """Whether `looks` is a lower bound, because a loop or search has an unknown iteration count."""
    is_followed: bool
    """Whether an independent test set is evaluated after this set."""
    earlier_looks: int = 0
    """The number of evaluations of the set in earlier runs, according to the history."""
    optimism: float = 0.0
    """The illustrative bias of reporting the best evaluation, from `compute_optimism`."""
    sources: tuple[str, ...] = ()
    """The files from which the rows are loaded."""
    operations: tuple[LearnedOperation, ...] = ()
    """The learned operations upstream of `scores`."""
    row_map: RowMap | None = None


@dataclass(frozen=True)
class CheckCoverage:
    """The evidence that was available to the group, predictor and temporal checks."""

    are_groups_disjoint: bool = True
    """Whether every estimate has a grouped split, or an identifier verified to be disjoint."""
    are_predictors_known: bool = True
    sampling_remarks: tuple[tuple[int, str], ...] = ()
    """The checklist step and the description of each check that used a sample of the rows."""


@dataclass(frozen=True)
class DerivedResults:
    """The results that a report needs from one `AnalysisRecords` instance."""

    facts: tuple[Fact, ...] = ()
    operations: tuple[LearnedOperation, ...] = ()
    scores: tuple[HeldOutScore, ...] = ()
    model_count: int = 0
    """The number of trained models, whether or not they are evaluated."""
    gaps: Mapping[int, tuple[LineageGap, ...]] = field(default_factory=dict)
    """The analysis gaps, keyed by the checklist step that they leave unverified."""
    inputs: tuple[str, ...] = ()
    evaluation_sets: tuple[EvaluationSet, ...] = ()
    associations: tuple[Association, ...] = ()
    coverage: CheckCoverage = CheckCoverage()
