"""Define the abstract interpreter that runs with the analysis and tracks concrete rows."""

import os
from collections.abc import Hashable, Sequence
from itertools import count
from typing import Any

import numpy as np

from leakaudit.catalogue.entries import Catalogue, CatalogueEntry
from leakaudit.domain import (
    NONE,
    AbstractValue,
    ColumnSchema,
    DataValue,
    Dependencies,
    Dependency,
    KeywordArguments,
    LibraryReference,
    Lineage,
    Scope,
    get_lineage,
    get_string,
    is_group_source,
    sort_dependencies,
)
from leakaudit.engine.call_trace import TracedCall
from leakaudit.interpreter.statements import StatementInterpreter
from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import Rows, Target
from leakaudit.runtime.tracking.axes import (
    RowSource,
    TrackedAxis,
    build_symbolic_rows,
    get_upstream_axes,
    resolve_concrete_rows,
)
from leakaudit.runtime.tracking.cutoffs import UntracedRegions
from leakaudit.runtime.tracking.metadata_columns import record_metadata_columns
from leakaudit.runtime.tracking.side_table import SideTable, ValueTag
from leakaudit.runtime.tracking.snapshots import SnapshotStore
from leakaudit.runtime.tracking.table_types import get_axis_labels, get_table_kind, get_table_shape
from leakaudit.runtime.tracking.thread_state import thread_state

CALLBACK = LibraryReference(".callback")
"""The abstract value of a callback, which has already run when the outer call is traced."""
_STEPS_PER_ID_BLOCK = 1 << 24


