import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from leakaudit.data.run_checks import run_data_checks
from leakaudit.data.snapshot import create_snapshot
from leakaudit.data.study import Study
from leakaudit.records import DataCheckResult, Target
from tests.data.datasets import (
    LEAK_FREE_GENERATORS,
    LEAKY_GENERATORS,
    build_folds,
    filter_definite_measurements,
    generate_leak_free_study,
)
from tests.data.support import check_table, generate_noise, get_signs

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("shape", LEAK_FREE_GENERATORS)
def test_leak_free_data_has_no_definite_measurement(shape):
    for seed in range(2):
        assert (
            filter_definite_measurements(
                run_data_checks(*generate_leak_free_study(shape, seed)).measurements
            )
            == []
        )


@pytest.mark.parametrize("name", ["wine", "digits", "breast_cancer", "diabetes", "linnerud"])
def test_sklearn_datasets_have_no_measurement(name):
    table, outcome = getattr(datasets, f"load_{name}")(return_X_y=True)
    assert (
        get_signs(check_table(table, outcome, folds=build_folds(np.arange(len(table)) % 5))) == []
    )


def test_checks_are_deterministic_and_preserve_global_random_state():
    arguments = LEAKY_GENERATORS["2-6 replicates"][1](np.random.default_rng(0))
    before = np.random.get_state()
    assert run_data_checks(*arguments) == run_data_checks(*arguments) != DataCheckResult()
    np.testing.assert_equal(np.random.get_state(), before)


@pytest.mark.parametrize("size", [1, 2, 9, 70])
def test_degenerate_studies_have_no_definite_measurement(size):
    target = Target(group="kin", time="day", batch="plate", blocks={"all": "*"})
    missing, constant = np.full(size, np.nan), np.ones(size)
    tables = [
        None,
        np.c_[missing, missing],
        np.c_[constant, constant],
        np.c_[generate_noise(size), constant * np.inf],
    ]
    tables.append(pd.DataFrame({"lists": [[1]] * size, "none": [None] * size}))
    outcomes = [None, missing, constant, generate_noise(size, 40), generate_noise(size, 2, seed=1)]
    outcomes.append(np.array([None, "a", 1] * size, object)[:size])
    for table in tables:
        for outcome in outcomes:
            for folds in ([], build_folds(np.arange(size) % 2)):
                columns = {"kin": missing, "day": missing, "plate": missing}
                study = Study(size, folds, create_snapshot(table), outcome, columns, missing)
                assert (
                    filter_definite_measurements(run_data_checks(study, target).measurements) == []
                )


def test_messages_contain_no_identifier_or_cell_value():
    person_ids = np.repeat(np.arange(30), 3)
    ids = [f"SECRET{person}_{'abc'[row % 3]}" for row, person in enumerate(person_ids)]
    outcome = np.where(person_ids < 15, "SECRET yes", "SECRET no")
    table = pd.DataFrame({"tube": ids, "status": outcome})
    columns = {"sample_id": ids, "plate": outcome, "day": np.arange(90)}
    result = check_table(table, outcome, target=Target(time="day", batch="plate"), **columns)
    texts = [(m.subject, m.detail, m.assumption, m.caveat) for m in result.measurements]
    assert len(texts) == 5 and "SECRET" not in repr(
        [texts, result.limitations, result.disjoint_identifiers]
    )
