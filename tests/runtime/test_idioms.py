"""Tests that tracing each case in `idioms/` detects its leaks at runtime and preserves
its output.
"""

import contextlib
import io
import re
from pathlib import Path

import pytest

from leakaudit import Target
from leakaudit.engine.rules import load_rules
from tests.runtime.analyses import START, get_gaps
from tests.static.idiom_cases import load_idiom_cases

IDIOM_CASES = list(load_idiom_cases(Path(__file__).with_name("idioms"), START))
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize(
    "idiom_case", IDIOM_CASES, ids=[idiom_case.name for idiom_case in IDIOM_CASES]
)
def test_run_reports_exactly_marked_findings(run_traced, capsys, idiom_case):
    for module in re.findall(r"^(?:from|import) (\w+)", idiom_case.code, re.M):
        pytest.importorskip(module)
    if "pd.col(" in idiom_case.code:
        pytest.importorskip("pandas", minversion="3")
    report = run_traced(idiom_case.code, start="")
    leaks = report.leaks()
    assert sorted((f.location.line, f.rule, f.level) for f in leaks) == idiom_case.expected
    assert all("runtime" in finding.evidence for finding in leaks)
    if not idiom_case.expected:
        assert report.scores
        assert not {gap for gap in get_gaps(report) if "note" not in gap[1]}
    with contextlib.redirect_stdout(io.StringIO()) as untraced:
        exec(idiom_case.code, {"__name__": "__main__"})
    assert capsys.readouterr().out == untraced.getvalue()


@pytest.mark.parametrize("rule", load_rules().values(), ids=list(load_rules()))
def test_run_flags_only_leaky_rule_example(run_traced, rule):
    target = Target(**rule.examples.get("target", {}))
    leaky, honest = (
        run_traced(rule.get_example_code(h), start="", target=target) for h in ("Leaky", "Honest")
    )
    assert [(each.rule, each.level) for each in leaky.findings] == [(rule.id, rule.level)]
    assert "runtime" in leaky.findings[0].evidence
    assert not honest.findings
