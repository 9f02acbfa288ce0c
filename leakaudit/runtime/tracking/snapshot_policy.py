"""Select and snapshot the features, outcomes and groups that are passed to calls."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from leakaudit.data.snapshot import TableSnapshot, create_snapshot
from leakaudit.ir.nodes import SourceSpan
from leakaudit.runtime.tracking.abstraction import get_tag_lineage, infer_column_names, resolve_tag
from leakaudit.runtime.tracking.metadata_columns import record_caller_metadata
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter
from leakaudit.runtime.tracking.side_table import ValueTag
from leakaudit.runtime.tracking.snapshots import (
    MAX_SNAPSHOT_BYTES,
    MAX_SNAPSHOT_TABLES,
    ChunkedValues,
    OutcomeSnapshot,
)
from leakaudit.runtime.tracking.table_types import (
    get_table_kind,
    get_table_shape,
    take_strided_sample,
)

_MAX_SIGNATURE_COLUMNS = 32


def _compute_feature_signature(state: ShadowInterpreter, table: Any, tag: ValueTag) -> Hashable:
    """Return a key that the training and held-out subsets of one feature `table` share."""
    lineage, pending_operations = (
        get_tag_lineage(tag).flatten_columns(),
        state.recorder.pending_operations,
    )
    names = getattr(table, "columns", ())
    steps = frozenset(
        pending_operations[dependency.step].span
        for dependency in lineage.dependencies
        if dependency.effect not in (None, "resample")
        if not (
            pending_operations[dependency.step].marker
            or state.recorder.is_same_axis_filter(dependency)
        )
    )
    positional_fields = frozenset(
        f for f in lineage.fields if isinstance(f, tuple) and f[0] == "at"
    )
    return (
        (get_table_shape(table) or ())[1:],
        tuple(take_strided_sample(names, _MAX_SIGNATURE_COLUMNS)),
        steps,
        positional_fields,
    )


def snapshot_model_inputs(
    state: ShadowInterpreter, method: str, arguments: Sequence[Any], span: SourceSpan
) -> None:
    """Snapshot the features and outcome in the `arguments` of a top-level model call."""
    table, outcome = (*arguments, None, None)[:2]
    tag = resolve_tag(state, table) if state.is_main_process and get_table_kind(table) else None
    if tag is None or not tag.axes or (rows := tag.axes[0]).untracked_at:
        return
    values, is_fit = state.snapshots, "fit" in method
    if is_fit and get_table_shape(outcome) is None:
        return
    signature = _compute_feature_signature(state, table, tag)
    is_later_fold = any(
        isinstance(p.fold, int) and p.fold for p in get_tag_lineage(tag).rows.get_partitions()
    )
    if is_fit and not is_later_fold:
        fitted = values.fit_signatures.setdefault(span, [])
        if not fitted or fitted[-1][1] != signature:
            fitted.append((len(state.recorder.evaluations), signature))
        if len(values.features) < MAX_SNAPSHOT_TABLES:
            values.features.setdefault(signature, ChunkedValues())
    if (chunks := values.features.get(signature)) and values.total_bytes < MAX_SNAPSHOT_BYTES:
        snapshot = chunks.add_chunk(
            rows, lambda: _add_column_names(state, create_snapshot(table), tag)
        )
        values.total_bytes += snapshot.nbytes if snapshot else 0
    _snapshot_outcome(state, tag, outcome, span)
    if not state.is_instrumented:
        record_caller_metadata(state, table, outcome, rows)


def _add_column_names(
    state: ShadowInterpreter, snapshot: TableSnapshot | None, tag: ValueTag
) -> TableSnapshot | None:
    if snapshot is None or snapshot.names:
        return snapshot
    names = infer_column_names(state, get_tag_lineage(tag), snapshot.column_count)
    is_named = names and all(isinstance(name, str) for name in names)
    return replace(snapshot, names=tuple(names)) if is_named else snapshot


def snapshot_compared_outcomes(
    state: ShadowInterpreter, operands: Sequence[Any], span: SourceSpan
) -> None:
    """Snapshot the outcomes in `operands` that are compared with predictions."""
    tags = [state.side_table.get_tag_or_base_tag(each) for each in operands[:2]]
    prediction_tags = [tag for tag in tags if tag and tag.axes and get_tag_lineage(tag).predictions]
    if len(prediction_tags) == 1 and len(tags) == 2 and state.is_main_process:
        _snapshot_outcome(
            state, prediction_tags[0], operands[1 - tags.index(prediction_tags[0])], span
        )


def _snapshot_outcome(
    state: ShadowInterpreter, aligned_tag: ValueTag, outcome: Any, span: SourceSpan
) -> None:
    rows, outcome_tag = aligned_tag.axes[0], state.side_table.get_tag(outcome)
    if (get_table_shape(outcome) or (None,))[0] == rows.size and get_table_kind(
        outcome
    ) != "sparse":
        source = (
            outcome_tag.axes[0]
            if outcome_tag and outcome_tag.axes and outcome_tag.axes[0].size == rows.size
            else None
        )
        chunks = state.snapshots.outcomes.setdefault(span, ChunkedValues())
        chunks.add_chunk(rows, lambda: OutcomeSnapshot(_copy_to_array(outcome), source))


def snapshot_groups(state: ShadowInterpreter, table: Any, groups: Any, span: SourceSpan) -> None:
    tag = resolve_tag(state, table) if state.is_main_process and get_table_kind(table) else None
    if tag and tag.axes and get_table_shape(groups) == (tag.axes[0].size,):
        state.snapshots.groups.setdefault(span, ChunkedValues()).add_chunk(
            tag.axes[0], lambda: _copy_to_array(groups)
        )


def _copy_to_array(values: Any) -> Any:
    if get_table_kind(values) == "list":
        return np.array(values, dtype=object if isinstance(values[0], str) else None)
    return np.array(values.to_numpy() if hasattr(values, "to_numpy") else values)
