import json

import pytest

from tests.support import LEAKY, ROOT, build_notebook

SECOND_LEAK = (
    "\nprint(cross_val_score(LogisticRegression(), expression / expression.std(0), relapse))\n"
)


@pytest.fixture
def root(project, cli):
    root = project({"src/a.py": LEAKY, "b.ipynb": build_notebook(LEAKY)})
    assert cli("scan", "--write-baseline", "known.json").code == 0
    return root


def scan_for_new_findings(cli, *options):
    run = cli("scan", "--format", "json", *options)
    return run.code, [each["rule"] for each in json.loads(run.out)["findings"]]


def test_baseline_matches_after_lines_and_cells_move(root, project, cli):
    moved = "# moved\n\n" + LEAKY.replace("relapse == 0", "relapse==0").replace(
        "1])\n", "1])  # why\n"
    )
    project({"src/a.py": moved, "b.ipynb": build_notebook("import os", "x = 1", LEAKY)})
    assert scan_for_new_findings(cli, "--baseline", "known.json") == (0, [])


def test_baseline_does_not_match_new_or_duplicated_leak(root, project, cli):
    project({"src/a.py": LEAKY + SECOND_LEAK, "b.ipynb": build_notebook(LEAKY, LEAKY)})
    assert scan_for_new_findings(cli, "--baseline", "known.json") == (
        1,
        ["outcome-filter", "global-scaling"],
    )


def test_baseline_setting_applies_from_subdirectory(root, project, cli, monkeypatch):
    project({"pyproject.toml": '[tool.leakaudit]\nbaseline = "known.json"'})
    monkeypatch.chdir(root / "src")
    run = cli("scan", "a.py")
    assert run.code == 0
    assert "3  leak" in run.out
    assert run.out.endswith("1 leak found in 1 file. The baseline holds 1 finding.\n")


def test_write_baseline_retains_entries_of_unscanned_files(root, project, cli):
    project({"src/a.py": "x = 1"})
    cli("scan", "src/a.py", "--write-baseline", "known.json")
    assert [each["path"] for each in json.loads((root / "known.json").read_text())["baseline"]] == [
        "b.ipynb"
    ]


@pytest.mark.parametrize("option", ["--baseline", "--write-baseline"])
def test_baseline_options_reject_non_baseline_file(root, cli, option):
    run = cli("scan", option, "b.ipynb")
    assert (run.code, run.err) == (2, "error: b.ipynb: not a baseline of leakaudit\n")
    assert (root / "b.ipynb").read_text() == build_notebook(LEAKY)


def test_baseline_version_1_is_supported(project, cli):
    project({"a.py": LEAKY, "known.json": (ROOT / "tests/saved/baseline-1.json").read_text()})
    assert scan_for_new_findings(cli, "--baseline", "known.json") == (0, [])
