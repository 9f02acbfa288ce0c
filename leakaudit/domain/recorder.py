"""Events recorded during interpretation, which `finalization.py` converts to `AnalysisRecords`."""

from collections.abc import Container, Hashable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from leakaudit.domain.lineage import (
    ColumnSchema,
    Dependencies,
    Dependency,
    Fields,
    Prediction,
    is_filter_on_axis,
)
from leakaudit.heuristics.column_names import is_grouping_identifier
from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import (
    CandidateKind,
    Partition,
    PartitionKind,
    Purpose,
    Role,
    RowGrouping,
    Rows,
    Split,
)

EvaluationOrigin = Literal["metric", "search", "prediction"]
SweepKind = Literal["thresholds", "stopping points", "settings"]
SelectionMode = Literal["value", "pick", "kept"]
"""The result of a selection: the best score (`value`), its index (`pick`) or its candidate
(`kept`).
"""


class ColumnCondition(NamedTuple):
    """The key of a split that is defined by a predicate on the columns in `fields`."""

    test: str
    fields: Fields
    bound: Hashable = None


def get_grouping_caveat(groups: Fields, keys: Container[str] = ()) -> str | None:
    """Return a caveat if `groups` contains an identifier column, or else None.

    The columns in `keys` are identifiers regardless of their names.
    """
    if any(isinstance(n, str) and (n in keys or is_grouping_identifier(n)) for n in groups):
        return "It is computed within each identifier, whose rows may all lie on one side."
    return None


class WindowExtent(NamedTuple):
    """The extent of a window operation along the row axis."""

    lookahead: float
    """The number of later rows that it reads; zero or negative if it reads only earlier rows."""
    implies_time_series: bool = True
    fills_leading_values: bool = False


@dataclass(eq=False)
class LoopIteration:
    """One iteration of a loop, which may process one person or one recording."""

    serial: int
    person_variable: str | None
    """The name of the variable that denotes the person."""
    reads_file: bool = False
    """Whether the iteration reads a file."""
    extracts_segments: bool = False
    """Whether the iteration extracts segments, such as with a moving slice in an inner loop."""

    @property
    def unit(self) -> str | None:
        return self.person_variable or (
            "recording" if self.reads_file and self.extracts_segments else None
        )


class TrainingInputs(NamedTuple):
    """A model's training inputs, other than the dependencies of its features."""

    schema: ColumnSchema | None
    outcome_dependencies: Dependencies
    outcome_rows: Rows
    is_aligned: bool
    """Whether the outcome has the same rows as the features, with no lead or lag."""


@dataclass(slots=True)
class PendingOperation:
    """A recorded step whose outcome dependence and role are not yet resolved."""

    name: str
    span: SourceSpan
    rows: Rows
    dependencies: Dependencies
    inputs: Fields
    role: Role | None = None
    mixing: Literal["never", "by-product", "by-design", "groups"] = "never"
    """How the step would use the outcome if `inputs` contained it.

    `by-product`: its values may be products of several columns. `by-design`: it relates its inputs
    to each other. `groups`: it compares groups of rows, which are assumed to be classes.
    """
    target: Fields | None = None
    """The fields of its `y` argument."""
    is_score: bool = False
    is_pairwise: bool = False
    is_filter_only: bool = False
    """Whether it returns indices, which can select features but are not feature values."""
    is_chunk: bool = False
    """Whether it is not a step but the values that one fold wrote to a buffer."""
    preserves_row_ids: bool = False
    is_repeated: bool = False
    """Whether it is inside a loop, so its table may be a single sample."""
    assumption: str | None = None
    caveat: str | None = None
    marker: Literal["comparison", "choice", "shuffle", "pool"] | WindowExtent | None = None
    """If set, it is not a step but a marker that propagates to dependent values."""
    is_clustering: bool = False
    training_inputs: TrainingInputs | None = None
    groups: Fields = frozenset()
    mixed_schema: ColumnSchema | None = None
    """The schema of its input, if each output column depends on all input columns."""

    def add_group_fields(self, groups: Fields) -> PendingOperation:
        """Return a copy that is learned separately for each value of the columns in `groups`."""
        if not groups:
            return self
        caveat = get_grouping_caveat(groups) or self.caveat
        mixing = "by-product" if self.mixing == "never" else self.mixing
        return replace(
            self, inputs=self.inputs | groups, mixing=mixing, caveat=caveat, groups=groups
        )


