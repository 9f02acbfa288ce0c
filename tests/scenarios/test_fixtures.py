"""Tests that each fixture yields exactly the findings in its marker comments."""

import pytest

import leakaudit
from leakaudit.engine.rules import load_rules
from leakaudit.runtime import runner
from leakaudit.scenarios.registry import SCENARIOS
from tests.static.idiom_cases import parse_expected_findings
from tests.support import ROOT

parametrize_fixtures = pytest.mark.parametrize(
    "path",
    [
        ROOT / "fixtures" / name / f"{variant}.py"
        for name in SCENARIOS
        for variant in ("leaky", "honest")
    ],
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)


def summarize_findings(report):
    return sorted((each.location.line, each.rule, each.level) for each in report.findings)


@parametrize_fixtures
def test_run_reports_marked_findings(path):
    report = runner.trace_analysis(str(path), [], is_module=False, include_data=False).report
    assert summarize_findings(report) == parse_expected_findings(path.read_text())
    assert bool(report.leaks()) == (path.stem == "leaky")


@parametrize_fixtures
def test_scan_reports_statically_detectable_findings(path):
    rules, expected = load_rules(), parse_expected_findings(path.read_text())
    static_findings = [mark for mark in expected if not rules[mark[1]].examples.get("need_values")]
    assert summarize_findings(leakaudit.scan(path)) == static_findings


def test_stable_block_yields_no_finding(project):
    code = (ROOT / "fixtures/misleading-block/honest.py").read_text()
    project({"stable.py": code.replace("z_agreement=0.1", "z_agreement=0.9")})
    assert (
        summarize_findings(
            runner.trace_analysis("stable.py", [], is_module=False, include_data=False).report
        )
        == []
    )
