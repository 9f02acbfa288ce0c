"""Hold the state of one traced run and serialize access to it.

This module does not import numpy.
"""

import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

from leakaudit.catalogue.entries import load_catalogue
from leakaudit.debug import ModuleLogger
from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import Target
from leakaudit.runtime.tracking.call_sites import (
    PROBES_GLOBAL_NAME,
    ProbePoint,
    build_source_span,
    find_user_frame,
    get_frame_span,
)
from leakaudit.runtime.tracking.thread_state import thread_state

if TYPE_CHECKING:
    from leakaudit.runtime.tracking.cell_history import CellHistory
    from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter

_logger = ModuleLogger(__name__)


class TraceSession:
    global_session: ClassVar[TraceSession | None] = None
    """The session of `leakaudit run` or of the IPython extension."""

    def __init__(
        self, libraries: tuple[str, ...], *, is_instrumented: bool, id_block: int = 0
    ) -> None:
        self.target = Target()
        self.libraries = libraries
        self.catalogue = load_catalogue(libraries)
        self.is_instrumented = is_instrumented
        """Whether user code contains probes."""
        self.script: str | None = None
        """The path of the file that `leakaudit run` executes."""
        self.cells: CellHistory | None = None
        """The executed cells, if the session runs in an interactive shell."""
        self.estimator_forms: dict[type, str | None] = {}
        """Maps each estimator class to its meta-estimator form, or to None if it is a leaf."""
        self.lock = threading.RLock()
        self._id_block = id_block
        self._interpreter: ShadowInterpreter | None = None

    def update_target(self, target: Target | None) -> None:
        self.target = self.target.apply_overrides(target)
        if self._interpreter is not None:
            self._interpreter.target = self.target

    @property
    def is_numpy_loaded(self) -> bool:
        """Whether numpy is imported, which tracing requires.

        The tracer must not import numpy first, because a script may configure threads before that
        import.
        """
        return self._interpreter is not None or "numpy" in sys.modules

    @property
    def shadow_interpreter(self) -> ShadowInterpreter:
        if self._interpreter is None:
            from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter

            self._interpreter = ShadowInterpreter(
                self.catalogue,
                self.target,
                is_instrumented=self.is_instrumented,
                id_block=self._id_block,
            )
        return self._interpreter

    def run_handler[Result](
        self, span: SourceSpan, handler: Callable[[ShadowInterpreter], Result]
    ) -> Result | None:
        """Call `handler` with the interpreter, recording any exception as a gap at `span`.

        The exception never propagates to user code.
        """
        thread = thread_state
        with self.lock:
            state = self.shadow_interpreter
            state.span = span
            if self.cells is not None:
                state.recorder.executing_cell = self.cells.execution_count
            thread.suppression_depth += 1
            try:
                return handler(state)
            except Exception as error:
                _logger.debug("the tracer failed at %s", span.get_location(), exc_info=True)
                state.recorder.gaps[span] = f"the tracer failed here ({type(error).__name__})"
                return None
            finally:
                thread.suppression_depth -= 1

    def get_current_span(self) -> SourceSpan:
        """Return the source span that user code is executing."""
        frame = find_user_frame() if thread_state.task_span is None else None
        # Code without probes may run inside an operation, as under `%run`.
        if (
            self.is_instrumented
            and thread_state.open_operations
            and (frame is None or PROBES_GLOBAL_NAME in frame.f_code.co_names)
        ):
            return ProbePoint._make(thread_state.open_operations[-1][0]).source_span
        if thread_state.task_span is not None:
            return thread_state.task_span
        if frame is None:
            return build_source_span("<unknown>", None, 1, 1, 1, 1)
        filename, span = frame.f_code.co_filename, get_frame_span(frame)
        location = self.cells.get_location(filename, span) if self.cells else None
        return build_source_span(*(location or (filename, None, *span)))