@dataclass
class PendingEvaluation:
    """A recorded evaluation whose purpose is not yet resolved."""

    prediction: Prediction
    span: SourceSpan
    metric: str
    truth: Fields
    origin: EvaluationOrigin = "metric"
    assumption: str | None = None
    is_output: bool = False
    affects_selection: bool = False
    value: float | None = None
    uncalled_function: str | None = None
    """The name of the enclosing function, if that function is never called."""
    is_logged: bool = False
    """Whether it is assumed to be reported, like a training log or an explicit comparison."""
    sweep_kind: SweepKind | None = None
    """The kind of parameter that is swept, if it represents one score per parameter value."""
    loops: tuple[int, ...] = ()
    """The serial numbers of the active loops that score the same rows in every iteration."""
    is_retrained: bool = False
    """Whether its model is trained inside the outermost loop in `loops`."""
    upstream_selections: frozenset[int] = frozenset()
    """The selections that were applied to the predictions after inference."""
    enclosing_fit: int | None = None
    """The fit step that computed the score, if the code reads it later."""
    executing_cell: int | None = None

    @property
    def purpose(self) -> Purpose:
        if self.origin == "prediction":
            return "predicted"
        if self.origin == "search":
            return "tuning-reported" if self.is_output or self.is_logged else "tuning"
        if self.is_output or self.is_logged:
            return "reported"
        return "tuning-reported" if self.affects_selection else "computed"


@dataclass
class PendingSelection:
    """A recorded selection whose downstream use is not yet resolved."""

    name: str
    span: SourceSpan
    candidate_kind: CandidateKind
    scores: frozenset[int]
    order: int
    mode: SelectionMode
    is_reported: bool = False
    candidate_count: int | None = None
    enclosing_fit: int | None = None
    """The fit step that made the selection on internal folds, as `RFECV.fit` does."""


