"""Derives a model's predictor columns, their relation to the outcome, and their lags."""

from collections.abc import Container, Hashable, Iterator

from leakaudit.domain.lineage import ColumnSchema, Dependencies, Fields, get_field_names
from leakaudit.domain.recorder import ColumnCondition, PendingOperation, Recorder, WindowExtent
from leakaudit.heuristics.column_names import is_lag_name
from leakaudit.records import Lag, Location, PartitionKind, Predictor, Split
from leakaudit.records.analysis import OutcomeRelation
from leakaudit.records.ordering import sort_reproducibly


def build_predictors(recorder: Recorder, model: PendingOperation) -> tuple[Predictor, ...]:
    if not (model.training_inputs and (schema := model.training_inputs.schema)):
        return ()
    outcomes = (
        _split_outcome_fields(recorder, model.target) if model.training_inputs.is_aligned else []
    )
    named = {field for outcome in outcomes for field in outcome}
    names = get_schema_column_names(recorder, schema)
    fields_by_name = {
        n: _get_source_fields(schema, n, outcomes)
        for n in names
        if n in named or n in schema.assigned_columns
    }
    all_fields = frozenset().union(*fields_by_name.values())
    selection_location = schema.span and schema.span.get_location()
    predictors = []
    for field_key in sort_reproducibly(outcomes[0]) if outcomes else ():
        tables = recorder.positional_column_schemas.get(frozenset([field_key]), ())
        if isinstance(field_key, tuple) and _contains_column_position(
            schema, tables, field_key[-1]
        ):
            predictors.append(Predictor(f"column {field_key[-1]}", selection_location, "itself"))
    for name in names:
        fields, column = fields_by_name.get(name), schema.assigned_columns.get(name)
        relations = (
            _classify_outcome_relation(recorder, name, fields, item, all_fields)
            for item in outcomes
            if fields
        )
        relation: OutcomeRelation = next((item for item in relations if item), "")
        span = column.span if column and relation == "derived" else None
        sources = tuple(sorted(get_field_names(column.fields))) if column else ()
        predictors.append(
            Predictor(
                name,
                span.get_location() if span else selection_location,
                relation,
                schema.is_certain,
                sources,
            )
        )
    if any(item.outcome_relation in ("itself", "derived") for item in predictors):
        return tuple(
            item._replace(outcome_relation="") if item.outcome_relation == "sources" else item
            for item in predictors
        )
    return tuple(predictors)


def _contains_column_position(
    schema: ColumnSchema, tables: Container[ColumnSchema], position: Hashable
) -> bool:
    """Return whether `schema` contains the column at `position` of one of `tables`."""
    if schema in tables:
        return True
    if not (schema.column_slice and schema.column_slice[0] in tables and isinstance(position, int)):
        return False
    _, lower, upper = schema.column_slice
    if position == -1:
        return upper is None
    if not isinstance(lower := lower or 0, int) or not 0 <= lower <= position:
        return False
    # The length of `:-1` is unknown, but it includes its first column.
    return upper is None or (
        isinstance(upper, int) and (position < upper or (upper < 0 and position == lower))
    )


def has_other_predictors(model: PendingOperation) -> bool:
    schema = model.training_inputs and model.training_inputs.schema
    return not schema or bool(schema.open_sources) or not schema.is_complete


def get_schema_column_names(recorder: Recorder, schema: ColumnSchema) -> list[str]:
    read_names = (
        names for sources, names in recorder.columns_read.items() if sources <= schema.open_sources
    )
    # `get_dummies` derives `status_dead` from `status`, so dropping it drops `status`.
    prefixes = {name.rpartition("_")[0] for name in schema.dropped}
    others = sorted(set().union(*read_names) - prefixes)
    names = dict.fromkeys([*schema.names, *others])
    if schema.dtype_filter:
        names = {
            name: None
            for name in names
            if schema.dtype_filter == "numbers" and name in recorder.numeric_columns
        }
    return [name for name in names if isinstance(name, str) and name not in schema.dropped]


def _split_outcome_fields(recorder: Recorder, target: Fields | None) -> list[Fields]:
    """Return the fields of each outcome in `target`; survival and multi-output models
    have several.
    """
    if not target:
        return []
    first, *others = target
    if not others and isinstance(first, tuple) and first[0] == "several":
        return [frozenset([field]) for field in sort_reproducibly(recorder.field_sources[first])]
    return [target]


