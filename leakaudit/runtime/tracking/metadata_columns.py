"""Snapshot the metadata columns that group rows: identifiers, batches and times."""

import re
from collections.abc import Hashable, Iterator
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from leakaudit.heuristics.column_names import is_identifier_name
from leakaudit.records import Target
from leakaudit.runtime.tracking.axes import TrackedAxis
from leakaudit.runtime.tracking.call_sites import find_user_frame
from leakaudit.runtime.tracking.column_sources import record_encoded_columns
from leakaudit.runtime.tracking.snapshots import ChunkedValues
from leakaudit.runtime.tracking.table_types import get_table_kind

if TYPE_CHECKING:
    from leakaudit.domain import Lineage
    from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter

_EDGE_COLUMN_COUNT = 200
"""The number of columns at each end of a wide table that are searched for identifiers."""
_MAX_IDENTIFIER_COLUMNS = 12
_INDEX_COLUMN_NAMES = ("Unnamed: 0", "index")

_is_identifier = cache(is_identifier_name)


def _get_edge_columns(frame: Any) -> list[Any]:
    names = frame.columns
    return (
        list(names)
        if len(names) <= 2 * _EDGE_COLUMN_COUNT
        else [*names[:_EDGE_COLUMN_COUNT], *names[-_EDGE_COLUMN_COUNT:]]
    )


def _get_target_columns(target: Target) -> list[str]:
    return [name for name in (target.group, target.time, target.batch) if name]


def _get_declared_columns(state: ShadowInterpreter, frame: Any) -> list[str]:
    return [name for name in _get_target_columns(state.target) if name in frame.columns]


def _select_metadata_columns(state: ShadowInterpreter, frame: Any) -> list[str]:
    texts = (name for name in _get_edge_columns(frame) if isinstance(name, str))
    identifier_names = [
        name for name in texts if name in _INDEX_COLUMN_NAMES or _is_identifier(name)
    ]
    return list(
        dict.fromkeys(
            [*_get_declared_columns(state, frame), *identifier_names[:_MAX_IDENTIFIER_COLUMNS]]
        )
    )


def _copy_column(frame: Any, name: str, positions: Any = None) -> Any:
    column = frame[name]
    if len(column.shape) != 1:  # duplicate column name
        return None
    values = column.array if get_table_kind(frame) == "pandas" else column.to_numpy()
    return values.copy() if positions is None else values.take(positions)


def _snapshot_column(
    state: ShadowInterpreter, name: str, version: object, rows: TrackedAxis, copy: Any
) -> None:
    state.snapshots.columns.setdefault(name, {}).setdefault(
        version, ChunkedValues(len(state.recorder.evaluations))
    ).add_chunk(rows, copy)


def record_metadata_columns(
    state: ShadowInterpreter, frame: Any, lineage: Lineage, rows: TrackedAxis
) -> None:
    """Snapshot the metadata columns of `frame`.

    A reassigned column, such as cleaned identifiers, is stored as a new version.
    """
    if lineage.is_summary or rows.untracked_at or rows.size < 2:
        return
    requested = _select_metadata_columns(state, frame)
    # If source rows repeat, only an axis in the same order identifies each occurrence.
    order = (
        rows.digest
        if requested and rows.size > rows.sources[0].size == sum(s.size for s in rows.sources)
        else None
    )
    for name in requested:
        column = lineage.columns.get(name)
        _snapshot_column(
            state, name, (column and column.span, order), rows, partial(_copy_column, frame, name)
        )
    levels, declared = (
        getattr(getattr(frame, "index", None), "names", ()),
        _get_target_columns(state.target),
    )
    for name in levels:
        if name in declared or (len(levels) > 1 and isinstance(name, str) and _is_identifier(name)):
            _snapshot_column(state, name, None, rows, partial(frame.index.get_level_values, name))


