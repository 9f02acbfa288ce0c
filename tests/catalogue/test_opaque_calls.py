"""Tests that a call which may mix rows leaves step 3 not verified, in a scan and in a run."""

import pytest

import leakaudit
from leakaudit.catalogue.entries import load_catalogue
from tests.catalogue import probe

START = """\
import numpy as np, pandas as pd
from scipy import signal, special, stats
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split
rng = np.random.default_rng(0)
X, y = rng.random((60, 8)), rng.random(60)
"""
SPLIT = "A, B, ya, yb = train_test_split(X, y, random_state=0)\n"
SCORE = "print(Ridge().fit(A, ya).score(B, yb))\n"
CALL_LINE = START.count("\n") + 1

MIXING_STATEMENTS = [
    "X = np.gradient(X, axis=0)",
    "X = signal.wiener(X)",
    "X = stats.zmap(X, X)",
    "X = np.cumsum(X, axis=0)",
    "X = signal.detrend(X, axis=0)",
    "X = signal.detrend(X.T).T",
    "X = pd.DataFrame(X).cummax()",
    "X = X * np.gradient(X[:, 0])[:, None]",
    "X = np.column_stack([np.gradient(X[:, j]) for j in range(8)])",
    "X[:, 0] = np.gradient(X[:, 0])",
    "X = pd.DataFrame(X).pipe(signal.wiener)",
]
INDEPENDENT_STATEMENTS = [
    "X = np.log1p(np.abs(X))",
    "X = np.maximum(special.expit(X), 0.6)",
    "X = np.cumsum(X, axis=1)",
    "X = signal.detrend(X)",
    "X = np.abs(np.fft.rfft(X))",
    "X = pd.DataFrame(X).abs().pow(2)",
    "print(np.gradient(X, axis=0).shape)",
]
CONTEXT_DEPENDENT_FORMS = ("sort", "distinct", "positions-of", "where", "pairwise", "carry")
"""These are judged by their use as indices, as kernels or in a time series, not as factors."""


@pytest.fixture(params=["scan", "run"])
def audit_code(request, project, run_traced):
    """Return a function that audits a script with one front end."""

    def audit(code):
        if request.param == "run":
            return run_traced(START + code, start="")
        project({"a.py": START + code})
        return leakaudit.scan("a.py")

    return audit


@pytest.mark.parametrize("statement", MIXING_STATEMENTS)
def test_mixing_call_before_split_is_located_gap(audit_code, statement):
    report = audit_code(f"{statement}\n{SPLIT}{SCORE}")
    step = report.checklist[2]
    assert not report.leaks()
    assert step.status == "not-verified"
    assert CALL_LINE in [gap.location.line for gap in step.gaps]


@pytest.mark.parametrize("statement", INDEPENDENT_STATEMENTS)
def test_independent_call_before_split_is_clear(audit_code, statement):
    assert audit_code(f"{statement}\n{SPLIT}{SCORE}").checklist[2].status == "clear"


def test_mixing_call_on_training_rows_is_clear(audit_code):
    assert audit_code(f"{SPLIT}A = signal.wiener(A)\n{SCORE}").checklist[2].status == "clear"


@pytest.mark.parametrize(
    ("statement", "status"),
    [
        ("X = pd.DataFrame(X).new_method()", "not-verified"),
        ("X = X[:, np.argsort(np.linalg.svdvals(X))[:4]]", "not-verified"),
        ("X = X[:, np.new_function(X) > 0]", "not-verified"),
        ("np.new_function(X, out=X)", "not-verified"),
        ("X = stats.norm.ppf(X)", "clear"),
        ("import argparse; X = X * argparse.ArgumentParser().parse_args().gain", "clear"),
    ],
)
def test_scan_status_of_unlisted_call(project, statement, status):
    project({"a.py": f"{START}{statement}\n{SPLIT}{SCORE}"})
    assert leakaudit.scan("a.py").checklist[2].status == status


@pytest.mark.parametrize(
    "module_name",
    [
        "numpy.fft",
        *(
            pytest.param(name, marks=pytest.mark.exhaustive)
            for name in ("numpy", "scipy.stats", "scipy.signal", "sklearn.preprocessing")
        ),
    ],
)
def test_scan_is_never_clear_if_execution_mixes_rows(project, module_name):
    statuses = {}
    for name, function in probe.find_public_callables(pytest.importorskip(module_name)):
        entry = load_catalogue().get_function(f"{module_name}.{name}")
        if entry and (entry.form in CONTEXT_DEPENDENT_FORMS or "positions" in entry.traits):
            continue
        for argument in ("X", "X[:, 0]"):
            columns = slice(None) if argument == "X" else 0
            behaviour = probe.probe_rows(lambda table, f=function, c=columns: f(table[:, c]))
            if behaviour >= probe.Behaviour.REDUCES:
                statement = f"import {module_name}\nX = X * {module_name}.{name}({argument})"
                project({"a.py": f"{START}{statement}\n{SPLIT}{SCORE}"})
                statuses[name, argument] = leakaudit.scan("a.py").checklist[2].status
    assert statuses
    assert [call for call, status in statuses.items() if status == "clear"] == []


def test_no_shipped_library_defaults_to_row_wise():
    roles = {entry.role for entry in load_catalogue().default_entries.values() if entry}
    assert roles == {"opaque", "harmless"}
