"""Tests of `wrap`, `unwrap`, `report` and `trace`."""

import copy
import gc
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import base, model_selection
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import leakaudit
from tests.runtime.analyses import START
from tests.support import run_process

IDS = [f"S{i:02}" for i in range(40)]
X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), index=IDS)
y = np.arange(40) % 2


def build_pipeline():
    return make_pipeline(StandardScaler(), LogisticRegression())


def run_script(project, code):
    project({"a.py": f"import leakaudit\n{START}{code}"})
    process_result = run_process(sys.executable, "a.py")
    assert (process_result.code, process_result.err) == (0, "")
    return process_result.out.splitlines()[-1]


def test_wrap_preserves_scores_and_records_each_fit():
    model = leakaudit.wrap(build_pipeline())
    scores = cross_val_score(model, X, y, cv=KFold(2))
    assert scores.tobytes() == cross_val_score(build_pipeline(), X, y, cv=KFold(2)).tobytes()
    fits = leakaudit.report(model).fits
    assert list(fits.step) == ["StandardScaler", "LogisticRegression"] * 2
    assert list(fits.fold) == [(0,), (0,), (1,), (1,)]
    assert list(fits.rows) == [IDS[20:], IDS[20:], IDS[:20], IDS[:20]]


@pytest.mark.parametrize(
    ("table", "ids", "expected"),
    [
        (X.to_numpy(), None, [*range(20, 40)]),
        (X.to_numpy(), IDS[::-1], IDS[19::-1]),
        (X.assign(n=np.arange(40) + 100).rename(columns=str), "n", [*range(120, 140)]),
    ],
)
def test_fit_rows_use_ids_or_default_to_positions(table, ids, expected):
    model = leakaudit.wrap(build_pipeline(), ids=ids)
    cross_val_score(model, table, y, cv=KFold(2))
    assert leakaudit.report(model).fits.rows[0] == expected


def test_wrapped_model_supports_clone_copy_slice_and_grid_search():
    model = leakaudit.wrap(build_pipeline())
    assert isinstance(model, Pipeline)
    assert (repr(model), set(model.get_params())) == (
        repr(build_pipeline()),
        set(build_pipeline().get_params()),
    )
    for model_copy in (base.clone(model), copy.deepcopy(model), model[:1]):
        model_copy.fit(X, y)
    assert len(leakaudit.report(model).fits) == 5
    search = GridSearchCV(model, {"logisticregression__C": [1, 2]}, cv=2).fit(X, y)
    assert len(leakaudit.report(search).fits) == 5 + 2 * 5


def test_unwrap_and_pickle_return_original_estimator_type():
    model = leakaudit.wrap(build_pipeline()).fit(X, y)
    saved = pickle.dumps(model)
    assert b"leakaudit" not in saved
    assert b"S07" not in saved
    for unwrapped in (leakaudit.unwrap(model), pickle.loads(saved)):
        assert type(unwrapped) is Pipeline
        assert (unwrapped.predict_proba(X) == model.predict_proba(X)).all()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("make", [build_pipeline, StandardScaler])
def test_wrap_adds_no_estimator_check_failures(make):
    def get_failed_checks(estimator):
        results = check_estimator(estimator, on_fail=None)
        return {each["check_name"] for each in results if each["status"] == "failed"}

    assert get_failed_checks(leakaudit.wrap(make())) <= get_failed_checks(make())


def test_unwrapped_estimators_are_not_recorded():
    model = leakaudit.wrap(build_pipeline())
    cross_val_score(build_pipeline(), X, y)
    assert leakaudit.report(model).fits.empty


def test_wrap_and_report_reject_invalid_arguments():
    with pytest.raises(TypeError, match="estimator"):
        leakaudit.wrap(Pipeline)
    with pytest.raises(leakaudit.AuditError, match="nothing was traced"):
        leakaudit.report(build_pipeline())


def test_wrapped_model_report_includes_static_findings(project):
    code = """\
Z = StandardScaler().fit_transform(X)
model = leakaudit.wrap(SVC())
print(cross_val_score(model, Z, y))
print([finding.rule for finding in leakaudit.report(model).leaks()])
"""
    assert run_script(project, code) == "['global-scaling']"


