"""Tests of runtime records and their reconciliation with static findings."""

import pickle
import random

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

import leakaudit
from leakaudit.runtime.hooks import sklearn_internals
from leakaudit.runtime.tracking import python_operations
from tests.runtime.analyses import FIRST_LINE, HONEST, LEAKY, get_call_events, get_gaps

pytestmark = pytest.mark.filterwarnings("ignore")


def test_calls_record_rows_fold_location_and_order(run_traced):
    report = run_traced(
        "cross_val_score(make_pipeline(SelectKBest(k=3), SVC()), df[genes], y, cv=KFold(3))"
    )
    expected = []
    for fold, partitions in enumerate(KFold(3).split(range(60))):
        train, test = ([f"S{i:02}" for i in partition] for partition in partitions)
        expected += [
            ("SelectKBest", "fit_transform", train, True, (fold,)),
            ("SVC", "fit", train, True, (fold,)),
            ("SelectKBest", "transform", test, False, (fold,)),
            ("SVC", "score", test, True, (fold,)),
        ]
    assert get_call_events(report) == expected
    assert {location.line for location in report.calls.location} == {FIRST_LINE}


def test_fits_record_selected_features_and_parameters(run_traced):
    fits = run_traced(
        "SelectKBest(k=1).fit(df[genes].assign(g7=y + X[:, 7] / 9), y)\nStandardScaler().fit(X[:2])"
    ).fits
    assert list(fits.features[0]) == ["g7"]
    X = np.random.default_rng(0).normal(size=(60, 40))
    assert np.allclose(fits.parameters[1]["mean_"], X[:2].mean(0))


def test_nested_folds_are_indexed_outermost_first(run_traced):
    report = run_traced('print(cross_val_score(GridSearchCV(SVC(), {"C": [1]}, cv=2), X, y, cv=3))')
    assert list(report.fits.fold) == [f for n in range(3) for f in [(n, 0), (n, 1), (n,)]]
    assert not report.leaks()


ROW_OPERATIONS = [
    "t = t.sample(frac=0.9, random_state={n})",
    "t = t.sort_values('g{n}')",
    "t = t.reset_index(drop=True)",
    "t = t[t.g{n} > -1.5]",
    "t = t.query('g{n} < 1.5')",
    "t = t.iloc[1:]",
    "t = t.T.T",
    "t = t.set_axis(np.arange(len(t)) % 7)",
    "t = pd.concat([t.iloc[5:], t.iloc[:4]])",
    "t = pd.concat([t.tail(-3), t.head(2)], ignore_index=True)",
    "t = t.merge(pd.DataFrame({{'y': [1.0, 0.0]}}), on='y')",
    "t = pd.DataFrame(t.values[::-1], columns=t.columns)",
    "t = pd.DataFrame(np.delete(t.to_numpy(), [0, 2], axis=0), columns=t.columns)",
    "t = pd.DataFrame(sparse.csr_matrix(t.values)[2:].toarray(), columns=t.columns)",
    "v = t.to_numpy(copy=True); rng.shuffle(v); t = pd.DataFrame(v, columns=t.columns)",
    "t = t.copy(); t.sort_values('g{n}', inplace=True)",
    "t = t.nlargest(len(t) - 2, 'g{n}')",
    "t = train_test_split(t, test_size=2, random_state={n})[0]",
    "t.to_csv('t.csv', index=False); t = pd.read_csv('t.csv')",
]


@pytest.mark.parametrize("seed", range(40))
def test_row_ids_are_tracked_through_random_row_operations(run_traced, seed):
    """Compare the recorded row IDs with a column that stores each row's original index."""
    rng = random.Random(seed)
    operations = [rng.choice(ROW_OPERATIONS).format(n=n) for n in range(6)]
    lines = ["t = df.assign(own=np.arange(60.0)).astype(float)", *operations, "t = t.iloc[::2]"]
    report = run_traced(
        "\n".join([*lines, "StandardScaler().fit(t)", "t.own.to_pickle('own.pkl')"])
    )
    expected = sorted(f"S{int(number):02}" for number in pd.read_pickle("own.pkl"))
    assert report.fits.rows[0] == expected, operations


def test_leave_one_out_stores_rows_as_bitsets(run_traced):
    code = "from sklearn.dummy import DummyRegressor as D\n"
    code += "cross_val_score(D(), np.ones((400, 1)), np.ones(400), cv=KFold(400))"
    trace = run_traced(code).call_trace
    assert len(pickle.dumps([call.rows for call in trace.calls])) < 400 * 400 * 2
    assert len(trace.get_row_ids(trace.calls[0].rows)) == 399