class ShadowInterpreter(StatementInterpreter):
    def __init__(
        self, catalogue: Catalogue, target: Target, *, is_instrumented: bool, id_block: int = 0
    ) -> None:
        """Initialize the interpreter with step numbers from `id_block`.

        Each worker task has a distinct `id_block`, so records merge without renumbering.
        """
        super().__init__(catalogue)
        self.recorder.first_step = id_block * _STEPS_PER_ID_BLOCK
        self.is_instrumented = is_instrumented
        self.target = target
        self.is_main_process = not id_block
        self.side_table = SideTable()
        self.snapshots = SnapshotStore()
        self.untraced_regions = UntracedRegions()
        self.source_sizes: dict[Hashable, int] = {}
        """The row count of each source of samples."""
        self.call_log: list[TracedCall] = []
        self.row_labels: dict[Hashable, Any] = {}
        """The labels that identify the rows of each source."""
        self._unlabelled_masks: dict[Hashable, Any] = {}
        """The mask of unlabelled rows for each partially labelled source."""
        self.declared_ids: Any = None
        self.has_used_declared_ids = False
        self.files: dict[str, ValueTag] = {}
        self.saved_model_tags: dict[str, Any] = {}
        """The packed tags of saved estimators, by file path."""
        self.callback_lineage: Lineage | None = None
        """The merged lineage of the callback results of the call that is being traced."""
        self.novel_event_count = 0
        """The number of estimator calls and distinct row selections traced so far."""
        self.estimator_entries: dict[type, CatalogueEntry] = {}
        self.estimator_call_count = 0
        """The number of estimator calls traced so far."""
        self.parameter_element_count = 0
        self.selected_settings: list[tuple[object, frozenset[int]]] = []
        """The latest hyperparameter values selected by score, each with its selection steps."""
        self.last_fold: tuple[Any, ...] = ()
        self.last_metric_key: object = None
        self.file_axes: dict[Hashable, TrackedAxis] = {}
        """The row axis of each file that was read."""
        self._opaque_sources: set[Hashable] = set()
        """The sources that represent tables of unknown origin."""
        self._concrete_rows_cache = Rows(), Rows()
        self._seen_selections: set[Hashable] = set()
        self._id_block, self._key_counter = id_block, count()

    def intern_key(self, *components: Hashable) -> str:
        return f"r{hash(components)}"  # a run creates too many values to intern their keys

    def create_unique_key(self) -> str:
        return f"r{self._id_block}.{next(self._key_counter)}"

    def apply_path_condition(self, rows: Rows) -> Rows:
        """Return `rows` as concrete positions, since a traced run has no open branches."""
        if rows is not self._concrete_rows_cache[0]:  # each fit resolves the same rows repeatedly
            self._concrete_rows_cache = rows, resolve_concrete_rows(rows)
        return self._concrete_rows_cache[1]

    def count_estimator_call(self) -> None:
        self.novel_event_count += 1
        self.estimator_call_count += 1

    def record_row_selection(self, span: SourceSpan, axis: TrackedAxis) -> None:
        if (key := (span, axis.digest)) not in self._seen_selections:
            self._seen_selections.add(key)
            self.novel_event_count += 1

    def create_source_axis(self, size: int, template: Rows | None = None) -> TrackedAxis:
        """Return an axis of `size` rows from a new source, retaining the group key of
        `template`.
        """
        prefix = template.blocks[0].source[:1] if template and template.blocks else ()
        is_groups = bool(prefix) and is_group_source(prefix[0])
        return TrackedAxis(
            (RowSource((*(prefix if is_groups else ()), self.create_unique_key()), size),)
        )

    def register_opaque_table(self, table: Any) -> ValueTag:
        """Tag `table`, whose origin is unknown, with a new source for each axis."""
        shape = get_table_shape(table) or ()
        axes = tuple(map(self.create_source_axis, shape))
        self._opaque_sources.update(axis.sources[0].key for axis in axes)
        if axes and isinstance(self.declared_ids, str):
            if self.declared_ids in getattr(table, "columns", ()):
                self.row_labels[axes[0].sources[0].key] = table[self.declared_ids].to_numpy()
                self.has_used_declared_ids = True
        elif axes and self.declared_ids is not None and len(self.declared_ids) == shape[0]:
            self.row_labels[axes[0].sources[0].key] = self.declared_ids
            self.has_used_declared_ids = True
        return self.attach_tag(table, self.make_unknown_value().state._replace(axes=()), axes)

    def attach_tag(
        self,
        value: Any,
        value_lineage: Lineage,
        axes: Sequence[TrackedAxis],
        selected_row: TrackedAxis | None = None,
    ) -> ValueTag:
        """Tag `value` with its abstract lineage and concrete `axes`, and return the tag."""
        tag = self.build_tag(value, value_lineage, axes, selected_row)
        self.side_table.set_tag(value, tag)
        return tag

    def build_tag(
        self,
        value: Any,
        value_lineage: Lineage,
        axes: Sequence[TrackedAxis],
        selected_row: TrackedAxis | None,
    ) -> ValueTag:
        by_source = {b.source: rows for rows in reversed(value_lineage.axes) for b in rows.blocks}
        rows = tuple(
            [build_symbolic_rows(axis, by_source.get(axis.sources[0].key)) for axis in axes]
        )
        is_frame = get_table_kind(value) in ("pandas", "polars")
        if value_lineage.columns and is_frame and len(axes) == 2 and not value_lineage.is_summary:
            value_lineage = value_lineage.retain_columns(
                [name for name in value_lineage.columns if name in value.columns]
            )
        schema = value_lineage.schema
        if is_frame and len(axes) == 2 and not value_lineage.is_summary:
            schema = _build_column_schema(value, value_lineage)
            if self.is_main_process:
                record_metadata_columns(self, value, value_lineage, axes[0])
        if len(axes) > 1:
            self.source_sizes.update(axes[0].sources)
        tag_lineage = value_lineage._replace(
            schema=schema,
            axes=rows,
            element_rows=build_symbolic_rows(selected_row, value_lineage.element_rows)
            if selected_row
            else None,
            kind="frame" if is_frame else "array" if axes else "scalar",
        )
        tag = ValueTag(DataValue(tag_lineage), tuple(axes), selected_row, get_axis_labels(value))
        for axis, labels in zip(axes, tag.labels, strict=False):
            self._record_row_labels(axis, labels)
        return tag

    def _record_row_labels(self, axis: TrackedAxis, labels: Any) -> None:
        """Name the rows of `axis` by `labels`, unless they are named or `labels` is a
        `RangeIndex`.
        """
        source = axis.sources[0]
        if source.key in self.row_labels and source.key not in self._unlabelled_masks:
            return
        if axis.untracked_at or axis.sources[1:] or type(labels).__name__ == "RangeIndex":
            return
        if not axis.is_selection and source.key not in self.row_labels:
            self.row_labels[source.key] = labels
        elif labels.name is not None and labels.is_unique:  # as after `set_index("sample")`
            unlabelled = self._unlabelled_masks.setdefault(
                source.key, np.ones(source.size, dtype=bool)
            )
            if (new := unlabelled[axis.ids] & (axis.ids >= 0)).any():
                names = self.row_labels.setdefault(
                    source.key, np.arange(source.size).astype(object)
                )
                names[axis.ids[new]], unlabelled[axis.ids[new]] = labels[new], False

    def log_call(self, call: TracedCall) -> None:
        (self.call_log if thread_state.task_calls is None else thread_state.task_calls).append(call)

    def find_untracked_span(self, rows: Rows) -> SourceSpan | None:
        return next(
            (axis.untracked_at for axis in get_upstream_axes(rows) if axis.untracked_at), None
        )

    def call_value(
        self,
        callee: AbstractValue,
        args: Sequence[AbstractValue],
        keywords: KeywordArguments,
        span: SourceSpan,
    ) -> AbstractValue:
        if callee != CALLBACK:
            return super().call_value(callee, args, keywords, span)
        chunk, returned = get_lineage(self, args[0] if args else NONE), self.callback_lineage
        if returned is None:
            return DataValue(chunk.clear_value_tags())
        dependencies = self._rebind_callback_dependencies(
            chunk, returned.flatten_columns().dependencies
        )
        if returned.is_summary and not returned.axes:
            return DataValue(
                chunk._replace(
                    axes=(), dependencies=dependencies, is_summary=True, fields=returned.fields
                )
            )
        return DataValue(chunk.add_dependencies(dependencies).clear_value_tags())

    def _rebind_callback_dependencies(
        self, chunk: Lineage, dependencies: Dependencies
    ) -> Dependencies:
        """Return `dependencies` with statistics of opaque sources attributed to the rows of
        `chunk`.

        A library passes a callback untagged chunks of a table, so their sources are otherwise
        unknown.
        """
        rebound: dict[Hashable, Dependency] = {}
        for dependency in sort_dependencies(dependencies):
            pending = self.recorder.pending_operations[dependency.step]
            is_chunk = all(
                id_block.source in self._opaque_sources for id_block in pending.rows.blocks
            )
            if pending.role is None and is_chunk and not pending.rows.shares_source(chunk.rows):
                if (key := (pending.span, dependency.effect)) not in rebound:
                    step = self.recorder.record_step_variant(
                        dependency.step,
                        rows=self.apply_path_condition(chunk.rows),
                        inputs=chunk.fields,
                    )
                    rebound[key] = dependency._replace(
                        step=step, rows=dependency.rows and chunk.rows
                    )
            else:
                rebound[dependency] = dependency
        return frozenset(rebound.values())

    def read_file(self, path: AbstractValue) -> AbstractValue | None:
        tag = self.files.get(os.path.abspath(get_string(path) or ""))
        return tag.value if tag else None

    def write_file(
        self, path: AbstractValue, content: AbstractValue, *, append: bool = False
    ) -> None:
        if (text := get_string(path)) and not append:
            axes = [
                axis for rows in get_lineage(self, content).axes for axis in get_upstream_axes(rows)
            ]
            self.files[os.path.abspath(text)] = ValueTag(content, tuple(axes))

    def get_module_attribute(self, module: Scope, name: str) -> AbstractValue:
        return LibraryReference(f".{name}")


def _build_column_schema(frame: Any, value_lineage: Lineage) -> ColumnSchema:
    before = value_lineage.schema or ColumnSchema()
    return ColumnSchema(
        frame.columns,
        assigned_columns={**before.assigned_columns, **value_lineage.columns},
        span=before.span,
    )