def test_report_excludes_leak_of_other_model(project):
    code = """\
Z = StandardScaler().fit_transform(X)
leaky, repaired = leakaudit.wrap(SVC()), leakaudit.wrap(SVC())
print(cross_val_score(leaky, Z, y))
print(cross_val_score(repaired, X, y))
repaired.fit(X, y)
print([[finding.rule for finding in leakaudit.report(m).leaks()] for m in (leaky, repaired)])
"""
    assert run_script(project, code) == "[['global-scaling'], []]"


def test_report_retains_selection_based_on_other_models(project):
    code = """\
A, B, a, b = train_test_split(X, y)
scores = {C: SVC(C=C).fit(A, a).score(B, b) for C in (0.1, 1, 10)}
model = leakaudit.wrap(SVC(C=max(scores, key=scores.get))).fit(A, a)
print(model.score(B, b))
print([finding.rule for finding in leakaudit.report(model).leaks()])
"""
    assert run_script(project, code) == "['validation-reuse']"


def test_trace_instruments_previously_imported_functions(project):
    code = """\
with leakaudit.trace() as tracer:
    Z = SelectKBest().fit_transform(X, y)
    A, B, a, b = train_test_split(Z, y, test_size=24)
    print(roc_auc_score(b, SVC().fit(A, a).decision_function(B)))
print([(f.rule, f.evidence, tuple(f.rows)) for f in tracer.report().leaks()])
"""
    assert run_script(project, code) == "[('outcome-filter', ('static', 'runtime'), (24, 24))]"


def test_trace_identifies_manually_indexed_rows():
    table = X.to_numpy()
    with leakaudit.trace() as tracer:
        for train, test in KFold(2).split(table):
            roc_auc_score(
                y[test], build_pipeline().fit(table[train], y[train]).predict(table[test])
            )
    calls = tracer.report().calls
    assert list(calls.rows[calls.method == "fit"]) == [[*range(20, 40)], [*range(20)]]
    assert list(calls.rows[calls.step == "roc_auc_score"]) == [[*range(20)], [*range(20, 40)]]


def get_patch_targets():
    validation = model_selection._validation
    hook = vars(base.BaseEstimator).get("__init_subclass__")
    return (
        Pipeline.fit,
        KFold.split,
        validation._score,
        validation.Parallel.__mro__[1].__call__,
        hook,
    )


def test_hooks_are_uninstalled_after_tracing(uninstalled_hooks, run_traced):
    before = get_patch_targets()
    with pytest.raises(ZeroDivisionError), leakaudit.trace():
        assert get_patch_targets() != before
        train_test_split(X, test_size=1 // 0)
    assert get_patch_targets() == before
    run_traced("SVC().fit(X, y)")
    assert get_patch_targets() == before
    model = leakaudit.wrap(build_pipeline()).fit(X, y)
    assert get_patch_targets() != before
    del model
    gc.collect()
    assert get_patch_targets() == before


def test_trace_resolves_row_ids_from_preexisting_data_frame():
    with leakaudit.trace() as tracer:
        StandardScaler().fit(X.to_numpy()[30:33])
        StandardScaler().fit(X.to_numpy()[[5, 7]])
    assert list(tracer.report().fits.rows) == [IDS[30:33], ["S05", "S07"]]


def test_report_uses_active_run_session(run_traced, capsys):
    run_traced(
        "import leakaudit\nprint(len(leakaudit.report(leakaudit.wrap(SVC()).fit(X, y)).fits))"
    )
    assert capsys.readouterr().out == "1\n"


@pytest.mark.parametrize("ids", ["absent", [1, 2]])
def test_report_rejects_ids_that_match_no_table(ids):
    model = leakaudit.wrap(build_pipeline(), ids=ids).fit(X, y)
    with pytest.raises(leakaudit.AuditError, match="`ids`"):
        leakaudit.report(model)


def test_user_defined_estimator_is_traced_and_pickled_without_leakaudit(project):
    pytest.importorskip("cloudpickle")
    code = """\
import cloudpickle
from sklearn.base import BaseEstimator, ClassifierMixin
class Own(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self
    def predict(self, X):
        return np.zeros(len(X), int)
model = leakaudit.wrap(Own())
for jobs in (1, 2):
    cross_val_score(model, X, y, cv=3, n_jobs=jobs)
print(len(leakaudit.report(model).fits), b"leakaudit" in cloudpickle.dumps(model))
"""
    assert run_script(project, code) == "6 False"
