import json
import os
import subprocess
import sys

import pytest

import leakaudit
from tests.support import (
    HONEST,
    LEAKY,
    build_file_audit,
    build_notebook,
    build_step_finding,
    build_test_report,
    run_process,
)

COMMAND = (sys.executable, "-m", "leakaudit", "scan")


@pytest.fixture(autouse=True)
def root(project):
    return project({"leaky.py": LEAKY, "honest.py": HONEST})


def test_scan_sets_exit_code_and_writes_no_file_by_default(cli, root):
    assert cli("scan", "honest.py").code == 0
    run = cli("scan")
    assert (run.code, run.err) == (1, "")
    assert run.out.startswith("error[outcome-filter]: ")
    assert sorted(os.listdir(root)) == ["honest.py", "leaky.py"]


@pytest.mark.parametrize(
    ("changes", "codes"),
    [({}, [1, 1, 1, 0]), ({"assumption": "a"}, [0, 1, 1, 0]), ({"caveat": "A."}, [0, 0, 1, 0])],
)
def test_fail_on_sets_exit_code_threshold(cli, monkeypatch, changes, codes):
    report = build_test_report(build_file_audit(build_step_finding(**changes)))
    monkeypatch.setattr(leakaudit, "scan", lambda **options: report)
    levels = ("error", "warning", "note", "never")
    assert [cli("scan", "--fail-on", level).code for level in levels] == codes
    assert cli("scan").code == codes[1]


@pytest.mark.parametrize("content", [None, b"\x7fELF\0", "def ("])
def test_scan_reports_unreadable_file_and_continues(cli, project, content):
    project({} if content is None else {"bad.py": content})
    run = cli("scan", "bad.py", "leaky.py", "--fail-on", "never")
    assert run.code == 2
    assert run.err.startswith("error: bad.py: ")
    assert run.err.count("\n") == 1
    assert "outcome-filter" in run.out
    assert cli("scan", "bad.py").out == "Nothing was audited.\n"


def test_partial_and_skipped_notebooks_are_listed_with_exit_code_0(cli, project):
    project({"a.ipynb": build_notebook("def (", HONEST), "r.ipynb": build_notebook(language="R")})
    run = cli("scan", "a.ipynb", "r.ipynb")
    assert run.code == 0
    assert "partial: a.ipynb: cell 2: " in run.out
    assert "skipped: r.ipynb: " in run.out


def test_output_files_match_stdout(cli, root):
    stdout = cli("scan", "--format", "json").out
    assert json.loads(stdout)["findings"][0]["rule"] == "outcome-filter"
    assert cli("scan", "--format", "json", "--output", "a.json") == (1, "", "")
    assert (root / "a.json").read_text() == stdout
    assert cli("scan", "--html", "a.html").code == 1
    assert (root / "a.html").read_text("utf-8") == cli("scan", "--format", "html").out


@pytest.mark.parametrize("input_name", ["leaky.py", "honest.py", "link.html", "cohort.csv"])
def test_report_does_not_overwrite_input_file(cli, project, input_name):
    root = project({"a.py": 'import pandas\npandas.read_csv("cohort.csv")', "cohort.csv": "x"})
    os.symlink("leaky.py", "link.html")
    before = (root / input_name).read_bytes()
    run = cli("scan", "leaky.py", "a.py", "--html", input_name)
    assert run.code == 2
    assert "may not replace" in run.err
    assert (root / input_name).read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--format", "pdf"], "pdf"),
        (["--output", "a.html", "--html", "./a.html"], "the same file"),
        (["--html", "-"], "--format html"),
        (["--output", "leaky.py/a.txt"], "a.txt: cannot write the report"),
    ],
)
def test_invalid_options_are_usage_errors(cli, arguments, cause):
    run = cli("scan", *arguments)
    assert run.code == 2
    assert cause in run.err


def test_invalid_settings_exit_with_code_2(cli, project):
    project({"pyproject.toml": "[tool.leakaudit]\nexlude = []"})
    run = cli("scan")
    assert (run.code, run.out) == (2, "")
    assert run.err.startswith("error: pyproject.toml: unknown key `exlude`")


@pytest.mark.parametrize(
    ("text", "location"), [(LEAKY, "12:8"), (build_notebook(LEAKY), "cell 2:12:8")]
)
def test_scan_reads_standard_input(text, location):
    run = run_process(*COMMAND, "-", input=text)
    assert run.code == 1
    assert f"--> <stdin>:{location}\n" in run.out


def test_colour_requires_tty_and_unset_no_color(cli, monkeypatch):
    assert "\x1b[" not in cli("scan").out
    monkeypatch.setattr(type(sys.stdout), "isatty", lambda stream: True)
    assert "\x1b[" in cli("scan").out
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b[" not in cli("scan").out


def test_unencodable_characters_are_replaced_in_output(project):
    project({"a.py": LEAKY.replace("relapse", "复发")})
    run = run_process(*COMMAND, "a.py", env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert (run.code, run.err) == (1, "")
    assert "expression[?? == 0]" in run.out


def test_broken_pipe_preserves_exit_code_and_html_report(root):
    reader, writer = os.pipe()
    os.close(reader)
    command = (*COMMAND, "honest.py", "--html", "a.html")
    process_result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (process_result.returncode, process_result.stderr) == (0, b"")
    assert (root / "a.html").exists()


def test_keyboard_interrupt_exits_with_code_130(cli, monkeypatch):
    def raise_keyboard_interrupt(**options):
        raise KeyboardInterrupt

    monkeypatch.setattr(leakaudit, "scan", raise_keyboard_interrupt)
    run = cli("scan")
    assert (run.code, run.err.strip()) == (130, "error: interrupted")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["explain"], set()),
        (["scan", "leaky.py"], {"libcst"}),
        (["scan", "leaky.py", "--html", "a.html"], {"libcst", "jinja2"}),
    ],
)
def test_commands_import_only_required_libraries(arguments, expected):
    log = run_process(sys.executable, "-X", "importtime", "-m", "leakaudit", *arguments).err
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert imported & {"jinja2", "libcst", "numpy", "pandas", "scipy", "sklearn"} == expected
