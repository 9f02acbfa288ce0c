"""Tests the output of `scan --diff` and `scan --fix`, and their effects on files."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from leakaudit.cli import main
from tests.repair.support import repair_source, scan_and_plan
from tests.support import run_process

HEAD = """\
import pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

df = pd.read_csv('données.csv')
X, y = df.drop(columns='label'), df['label']
scaler = StandardScaler()
"""
STEP = "# Same range for all\nX  =  scaler.fit_transform( X )  # z-scores\n"
SPLIT = "a, b, ya, yb = train_test_split(\n    X, y,  # at random\n)\n"
SCORE = "print(SVC().fit(a, ya).score(b, yb))\n"
MOVED = (
    "# Same range for all\na  =  scaler.fit_transform( a )  # z-scores\nb  =  scaler.transform(b)\n"
)
LEAKY, REPAIRED = HEAD + STEP + SPLIT + SCORE, HEAD + SPLIT + MOVED + SCORE

FILE_ENCODERS = {
    "plain": lambda text: text.encode(),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "latin-1": lambda text: f"# coding: latin-1\n{text}".encode("latin-1"),
    "no last line end": lambda text: text.rstrip().encode(),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 2).encode(),
    "tabs": lambda text: (
        "def main():\n\t" + text.rstrip().replace("\n", "\n\t") + "\nmain()\n"
    ).encode(),
}


@pytest.mark.parametrize("encode_file", FILE_ENCODERS.values(), ids=FILE_ENCODERS)
def test_fix_is_minimal_and_idempotent(project, cli, encode_file):
    project({"a.py": encode_file(LEAKY)})
    first = cli("scan", "--fix")
    assert (first.code, first.err) == (
        0,
        "fixed a.py: global-scaling (moved the step after the split)\n",
    )
    assert Path("a.py").read_bytes() == encode_file(REPAIRED)
    assert cli("scan", "--fix") == first._replace(err="")
    assert Path("a.py").read_bytes() == encode_file(REPAIRED)
    assert os.listdir() == ["a.py"]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize("encode_file", FILE_ENCODERS.values(), ids=FILE_ENCODERS)
def test_diff_is_accepted_by_git_apply(project, capfdbinary, encode_file):
    project({"my code/a.py": encode_file(LEAKY)})
    with pytest.raises(SystemExit, match="1"):
        main(["scan", "--diff"])
    out, err = capfdbinary.readouterr()
    assert b"error[global-scaling]" in err
    assert Path("my code/a.py").read_bytes() == encode_file(LEAKY)
    Path("repair.diff").write_bytes(out)
    assert run_process("git", "-c", "core.autocrlf=false", "apply", "repair.diff").code == 0
    assert Path("my code/a.py").read_bytes() == encode_file(REPAIRED)


def test_diff_replaces_terminal_control_characters(project, cli):
    project({"a.py": LEAKY.replace("at random", "\x1b[2J\u202e")})
    assert "# \ufffd[2J\ufffd" in cli("scan", "--diff").out


def test_diff_with_json_format_writes_snippet_to_stdout(project, cli):
    project({"a.py": LEAKY})
    run = cli("scan", "--diff", "--format", "json")
    assert "+b  =  scaler.transform(b)" in json.loads(run.out)["findings"][0]["snippet"]
    assert run.err.startswith("--- a/a.py\n")


def test_html_report_includes_repair_without_modifying_file(project, cli):
    project({"a.py": LEAKY})
    assert cli("scan", "--html", "audit.html").code == 1
    assert "scaler.transform(b)" in Path("audit.html").read_text()
    assert Path("a.py").read_text() == LEAKY


def test_fix_reports_only_remaining_findings(project, cli):
    project({"a.py": LEAKY, "b.py": LEAKY + "X.tofile('scaled.bin')\n"})
    run = cli("scan", "--fix", "--format", "json")
    (finding,) = json.loads(run.out)["findings"]
    assert (run.code, finding["location"]["path"]) == (1, "b.py")
    assert finding["snippet"].startswith("# Not repaired by --fix: other code reads `X` too.")


@pytest.mark.parametrize("option", ["--fix", "--diff"])
def test_declined_finding_is_reported_on_one_line(project, cli, option):
    project({"a.py": LEAKY, "b.py": LEAKY + "X.tofile('scaled.bin')\n"})
    lines = [line for line in cli("scan", option).err.splitlines() if line.startswith("not fixed")]
    assert lines == ["not fixed b.py:10:7: global-scaling (other code reads `X` too)"]


def test_rule_without_repair_is_reported_on_one_line(project, cli):
    project({"a.py": HEAD + SPLIT + "print(SVC().fit(X, y).score(b, yb))\n"})
    assert cli("scan", "--fix").err.endswith("(this rule has no automatic repair)\n")


@pytest.mark.parametrize("options", [["--fix", "-"], ["--diff", "-"], ["--diff", "--fix"]])
def test_invalid_options_exit_with_usage_error(cli, options):
    assert cli("scan", *options).code == 2


def serialize_notebook(*sources, **layout):
    cells = [
        {"cell_type": "code", "outputs": [{"text": ['é \\ "source"']}], "source": source}
        for source in sources
    ]
    cells.insert(1, {"cell_type": "markdown", "source": ["# Scaling"]})
    return json.dumps({"cells": cells, "metadata": {"ratio": 1.5}}, **layout).replace("1.5", "1.50")


@pytest.mark.parametrize(
    "layout", [{}, {"indent": 1, "ensure_ascii": False}], ids=["dense", "jupyter"]
)
@pytest.mark.parametrize("as_lines", [False, True])
def test_fix_modifies_only_edited_notebook_sources(project, cli, layout, as_lines):
    def encode_notebook(*cells):
        texts = [cell.rstrip() for cell in cells]
        return serialize_notebook(
            *(t.splitlines(True) if as_lines else t for t in texts), **layout
        ).encode()

    head, score = f"%matplotlib inline\n{HEAD}", f"%time {SCORE}"
    project({"a.ipynb": encode_notebook(head, f"!ls\n{STEP}", f"%%time\n{SPLIT}", score)})
    assert "--- a/a.ipynb:cell 3" in cli("scan", "--diff").out
    assert cli("scan", "--fix").code == 0
    assert Path("a.ipynb").read_bytes() == encode_notebook(
        head, "!ls", f"%%time\n{SPLIT}{MOVED}", score
    )


@pytest.mark.skipif(sys.platform == "win32", reason="needs modes and links")
def test_fix_preserves_symlink_and_file_mode(project, cli):
    project({"real/a.py": LEAKY})
    Path("real/a.py").chmod(0o750)
    Path("link.py").symlink_to("real/a.py")
    assert cli("scan", "--fix", "link.py").code == 0
    assert Path("link.py").is_symlink()
    assert Path("real/a.py").read_text() == REPAIRED
    assert Path("real/a.py").stat().st_mode & 0o777 == 0o750


def test_fix_does_not_write_read_only_file(project, cli, monkeypatch):
    project({"a.py": LEAKY})
    # Root ignores file modes.
    monkeypatch.setattr(os, "access", lambda _, mode: mode != os.W_OK)
    run = cli("scan", "--fix")
    assert (run.code, run.err) == (2, "error: a.py: not repaired (it is read-only)\n")
    assert Path("a.py").read_text() == LEAKY


def test_write_rejects_concurrently_modified_file(project):
    project({"a.py": LEAKY})
    (file,) = scan_and_plan()[0].changed_files
    Path("a.py").write_text("newer = True\n")
    with pytest.raises(OSError, match="changed"):
        file.write_file()
    assert (os.listdir(), Path("a.py").read_text()) == (["a.py"], "newer = True\n")


def test_generated_names_do_not_shadow_user_names():
    code = repair_source(
        HEAD + "make_pipeline = X_raw = None\n"
        "from sklearn.model_selection import cross_val_score\n"
        "X = scaler.fit_transform(X)\n"
        "print(cross_val_score(SVC(), X, y), X, make_pipeline, X_raw)\n"
    )
    assert (
        "cross_val_score\nfrom sklearn.pipeline import make_pipeline as sklearn_make_pipeline\n"
    ) in code
    assert "cross_val_score(sklearn_make_pipeline(scaler, SVC()), X_raw_2, y), X," in code


def test_import_is_added_before_use_when_existing_import_follows():
    late_import = "from sklearn.pipeline import make_pipeline\n"
    code = repair_source(
        HEAD + "from sklearn.model_selection import cross_val_score\n"
        "print(cross_val_score(SVC(), scaler.fit_transform(X), y))\n" + late_import
    )
    assert code.index(late_import) < code.index("make_pipeline(scaler, SVC())")


def test_fix_imports_no_numeric_library(project):
    project({"a.py": LEAKY})
    script = (
        "import atexit, sys; from leakaudit.cli import main;"
        "atexit.register(lambda: print({'numpy', 'pandas', 'sklearn'} & set(sys.modules)));"
        "main(['scan', '--fix'])"
    )
    assert run_process(sys.executable, "-c", script).out.endswith("set()\n")
    assert Path("a.py").read_text() == REPAIRED
