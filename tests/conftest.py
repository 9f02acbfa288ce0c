import gc
import os
from collections import Counter

import pytest

from leakaudit.cli import main
from tests.support import CommandResult

os.environ["LEAKAUDIT_NO_CACHE"] = "1"  # inherited by subprocesses
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # each subprocess would compile the package again
os.environ["OMP_NUM_THREADS"] = "1"  # a process whose OpenMP threads have started cannot be forked


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Return a function that writes `files` into an empty working directory and returns
    its path.
    """
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)

    def write_files(files):
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return folder

    return write_files


@pytest.fixture
def cli(capsys, monkeypatch):
    """Return a function that runs the command line in the test process."""
    for name in ("NO_COLOR", "FORCE_COLOR", "TERM"):
        monkeypatch.delenv(name, raising=False)

    def run_cli(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main(arguments)
        return CommandResult(exit_info.value.code, *capsys.readouterr())

    return run_cli


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the cases that `sampled` omits as `exhaustive`, and order the `measure` tests first."""
    case_counts = Counter()
    for item in items:
        if marker := item.get_closest_marker("sampled"):
            if case_counts[item.function] % marker.kwargs["every"]:
                item.add_marker(pytest.mark.exhaustive)
            case_counts[item.function] += 1
    # Those tests fork, and other tests leave threads running.
    items.sort(key=lambda item: item.path.parent.name != "measure")


def pytest_collection_finish():
    """Exempt the collected items from garbage collection, which scans and fixtures
    trigger often.
    """
    gc.freeze()


@pytest.fixture
def run_traced(project):
    """Return a function that traces `code` in the test process and returns the report."""

    from leakaudit.runtime import runner
    from tests.runtime.analyses import START

    def run_analysis(code, *, start=START, **options):
        project({"a.py": start + code})
        outcome = runner.trace_analysis(
            "a.py", [], is_module=False, **{"include_data": False} | options
        )
        assert outcome.is_complete
        return outcome.report

    return run_analysis


@pytest.fixture
def uninstalled_hooks():
    """Garbage-collect wrapped models of earlier tests, which would keep the hooks installed."""
    gc.collect()
