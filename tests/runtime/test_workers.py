"""Tests that parallel workers record the same events as a serial run."""

import joblib
import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import leakaudit
from tests.runtime.analyses import get_call_events, get_gaps

NESTED = """\
import joblib
top = np.argsort(stats.ttest_ind(X[y == 0], X[y == 1]).pvalue)[:5]
search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), {{"svc__C": [1, 2]}}, cv=2)
with joblib.parallel_backend("{backend}"):
    print(cross_val_score(search, df.iloc[:, top], y, cv=3, n_jobs=2))
"""
EXPLICIT_PARALLEL = """\
import joblib
def p_value(j):
    return stats.ttest_ind(X[y == 0, j], X[y == 1, j]).pvalue
with joblib.parallel_backend("{backend}"):
    p = joblib.Parallel(2)(joblib.delayed(p_value)(j) for j in range(12))
print(cross_val_score(SVC(), X[:, np.argsort(p)[:5]], y))
"""


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as local_cluster,
        distributed.Client(local_cluster),
    ):
        yield


@pytest.fixture(params=["threading", "loky", "dask"])
def backend(request):
    if request.param == "dask":
        request.getfixturevalue("cluster")
    return request.param


@pytest.mark.parametrize("code", [NESTED, EXPLICIT_PARALLEL], ids=["nested", "by hand"])
def test_parallel_run_matches_serial_run(run_traced, backend, code):
    serial, parallel = (run_traced(code.format(backend=each)) for each in ("sequential", backend))
    assert get_call_events(parallel) == get_call_events(serial)
    assert [(f.rule, f.evidence, f.rows) for f in parallel.leaks()] == [
        ("outcome-filter", ("static", "runtime"), (60, 60))
    ]
    assert get_gaps(parallel) == get_gaps(serial)


def test_parallel_wrapped_model_matches_serial(backend):
    X, y = np.random.default_rng(0).normal(size=(30, 3)), np.arange(30) % 2

    def trace_with_backend(name):
        model = leakaudit.wrap(make_pipeline(StandardScaler(), SVC()))
        with joblib.parallel_backend(name):
            scores = cross_val_score(GridSearchCV(model, {"svc__C": [1, 2]}, cv=2), X, y, n_jobs=2)
        return list(scores), get_call_events(leakaudit.report(model))

    serial = trace_with_backend("sequential")
    assert len(serial[1]) > 50
    assert trace_with_backend(backend) == serial
