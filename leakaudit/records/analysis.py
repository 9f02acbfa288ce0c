"""Record types for one analysis. They describe operations and do not classify leaks."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from leakaudit.records.measurements import DataCheckResult
from leakaudit.records.rows import Rows

Role = Literal[
    "scale", "impute", "filter", "encode", "reduce", "resample", "subsample", "model", "unseen"
]
"""The kind of learned step.

`subsample` drops rows. `unseen` is opaque code, which may learn anything.
"""

Effect = Literal["scale", "impute", "filter", "encode", "reduce", "resample"]
"""The effect of a step's result on the data that it is applied to."""

Purpose = Literal["reported", "computed", "tuning", "tuning-reported", "predicted"]
"""The use of an evaluation's result.

`reported` is printed, plotted or saved; `computed` has no detected output. `tuning` is the inner
score of a search, and `tuning-reported` is an inner score that the code reads. `predicted` means
that no comparison with outcomes was detected.
"""


CandidateKind = Literal["models", "settings", "stopping points", "thresholds", "folds", "splits"]


OutcomeRelation = Literal["", "itself", "derived", "source", "sources"]
"""The relation of a column to the outcome.

The column is the outcome (`itself`), is computed from it (`derived`), is its only input (`source`),
or is one of its inputs, all of which are predictors (`sources`).
"""

GroupingKind = Literal["ignored", "repeated", "within", "folds", "pooled", "numbered", "summarised"]
"""The evidence that rows are grouped.

`ignored`: groups are passed to a splitter that ignores them. `repeated`: an identifier is built by
repetition. `within`: values are computed per identifier. `folds`: grouped folds are created.
`pooled`: a loop over persons accumulates rows. `numbered`: a column indexes each person's visits.
`summarised`: groups are only aggregated.
"""

UNTRACED_LOOP = "untraced iterations"
"""The name of the step that stands for the iterations of a loop that ran without probes."""


class Location(NamedTuple):
    """A source range. All numbers are 1-based, and `end_column` is exclusive."""

    path: str
    cell: int | None
    line: int
    column: int
    end_line: int
    end_column: int


@dataclass(frozen=True)
class StepApplication:
    """An application of a step's result to data."""

    step: int
    effect: Effect
    location: Location | None = None
    rows: Rows | None = None
    """The rows that the result was applied to, if known."""
    per_fold: bool = False
    """Whether the result was stored per fold, so it may belong to the fold that uses it."""


class Predictor(NamedTuple):
    """An input column of a model."""

    name: str
    location: Location | None = None
    """The location where the column was computed, or else where it was selected."""
    outcome_relation: OutcomeRelation = ""
    is_certain: bool = True
    """False if a condition may exclude the column from the model."""
    source_columns: tuple[str, ...] = ()
    """The columns that the code computes this column from."""


class Lag(NamedTuple):
    """An operation that assigns each row values from its neighbouring rows."""

    name: str
    location: Location
    direction: Literal["back", "ahead"]
    implies_time_series: bool
    """True for shifts and windows; False for fills, which apply to any table."""
    is_in_features: bool
    is_in_outcome: bool
    fills_leading_values: bool = False
    """Whether it fills only the leading missing values left by an earlier fill or lag."""
    is_inferred_from_name: bool = False
    """Whether the only evidence for the lag is a column name."""


@dataclass(frozen=True)
class Step:
    """An operation that learns parameters from `rows`."""

    role: Role
    name: str
    location: Location
    rows: Rows
    uses_outcome: bool = False
    applications: tuple[StepApplication, ...] = ()
    """The applications of the steps upstream of its inputs."""
    assumption: str | None = None
    """A clause that states an assumption, such as "`f` learns from the rows it is given"."""
    caveat: str | None = None
    """A sentence that explains why the step needs review by the analyst."""
    preserves_row_ids: bool = False
    """Whether its copies retain their row IDs, so that overlap can be computed exactly."""
    predictors: tuple[Predictor, ...] = ()
    """For a model, the columns that are known to be inputs."""
    has_other_predictors: bool = True
    outcome_rows: Rows = field(default_factory=Rows)
    """The rows of a model's outcome, whose table may differ from that of its features."""
    shuffle: Split | None = None
    """The shuffle that turned the model's positional training slice into a random split."""
    lags: tuple[Lag, ...] = ()
    label_clustering: tuple[str, Location] | None = None
    """The name and location of a clustering of the model's features that produced its outcome."""
    executing_cell: int | None = None
    """The executing notebook cell; `location` may be in a function that the cell calls."""


