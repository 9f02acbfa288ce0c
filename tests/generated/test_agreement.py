"""Tests that `scan` and `run` report exactly the injected leaks, by rule and line.

Set `LEAKAUDIT_SEEDS` to a seed count (`5000`) or a range (`100:200`). A failure prints the
analysis.
"""

import os

import pytest
from IPython.core.interactiveshell import InteractiveShell

import leakaudit
from leakaudit.runtime import runner
from tests.generated.analyses import generate_analysis
from tests.generated.loaders import write_data
from tests.static.idiom_cases import parse_expected_findings
from tests.support import build_notebook

SEEDS = range(*map(int, os.environ.get("LEAKAUDIT_SEEDS", "240").split(":")))
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    write_data(folder)
    return folder


@pytest.fixture
def write_analysis(data, monkeypatch):
    """Return a function that writes `cells` to the data directory and returns the path and expected
    leaks.
    """
    monkeypatch.chdir(data)

    def write_cells(cells):
        is_script = len(cells) == 1
        path = data / ("a.py" if is_script else "a.ipynb")
        path.write_text(cells[0] if is_script else build_notebook(*cells))
        numbered = [(None, cells[0])] if is_script else enumerate(cells, 2)
        return path.name, {
            (n, line, rule)
            for n, cell in numbered
            for line, rule, _ in parse_expected_findings(cell)
        }

    yield write_cells
    for path in data.glob("a.*"):
        path.unlink()
    if InteractiveShell.initialized():
        type(InteractiveShell.instance()).clear_instance()


def get_locations(findings):
    return {(each.location.cell, each.location.line, each.rule) for each in findings}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.sampled(every=5)
def test_scan_and_run_report_exactly_injected_leaks(write_analysis, seed):
    cells = generate_analysis(seed)
    print(*cells, sep="\n# %%\n")
    path, leaks = write_analysis(cells)
    outcome = runner.trace_analysis(path, [], is_module=False, include_data=False)
    assert outcome.is_complete
    traced_leaks = outcome.report.leaks()
    actual = {
        "scan": get_locations(leakaudit.scan(path).leaks()),
        "run": get_locations(traced_leaks),
        "seen at runtime": get_locations(
            each for each in traced_leaks if "runtime" in each.evidence
        ),
    }
    assert actual == dict.fromkeys(actual, leaks)
    assert outcome.report.scores
