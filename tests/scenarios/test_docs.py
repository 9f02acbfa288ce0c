"""Tests that `docs/scenarios.md` matches the scenario implementation."""

import re

from leakaudit.cli.simulate import run_simulate_command
from leakaudit.scenarios import SCENARIOS
from leakaudit.scenarios.parameters import describe_parameters
from tests.support import ROOT

PAGE = (ROOT / "docs/scenarios.md").read_text("utf-8")


def test_all_simulate_options_are_documented():
    options = [
        name
        for parameter in run_simulate_command.params
        for name in parameter.opts
        if name[0] == "-"
    ]
    assert re.findall(r"^\| `(--[\w-]+)", PAGE, re.MULTILINE) == options


def test_documented_defaults_match_scenarios():
    documented = [text.split() for text in re.findall(r"Parameters: (.*?)\n\n", PAGE, re.DOTALL)]
    assert documented == [
        [f"`{name}={value}`" for name, value, _ in describe_parameters(each)]
        for each in SCENARIOS.values()
    ]


def test_documented_python_example_runs():
    namespace = {}
    exec(PAGE.partition("```python\n")[2].partition("```")[0], namespace)
    assert namespace["X"].shape == (500, 70)
    assert len(namespace["table"]) == 6
    assert "Optimism: best of 10" in namespace["results"].index
