"""Tests of in-memory measurement with `report.measure()`."""

import pickle
import runpy

import numpy as np
import pytest

from tests.measure.analyses import (
    OUTCOME_DERIVED_PREDICTOR,
    PATIENTS,
    SELECT,
    START,
    compute_reference_score,
)

WRAP = "import leakaudit\nmodel = leakaudit.wrap(model)\n"
CV = """
honest = cross_validate(model, X, y, cv=cv, scoring="roc_auc")["test_score"].mean()
print(honest)
"""


@pytest.fixture
def run_script(project):
    def run_code(code):
        folder = project({"a.py": START + code + "report = leakaudit.report(model)\n"})
        return runpy.run_path(str(folder / "a.py"))

    return run_code


def measure_single_leak(namespace):
    (leak,) = namespace["report"].measure().leaks()
    return leak


def test_measure_uses_grouped_folds(run_script):
    namespace = run_script(PATIENTS + WRAP + "cv = KFold(3, shuffle=True, random_state=0)\n" + CV)
    leak = measure_single_leak(namespace)
    corrected = compute_reference_score(PATIENTS + "cv = GroupKFold(3).split(X, y, person)\n" + CV)
    assert leak.not_measured is None
    assert leak.impact[:3] == ("roc_auc", namespace["honest"], corrected)


def test_measure_drops_leaking_predictor(run_script):
    leak = measure_single_leak(run_script(OUTCOME_DERIVED_PREDICTOR + WRAP + CV))
    assert leak.not_measured is None
    assert leak.impact.honest == compute_reference_score(
        OUTCOME_DERIVED_PREDICTOR + "X = X[['age', 'crp']]\n" + CV
    )


OVERLAP = """
A, B, a, b = train_test_split(X, y, random_state=0)
honest = model.fit({}).score(B, b)
print(honest)
"""


def test_measure_overlap_does_not_mutate_user_objects(run_script):
    namespace = run_script(WRAP + OVERLAP.format("X, y"))

    def serialize_state():
        return pickle.dumps([namespace["model"], namespace["X"], np.random.get_state()])

    before, call_count = (
        serialize_state(),
        len(namespace["leakaudit"].report(namespace["model"]).calls),
    )
    leak = measure_single_leak(namespace)
    assert leak.not_measured is None
    assert leak.impact[1:3] == (
        namespace["honest"],
        compute_reference_score(OVERLAP.format("A, a")),
    )
    assert (serialize_state(), len(namespace["leakaudit"].report(namespace["model"]).calls)) == (
        before,
        call_count,
    )
    assert namespace["report"].leaks()[0].impact is None


def test_mutated_table_prevents_measurement(run_script):
    namespace = run_script(OUTCOME_DERIVED_PREDICTOR + "X = X.copy()\n" + WRAP + CV)
    namespace["X"]["billed"] = namespace["df"]["billed"] = 0.0
    assert "does not give the same score" in measure_single_leak(namespace).not_measured


def test_step_outside_model_requires_run_measure(run_script):
    assert (
        "leakaudit run --measure"
        in measure_single_leak(run_script(SELECT + WRAP + CV)).not_measured
    )


def test_measuring_state_is_pickled_as_none(run_script):
    report = run_script(SELECT + WRAP + CV)["report"]
    assert pickle.loads(pickle.dumps(report.measure_callback)) is None
