"""Tests that output options overwrite only empty files and earlier leakaudit outputs."""

import os

import pytest

import leakaudit
from tests.support import HONEST, LEAKY

TABLE = "a,y,set\n" + "".join(
    f"{i % 7},{i % 2},{'train' if i < 20 else 'test'}\n" for i in range(30)
)
FOREIGN_FILES = {
    "cohort.csv": TABLE,
    "notes.txt": "Results\n\nNo leak was found in 1 file.\n",
    "page.html": "<!DOCTYPE html>\n<html><title>leakaudit</title></html>\n",
    "settings.json": '{"schema": 1, "version": "2"}',
    "model.bin": "\0\1\2",
}


@pytest.mark.parametrize("name", FOREIGN_FILES)
@pytest.mark.parametrize("option", ["--html", "--output", "--crossed", "--write-baseline"])
@pytest.mark.parametrize("command", ["scan", "run", "check"])
def test_foreign_file_is_refused_before_any_write(cli, project, command, option, name):
    root = project({"a.py": "open('ran', 'w')", "b.csv": TABLE, **FOREIGN_FILES})
    other = "--output" if option == "--write-baseline" else "--write-baseline"
    operands = ["--split", "set", "b.csv"] if command == "check" else ["a.py"]
    before = {path: path.read_bytes() for path in root.iterdir()}
    run = cli(command, "--include-data", other, "new", option, name, *operands)
    assert (run.code, run.out, run.err.count("\n")) == (2, "", 1)
    assert name in run.err
    assert {path: path.read_bytes() for path in root.iterdir()} == before


def test_simulate_and_python_api_refuse_foreign_file(cli, project):
    root = project({"a.py": LEAKY, "cohort.csv": TABLE})
    assert cli("simulate", "--output", "cohort.csv").code == 2
    report = leakaudit.scan("a.py")
    for export in (report.to_html, report.to_json):
        with pytest.raises(leakaudit.AuditError, match="not an earlier report"):
            export("cohort.csv")
    assert (root / "cohort.csv").read_text() == TABLE


def test_report_does_not_replace_baseline(cli, project):
    project({"a.py": LEAKY})
    cli("scan", "--write-baseline", "known.json")
    assert cli("scan", "--format", "json", "--output", "known.json").code == 2


SCANS = [
    ("scan", script, "--format", output_format, "--output")
    for script in ("leaky.py", "honest.py", "empty.py", "missing.py", "suppressed.py")
    for output_format in ("text", "json", "html", "sarif", "github")
]
SIMULATIONS = [
    ("simulate", *arguments, "--format", output_format, "--output")
    for arguments in ([], ["replicates", "--parameters"], ["global-scaling", "--replicates", "2"])
    for output_format in ("text", "json", "html")
    if output_format != "html" or "--replicates" in arguments
]


@pytest.mark.parametrize(
    "command",
    [*SCANS, *SIMULATIONS, ("scan", "leaky.py", "--include-data", "--crossed")],
    ids=" ".join,
)
def test_empty_file_and_earlier_output_are_replaced(cli, project, command):
    suppressed = LEAKY.replace("== 1])", "== 1])  # leakaudit: ignore[outcome-filter]")
    scripts = {"leaky.py": LEAKY, "honest.py": HONEST, "empty.py": "", "suppressed.py": suppressed}
    root = project({**scripts, "out": ""})
    cli(*command, "out")
    assert (root / "out").stat().st_size
    assert cli("scan", "leaky.py", "--output", "out") == (1, "", "")
    assert (root / "out").read_text().startswith("error[outcome-filter]")


def test_device_is_accepted(cli, project):
    project({"a.py": LEAKY})
    assert cli("scan", "--output", os.devnull) == (1, "", "")
