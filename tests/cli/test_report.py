import json

import pytest

from leakaudit.output import OUTPUT_FORMATS
from tests.runtime.analyses import LEAKY, START
from tests.support import ROOT

SAVED_AUDIT = ROOT / "tests/saved/audit-1.json"


@pytest.mark.parametrize("form", [form for form in OUTPUT_FORMATS if form != "json"])
def test_saved_audit_renders_identically_without_source_files(project, cli, form):
    root = project({"a.py": START + LEAKY})
    # `--html` adds repair snippets to the saved audit
    html_options = ["--html", "page.html"] if form == "html" else []
    cli("run", "--format", "json", "--output", "audit.json", *html_options, "a.py")
    cli("run", "--format", form, "--output", "first", "a.py")
    (root / "a.py").unlink()
    assert cli("report", "audit.json", "--format", form, "--output", "again").code == 1
    assert (root / "again").read_text("utf-8") == (root / "first").read_text("utf-8")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"schema": 99}, "later version"),
        ({"findings": [{"rule": 1}]}, "not an audit"),
        ({"checklist": []}, "not an audit"),
        ({"include_data": True}, "needs --include-data"),
    ],
)
def test_report_rejects_invalid_audit_on_one_line(project, cli, change, cause):
    project({"a.json": json.dumps(json.loads(SAVED_AUDIT.read_text()) | change)})
    run = cli("report", "a.json")
    assert (run.code, run.out, run.err.count("\n")) == (2, "", 1)
    assert cause in run.err


def test_crossed_csv_escapes_spreadsheet_formulas(project, cli):
    root = project({"a.py": START.replace('"S{i:02}"', '"=1+S{i:02};@x"') + LEAKY})
    assert cli("run", "--crossed", "a.csv", "a.py").code == 2
    cli("run", "--include-data", "--crossed", "a.csv", "a.py")
    _, *lines = (root / "a.csv").read_text("utf-8-sig").splitlines()
    assert len(lines) == 24
    assert all(line.endswith(f",'=1+S{int(line.split(',')[2]):02};'@x") for line in lines)
