import json
import re
import sys
from xml.etree import ElementTree

import pytest

from leakaudit.scenarios import SCENARIOS, MarkerFilter
from leakaudit.scenarios.plot_axis import PlotAxis
from tests.scenarios.minimum_parameters import MINIMUM_PARAMETERS
from tests.support import ROOT, run_process

BASE_COMMAND = ("simulate", "global-scaling", "--replicates", "3")


def test_simulate_without_name_lists_scenarios(cli):
    lines = cli("simulate").out.splitlines()
    entries = json.loads(cli("simulate", "--format", "json").out)["scenarios"]
    assert [line.split()[0] for line in lines[:7]] == [s["name"] for s in entries] == [*SCENARIOS]


def test_parameters_option_lists_values(cli):
    arguments = ("simulate", "cross-block-interaction", "--parameters", "--set", "pairs=1:2, 3:4")
    assert re.search(r"^pairs=1:2,3:4 +features of A and B", cli(*arguments).out, re.M)
    entries = json.loads(cli(*arguments, "--format", "json").out)["parameters"]
    assert {each["name"]: each["value"] for each in entries}["pairs"] == [[1, 2], [3, 4]]


def test_table_shows_expected_and_observed_values(cli):
    code, out, err = cli(*BASE_COMMAND, "--set", "held-out-value=50")
    assert (code, err) == (0, "")
    assert re.search(r"by the sample standard deviation +23\.00 +23\.00  exact", out)
    assert re.search(r"\(leaky\) +- +0\.\d{4}  0\.\d{4} to 0\.\d{4}", out)
    assert "transductive" in out


def test_json_output_matches_documented_schema(cli):
    content = json.loads(cli(*BASE_COMMAND, "--format", "json").out)
    assert list(content) == ["scenario", "results"]
    assert content["scenario"] == "global-scaling"
    exact, *_, simulated = content["results"]
    name = "Worked example: training mean"
    assert exact == {"name": name, "expected": 4, "observed": 4, "interval": None}
    low, high = simulated["interval"]
    assert low < simulated["observed"] < high


def test_seed_determines_results(cli):
    first, repeated, other = (
        cli(*BASE_COMMAND, "--format", "json", "--seed", seed) for seed in "112"
    )
    assert first == repeated != other


@pytest.mark.parametrize("name", SCENARIOS)
def test_html_is_self_contained_with_marks_in_axis_range(cli, name):
    sizes = [f"--set={key}={value}" for key, value in MINIMUM_PARAMETERS[name].items()]
    page = cli("simulate", name, "--replicates=2", "--format=html", *sizes).out
    assert not re.search(r"<script|<link|src=|href=|url\([^#]|@import", page)
    plots = re.findall(r'<svg class="track".*?</svg>', page, re.S)
    marks = [mark for plot in plots for mark in ElementTree.fromstring(plot)]
    coordinates = [
        float(m.get(key)[:-1]) for m in marks for key in ("x1", "x2", "cx") if m.get(key)
    ]
    assert (min(coordinates), max(coordinates)) == (0, 100)


def test_axis_ticks_are_round_numbers():
    axis = PlotAxis.build_from_range(0.25, 2.1)
    assert axis.ticks == (0, 0.5, 1, 1.5, 2, 2.5)
    assert axis.format_position(1) == "40.00%"
    assert PlotAxis.build_from_range(3, 3).format_position(3) == "50.00%"


def test_output_option_writes_file(cli, project):
    root = project({})
    assert cli(*BASE_COMMAND, "--output", "new/scaling.txt") == (0, "", "")
    assert (root / "new/scaling.txt").read_text("utf-8") == cli(*BASE_COMMAND, "--output", "-").out


@pytest.mark.parametrize("name", ["analysis.py", "analysis.IPYNB"])
def test_output_does_not_overwrite_source_file(cli, project, name):
    root = project({name: "mine"})
    code, _, err = cli(*BASE_COMMAND, "--output", name)
    assert (code, (root / name).read_text()) == (2, "mine")
    assert "may not replace code" in err


def test_progress_is_shown_on_tty(cli, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    _, out, err = cli(*BASE_COMMAND, "--format", "json")
    assert "3/3" in err
    assert json.loads(out)["results"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nonsense", "there is no scenario 'nonsense'; the scenarios are global-scaling"),
        ("--set samples=5", "name a scenario"),
        ("--format html", "name a scenario"),
        ("replicates --parameters --format html", "text or json"),
        ("replicates --set people", "--set takes NAME=VALUE"),
        ("replicates --set seed=1", "has no parameter 'seed'"),
        ("replicates --set people=many", "people must be a whole number"),
        ("replicates --set folds=101", "folds cannot exceed people"),
        ("replicates --seed -1", "seed must be"),
        ("replicates --replicates 1", "replicates must be a whole number from 2"),
        ("global-scaling --set training_values=3,3", "two values that differ"),
        ("marker-filter --set markers=10", "selected (500) cannot exceed markers"),
        ("marker-filter --set informative=10001", "informative cannot exceed markers"),
        ("marker-filter --set folds=51", "half of samples"),
        ("validation-reuse --set sigma=nan", "sigma must be"),
        ("validation-reuse --set models=2,2", "none of them twice"),
        ("misleading-block --set z_agreement=1", "above 0 and below 1"),
        ("misleading-block --set z_evaluation=0.5,1.5", "each item a number from 0 to 1"),
        ("cross-block-interaction --set correlation=1", "above -1 and below 1"),
        ("cross-block-interaction --set pairs=1", "such as 1:2"),
        ("cross-block-interaction --set pairs=", "one or more pairs"),
        ("cross-block-interaction --set pairs=1:11", "beyond a_features or b_features"),
    ],
)
def test_invalid_arguments_are_reported_on_one_line(cli, arguments, message):
    code, out, err = cli("simulate", *arguments.split())
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_memory_error_is_reported_on_one_line(cli, monkeypatch):
    def raise_memory_error(self, rng):
        raise MemoryError

    monkeypatch.setattr(MarkerFilter, "generate_replicate", raise_memory_error)
    code, _, err = cli("simulate", "marker-filter")
    assert (code, err) == (2, "error: there is not enough memory for a simulation of this size\n")


def test_simulate_module_imports_no_numerical_library():
    code = "import sys, leakaudit.cli.simulate; print({'numpy', 'sklearn'} & {*sys.modules})"
    assert run_process(sys.executable, "-c", code, cwd=ROOT).out == "set()\n"
