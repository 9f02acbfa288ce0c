import re
import subprocess
import sys

import pytest

from leakaudit import AuditError
from tests.runtime.analyses import START

SCORE = (
    "A, B, a, b = train_test_split(df[genes], y, random_state={seed})\n"
    "print(SVC(C={C}).fit(A, a).score(B, b))\n"
)


@pytest.fixture
def history(project):
    return project({"pyproject.toml": '[tool.leakaudit]\nhistory = "looks"\n'}) / "looks"


def count_evaluations(run_traced, C, seed=0):
    (evaluation_set,) = run_traced(SCORE.format(C=C, seed=seed)).sets
    return evaluation_set.looks + evaluation_set.earlier_looks


def test_evaluations_accumulate_across_runs_until_note(run_traced, history):
    assert [count_evaluations(run_traced, C) for C in (1, 2, 2, 3, 4)] == [1, 2, 2, 3, 4]
    assert count_evaluations(run_traced, 4, seed=1) == 1
    (note,) = run_traced(SCORE.format(C=5, seed=0)).findings
    assert (note.rule, note.subject) == (
        "repeated-evaluation",
        "5 times, 4 of them in earlier runs",
    )
    assert re.fullmatch(r"(\n1 [0-9a-f]{32} [0-9a-f]{32}\n)+", history.read_text())


def test_truncated_history_line_is_skipped(run_traced, history):
    count_evaluations(run_traced, 1), count_evaluations(run_traced, 2)
    history.write_bytes(history.read_bytes()[:-20])
    assert [count_evaluations(run_traced, C) for C in (3, 4)] == [2, 3]


def test_concurrent_runs_append_all_entries(run_traced, history, project):
    project({f"{C}.py": START + SCORE.format(C=C, seed=0) for C in (1, 2)})
    runs = [subprocess.Popen([sys.executable, "-m", "leakaudit", "run", f"{C}.py"]) for C in (1, 2)]
    assert [each.wait() for each in runs] == [0, 0]
    assert count_evaluations(run_traced, 3) == 3


def test_history_version_1_is_supported(run_traced, history):
    history.write_text("1 c4cd8e3c8ce65f29e93ee677d347989f " + "0" * 32 + "\n")
    assert count_evaluations(run_traced, 1) == 2


@pytest.mark.parametrize("content", ["my notes", "1\n0\n1\n"])
def test_non_history_file_is_rejected_and_unmodified(run_traced, history, content):
    history.write_text(content)
    with pytest.raises(AuditError, match="something other than a history"):
        count_evaluations(run_traced, 1)
    assert history.read_text() == content
