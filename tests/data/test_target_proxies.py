import numpy as np
import pandas as pd
import pytest

from tests.data.support import check_table, generate_noise, get_signs, get_single_measurement

pytestmark = pytest.mark.filterwarnings("error")

DIED = (generate_noise(300, seed=1) > 0.5).astype(int)
DAYS = np.exp(generate_noise(300, seed=2))
CODES = np.random.default_rng(3).choice([1, 2, 8, 9], 300)


def build_table(**columns):
    return pd.DataFrame(generate_noise(300, 4)).add_prefix("lab").assign(**columns)


@pytest.mark.parametrize(
    ("outcome", "column", "is_identical"),
    [
        (DIED, DIED, True),
        (DAYS, DAYS, True),
        (np.where(DIED, "dead", "alive"), np.where(DIED, "dead", "alive"), True),
        (np.where(DIED, "dead", "alive"), DIED, False),
        (np.eye(10)[CODES], 100 - CODES, False),
        (DAYS, 3 - DAYS / 7, False),
        (np.rec.fromarrays([DIED == 1, DAYS], names="event,time"), DAYS, True),
    ],
)
def test_outcome_copy_is_detected(outcome, column, is_identical):
    measurement = get_single_measurement(
        check_table(build_table(status=column), outcome), "outcome-copy"
    )
    assert measurement.subject == "`status`" and (measurement.assumption is None) == is_identical


def test_chance_outcome_match_in_wide_table_is_ignored():
    flags = generate_noise(12, 5000) > 0
    assert get_signs(check_table(flags, flags[:, 17])) == []


@pytest.mark.parametrize(
    ("outcome", "column", "words"),
    [
        (DIED, np.where(DIED, 5, CODES), "`code` alone"),
        (DIED, 6 * DIED + generate_noise(300, seed=4), "`code` alone"),
        (DIED, np.where(DIED, DAYS, np.nan), "whether `code` is missing"),
        (DAYS, np.log(DAYS), "`code` alone"),
    ],
)
def test_near_perfect_predictor_is_detected(outcome, column, words):
    measurement = get_single_measurement(
        check_table(build_table(code=column), outcome), "decisive-feature"
    )
    assert (
        measurement.subject == "`code`"
        and measurement.detail.startswith(words)
        and measurement.caveat
    )


def test_unnamed_predictor_is_reported_by_column_index():
    table = generate_noise(300, 3000)
    table[:, 1234] += 8 * DIED
    assert (
        get_single_measurement(check_table(table, DIED), "decisive-feature").subject
        == "`column 1234`"
    )


def test_strong_marker_in_outcome_sorted_table_is_ignored():
    died = np.sort(DIED)
    assert (
        get_signs(
            check_table(build_table(marker=2 * died + generate_noise(300, seed=4), sex=DIED), died)
        )
        == []
    )


def test_lagged_outcome_is_ignored_and_day_counter_has_caveat():
    random_walk = np.cumsum(generate_noise(301, seed=5) + 0.3)
    result = check_table(build_table(lag=random_walk[:-1], day=np.arange(300)), random_walk[1:])
    assert get_single_measurement(result, "identifier-feature").caveat


@pytest.mark.parametrize(
    "columns",
    [
        {"row": np.arange(300)},
        {"mrn": 10**9 + 7 * np.arange(300)},
        {"tube": [f"T{number:03}" for number in range(300)]},
    ],
)
def test_identifier_feature_is_detected(columns):
    uninformative = get_single_measurement(
        check_table(build_table(**columns), DIED), "identifier-feature"
    )
    assert uninformative.caveat and not uninformative.assumption
    predictive = get_single_measurement(
        check_table(build_table(**columns), np.sort(DIED)), "identifier-feature"
    )
    assert predictive.assumption and not predictive.caveat


def test_large_counts_and_category_codes_are_not_identifiers():
    table = build_table(reads=np.round(DAYS * 1e6), admission_type_id=CODES)
    assert get_signs(check_table(table, DIED)) == []
