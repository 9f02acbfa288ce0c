"""Implement `leakaudit.trace`, which traces every estimator inside a `with` block."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import TracebackType
from typing import Any

from leakaudit.output.report import Report
from leakaudit.records import Target
from leakaudit.runtime.hooks import installation
from leakaudit.runtime.session_factory import create_session
from leakaudit.runtime.session_report import build_session_report
from leakaudit.runtime.tracebacks import remove_tracer_frames
from leakaudit.runtime.tracking.call_sites import find_user_frame
from leakaudit.runtime.tracking.cell_history import get_cell_history
from leakaudit.runtime.tracking.session import TraceSession
from leakaudit.runtime.tracking.thread_state import thread_state
from leakaudit.source import Document

ColumnOrName = Sequence[Any] | str | None


def _build_id_array(ids: Sequence[Any]) -> Any:
    import numpy as np

    return np.fromiter(getattr(ids, "tolist", lambda: ids)(), dtype=object, count=len(ids))


class Tracer:
    """The trace session of one `with` block or one wrapped estimator."""

    def __init__(
        self, ids: ColumnOrName = None, groups: ColumnOrName = None, target: Target | None = None
    ) -> None:
        frame = find_user_frame()
        self.cells = get_cell_history()
        self.script = frame.f_code.co_filename if frame and self.cells is None else None
        if self.script is not None:
            self.script = os.path.abspath(self.script) if os.path.isfile(self.script) else None
        self.session = TraceSession.global_session or create_session(
            self.script or ".", is_instrumented=False
        )
        self.session.update_target(target)
        if isinstance(groups, str):
            self.session.update_target(Target(group=groups))
        elif groups is not None:
            self.session.shadow_interpreter.snapshots.declared_groups = _build_id_array(groups)
        if ids is not None:
            self.session.shadow_interpreter.declared_ids = (
                ids if isinstance(ids, str) else _build_id_array(ids)
            )
        if self.cells is not None and self.session is not TraceSession.global_session:
            self.session.cells = self.cells
        self._outer_session: TraceSession | None = None
        self.estimator: Any = None
        """The unwrapped copy of a wrapped estimator, which `Report.measure` refits."""

    def __enter__(self) -> Tracer:
        with contextlib.suppress(ImportError):
            import sklearn.model_selection  # noqa: F401 - so that it is patched before the block imports it
        installation.acquire_patches()
        self._outer_session, thread_state.session = thread_state.session, self.session
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        thread_state.session = self._outer_session
        installation.release_patches()
        remove_tracer_frames(error, set())

    def report(self, *, include_data: bool = False) -> Report:
        """Return the current report, including a scan of the calling script or executed cells."""
        session = TraceSession.global_session or self.session
        source: Document | str | None = session.script or self.script
        replaced = frozenset[int]()
        if session.script is None and self.cells is not None:
            source, replaced = self.cells.build_document(), self.cells.find_replaced_executions()
        report = build_session_report(
            session,
            source,
            include_data=include_data,
            replaced_cells=replaced,
            only_traced_models=self.estimator is not None and not session.is_instrumented,
        )
        return replace(
            report, measure_callback=_MeasureCallback(session, self.estimator, source, replaced)
        )


@dataclass(frozen=True)
class _MeasureCallback:
    session: TraceSession
    estimator: Any
    source: Document | str | None
    replaced_cells: frozenset[int]

    def __call__(self, report: Report) -> Report:
        from leakaudit.measure.in_memory import measure_in_memory  # it imports numpy

        return measure_in_memory(
            report, self.session, self.estimator, self.source, self.replaced_cells
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as None, so that a pickled report excludes user tables and cannot be measured."""
        return type(None), ()


def trace(
    *, ids: ColumnOrName = None, groups: ColumnOrName = None, target: Target | None = None
) -> Tracer:
    """Record which rows each fit receives inside a `with` block.

    `ids` identifies the rows, and `groups` assigns them to groups. Each is a column name or a
    sequence with one entry per row of the full table. `target` is merged into the configured
    target.
    """
    return Tracer(ids, groups, target)
