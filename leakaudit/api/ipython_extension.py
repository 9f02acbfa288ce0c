"""Implement `%load_ext leakaudit`, which traces later cells and prints each new leak."""

import sys
from contextlib import ExitStack
from typing import Any

from leakaudit.api.tracing import Tracer
from leakaudit.output.text import render_findings
from leakaudit.runtime.activation import enable_instrumentation
from leakaudit.runtime.hooks import installation
from leakaudit.runtime.instrumentation.cell_rewriter import CellRewriter
from leakaudit.runtime.session_factory import create_session
from leakaudit.runtime.tracking.cell_history import NOTEBOOK_PATH, CellHistory, get_cell_history
from leakaudit.runtime.tracking.session import TraceSession
from leakaudit.runtime.tracking.thread_state import thread_state


class NotebookExtension:
    def __init__(self, shell: Any, cells: CellHistory) -> None:
        self.shell, self.cells = shell, cells
        self.session = create_session(".", is_instrumented=True)
        self.session.cells = cells
        self.rewriter = CellRewriter(NOTEBOOK_PATH)
        self._exit_stack = ExitStack()
        self._cell_depth = 0
        """The nesting depth of cells. Magics such as `%%capture` run their body as a nested cell.
        """
        self._audited_counts = 0, 0
        """The numbers of evaluations and of deleted cells at the last audit."""

    def start_tracing(self) -> None:
        self._exit_stack.enter_context(enable_instrumentation(self.session))
        self.shell.ast_transformers.append(self.rewriter)
        self.shell.events.register("pre_run_cell", self._handle_pre_run_cell)
        self.shell.events.register("post_run_cell", self._handle_post_run_cell)

    def stop_tracing(self) -> None:
        thread_state.session = None
        self.shell.events.unregister("pre_run_cell", self._handle_pre_run_cell)
        self.shell.events.unregister("post_run_cell", self._handle_post_run_cell)
        self.shell.ast_transformers.remove(self.rewriter)
        self._exit_stack.close()

    def _handle_pre_run_cell(self, info: Any) -> None:
        self._cell_depth += 1
        if self._cell_depth > 1:
            return
        self.rewriter.cell_number, self.rewriter.text = self.cells.execution_count, info.raw_cell
        thread_state.session, thread_state.open_operations, thread_state.nested_results = (
            self.session,
            [],
            None,
        )
        thread_state.backoff_states.clear()
        installation.patch_new_modules()

    def _handle_post_run_cell(self, _: Any) -> None:
        self._cell_depth = max(self._cell_depth - 1, 0)
        if self._cell_depth:
            return
        if not self.session.is_numpy_loaded:
            return
        counts = (
            len(self.session.shadow_interpreter.recorder.evaluations),
            len(self.cells.deleted_executions),
        )
        if not counts[0] or counts == self._audited_counts:
            return
        self._audited_counts = counts
        # A re-executed cell has a new number, so a leak is keyed by its source text.
        leaks = {
            (leak.rule, tuple(q.text for q in leak.excerpt)): leak
            for leak in Tracer().report().leaks()
        }
        if new := [leak for key, leak in leaks.items() if key not in self.cells.reported_leaks]:
            print(render_findings(new), file=sys.stderr, end="")
        self.cells.reported_leaks = set(leaks)


extension: NotebookExtension | None = None


def load_ipython_extension(shell: Any) -> None:
    global extension
    cells = get_cell_history()
    shell.register_magic_function(lambda line: Tracer().report(), "line", "leakaudit")
    if (
        TraceSession.global_session is None and cells is not None
    ):  # `leakaudit run` may trace it already
        extension = NotebookExtension(shell, cells)
        extension.start_tracing()


def unload_ipython_extension(_: Any) -> None:
    global extension
    if extension is not None:
        extension.stop_tracing()
        extension = None