def test_untracked_rows_yield_gap_at_source_line(run_traced):
    report = run_traced(
        "t = df.melt('y').head(50)\nprint(cross_val_score(SVC(), t[['value']], t.y))"
    )
    assert (FIRST_LINE, "it is not known from here on which rows these are") in get_gaps(report)
    assert report.checklist[2].status == "not-verified"


def test_tracer_error_yields_gap_and_retains_static_finding(run_traced, monkeypatch):
    monkeypatch.setattr(python_operations, "trace_binary_operation", lambda *_: 1 / 0)
    report = run_traced("print(cross_val_score(SVC(), X - X.mean(0), y))")
    assert (FIRST_LINE, "the tracer failed here (ZeroDivisionError)") in get_gaps(report)
    assert [finding.evidence for finding in report.leaks()] == [("static",)]


def test_missing_sklearn_private_function_yields_gap(run_traced, monkeypatch):
    monkeypatch.setitem(
        sklearn_internals._FUNCTION_MODULES, "_renamed", ("sklearn.utils", "sklearn.")
    )
    assert any("`_renamed`" in reason for _, reason in get_gaps(run_traced(HONEST)))


def test_refuted_static_finding_is_withdrawn(run_traced):
    code = """\
import os
A, B, a, b = train_test_split(X, y)
scaler = StandardScaler().fit(X if os.path.exists("absent") else A)
print(SVC().fit(scaler.transform(A), a).score(scaler.transform(B), b))
"""
    assert not run_traced(code).leaks()
    assert leakaudit.scan("a.py").leaks()


def test_static_finding_in_unexecuted_code_is_retained(run_traced):
    skipped = "import os\nif os.path.exists('absent'):\n    " + LEAKY.replace("\n", "\n    ")
    assert [finding.evidence for finding in run_traced(HONEST + skipped).leaks()] == [("static",)]


def test_suppression_applies_to_runtime_finding(run_traced):
    code = "m = SVC().fit(X[:40], y[:40])\nprint(m.score(X[-30:], y[-30:]))"
    [finding] = run_traced(code).leaks()
    assert (finding.rule, finding.rows) == ("train-test-overlap", (10, 30))
    assert not run_traced(code + "  # leakaudit: ignore[train-test-overlap] meant").leaks()


def test_tracing_preserves_results_and_random_state(run_traced, capsys):
    code = """\
import random
from sklearn.ensemble import RandomForestClassifier
random.seed(1)
t = df.sample(frac=0.8)
v = t.to_numpy(copy=True); np.random.shuffle(v)
print(cross_val_score(RandomForestClassifier(5), v[:, :-1] - v[:, :-1].mean(0), v[:, -1]).tobytes())
print(np.random.random(), random.random(), rng.random())
"""
    run_traced(code)
    with_tracing = capsys.readouterr().out
    with open("a.py") as file:
        exec(file.read(), {})
    assert capsys.readouterr().out == with_tracing


@pytest.mark.parametrize(
    ("library", "call"),
    [
        ("xgboost", "train({}, lib.DMatrix(X[5:8], y[5:8]), 1)"),
        ("lightgbm", "train({}, lib.Dataset(X[5:8], y[5:8]), 1)"),
    ],
)
def test_native_train_function_is_recorded_as_fit(run_traced, library, call):
    pytest.importorskip(library)
    fits = run_traced(f"import {library} as lib\nlib.{call}").fits
    assert list(zip(fits.step, fits.rows, fits.saw_outcome, strict=True)) == [
        (f"{library}.train", ["S05", "S06", "S07"], True)
    ]


def test_user_threads_are_traced(run_traced):
    code = """\
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(2) as pool:
    list(pool.map(lambda n: StandardScaler().fit(df[n : n + 1]), range(3)))
"""
    assert sorted(run_traced(code).fits.rows) == [["S00"], ["S01"], ["S02"]]


def test_set_index_after_load_provides_row_ids(run_traced):
    code = """\
df.rename_axis("sample").to_csv("t.csv")
with open("t.csv") as old, open("u.csv", "w") as new:
    new.write(old.read())
t = pd.read_csv("u.csv").sort_values("sample", ascending=False).set_index("sample")
StandardScaler().fit(t[:2])
"""
    assert run_traced(code).fits.rows[0] == ["S58", "S59"]


def test_named_aggregation_tracks_outcome_column(run_traced):
    code = """\
df["site"] = np.arange(60) % 5
df = df.join(df.groupby("site").agg(rate=pd.NamedAgg("y", "mean")), on="site")
print(cross_val_score(SVC(), df[["rate", "g0"]], df.y, cv=3).mean())
"""
    assert {each.saw_outcome for each in run_traced(code).operations if each.role != "model"} == {
        True
    }
