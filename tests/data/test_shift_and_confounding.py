"""Tests of the distribution shift and batch confounding checks."""

import numpy as np
import pytest

from leakaudit.data.run_checks import run_data_checks
from leakaudit.records import Target
from tests.data.datasets import generate_misleading_block
from tests.data.support import check_table, generate_noise, get_signs, get_single_measurement

pytestmark = pytest.mark.filterwarnings("error")

BY_PLATE = Target(batch="plate")


@pytest.mark.parametrize("width", [1, 5])
@pytest.mark.parametrize(("agreement", "word"), [(0.1, "is reversed"), (0.5, "vanishes")])
def test_shift_check_names_shifted_block(agreement, word, width):
    result = run_data_checks(
        *generate_misleading_block(np.random.default_rng(0), agreement, width=width)
    )
    measurement = get_single_measurement(result, "shift")
    assert measurement.subject == "`Z`" and word in measurement.detail and measurement.caveat


@pytest.mark.parametrize("width", [1, 5])
def test_shift_check_ignores_stable_block(width):
    assert (
        get_signs(
            run_data_checks(*generate_misleading_block(np.random.default_rng(0), 0.9, width=width))
        )
        == []
    )


@pytest.mark.parametrize("blocks", [{}, {"genes": "*"}])
def test_shift_check_ignores_feature_selection_shrinkage(blocks):
    table, outcome, held_out = (
        generate_noise(200, 10_000),
        np.arange(200) % 2,
        np.arange(200) >= 100,
    )
    best = np.argsort(-np.abs((outcome[~held_out] - 0.5) @ table[~held_out]))[:20]
    assert (
        get_signs(
            check_table(table[:, best], outcome, held_out=held_out, target=Target(blocks=blocks))
        )
        == []
    )


def test_shift_check_ignores_prevalence_change():
    held_out = np.arange(2000) >= 1000
    outcome = generate_noise(2000, seed=1) > np.where(held_out, 2, 0)
    assert (
        get_signs(
            check_table(generate_noise(2000, 3) + outcome[:, None], outcome, held_out=held_out)
        )
        == []
    )


def test_confounding_check_tabulates_batch_by_outcome():
    plate, outcome = ["A"] * 30 + ["B"] * 30, np.array(["case"] * 27 + ["control"] * 33)
    table = get_single_measurement(
        check_table(outcome=outcome, plate=plate, target=BY_PLATE), "confounding"
    ).table
    assert table[:3] == (("A", "B"), ("case", "control"), ("training", "held out"))
    assert table.counts == (((18, 2), (9, 1)), ((0, 20), (0, 10)))


def test_confounding_table_is_bounded_for_many_batches():
    plate = np.arange(600) // 20
    measurement = get_single_measurement(
        check_table(outcome=plate + generate_noise(600), plate=plate, target=BY_PLATE),
        "confounding",
    )
    assert (
        np.shape(measurement.table.counts) == (12, 2, 3) and np.sum(measurement.table.counts) == 600
    )


@pytest.mark.parametrize("plate", [np.arange(300) % 4, np.arange(300) // 2, np.arange(300)])
def test_confounding_check_ignores_independent_batches(plate):
    assert (
        get_signs(check_table(outcome=generate_noise(300) > 0, plate=plate, target=BY_PLATE)) == []
    )
