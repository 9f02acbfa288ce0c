"""Tests that a slice by label includes its upper bound."""

import pytest

import leakaudit
from tests.static.idiom_cases import DATA, IMPORTS


@pytest.mark.parametrize(
    ("training", "held_out", "is_overlapping"),
    [
        ('loc[:"2020"]', 'loc["2020":]', True),
        ('loc[:"2019"]', 'loc["2020":]', False),
        ('loc[:"2020", :]', 'loc["2020-07-01":, :]', True),
        ('loc[:"2020-06-30"]', 'loc["2020-07":]', False),
        ('loc["2015":"2020"]', 'loc["2020":"2021"]', True),
        ('loc["2015":"2019"]', 'loc["2020":"2021"]', False),
        ('loc["2020":"2021"]', 'loc["2015":"2019"]', False),
        ("loc[:800]", "loc[800:]", True),
        ("loc[:799]", "loc[800:]", False),
        ("iloc[:800]", "iloc[800:]", False),
        ("loc[:cutoff]", "loc[cutoff:]", True),
        ("loc[: cutoff - 1]", "loc[cutoff:]", False),
        ("loc[:cutoff]", "loc[cutoff + 1 :]", False),
    ],
)
def test_label_slices_overlap_at_shared_bound(project, training, held_out, is_overlapping):
    code = (
        "cutoff = int(len(df) * 0.8)\n"
        f"train, test = df.{training}, df.{held_out}\n"
        'print(Ridge().fit(train[["a"]], train.y).score(test[["a"]], test.y))\n'
    )
    project({"a.py": IMPORTS + DATA + code})
    rules = [finding.rule for finding in leakaudit.scan("a.py").findings]
    assert rules == (["train-test-overlap"] if is_overlapping else [])
