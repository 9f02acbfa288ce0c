import numpy as np

from leakaudit.data.run_checks import run_data_checks
from leakaudit.data.snapshot import create_snapshot
from leakaudit.data.study import Study
from leakaudit.records import Target
from tests.data.datasets import build_holdout


def check_table(table=None, outcome=None, *, held_out=None, folds=None, target=None, **columns):
    """Run the data checks on `table` and `outcome`.

    Every third row is held out unless `held_out` or `folds` is set. `columns` are metadata columns.
    """
    columns = {n: np.array(c, object) if isinstance(c, list) else c for n, c in columns.items()}
    size = np.shape(next(iter(columns.values())) if table is None else table)[0]
    folds = folds or build_holdout(np.arange(size) % 3 == 0 if held_out is None else held_out)
    labels, groups = columns.pop("labels", None), columns.pop("groups", None)
    return run_data_checks(
        Study(size, folds, create_snapshot(table), outcome, columns, labels, groups),
        target or Target(),
    )


def get_signs(examination):
    return [each.kind for each in examination.measurements]


def get_single_measurement(examination, sign):
    assert get_signs(examination) == [sign]
    return examination.measurements[0]


def get_leaked_rows(measurement):
    return [
        row
        for row in range(measurement.affected_bitset.bit_length())
        if measurement.affected_bitset >> row & 1
    ]


def generate_noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)
