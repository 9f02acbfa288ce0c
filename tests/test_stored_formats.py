"""Backward compatibility tests of the audits, baseline and history written by release 0.1.0."""

import json
import shutil

import pytest

from leakaudit.output import OUTPUT_FORMATS
from tests.support import ROOT

SAVED = ROOT / "tests/saved"
AUDITS = sorted(SAVED.rglob("audit-*.json"))


def contains_json(actual, expected):
    """Return whether `actual` equals `expected`, apart from added keys."""
    if isinstance(expected, dict):
        return all(contains_json(actual[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(
            map(contains_json, actual, expected, strict=True)
        )
    return actual == expected


@pytest.fixture
def study(project):
    return shutil.copytree(SAVED / "0.1.0/study", project({}), dirs_exist_ok=True)


@pytest.mark.parametrize("path", AUDITS, ids=lambda path: path.name)
def test_saved_audit_loads_without_loss(cli, path):
    expected = json.loads(path.read_text())
    outputs = {
        name: cli("report", str(path), "--include-data", "--format", name)
        for name in OUTPUT_FORMATS
    }
    assert contains_json(json.loads(outputs["json"].out), expected)
    assert all(expected["findings"][0]["rule"] in run.out for run in outputs.values())
    assert ("<svg" in outputs["html"].out) or not expected["sets"]


def test_saved_baseline_matches_every_finding(cli, study):
    assert cli("scan").code == 1
    run = cli("scan", "--baseline", "baseline.json", "--format", "json")
    assert run.code == 0
    assert "The baseline holds 4 findings." in json.loads(run.out)["verdict"]


def test_saved_history_counts_earlier_evaluations(cli, study):
    (study / "pyproject.toml").write_text('[tool.leakaudit]\nhistory = "history"\n')
    before = (study / "history").read_bytes()
    cli("run", "--format", "json", "--output", "audit.json", "holdout.py")
    (evaluation_set,) = json.loads((study / "audit.json").read_text())["sets"]
    assert (evaluation_set["looks"], evaluation_set["earlier_looks"]) == (1, 1)
    assert (study / "history").read_bytes() == before
