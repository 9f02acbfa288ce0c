import os
import sys
import tempfile
from typing import NamedTuple

import pytest

from leakaudit.measure import DEFAULT_MAX_FOLDS, driver
from leakaudit.measure.messages import AnalysisCommand
from leakaudit.measure.sandbox import os_confinement
from leakaudit.output.report import Report
from tests.measure.analyses import START


def _is_confinement_supported():
    if not hasattr(os, "fork"):
        return False
    with tempfile.TemporaryDirectory() as folder:
        os.mkdir(writable_directory := os.path.join(os.path.realpath(folder), "own"))
        if not (child_id := os.fork()):
            try:
                os_confinement.confine_process(writable_directory)
                os._exit(0)
            finally:
                os._exit(1)
        return os.waitpid(child_id, 0)[1] == 0


@pytest.fixture(scope="session")
def confinement():
    if not _is_confinement_supported():
        pytest.skip("this system cannot confine a rerun")


class MeasuredRun(NamedTuple):
    report: Report
    out: str
    err: str

    @property
    def impact(self):
        (leak,) = self.report.leaks()
        assert leak.not_measured is None
        return leak.impact

    @property
    def reason(self):
        (leak,) = self.report.leaks()
        assert leak.impact is None
        return leak.not_measured


@pytest.fixture
def run_measured(project, confinement, capfd):
    """Return a function that runs and measures `code`, forking reruns from the test process."""
    if sys.platform != "linux":
        pytest.skip("only on Linux can a process that has loaded libraries be forked")

    def run_analysis(code, *, start=START, max_folds=DEFAULT_MAX_FOLDS, target=None):
        project({"a.py": start + code})
        analysis = AnalysisCommand("a.py", (), False, target)
        outcome = driver.measure_analysis(analysis, include_data=False, max_folds=max_folds)
        return MeasuredRun(outcome.report, *capfd.readouterr())

    return run_analysis
