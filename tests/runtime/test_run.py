"""Tests of `leakaudit run` as a subprocess, compared with the plain interpreter."""

import json
import sys

import pytest

from tests.runtime.analyses import FIRST_LINE, HONEST, LEAKY, START
from tests.support import build_notebook, run_process


def run_command(*arguments):
    return run_process(sys.executable, "-m", "leakaudit", "run", *arguments)


def run_with_json_audit(*arguments):
    process_result = run_command("--format", "json", "--output", "audit.json", *arguments)
    with open("audit.json") as file:
        return process_result, json.load(file)


def test_run_merges_evidence_and_reports_row_counts(project):
    project({"a.py": START + LEAKY})
    process_result = run_command("a.py")
    assert process_result.code == 1
    assert process_result.out.count("error[global-scaling]") == 1
    assert "learned from 24 of 24 held-out rows" in process_result.out


def test_run_preserves_script_environment(project):
    script = """\
        \"""Its docstring.\"""
        from __future__ import annotations
        import os, sys
        print("numpy" in sys.modules, sys.argv, sys.path[0], __name__, __file__, __doc__)
        print(sorted(globals()))
        os.makedirs("out", exist_ok=True)
        os.chdir("out")
        open("made.txt", "w").write("made")
        """
    folder = project({"code/a.py": script.replace("        ", "")})
    arguments = ["code/a.py", "--format", "x", "-m", "--help"]
    process_result, _ = run_with_json_audit(*arguments)
    assert (folder / "out/made.txt").read_text() == "made"
    assert process_result == run_process(sys.executable, *arguments)


def test_run_traces_module_and_local_imports(project):
    folder = project(
        {
            "study/__init__.py": "",
            "study/prepare.py": "def centred(m):\n    return m - m.mean(0)\n",
            "study/fit.py": START
            + "from .prepare import centred\nprint(cross_val_score(SVC(), centred(X), y))\n",
        }
    )
    _, audit = run_with_json_audit("-m", "study.fit")
    [finding] = audit["findings"]
    assert (finding["location"]["path"], finding["location"]["line"]) == ("study/prepare.py", 2)
    assert finding["evidence"] == ["static", "runtime"]
    assert not any(b"__leakaudit__" in path.read_bytes() for path in folder.rglob("*.pyc"))


def test_notebook_runs_in_its_directory_unmodified(project):
    pytest.importorskip("IPython")
    scale, rest = LEAKY.split("\n", 1)
    text = build_notebook(
        START,
        "%load_ext leakaudit\nopen('beside.txt').read()",
        f"\n\n%time {scale}",
        f"%%time\n{rest}",
    )
    folder = project({"work/a.ipynb": text, "work/beside.txt": ""})
    process_result, audit = run_with_json_audit("work/a.ipynb")
    [finding] = audit["findings"]
    assert (finding["location"]["cell"], finding["location"]["line"]) == (4, 3)
    assert (process_result.code, finding["evidence"]) == (1, ["static", "runtime"])
    assert (folder / "work/a.ipynb").read_text() == text


@pytest.mark.parametrize(
    "ending", ["SVC().fit(X, y[:5])", "raise KeyboardInterrupt", "[1 / n for n in (1, 0)]"]
)
def test_exception_prints_original_traceback_and_writes_audit(project, ending):
    project({"a.py": START + LEAKY + ending})
    process_result, audit = run_with_json_audit("a.py")
    assert process_result.code == 2
    assert process_result.err == run_process(sys.executable, "a.py").err
    assert [finding["evidence"] for finding in audit["findings"]] == [["static", "runtime"]]


def test_syntax_error_output_matches_interpreter(project):
    project({"a.py": "def ("})
    process_result, audit = run_with_json_audit("a.py")
    assert (process_result.code, process_result.err) == (2, run_process(sys.executable, "a.py").err)
    assert audit["checklist"][2]["status"] == "not-verified"


def test_early_exit_is_not_verified(project):
    project({"a.py": START + HONEST + "raise SystemExit(3)"})
    process_result, audit = run_with_json_audit("a.py")
    assert (process_result.code, audit["checklist"][2]["status"]) == (2, "not-verified")


@pytest.mark.parametrize("arguments", [["absent.py"], ["-m", "absent"], ["a.R"]])
def test_invalid_run_target_is_reported_on_one_line(project, arguments):
    project({"a.R": "x <- 1"})
    process_result = run_command(*arguments)
    assert (process_result.code, process_result.out, process_result.err.count("\n")) == (2, "", 1)
    assert arguments[-1] in process_result.err


def test_pickled_model_has_no_leakaudit_dependency_or_row_ids(project):
    save = """\
import pickle, cloudpickle
from sklearn.preprocessing import FunctionTransformer
model = make_pipeline(StandardScaler(), SVC()).fit(df[genes], y)
pickle.dump(model, open("plain.pkl", "wb"))
model = make_pipeline(FunctionTransformer(lambda m: m * 2), SVC()).fit(df[genes], y)
cloudpickle.dump(model, open("by_value.pkl", "wb"))
"""
    pytest.importorskip("cloudpickle")
    folder = project({"a.py": START + save})
    run_process(sys.executable, "a.py")
    untraced = (folder / "plain.pkl").read_bytes()
    run_command("a.py")
    assert (folder / "plain.pkl").read_bytes() == untraced
    assert b"S07" not in (folder / "by_value.pkl").read_bytes()
    load = (
        "import pickle, sys; sys.modules['leakaudit'] = None\n"
        "print(len(pickle.load(open('by_value.pkl', 'rb')).predict(df[genes])))"
    )
    assert run_process(sys.executable, "-c", START + load) == (0, "60\n", "")


def test_json_lists_calls_and_omits_data_by_default(project):
    folder = project({"a.py": START + HONEST})
    _, audit = run_with_json_audit("a.py")
    fit = audit["calls"][0]
    assert (fit["step"], fit["rows"], fit["location"]["line"]) == (
        "StandardScaler",
        36,
        FIRST_LINE + 1,
    )
    assert fit["parameters"] is None
    assert not any(word in (folder / "audit.json").read_text() for word in ("S07", str(folder)))
    fit = run_with_json_audit("--include-data", "a.py")[1]["calls"][0]
    assert (len(fit["ids"]), fit["ids"][0][0], len(fit["parameters"]["mean_"])) == (36, "S", 40)