@dataclass(frozen=True)
class Split:
    """A division of rows. `Partition.split` is its key in `AnalysisRecords.splits`."""

    name: str
    location: Location
    held_out: Hashable | None = None
    """The side that the splitter designates as held out."""
    shuffled: bool = False
    grouped: bool = False
    ordered: bool = False
    by_row: bool = False
    """Whether it is known to assign rows independently of their person and time."""
    repeats: bool = False
    """Whether its held-out rows vary, because it has folds or is redrawn in a loop."""


class RowGrouping(NamedTuple):
    """A location where the code treats `rows` as grouped."""

    name: str
    location: Location
    rows: Rows
    kind: GroupingKind
    model: int | None = None
    """The only model step that it applies to, if any; `rows` are then those at accumulation."""


@dataclass(frozen=True)
class Selection:
    """A selection based on scores, each of which lists it in `downstream_selections`."""

    name: str
    location: Location
    candidate_kind: CandidateKind
    order: int
    """The number of evaluations that precede it."""
    is_reported: bool = False
    """Whether its result is printed, plotted or saved."""
    retains_candidate: bool = False
    """Whether it determines which candidate is retained, rather than only a score."""
    candidate_count: int | None = None
    may_have_test_set: bool = False
    """Whether it is in an uncalled function of a file that also receives a test set."""


@dataclass(frozen=True)
class Evaluation:
    """A comparison of the predictions for `rows` with their true outcomes."""

    location: Location
    rows: Rows
    models: tuple[int, ...]
    """The steps that trained the model; more than one if training was continued."""
    applications: tuple[StepApplication, ...]
    """The applications of the steps upstream of the features of `rows`."""
    metric: str
    purpose: Purpose = "reported"
    value: float | None = None
    named_held_out: bool = False
    """Whether the code binds `rows` to a name that denotes held-out data."""
    is_saved: bool = False
    """Whether the predictions are written to a file, as is usual for unlabelled rows."""
    assumption: str | None = None
    caveat: str | None = None
    order: int = 0
    is_output: bool = False
    """Whether user code prints, plots or saves the score; a library's training log is excluded."""
    is_repeated: bool = False
    """Whether it represents every iteration of a loop that retrains and scores the same rows."""
    downstream_selections: frozenset[int] = frozenset()
    """The selections that depend on this score."""
    upstream_selections: frozenset[int] = frozenset()
    """The selections that its model or its predictions depend on."""
    enclosing_fit: int | None = None
    """The fit step that computed the score, if the code reads it later."""
    occurrences: tuple[tuple[int | None, Location], ...] = ()
    """In a notebook, the executing cell and the location of each score of these predictions."""


class DataCheckRecord(NamedTuple):
    """The data check results for one model's training rows and evaluation rows."""

    result: DataCheckResult
    split: Location
    model: Location
    score: Location
    held_out_count: int
    has_features: bool
    affected_rows: tuple[Rows, ...]
    """The held-out rows that each measurement affects."""


@dataclass(frozen=True)
class LineageGap:
    """A location where lineage was lost. `reason` is a sentence without its final period."""

    location: Location
    reason: str


@dataclass(frozen=True)
class AnalysisRecords:
    """All records of one analysis."""

    steps: Mapping[int, Step] = field(default_factory=dict)
    splits: Mapping[Hashable, Split] = field(default_factory=dict)
    evaluations: tuple[Evaluation, ...] = ()
    gaps: tuple[LineageGap, ...] = ()
    inputs: tuple[str, ...] = ()
    """The source text of each input data path; `…` replaces an unknown substring."""
    files: Mapping[Hashable, str] = field(default_factory=dict)
    """The path of the file of each source, keyed by the first element of the source."""
    read_locations: Mapping[Hashable, Location] = field(default_factory=dict)
    """The location where each file in `files` is read."""
    selections: Mapping[int, Selection] = field(default_factory=dict)
    groupings: tuple[RowGrouping, ...] = ()
    data_checks: tuple[DataCheckRecord, ...] = ()