def record_caller_metadata(
    state: ShadowInterpreter, table: Any, outcome: Any, rows: TrackedAxis
) -> None:
    """Snapshot metadata columns from the caller's data frames that contain the rows of `table`.

    Without probes, the source frame of `table` can only be found among the caller's variables.
    """
    caller = find_user_frame()
    if (
        caller is None
        or rows.untracked_at
        or (key := ("variables", rows.digest)) in state.snapshots.visited_keys
    ):
        return
    state.snapshots.visited_keys.add(key)
    variables = {id(each): each for each in (*caller.f_globals.values(), *caller.f_locals.values())}
    for frame in variables.values():
        is_frame = get_table_kind(frame) == "pandas" and frame.ndim == 2 and len(frame) >= rows.size
        if is_frame and (requested := _select_metadata_columns(state, frame)):
            for positions in _match_row_positions(state, frame, table, outcome, rows):
                for name in requested:
                    _snapshot_column(
                        state, name, None, rows, partial(_copy_column, frame, name, positions)
                    )
                break


def _match_row_positions(
    state: ShadowInterpreter, frame: Any, table: Any, outcome: Any, rows: TrackedAxis
) -> Iterator[Any]:
    """Yield the positions of `rows` in `frame`, if the values of a column confirm the match."""
    pandas_inputs = [each for each in (table, outcome) if get_table_kind(each) == "pandas"]
    if (
        pandas_inputs
        and frame.index.is_unique
        and pandas_inputs[0].index.nlevels == frame.index.nlevels
    ):
        positions = frame.index.get_indexer(pandas_inputs[0].index)
    elif len(rows.sources) == 1 and rows.sources[0].size == len(frame):
        positions = rows.ids
    else:
        return
    if positions.min() < 0:
        return
    reference_columns = [np.asarray(outcome)] if get_table_kind(outcome) else []
    if get_table_kind(table) in ("pandas", "numpy") and table.ndim == 2:
        reference_columns.append(
            np.asarray(table.iloc[:, 0] if get_table_kind(table) == "pandas" else table[:, 0])
        )
    sample = slice(None, None, -(-len(positions) // 64))
    edges = np.unique(
        np.r_[
            : min(_EDGE_COLUMN_COUNT, frame.shape[1]), -min(_EDGE_COLUMN_COUNT, frame.shape[1]) : 0
        ]
        % frame.shape[1]
    )
    cells = frame.iloc[positions[sample]].iloc[:, edges].to_numpy(dtype=object, na_value=None)
    is_confirmed = any(
        each.shape == positions.shape
        and (cells == each[sample, None].astype(object)).all(axis=0).any()
        for each in reference_columns
    )
    if is_confirmed or (
        _get_declared_columns(state, frame)
        and len(frame) == rows.sources[0].size
        and not pandas_inputs
    ):
        yield positions


def get_source_identifiers(state: ShadowInterpreter) -> dict[Hashable, Any]:
    """Return, for each source, the first identifier column recorded for all of its rows."""
    identifiers: dict[Hashable, Any] = {}
    for name, versions in state.snapshots.columns.items():
        for rows, values in (chunk for each in versions.values() for chunk in each.chunks):
            if _is_identifier(name) and len(rows.sources) == 1 and not rows.is_selection:
                identifiers.setdefault(rows.sources[0].key, np.asarray(values))
    return identifiers


def record_dummy_columns(state: ShadowInterpreter, before: Any, after: Any) -> None:
    """Record the sources and masked names of the dummy columns that `after` adds to `before`.

    A name such as `status_dead` contains a cell value, which a report must not include.
    """
    record_encoded_columns(state.snapshots.column_sources, before, after)
    old = {name for name in getattr(before, "columns", ()) if isinstance(name, str)}
    for name in getattr(after, "columns", ()):
        if isinstance(name, str) and name not in old:
            prefixes = (name[: match.end()] for match in re.finditer("_", name))
            state.snapshots.masked_column_names[name] = (
                next((s for s in prefixes if s[:-1] in old), "") + "…"
            )
