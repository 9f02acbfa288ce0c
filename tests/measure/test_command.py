"""Tests of `leakaudit run --measure` as a subprocess."""

import json
import signal
import subprocess
import sys

import pytest

from tests.measure.analyses import HOLD_OUT, SELECT, START, compute_reference_score
from tests.support import ROOT, build_notebook, run_process

COMMAND = (sys.executable, "-m", "leakaudit", "run", "--measure", "--format", "json")
pytestmark = pytest.mark.usefixtures("confinement")


@pytest.fixture(autouse=True)
def _set_python_path(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def test_measure_supports_notebook_with_local_module_and_unseeded_split(project):
    pytest.importorskip("IPython")
    helper = "from sklearn.feature_selection import SelectKBest\ndef best(X, y):\n"
    helper += "    return SelectKBest(k=5).fit(X, y).get_support()\n"
    split = "tr, te = train_test_split(np.arange(60))\nnp.savez('split.npz', tr=tr, te=te)\n"
    score = "honest = log_loss(y[te], model.fit(X[tr], y[tr]).predict_proba(X[te]))\nprint(honest)"
    cells = START, "from helper import best\nX = X[:, best(X, y)]", split + score, "!true"
    folder = project({"study/a.ipynb": build_notebook(*cells), "study/helper.py": helper})
    run = run_process(*COMMAND, "--output", "audit.json", "study/a.ipynb")
    assert run.code == 1, run.err
    (leak,) = json.loads((folder / "audit.json").read_text())["findings"]
    corrected = "tr, te = np.load('study/split.npz').values()\n"
    corrected += "model = make_pipeline(SelectKBest(k=5), model)\n"
    assert leak["not_measured"] is None
    assert leak["impact"]["honest"] == pytest.approx(compute_reference_score(corrected + score))


def test_sigint_writes_audit_and_removes_scratch_directory(project, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    hang = "import os, threading\nif os.getsid(0) == os.getpid():\n    threading.Event().wait()\n"
    folder = project({"a.py": hang + START + SELECT + HOLD_OUT})
    command = [*COMMAND, "--output", "audit.json", "a.py"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        assert any(line.startswith(b"measuring:") for line in process.stderr)
        process.send_signal(signal.SIGINT)
        process.communicate()
    (leak,) = json.loads((folder / "audit.json").read_text())["findings"]
    assert (process.returncode, leak["not_measured"]) == (1, "measuring was interrupted")
    assert not list(scratch.iterdir())


def test_measure_folds_option_requires_measure(cli):
    run = cli("run", "--measure-folds", "3", "a.py")
    assert (run.code, "--measure-folds needs --measure" in run.err) == (2, True)
