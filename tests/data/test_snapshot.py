import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from leakaudit.data import snapshot
from leakaudit.data.feature_matrix import build_feature_matrix
from leakaudit.data.merge_snapshots import merge_snapshots
from leakaudit.data.snapshot import create_snapshot
from tests.data.support import generate_noise

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def small_budget(monkeypatch):
    for name in ("_MAX_FULL_COPY_CELLS", "_SAMPLED_CELLS", "_WIDE_TABLE_CELLS", "_BLOCK_CELLS"):
        monkeypatch.setattr(snapshot, name, 600)


def get_record_ids(*tables):
    ends = np.cumsum([np.shape(table)[0] for table in tables])
    snapshots = [create_snapshot(table) for table in tables]
    chunks = [
        (chunk, np.arange(end - chunk.row_count, end))
        for chunk, end in zip(snapshots, ends, strict=True)
    ]
    return build_feature_matrix(merge_snapshots(chunks, ends[-1])).record_codes.tolist()


def build_mixed_dtype_frame():
    return pd.DataFrame(
        {
            "age": pd.array([61, None, 47], "Int64"),
            "smoker": pd.array([True, None, False], "boolean"),
            "stage": pd.Categorical(["II", "I", None]),
            "note": pd.array(["b", None, "a"], "string"),
            "seen": pd.to_datetime(["2020-03-01", None, "2020-01-01"]),
            "mrn": [900_000_001, 900_000_002, 900_000_003],
        }
    )


def test_snapshot_module_imports_neither_pandas_nor_scipy():
    code = "import sys, leakaudit.data.snapshot; print({'pandas', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    "form",
    [np.asfortranarray, pd.DataFrame, sparse.csr_matrix, sparse.coo_matrix, np.ndarray.tolist],
)
def test_equal_rows_match_across_table_types_and_sampling(form, small_budget):
    table = generate_noise(500, 6)
    table[3, :2] = 0.0, np.nan
    duplicates = table[[7, 3]]
    duplicates[1, :2] = -0.0, -np.nan
    assert get_record_ids(table, form(duplicates))[500:] == [7, 3]
    assert get_record_ids(duplicates, form(table))[2 + 7] == 0


@pytest.mark.parametrize("values", [(-1.0, 1.0), (0, 1)])
def test_binary_row_hashes_do_not_collide(values):
    bits = np.arange(1 << 18)[:, None] >> np.arange(18) & 1
    assert len(np.unique(create_snapshot(np.array(values)[bits]).get_row_hashes())) == 1 << 18


def test_snapshot_is_unaffected_by_later_mutation():
    array, frame = generate_noise(3, 2).astype(np.float32), build_mixed_dtype_frame()
    matrix = sparse.csr_matrix(array)
    snapshots = [create_snapshot(each) for each in (array, frame, matrix)]
    before = [build_feature_matrix(each).values for each in snapshots]
    array[:], matrix.data[:] = 0, 0
    frame.iloc[0] = frame.iloc[2]
    for each, values in zip(snapshots, before, strict=True):
        np.testing.assert_array_equal(build_feature_matrix(each).values, values)


def test_mixed_dtypes_preserve_missing_values_order_and_precision():
    features = build_feature_matrix(create_snapshot(build_mixed_dtype_frame()))
    assert features.names == ["age", "smoker", "stage", "note", "seen", "mrn"]
    expected = [[61, 1, 1, 1, 1], [np.nan, np.nan, 0, np.nan, np.nan], [47, 0, np.nan, 0, 0]]
    np.testing.assert_array_equal(features.values[:, :5], expected)
    assert features.get_column(5).tolist() == [900_000_001, 900_000_002, 900_000_003]


def test_text_encoding_is_consistent_across_chunks():
    frame = build_mixed_dtype_frame()
    assert get_record_ids(frame, frame.iloc[[2]], frame.iloc[[1, 0]]) == [0, 1, 2, 2, 1, 0]
    assert get_record_ids(["a b", "c"], ("c", "d")) == [0, 1, 1, 2]
    assert get_record_ids([[1, "x"], [1, "y"]], [[1, "y"]]) == [0, 1, 1]


def test_snapshot_supports_polars():
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame({"a": [1, None, 3], "b": ["x", "y", None], "c": [True, None, False]})
    assert create_snapshot(frame).names == ("a", "b", "c")
    assert get_record_ids(frame, frame[[2, 1]]) == [0, 1, 2, 2, 1]


def test_images_are_flattened():
    table_snapshot = create_snapshot(generate_noise(5, 4, 3))
    assert (table_snapshot.row_count, table_snapshot.column_count, table_snapshot.names) == (
        5,
        12,
        None,
    )


def test_large_table_is_subsampled_within_cell_limit(small_budget):
    table = generate_noise(1000, 6)
    table_snapshot = create_snapshot(table)
    assert len(table_snapshot.rows) == 100 and table_snapshot.nbytes < table.nbytes / 4
    np.testing.assert_array_equal(
        table_snapshot.values, table[table_snapshot.rows].astype(np.float32)
    )


@pytest.mark.parametrize(
    "table",
    [None, 3, "text", [], [[1], [1, 2]], [{"a": 1}], np.zeros((0, 3)), np.ones((2, 2), complex)],
)
def test_snapshot_of_non_table_is_none(table):
    assert create_snapshot(table) is None


def test_merge_takes_each_row_from_first_chunk():
    chunks = [
        ([[1, 1], [2, 2], [3, 3]], [3, -1, 0]),
        ([[9, 9, 9]], [1]),
        ([[4, 4], [5, 5]], [0, 2]),
    ]
    joined = merge_snapshots(
        [(create_snapshot(rows), np.array(indices)) for rows, indices in chunks], 5
    )
    assert joined.rows.tolist() == [0, 2, 3] and joined.values[:, 0].tolist() == [3, 5, 1]
    assert (build_feature_matrix(joined).record_codes < 0).tolist() == [
        False,
        True,
        False,
        False,
        True,
    ]
    assert merge_snapshots([], 5) is None
