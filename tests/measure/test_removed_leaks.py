"""Tests that each corrected score lists the removed and the remaining leaks."""

import json

import pytest

from leakaudit.output.json_reader import load_report
from leakaudit.output.text import render_text
from tests.measure.analyses import HOLD_OUT, SELECT, START

LINE = START.count("\n") + 1
UNMEASURABLE = "X = np.linalg.svd(X, full_matrices=False)[0]\n"
SCALE = "X = StandardScaler().fit_transform(X)\n"


def get_lines(references):
    return sorted(reference.location.line - LINE for reference in references)


@pytest.fixture
def report(run_measured):
    return run_measured(UNMEASURABLE + SELECT + SCALE + HOLD_OUT).report


def test_each_score_lists_removed_and_remaining_leaks(report):
    svd, selection, scaling = sorted(report.leaks(), key=lambda leak: leak.location.line)
    assert svd.impact is None
    impacts = selection.impact, scaling.impact, report.impact
    assert [(get_lines(each.removed), get_lines(each.not_removed)) for each in impacts] == [
        ([1], [0, 2]),
        ([2], [0, 1]),
        ([1, 2], [0]),
    ]
    removed = f"{selection.rule} at a.py:{LINE + 1}:5, {scaling.rule} at a.py:{LINE + 2}:5"
    remaining = f"removed: {svd.rule} at a.py:{LINE}:5"
    assert f"without {removed}\n{'':21}not {remaining}\n" in render_text(report)
    assert f"<td>{removed}<small>Not {remaining}</small>" in report.to_html()
    for page in (render_text(report), report.to_html()):
        assert "It may hold undetected ones." in page


def test_saved_audit_loads_with_and_without_the_lists(report, tmp_path):
    report.to_json(path := tmp_path / "audit.json")
    assert load_report(path).impact == report.impact
    content = json.loads(path.read_text())
    for impact in filter(None, (each["impact"] for each in (content, *content["findings"]))):
        del impact["removed"], impact["not_removed"]
    path.write_text(json.dumps(content))
    text = render_text(load_report(path))
    assert "without several leaks, which the saved audit does not name" in text
    assert f"without global-scaling at a.py:{LINE + 2}:5" in text


def test_suppressed_leak_is_listed_as_not_removed(run_measured):
    suppressed = SELECT.replace("\n", "  # leakaudit: ignore[outcome-filter] known\n")
    impact = run_measured(suppressed + SCALE + HOLD_OUT).impact
    assert (get_lines(impact.removed), get_lines(impact.not_removed)) == ([1], [0])


def test_reason_does_not_quote_an_exception_message(run_measured):
    code = """\
from sklearn.feature_selection import f_classif
sites = pd.Series([f"PLANTED{n}" for n in range(60)])
def score_features(X, y):
    if len(X) < 60:
        raise ValueError(sites[0])
    return f_classif(X, y)
X = SelectKBest(score_features, k=5).fit_transform(X, y)
"""
    result = run_measured(code + HOLD_OUT)
    assert result.reason.endswith("fails on the training rows alone (ValueError)")
    assert "PLANTED0" not in result.report.to_json() + result.err
