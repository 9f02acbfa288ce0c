"""Restore the initial state of the first run in a forked process, and sandbox that process."""

import gc
import importlib
import os
import random
import sys
import tempfile
import warnings
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import NamedTuple, NoReturn

from leakaudit.measure.messages import AnalysisCommand, NotMeasuredError, RerunJob
from leakaudit.measure.sandbox import audit_hook, file_redirection, os_confinement, process_exit
from leakaudit.measure.sandbox.journal import FileSystemSnapshot
from leakaudit.measure.sandbox.overlay import FileOverlay
from leakaudit.measure.sandbox.random_seeds import SeedLog

_PRELOADED_LIBRARIES = ("numpy", "scipy", "pandas", "sklearn")
_process_exit_stack = ExitStack()


class RerunSetup(NamedTuple):
    analysis: AnalysisCommand
    seeds: SeedLog
    snapshot: FileSystemSnapshot
    timeout_seconds: float
    """The maximum duration of one rerun."""
    thread_settings: Mapping[str, str]
    """The `*_THREADS` variables, which the analysis may have set and libraries read on import."""
    modules: tuple[str, ...]


def get_thread_settings() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.endswith("_THREADS")}


def get_preloadable_modules() -> tuple[str, ...]:
    """Return the loaded library modules that are safe to import before a fork.

    Subpackages are included, because `sklearn.experimental` changes what can be imported.
    """
    split = (name.split(".") for name in list(sys.modules))
    return tuple(
        ".".join(parts)
        for parts in split
        if parts[0] in _PRELOADED_LIBRARIES and len(parts) <= 2 and not parts[-1].startswith("_")
    )


def initialize_worker(setup: RerunSetup) -> None:
    """Apply `setup` and preload the modules that every rerun imports.

    Modules are preloaded only on Linux, because macOS system libraries are not fork-safe.
    """
    os.environ.update(setup.thread_settings, MPLBACKEND="agg")
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # the reruns share the cores
    _process_exit_stack.enter_context(setup.seeds.intercept_seeding())
    file_redirection.install_redirections()
    for name in (
        (*setup.modules, "leakaudit.measure.rerun.execution") if sys.platform == "linux" else ()
    ):
        with suppress(Exception), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            importlib.import_module(name)
    gc.freeze()


def start_rerun(setup: RerunSetup, job: RerunJob, job_directory: str) -> NoReturn:
    process_exit.open_result_file(os.path.join(job_directory, "answer"))
    try:
        os.mkdir(temporary := os.path.join(job_directory, "tmp"))
        os.environ["TMPDIR"] = tempfile.tempdir = temporary
        sys.dont_write_bytecode = True
        os_confinement.confine_process(job_directory)
        from leakaudit.measure.rerun.execution import execute_rerun

        overlay = file_redirection.active_overlay = FileOverlay(job_directory, setup.snapshot)
        audit_hook.install_audit_hook(overlay)
        random.setstate(setup.seeds.python_state)
        execute_rerun(setup.analysis, job, overlay)
    except NotMeasuredError as failure:
        process_exit.exit_with_result(failure)
    except Exception as error:
        process_exit.abort_rerun(f"a rerun could not be set up ({type(error).__name__})")
