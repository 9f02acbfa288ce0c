import sys

from tests.runtime.analyses import START
from tests.support import run_process

TESTS = """
def test_scaled_by_hand(no_leaks):
    cross_val_score(SVC(), X - X.mean(0), y)

def test_selected(no_leaks):
    cross_val_score(SVC(), SelectKBest().fit_transform(X, y), y)

def test_honest(no_leaks):
    cross_val_score(make_pipeline(SelectKBest(), SVC()), X, y)
"""
TEST_WITHOUT_FIXTURE = """import sys
def test_nothing_is_loaded():
    loaded = {name for name in sys.modules if name.startswith("leakaudit")}
    assert loaded == {"leakaudit", "leakaudit.pytest_plugin"}
"""


def test_no_leaks_fixture_fails_only_leaking_tests(project):
    project({"test_a.py": START + TESTS})
    out = run_process(sys.executable, "-m", "pytest", "-q").out
    assert out.startswith("FF.")
    assert "error[global-scaling]" in out
    assert "2 failed, 1 passed" in out


def test_unused_plugin_imports_no_other_module(project):
    project({"test_a.py": TEST_WITHOUT_FIXTURE})
    assert run_process(sys.executable, "-m", "pytest").code == 0
