import json
import os
from pathlib import Path

import pytest

import leakaudit
from leakaudit.output import render_report
from tests.output.samples import LEAKY_REPORT, build_report_with_text
from tests.support import LEAKY, build_notebook


def get_sarif_results(report):
    return json.loads(render_report(report, "sarif"))["runs"][0]["results"]


@pytest.mark.skipif("SARIF_SCHEMA" not in os.environ, reason=".ci/run downloads the schema")
def test_sarif_validates_against_schema(project):
    import jsonschema

    schema = json.loads(Path(os.environ["SARIF_SCHEMA"]).read_text("utf-8"))
    project({"a b.py": LEAKY, "c.ipynb": build_notebook(LEAKY), "honest/d.py": ""})
    for report in (
        leakaudit.scan(),
        leakaudit.scan("honest"),
        LEAKY_REPORT,
        build_report_with_text("<[{%\n"),
    ):
        jsonschema.validate(json.loads(render_report(report, "sarif")), schema)


def test_sarif_code_flow_spans_data_source_to_score(project):
    project({"a b.py": LEAKY.replace("rng.normal(size=", "np.loadtxt('a.txt', ndmin=")})
    (result,) = get_sarif_results(leakaudit.scan())
    steps = [each["location"] for each in result["codeFlows"][0]["threadFlows"][0]["locations"]]
    assert [step["message"]["text"] for step in steps] == [
        "the rows are read here",
        "learns from held-out outcomes too",
        "the choice is applied here",
        "scored here",
    ]
    assert steps[1]["physicalLocation"]["artifactLocation"]["uri"] == "a%20b.py"


@pytest.mark.parametrize("as_lines", [True, False])
def test_cell_location_maps_to_notebook_file_line(project, as_lines):
    source = LEAKY.splitlines(keepends=True) if as_lines else LEAKY
    text = json.dumps(json.loads(build_notebook('x = \'"source": "a"\'', source)), indent=1)
    project({"a.ipynb": text})
    report = leakaudit.scan()
    line = get_sarif_results(report)[0]["locations"][0]["physicalLocation"]["region"]["startLine"]
    assert "ttest_ind(expression" in text.splitlines()[line - 1]
    assert f"file=a.ipynb,line={line}," in render_report(report, "github")


def get_suppressed_results(report):
    return json.loads(render_report(report, "sarif"))["runs"][0]["properties"]["suppressedResults"]


def test_sarif_lists_comment_suppression_outside_results():
    (suppressed,) = get_suppressed_results(LEAKY_REPORT)
    assert suppressed["suppressions"] == [{"kind": "inSource", "justification": "one batch"}]
    assert suppressed["level"] == "none"
    assert not any("suppressions" in result for result in get_sarif_results(LEAKY_REPORT))


@pytest.mark.parametrize("setting", ['ignore = ["outcome-filter"]', 'baseline = "known.json"'])
def test_sarif_marks_suppression_by_settings_as_external(cli, project, setting):
    project({"a.py": LEAKY})
    cli("scan", "--write-baseline", "known.json")
    project({"pyproject.toml": f"[tool.leakaudit]\n{setting}"})
    report = leakaudit.scan()
    assert get_sarif_results(report) == []
    assert get_suppressed_results(report)[0]["suppressions"][0]["kind"] == "external"


def test_github_annotation_escapes_workflow_commands():
    finding, unread, _ = render_report(
        build_report_with_text("a,b:c%0A\n::error::x"), "github"
    ).splitlines()
    assert finding.startswith("::warning file=a%2Cb%3Ac%250A\ufffd%3A%3Aerror%3A%3Ax,line=1,")
    assert unread.endswith("::a,b:c%250A\ufffd::error::x")
