import multiprocessing
import os
import signal
import sys

import pytest

import leakaudit
from leakaudit.scanning import workers
from leakaudit.source import file_system_view
from tests.support import HONEST, LEAKY, ROOT, build_notebook, run_process

FILTER_LINE = LEAKY.partition("_, p =")[0].count("\n") + 1

SHARED_MODULE = """\
from sklearn.preprocessing import StandardScaler

def prepare(X):
    return StandardScaler().fit_transform(X)
"""
IMPORTING_SCRIPT = """\
import pandas as pd
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC
from shared import prepare

df = pd.read_csv("cohort.csv")
print(cross_val_score(SVC(), prepare(df.drop(columns="y")), df["y"]))
"""


def get_file_statuses(report):
    return {file.path: file.status for file in report.files}


def test_scan_flags_leaky_example_and_passes_corrected_example(project):
    project({"leaky.py": LEAKY, "honest.py": HONEST})
    [finding] = leakaudit.scan().findings
    assert (finding.rule, finding.kind, finding.level) == ("outcome-filter", "outcome", "error")
    assert finding.location[:4] == ("leaky.py", None, FILTER_LINE, 8)
    [excerpt_line] = finding.excerpt
    assert excerpt_line.text[excerpt_line.start : excerpt_line.end].startswith("ttest_ind(")
    assert (
        leakaudit.scan("honest.py").verdict
        == "No leak was found in 1 file, but steps 1, 2 and 4 were not verified."
    )


@pytest.mark.parametrize(("name", "least", "most"), [("leaky", 0.95, 1), ("honest", 0.35, 0.65)])
def test_example_auc_is_inflated_only_by_leak(name, least, most):
    stdout = run_process(sys.executable, ROOT / f"fixtures/genomics/{name}.py").out
    assert least <= float(stdout.removeprefix("AUC")) <= most


def test_scan_skips_only_cell_with_syntax_error(project):
    project(
        {"a.ipynb": build_notebook("!pip install x", "def (", "%%time\n" + LEAKY, counts=(3, 1, 2))}
    )
    report = leakaudit.scan("a.ipynb")
    [file], [finding] = report.files, report.findings
    assert (file.status, file.out_of_order) == ("partial", True)
    assert file.reason.startswith("cell 3: ")
    assert finding.location[:4] == ("a.ipynb", 4, FILTER_LINE + 1, 8)


def test_scan_continues_after_unreadable_files(project):
    project(
        {"a.py": "def (", "b.py": b"\0", "c.ipynb": build_notebook(language="R"), "d.py": LEAKY}
    )
    report = leakaudit.scan(".", "e.py")
    assert list(get_file_statuses(report).values()) == [
        "error",
        "error",
        "skipped",
        "analysed",
        "error",
    ]
    assert len(report.findings) == 1


def test_internal_error_is_isolated_to_one_file(project, monkeypatch):
    def read_or_raise(path):
        if path == "a.py":
            raise KeyError("/home/me/x.csv")
        return original(path)

    original = file_system_view.read_document
    monkeypatch.setattr(file_system_view, "read_document", read_or_raise)
    project({"a.py": "", "b.py": LEAKY})
    report = leakaudit.scan()
    assert get_file_statuses(report) == {"a.py": "error", "b.py": "analysed"}
    assert report.files[0].reason == "internal error in leakaudit (KeyError)"


def test_finding_in_shared_module_is_deduplicated(project):
    root = project({"shared.py": SHARED_MODULE, "a.py": IMPORTING_SCRIPT, "b.py": IMPORTING_SCRIPT})
    [finding] = leakaudit.scan("a.py", root / "b.py").findings
    assert finding.location[:3] == ("shared.py", None, 4)


@pytest.mark.parametrize("line_end", ["relapse == 1])", 'scoring="roc_auc")'])
def test_suppression_comment_applies_on_any_finding_line(project, line_end):
    comment = "  # leakaudit: ignore[outcome-filter] for teaching"
    project({"a.py": LEAKY.replace(line_end, line_end + comment)})
    report = leakaudit.scan()
    assert report.findings == ()
    assert [finding.suppression for finding in report.suppressed] == ["for teaching"]


def test_ignored_rule_is_listed_as_suppressed(project):
    project({"a.py": LEAKY, "pyproject.toml": '[tool.leakaudit]\nignore = ["outcome-filter"]'})
    report = leakaudit.scan()
    assert report.findings == ()
    assert "pyproject.toml" in report.suppressed[0].suppression


def test_missing_library_file_raises_audit_error(project):
    root = project({"a.py": LEAKY, "pyproject.toml": '[tool.leakaudit]\nlibraries = ["lab.toml"]'})
    with pytest.raises(leakaudit.AuditError, match=r"lab\.toml") as raised:
        leakaudit.scan()
    assert str(root) not in str(raised.value)


def test_report_redacts_private_values_by_default(project, tmp_path):
    private = ("/home/jdoe", "smith", "hunter")
    code = IMPORTING_SCRIPT.replace(
        'df = pd.read_csv("cohort.csv")',
        'df = pd.read_csv("/home/jdoe/cohort.csv", storage_options={"password": "hunter"})'
        '.drop("smith"); df = df.fillna(df.median())',
    )
    project({"../elsewhere/a.py": code, "../elsewhere/shared.py": SHARED_MODULE})
    paths = tmp_path / "elsewhere/a.py", tmp_path / "elsewhere/missing.py"
    report = leakaudit.scan(*paths)
    assert report.inputs == ("…/cohort.csv",)
    for text in (report.to_json(), report.to_html()):
        assert [word for word in (*private, str(tmp_path)) if word in text] == []
    full = leakaudit.scan(*paths, include_data=True).to_html()
    assert [word for word in private if word not in full] == []


@pytest.fixture
def two_workers(project, monkeypatch):
    monkeypatch.setattr(workers, "_compute_worker_count", lambda targets: 2)
    project({"a.py": LEAKY, "b.py": HONEST, "c.py": "def (", "d.py": LEAKY})


@pytest.mark.usefixtures("two_workers")
def test_parallel_scan_matches_serial_scan():
    assert leakaudit.scan(parallel=True) == leakaudit.scan()


@pytest.mark.skipif(
    multiprocessing.get_start_method() != "fork", reason="only a fork inherits the patch"
)
@pytest.mark.usefixtures("two_workers")
def test_killed_worker_is_isolated_to_one_file(monkeypatch):
    def read_or_kill_process(path):
        if path == "b.py":
            os.kill(os.getpid(), signal.SIGKILL)
        return original(path)

    original = file_system_view.read_document
    monkeypatch.setattr(file_system_view, "read_document", read_or_kill_process)
    report = leakaudit.scan(parallel=True)
    assert list(get_file_statuses(report).values()) == ["analysed", "error", "error", "analysed"]
    assert "died" in report.files[1].reason
