"""Tests that execute catalogued callables, and check their entries against the behaviour."""

import inspect

import numpy as np
import pytest

from tests.catalogue import probe
from tests.catalogue.probe import Behaviour
from tests.catalogue.test_catalogue import CATALOGUE, SUBMODULES, resolve_entries

INDEPENDENT_FORMS = frozenset([
    "", "first", "operator", "array", "frame", "missing", "fill", "where", "lookup", "member-of",
    "transpose", "reshape", "transformer",
])  # fmt: skip
"""The row-wise forms which claim that no result depends on two rows of the first argument."""
CATEGORY_ENCODERS = frozenset([
    "get_dummies", "to_dummies", "Categorical", "LabelEncoder", "OrdinalEncoder", "OneHotEncoder",
    "LabelBinarizer", "MultiLabelBinarizer",
])  # fmt: skip
"""These learn which categories exist, so they are probed on a fixed set of categories."""
ORDER_DEPENDENT_ENCODER = "factorize"
"""It numbers the categories by first appearance, so other rows permute its codes."""


def claims_independent_rows(entry):
    is_sampler = "sampler" in entry.traits  # it claims only to make no new rows
    is_exempt = is_sampler or entry.name == ORDER_DEPENDENT_ENCODER
    return entry.role == "row-wise" and entry.form in INDEPENDENT_FORMS and not is_exempt


def probe_function_entry(entry, function):
    """Return the strongest behaviour of `function` under any argument list that it accepts."""
    if inspect.isclass(function) and hasattr(function, "fit"):
        calls = [probe.build_estimator_call(function)]
    elif getattr(function, "__module__", "") == "sklearn.metrics.pairwise":
        # each row is compared with a fixed reference
        calls = [lambda table: function(table, probe.draw_table("continuous", 9))]
    elif entry.form == "where":  # with one argument it returns positions
        calls = [lambda table: function(table > 0.5, table, 0)]
    else:
        calls = probe.build_function_calls(function).values()
    distributions = ["discrete"] if entry.name in CATEGORY_ENCODERS else probe.DISTRIBUTIONS
    return max(probe.probe_rows(call, distributions) for call in calls)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (np.log, Behaviour.ROW_WISE),
        (np.flip, Behaviour.ROW_WISE),
        (lambda table: table / table.sum(axis=1, keepdims=True), Behaviour.ROW_WISE),
        (lambda table: table / table.max(axis=0), Behaviour.MIXES),
        (lambda table: np.diff(table, axis=0), Behaviour.MIXES),
        (lambda table: np.where(np.isnan(table), np.nanmedian(table), table), Behaviour.MIXES),
        (lambda table: table.min(axis=0), Behaviour.REDUCES),
        (lambda table: table[~np.isnan(table[:, 0])], Behaviour.VARIABLE_SHAPE),
        (np.shape, Behaviour.CONSTANT),
        (np.linalg.inv, Behaviour.NOT_CALLABLE),
    ],
)
def test_probe_classifies_known_functions(function, expected):
    assert probe.probe_rows(function) is expected


def test_probe_detects_use_of_outcome():
    assert probe.probe_outcome(lambda table, outcome: table[outcome == 1].mean(axis=0))
    assert probe.probe_outcome(lambda table, _: table.mean(axis=0)) is False


@pytest.mark.parametrize("library", SUBMODULES)
def test_row_wise_functions_ignore_other_rows(library):
    behaviours = {
        entry.name: probe_function_entry(entry, function)
        for entry, function in resolve_entries(library)
        if function and claims_independent_rows(entry)
    }
    assert {name: b for name, b in behaviours.items() if b > Behaviour.VARIABLE_SHAPE} == {}
    if library in ("numpy", "pandas", "sklearn"):
        assert list(behaviours.values()).count(Behaviour.ROW_WISE) > len(behaviours) / 2


def test_row_wise_methods_ignore_other_rows():
    behaviours = {
        (name, cls): behaviour
        for name, entry in CATALOGUE.methods.items()
        if claims_independent_rows(entry) and name not in CATEGORY_ENCODERS
        for cls, behaviour in probe.probe_method(name).items()
    }
    assert {key: b for key, b in behaviours.items() if b > Behaviour.VARIABLE_SHAPE} == {}
    assert Behaviour.ROW_WISE in behaviours.values()


@pytest.mark.parametrize("library", ["numpy", "scipy"])
def test_last_axis_functions_ignore_other_rows(library):
    behaviours = {
        entry.name: probe.probe_rows(function, ["continuous"])
        for entry, function in resolve_entries(library)
        if function and entry.role in ("opaque", "reduces") and entry.axis == -1
    }
    assert max(behaviours.values()) is Behaviour.ROW_WISE


@pytest.mark.parametrize("library", ["sklearn", "category_encoders"])
def test_unsupervised_estimators_ignore_outcome(library):
    uses_outcome = {
        entry.name: probe.probe_outcome(probe.build_estimator_call(cls))
        for entry, cls in resolve_entries(library)
        if hasattr(cls, "fit")
        and not entry.supervised
        and (entry.role, entry.form) in (("learns", ""), ("row-wise", "transformer"))
    }
    assert [name for name, is_used in uses_outcome.items() if is_used] == []
    assert False in uses_outcome.values()
