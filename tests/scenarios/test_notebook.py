import pytest

from leakaudit.engine.rules import load_rules
from leakaudit.scenarios.registry import SCENARIOS
from tests.support import ROOT


def test_example_notebook_detects_and_repairs_leak(project):
    nbclient, nbformat = map(pytest.importorskip, ("nbclient", "nbformat"))
    notebook = nbformat.read(ROOT / "fixtures/wrap-and-repair.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=project({}))
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    leaky, corrected = (float(each["text"].split()[-1]) for each in outputs if "text" in each)
    assert leaky > 0.85 > 0.65 > corrected
    leaky_output, repaired_output = (
        each["data"]["text/plain"] for each in outputs if "data" in each
    )
    assert "1 leak found" in leaky_output
    assert repaired_output == "()"


def test_rules_reference_existing_scenarios():
    assert {rule.scenario for rule in load_rules().values()} - {None} <= set(SCENARIOS)
