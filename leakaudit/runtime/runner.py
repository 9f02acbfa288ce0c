"""Implement `leakaudit run`, which executes and traces a script, module or notebook."""

import builtins
import os
import runpy
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from leakaudit.errors import AuditError
from leakaudit.output.report import Report
from leakaudit.records import Target
from leakaudit.runtime.activation import enable_instrumentation
from leakaudit.runtime.instrumentation import import_hook, probes
from leakaudit.runtime.instrumentation.cell_rewriter import CellRewriter
from leakaudit.runtime.session_factory import create_session
from leakaudit.runtime.session_report import build_session_report
from leakaudit.runtime.tracebacks import remove_tracer_frames
from leakaudit.runtime.tracking.session import TraceSession
from leakaudit.runtime.tracking.thread_state import override_thread_state
from leakaudit.source import Document, UnreadableSourceError, read_document


class RunResult(NamedTuple):
    report: Report
    is_complete: bool
    """Whether the analysis ran to completion."""
    working_directory: str
    """The final working directory of the analysis, in which its exit handlers must run."""


def trace_analysis(
    script: str,
    arguments: Sequence[str],
    *,
    is_module: bool,
    include_data: bool,
    target: Target | None = None,
    probe_factory: Callable[[TraceSession], object] | None = None,
) -> RunResult:
    """Execute `script` with tracing and return its report.

    `probe_factory` receives the session and returns probes that replace the default ones.
    """
    document = None if is_module else _read_script(script)
    session = create_session(script if document else ".", is_instrumented=True)
    session.update_target(target)
    with activate_session(session, probe_factory(session) if probe_factory else probes.Probes):
        failure, final_directory = _execute_entry_point(session, script, arguments, document)
    report = build_session_report(
        session, session.script, include_data=include_data, stop_reason=failure
    )
    return RunResult(report, failure is None, final_directory)


def execute_analysis(
    session: TraceSession, script: str, arguments: Sequence[str], *, is_module: bool
) -> str | None:
    """Execute `script` without building a report, and return the failure reason or None."""
    return _execute_entry_point(
        session, script, arguments, None if is_module else _read_script(script)
    )[0]


def _execute_entry_point(
    session: TraceSession, script: str, arguments: Sequence[str], document: Document | None
) -> tuple[str | None, str]:
    directory = os.getcwd()
    first_path = os.path.dirname(os.path.realpath(script)) if document else directory
    with _isolate_main_module([script, *arguments], first_path):
        session.script, failure = os.path.abspath(script), None
        try:
            if document is None:
                session.script = _find_module_file(script)
                runpy._run_module_as_main(script)  # type: ignore[attr-defined]
            elif document.is_notebook:
                failure = _run_notebook(document)
            else:
                _run_script(script)
        except AuditError:
            raise
        except BaseException as error:
            failure = _report_failure(error)
        with suppress(FileNotFoundError):  # the analysis may have removed it
            directory = os.getcwd()
    return failure, directory


def _read_script(path: str) -> Document:
    try:
        return read_document(path)
    except UnreadableSourceError as error:
        raise AuditError(f"{os.path.basename(path)}: {error}") from None


def _find_module_file(name: str) -> str:
    try:
        _, spec, _ = runpy._get_module_details(name, AuditError)  # type: ignore[attr-defined]
    except AuditError as error:
        raise AuditError(str(error).partition("\n")[0]) from None
    return os.path.abspath(str(spec.origin))


@contextmanager
def activate_session(session: TraceSession, probe_object: object) -> Iterator[None]:
    with (
        enable_instrumentation(session, probe_object),
        override_thread_state(
            session=session, open_operations=[], nested_results=None, backoff_states={}
        ),
    ):
        yield


@contextmanager
def _isolate_main_module(arguments: list[str], first_path: str) -> Iterator[None]:
    """Install a new `__main__` module, and restore it, the streams and the directory on exit."""
    before = sys.argv, sys.path[:], sys.stdout, sys.stderr, sys.modules["__main__"], os.getcwd()
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins)
    sys.argv, sys.path[:1] = arguments, [first_path]
    try:
        yield
    finally:
        for stream in (sys.stdout, sys.stderr):
            if not getattr(stream, "closed", False):
                getattr(stream, "flush", lambda: None)()
        sys.argv, sys.path[:], sys.stdout, sys.stderr, sys.modules["__main__"], directory = before
        os.chdir(directory)


def _run_script(path: str) -> None:
    absolute_path = os.path.abspath(path)
    names = vars(sys.modules["__main__"])
    if sys.version_info < (3, 15):
        names["__cached__"] = None
    names.update(__file__=absolute_path, __loader__=SourceFileLoader("__main__", absolute_path))
    exec(import_hook.compile_instrumented_source(Path(path).read_bytes(), absolute_path), names)


def _run_notebook(document: Document) -> str | None:
    """Execute the cells of `document` in its directory, as Jupyter does, until one fails."""
    try:
        from IPython.core.interactiveshell import InteractiveShell
        from traitlets.config import Config
    except ImportError:
        raise AuditError("running a notebook needs IPython: install it, or use `scan`") from None

    class BatchShell(InteractiveShell):  # type: ignore[misc]
        def enable_gui(self, gui: object = None) -> None:
            """Ignore the event loop that `%matplotlib inline` requests, which a batch run does not
            need.
            """

        def showtraceback(self, *_: object, **__: object) -> None:
            error = sys.exception()
            if error is not None:
                _report_failure(error)

    rewriter = CellRewriter(os.path.abspath(document.path))
    shell = BatchShell.instance(
        config=Config({"HistoryManager": {"enabled": False}}), user_module=sys.modules["__main__"]
    )
    shell.ast_transformers.append(rewriter)
    os.chdir(os.path.dirname(rewriter.path))
    for cell in document.cells:
        rewriter.cell_number, rewriter.text = cell.number or 0, cell.text
        if not shell.run_cell(cell.text, store_history=True).success:
            return f"the run stopped in cell {cell.number}"
    return None


def _report_failure(error: BaseException) -> str | None:
    """Print `error` as Python would, and return the failure reason, or None for a normal exit."""
    if isinstance(error, SystemExit):
        if error.code is None or error.code == 0:
            return None
        if not isinstance(error.code, int):
            print(error.code, file=sys.stderr)
        return "the run stopped with an error code"
    remove_tracer_frames(error, set())
    sys.excepthook(type(error), error, error.__traceback__)
    return f"the run stopped with {type(error).__name__}"
