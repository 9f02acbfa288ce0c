"""Tests that SIGTERM and SIGHUP remove data file copies and terminate child processes."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.measure.analyses import HOLD_OUT, SELECT, START
from tests.support import ROOT

pytestmark = [
    pytest.mark.usefixtures("confinement"),
    pytest.mark.skipif(sys.platform != "linux", reason="reads /proc"),
]
COMMAND = (sys.executable, "-m", "leakaudit", "run", "--measure", "a.py")
OVERWRITE = """\
import os, tempfile, time
def block():
    with open(os.path.join(tempfile.gettempdir(), "blocked"), "w") as stream:
        stream.write(f"{os.getpid()} {os.getppid()}")
    time.sleep(60)
open("cohort.csv", "w").close()
"""
IN_FIRST_RUN = "try:\n    block()\nexcept BaseException:\n    time.sleep(60)\n"
IN_RERUN = "if os.getsid(0) == os.getpid():\n    block()\n" + START + SELECT + HOLD_OUT


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def is_running(process_id):
    try:
        return Path(f"/proc/{process_id}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except FileNotFoundError, ProcessLookupError:
        return False


@pytest.fixture
def start_blocked(project, tmp_path):
    """Return a function that starts `code` and returns the `Popen` with the blocked and parent
    PIDs.
    """
    (temporary := tmp_path / "scratch").mkdir()
    environment = os.environ | {"TMPDIR": str(temporary), "PYTHONPATH": str(ROOT)}
    processes = []

    def start_analysis(code, prefix=()):
        project({"cohort.csv": "id\n1\n", "a.py": OVERWRITE + code})
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        processes.append(subprocess.Popen([*prefix, *COMMAND], env=environment, **streams))
        ids = wait_until(lambda: "".join(path.read_text() for path in temporary.rglob("blocked")))
        assert "id\n1\n" in [path.read_text() for path in temporary.rglob("cohort.csv")]
        return processes[-1], [int(each) for each in ids.split()]

    yield start_analysis
    for process in processes:
        process.kill()
        process.wait()


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_signal_in_first_run_removes_copies(start_blocked, tmp_path, name):
    process, _ = start_blocked(IN_FIRST_RUN)
    process.send_signal(signal.Signals[name])
    assert process.wait(30) == -signal.Signals[name]
    assert [path.name for path in (tmp_path / "scratch").iterdir()] == ["blocked"]


def test_signal_in_rerun_removes_copies_and_ends_children(start_blocked, tmp_path):
    process, (rerun_id, worker_id) = start_blocked(IN_RERUN)
    os.kill(worker_id, signal.SIGTERM)  # as a scheduler signals every process of a job
    process.terminate()
    assert process.wait(30) == -signal.SIGTERM
    assert list((tmp_path / "scratch").iterdir()) == []
    assert not is_running(rerun_id)
    wait_until(lambda: not is_running(worker_id))


def test_sighup_stays_ignored_under_nohup(start_blocked):
    process, _ = start_blocked(IN_FIRST_RUN, prefix=["nohup"])
    process.send_signal(signal.SIGHUP)
    process.terminate()
    assert process.wait(30) == -signal.SIGTERM