def _get_source_fields(schema: ColumnSchema, name: str, outcomes: list[Fields]) -> Fields:
    """Return the source fields of the column `name`, excluding `name` if it was overwritten."""
    fields = column.fields if (column := schema.assigned_columns.get(name)) else frozenset()
    is_still_itself = any(fields <= outcome for outcome in outcomes)
    return fields | {name} if is_still_itself else fields


def _classify_outcome_relation(
    recorder: Recorder, name: str, fields: Fields, outcome: Fields, all_fields: Fields
) -> OutcomeRelation:
    # The fields of a column that was read include its name and all its source fields.
    if outcome <= fields:
        is_simulated = name in outcome and name in recorder.random_columns
        return "" if is_simulated else "itself" if name in outcome else "derived"
    sources = outcome - recorder.derived_columns
    if not all(isinstance(item, str) and item not in recorder.random_columns for item in sources):
        return ""
    if len(sources) == 1:
        return "" if not sources <= fields else "source" if name in sources else "derived"
    if sources and sources <= fields:
        return "derived"
    return "sources" if name in sources and sources <= all_fields else ""


def build_lags(
    recorder: Recorder, model: PendingOperation, outcome: Dependencies
) -> tuple[Lag, ...]:
    in_features, in_outcome = (
        set(_get_window_markers(recorder, model, item)) for item in (model.dependencies, outcome)
    )
    labelled = {recorder.pending_operations[step].span for step in in_outcome}
    lags = tuple(
        Lag(
            pending.name,
            pending.span.get_location(),
            "ahead" if extent.lookahead > 0 else "back",
            extent.implies_time_series,
            step in in_features,
            pending.span in labelled,
            extent.fills_leading_values,
        )
        for step in sorted(in_features | in_outcome)
        if isinstance(extent := (pending := recorder.pending_operations[step]).marker, WindowExtent)
        if model.training_inputs
        or extent.lookahead <= 0  # otherwise its inputs include the outcome
    )
    schema = model.training_inputs and model.training_inputs.schema
    if lags or not (schema and schema.span):
        return lags
    named = (name for name in schema.names if isinstance(name, str) and is_lag_name(name))
    location = schema.span.get_location()
    return tuple(
        Lag(name, location, "back", True, True, False, is_inferred_from_name=True) for name in named
    )[:1]


def _get_window_markers(
    recorder: Recorder, model: PendingOperation, dependencies: Dependencies
) -> Iterator[int]:
    """Yield the window marker steps in `dependencies` that operate along the rows of `model`.

    This excludes windows along another axis, such as smoothing each sample's spectrum.
    """
    for dependency in dependencies:
        pending = recorder.pending_operations[dependency.step]
        is_window = isinstance(pending.marker, WindowExtent) and dependency.effect != "filter"
        if is_window and pending.rows.shares_source(model.rows):
            yield dependency.step


def find_upstream_clustering(
    recorder: Recorder, model: PendingOperation, outcome: Dependencies
) -> tuple[str, Location] | None:
    """Return the name and location of a step that derived `outcome` by clustering `model`'s
    features.
    """
    features = recorder.expand_fields(model.inputs)
    for dependency in sorted(outcome, key=lambda dependency: dependency.step):
        pending = recorder.pending_operations[dependency.step]
        is_labelling = pending.is_clustering and dependency.effect != "filter"
        is_of_rows = is_labelling and pending.rows.shares_source(model.rows)
        if is_of_rows and not features.isdisjoint(recorder.expand_fields(pending.inputs)):
            return pending.name, pending.span.get_location()
    return None


def find_upstream_shuffle(recorder: Recorder, model: PendingOperation) -> Split | None:
    """Return the shuffle of the table from which the rows of `model` were sliced by position."""
    for dependency in sorted(model.dependencies, key=lambda dependency: dependency.step):
        pending = recorder.pending_operations[dependency.step]
        if (
            pending.marker == "shuffle"
            and dependency.effect != "filter"
            and pending.rows.shares_source(model.rows)
        ):
            later = model.rows.get_partitions() - pending.rows.get_partitions()
            if any(
                part.kind is PartitionKind.POSITION and not isinstance(part.split, ColumnCondition)
                for part in later
            ):
                return Split(pending.name, pending.span.get_location(), shuffled=True, by_row=True)
    return None