@dataclass
class Recorder:
    pending_operations: dict[int, PendingOperation] = field(default_factory=dict)
    first_step: int = 0
    """The first step ID. Recorders that will be merged use disjoint ID ranges."""
    loop_variant_keys: dict[Hashable, int] = field(default_factory=dict)
    """The keys that vary between iterations, each with the serial number of its innermost loop."""
    steps_by_partition: dict[Partition, list[int]] = field(default_factory=dict)
    evaluations: list[PendingEvaluation] = field(default_factory=list)
    evaluations_by_score: dict[int, list[PendingEvaluation]] = field(default_factory=dict)
    """The evaluations that each score step represents."""
    splits: dict[Hashable, Split] = field(default_factory=dict)
    gaps: dict[SourceSpan, str] = field(default_factory=dict)
    source_gaps: dict[Hashable, dict[SourceSpan, str]] = field(default_factory=dict)
    """The gaps of each row source, which count only if a model is trained or scored on it."""
    possible_models: dict[SourceSpan, str] = field(default_factory=dict)
    """The gaps that count only if there is no evaluation, because a model may be in that code."""
    unread_writers: dict[SourceSpan, str] = field(default_factory=dict)
    """The programs that ran without being read, as gaps for the files that are read later."""
    inputs: dict[str, None] = field(default_factory=dict)
    field_sources: dict[Hashable, Fields] = field(default_factory=dict)
    """The fields that each anonymous field was combined or sliced from."""
    named_held_out: set[Rows | frozenset[Partition]] = field(default_factory=set)
    """The row sets and partition sets that are bound to a name such as `test`."""
    synthetic_sources: set[Hashable] = field(default_factory=set)
    """The placeholder sources of lists and buffers whose rows could not be traced."""
    saved_prediction_spans: set[SourceSpan] = field(default_factory=set)
    """The spans of the predictions that are written to a file."""
    uncalled_function: str | None = None
    executing_cell: int | None = None
    """The number of the executing notebook cell."""
    step_cells: dict[int, int | None] = field(default_factory=dict)
    """The `executing_cell` in which each step was recorded."""
    redrawn_splits: dict[Hashable, int] = field(default_factory=dict)
    """The splits that are redrawn in each iteration, with the serial number of the loop."""
    files: dict[Hashable, str] = field(default_factory=dict)
    read_spans: dict[Hashable, SourceSpan] = field(default_factory=dict)
    selections: dict[int, PendingSelection] = field(default_factory=dict)
    reported_selection_fits: set[int] = field(default_factory=set)
    """The fit steps whose selected result the code reads."""
    groupings: dict[tuple[SourceSpan, int | None], RowGrouping] = field(default_factory=dict)
    pool_markers: dict[int, LoopIteration] = field(default_factory=dict)
    """The marker steps of tables that have multiple rows per iteration."""
    shared_pool_markers: set[int] = field(default_factory=set)
    """The subset of `pool_markers` whose tables contain rows from multiple iterations."""
    deduplicated: set[Hashable] = field(default_factory=set)
    """The sources that were reduced to one row per value of some columns."""
    columns_read: dict[frozenset[Hashable], set[str]] = field(default_factory=dict)
    """The columns that were read from a table, and so exist in it, keyed by its sources."""
    positional_column_schemas: dict[Fields, list[ColumnSchema]] = field(default_factory=dict)
    """The schemas of the tables that each positionally indexed column was read from."""
    derived_columns: set[str] = field(default_factory=set)
    """The names of the columns that the code computes from other columns."""
    join_keys: set[str] = field(default_factory=set)
    """The columns on which the rows of two files are joined."""
    uncalled_parameters: dict[Hashable, bool] = field(default_factory=dict)
    """The parameters of uncalled functions, each with whether its name denotes a test set."""
    random_columns: set[str] = field(default_factory=set)
    """The names of the columns that contain random draws."""
    numeric_columns: set[str] = field(default_factory=set)
    """The names of the columns that are inferred to be numeric."""
    options: set[str] = field(default_factory=set)
    """The option values of catalogued calls."""
    column_names: dict[tuple[Hashable, ...], set[str]] = field(default_factory=dict)
    """The columns that are read or assigned, by the source of their frame's rows."""

    @property
    def next_step(self) -> int:
        return self.first_step + len(self.pending_operations)

    def record_step(self, pending: PendingOperation) -> int:
        step = self.next_step
        for partition in pending.rows.get_partitions():
            self.steps_by_partition.setdefault(partition, []).append(step)
        self.pending_operations[step] = pending
        self.step_cells[step] = self.executing_cell
        return step

    def merge_recorder(self, other: Recorder) -> None:
        """Merge the records of `other`, which were created in another process."""
        self.pending_operations.update(other.pending_operations)
        for decision in other.selections.values():
            decision.order += len(self.evaluations)
        self.step_cells.update(dict.fromkeys(other.step_cells, self.executing_cell))
        for evaluation in other.evaluations:
            evaluation.executing_cell = self.executing_cell
        self.evaluations += other.evaluations
        self.evaluations_by_score.update(other.evaluations_by_score)
        self.splits.update(other.splits)
        self.gaps.update(other.gaps)
        self.field_sources.update(other.field_sources)
        self.selections.update(other.selections)
        self.groupings.update(other.groupings)

    def record_step_variant(self, step: int, **changes: object) -> int:
        return self.record_step(replace(self.pending_operations[step], **changes))  # type: ignore[arg-type]

    def record_grouped_step(self, step: int, groups: Fields) -> int:
        return self.record_step(self.pending_operations[step].add_group_fields(groups))

    def group_steps_since(self, first_step: int, groups: Fields) -> None:
        for step in range(first_step, self.next_step):
            self.pending_operations[step] = self.pending_operations[step].add_group_fields(groups)

    def record_evaluation(self, evaluation: PendingEvaluation) -> PendingEvaluation:
        evaluation.uncalled_function, evaluation.executing_cell = (
            self.uncalled_function,
            self.executing_cell,
        )
        self.evaluations.append(evaluation)
        return evaluation

    def record_possible_model(self, span: SourceSpan, reason: str) -> None:
        """Record that the code at `span` may contain a model, unless that code is never called."""
        if self.uncalled_function is None:
            self.possible_models[span] = reason

    def mark_reported(self, dependencies: Dependencies) -> None:
        """Mark the scores and selections in `dependencies` as reported to the user."""
        for evaluation in self._get_upstream_evaluations(dependencies):
            evaluation.is_output = True
        for step in self.get_selections(dependencies):
            self.selections[step].is_reported = True

    def get_selections(self, dependencies: Dependencies) -> frozenset[int]:
        return frozenset(
            dependency.step
            for dependency in (dependencies if self.selections else ())
            if dependency.step in self.selections
        )

    def mark_selection_inputs(self, dependencies: Dependencies) -> None:
        """Mark the scores in `dependencies` as inputs to a selection."""
        for evaluation in self._get_upstream_evaluations(dependencies):
            evaluation.affects_selection = True

    def _get_upstream_evaluations(self, dependencies: Dependencies) -> list[PendingEvaluation]:
        return [
            evaluation
            for dependency in dependencies
            for evaluation in self.evaluations_by_score.get(dependency.step, ())
        ]

    def is_named_held_out(self, rows: Rows) -> bool:
        partitions = [block.get_row_partitions() for block in rows.blocks]
        has_named_partitions = bool(partitions) and all(
            block_partitions and block_partitions in self.named_held_out
            for block_partitions in partitions
        )
        return has_named_partitions or rows.get_canonical_rows() in self.named_held_out

    def is_same_axis_filter(self, dependency: Dependency) -> bool:
        """Return whether `dependency` filters the axis that it learned from, like
        outlier removal.
        """
        return is_filter_on_axis(dependency, self.pending_operations[dependency.step].rows)

    def expand_fields(self, fields: Fields) -> Fields:
        result, worklist = set(fields), list(fields)
        while worklist:
            added = self.field_sources.get(worklist.pop(), frozenset()) - result
            result |= added
            worklist += added
        return frozenset(result)

    def mixes_outcome(self, pending: PendingOperation, outcome: Fields) -> bool:
        """Return whether `pending` computes its values from both `outcome` and other fields."""
        if pending.mixing == "by-product":
            return bool(pending.inputs & outcome and pending.inputs - outcome)
        return pending.mixing != "never" and bool(self.expand_fields(pending.inputs) & outcome)

    def get_class_partitions(self, rows: Rows, outcome: Fields) -> frozenset[Partition]:
        """Return the partitions of `rows` that are defined by a condition on `outcome`."""
        return frozenset(
            partition
            for partition in rows.get_partitions()
            if isinstance(partition.split, ColumnCondition)
            and partition.split.test != "missing"
            and not outcome.isdisjoint(self.expand_fields(partition.split.fields))
        )

    def get_iteration_partitions(self, rows: Rows) -> set[Partition]:
        """Return the partitions of `rows` that select one group, row or window per iteration."""
        result: set[Partition] = set()
        for block in rows.blocks:
            variant = [
                partition
                for partition in block.partitions
                if partition.side in self.loop_variant_keys
            ]
            if not variant:
                continue
            bounds = {(partition.split, partition.negated) for partition in variant}
            result.update(
                partition
                for partition in variant
                if (partition.kind is PartitionKind.RULE and not partition.negated)
                or (
                    partition.kind is PartitionKind.POSITION
                    and (partition.split, not partition.negated) in bounds
                )
            )
        return result
