import numpy as np
import pandas as pd
import pytest

from leakaudit.records import Target
from tests.data.support import check_table, get_leaked_rows, get_signs, get_single_measurement

pytestmark = pytest.mark.filterwarnings("error")

TARGET = Target(time="day")
DATES = pd.date_range("2020-12-25", periods=12)


@pytest.mark.parametrize(
    "days",
    [
        np.arange(12),
        DATES.to_numpy(),
        list(DATES.tz_localize("UTC")),
        list(DATES.date),
        [f"{day.year}-{day.month}-{day.day}" for day in DATES],
        [str(day) for day in range(12)],
        *(
            list(DATES.strftime(form))
            for form in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M", "%d-%b-%Y", "%B %d, %Y")
        ),
    ],
)
def test_time_order_check_supports_date_formats(days):
    result = check_table(day=days, held_out=np.isin(np.arange(12), [2, 11]), target=TARGET)
    measurement = get_single_measurement(result, "later-training")
    assert (
        get_leaked_rows(measurement) == [2]
        and measurement.assumption
        and not result.is_time_ordered
    )
    assert check_table(day=days, held_out=np.arange(12) > 8, target=TARGET).is_time_ordered


def test_time_order_is_checked_per_person():
    columns = {"day": np.arange(12), "patient_id": np.arange(12) // 3, "target": TARGET}
    assert check_table(held_out=np.arange(12) < 3, **columns).is_time_ordered
    assert check_table(held_out=np.arange(12) % 3 == 2, **columns).is_time_ordered
    measurement = check_table(**columns).measurements[-1]
    assert measurement.kind == "later-training" and measurement.assumption is None


def test_ties_and_undeclared_time_column_are_not_reported():
    assert check_table(day=[1, 2, 2, 3], held_out=np.arange(4) > 1, target=TARGET).is_time_ordered
    result = check_table(day=np.arange(12))
    assert get_signs(result) == [] and not result.is_time_ordered


def test_ambiguous_date_format_is_coverage_gap():
    result = check_table(day=["01/02/2024", "02/01/2024", "03/01/2024"], target=TARGET)
    assert [each.is_gap for each in result.limitations] == [True] and not result.is_time_ordered
