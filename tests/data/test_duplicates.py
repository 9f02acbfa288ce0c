"""Tests of the duplicate and near-duplicate row checks."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA

from leakaudit.data import snapshot
from tests.data.datasets import build_folds
from tests.data.support import (
    check_table,
    generate_noise,
    get_leaked_rows,
    get_signs,
    get_single_measurement,
)

pytestmark = pytest.mark.filterwarnings("error")


def generate_replicates(person_count=60, replicate_count=3, width=30):
    person_ids = np.repeat(np.arange(person_count), replicate_count)
    return generate_noise(person_count, width)[person_ids] + 0.2 * generate_noise(
        len(person_ids), width, seed=1
    ), person_ids


def test_single_duplicate_row_is_detected():
    table = generate_noise(90, 12)
    table[30], table[4] = table[31], table[5]
    measurement = get_single_measurement(check_table(table), "duplicates")
    assert (
        get_leaked_rows(measurement) == [30]
        and measurement.caveat is measurement.assumption is None
    )
    assert measurement.detail == "1 of 30 held-out rows equal a training row in every feature"


def test_duplicates_outside_subsample_are_detected_with_remark(monkeypatch):
    monkeypatch.setattr(snapshot, "_MAX_FULL_COPY_CELLS", 100)
    monkeypatch.setattr(snapshot, "_SAMPLED_CELLS", 100)
    table = generate_noise(9000, 12)
    table[0:30:3] = table[1:30:3]
    result = check_table(table)
    assert get_leaked_rows(get_single_measurement(result, "duplicates")) == list(range(0, 30, 3))
    assert "a sample of 1,000 of 9,000 rows" in result.limitations[0].text
    assert not any(remark.is_gap for remark in result.limitations)


def test_duplicate_text_is_reported_only_if_long():
    texts = [
        f"Seen on day {day} with a cough that has not eased for some weeks" for day in range(60)
    ]
    assert "duplicates" in get_signs(check_table([texts[1], *texts[1:]]))
    assert (
        get_signs(check_table(["normal", "cough"] * 20 + [f"day {day}" for day in range(20)])) == []
    )


@pytest.mark.parametrize("prepare", [np.asarray, PCA().fit_transform])
def test_chance_duplicate_in_iris_is_ignored(prepare):
    table, species = load_iris(return_X_y=True)
    assert (
        get_signs(check_table(prepare(table), species, folds=build_folds(np.arange(150) % 5))) == []
    )


@pytest.mark.parametrize("copies", [1, 5])
def test_chance_duplicates_of_binary_features_are_ignored(copies):
    assert get_signs(check_table(np.tile(generate_noise(400, 8) > 0.5, copies))) == []


@pytest.mark.parametrize("filling", ["missing", "zero", "mean", "median"])
def test_missing_or_imputed_rows_are_not_duplicates(filling):
    table = pd.DataFrame(np.exp(generate_noise(120, 15)))
    table.iloc[:4] = np.nan
    fill_values = {"missing": np.nan, "zero": 0, "mean": table.mean(), "median": table.median()}
    table = table.fillna(fill_values[filling])
    assert get_signs(check_table(table)) == get_signs(check_table(table / 2 - 1)) == []


def test_duplicates_with_different_outcomes_have_caveat():
    rotated = (generate_noise(300, 7) > 0) @ generate_noise(7, 12, seed=1)
    assert get_single_measurement(
        check_table(rotated, generate_noise(300, seed=2) > 0), "duplicates"
    ).caveat


@pytest.mark.parametrize("each", [2, 3, 6])
def test_randomly_split_replicates_are_near_duplicates(each):
    table, _ = generate_replicates(replicate_count=each)
    measurement = get_single_measurement(check_table(table), "close-rows")
    assert measurement.assumption and len(get_leaked_rows(measurement)) > 0.9 * len(table) / 3


def test_near_duplicate_check_lists_only_matched_rows():
    table = generate_noise(300, 30)
    table[0:30:3] = table[1:30:3] + 0.1 * generate_noise(10, 30, seed=1)
    assert get_leaked_rows(get_single_measurement(check_table(table), "close-rows")) == list(
        range(0, 30, 3)
    )


def test_near_duplicates_are_detected_under_leave_one_out():
    table, _ = generate_replicates()
    assert get_signs(check_table(table, folds=build_folds(np.arange(180)))) == ["close-rows"]


def test_grouped_replicates_are_not_reported():
    table, person_ids = generate_replicates()
    assert get_signs(check_table(table, folds=build_folds(person_ids % 5))) == []


def test_clusters_are_not_near_duplicates():
    cluster = np.repeat(np.arange(9), [90, 60, 40, 20, 6, 5, 4, 4, 3])
    assert (
        get_signs(
            check_table(
                8 * generate_noise(9, 30)[cluster] + generate_noise(len(cluster), 30, seed=1)
            )
        )
        == []
    )


def test_shared_identifier_supersedes_near_duplicates():
    table, person_ids = generate_replicates()
    assert get_signs(check_table(table, patient_id=person_ids, donor=person_ids + 7)) == [
        "shared-identifier"
    ]
