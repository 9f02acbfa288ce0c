"""Determine how a library callable treats rows, by calling it on perturbed inputs.

The rows are divided into two sets, and each set is redrawn in turn. An element of the result that
changes both times depends on more than one row. Moving rows, as `flip` does, is thus row-wise.
"""

import contextlib
import inspect
import io
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from types import ModuleType
from typing import Any

import numpy as np

ROW_COUNT, COLUMN_COUNT = 36, 5
DISTRIBUTIONS = ("continuous", "discrete", "missing")
_ROW_SETS = (np.arange(ROW_COUNT) < ROW_COUNT // 2, np.arange(ROW_COUNT) % 2 == 0)
OUTCOME = (np.arange(ROW_COUNT) % 3 == 0).astype(int)
_DEFAULT_METHOD_ARGUMENTS = ((), (2,), (1,), (0.4, 0.6), (float,), ([1.0],))
_METHOD_ARGUMENTS = {"replace": ((1.0, 5.0),)}  # without a value, pandas 2 fills forward
UNSAFE_NAME = re.compile(
    r"^(_|read|scan|sink|write|save|load|dump|fetch|open|set|reset_option|get_option|enable|disable"
    r"|register|unregister|show|print|from(file|regex)|genfromtxt|to_(?!numeric|datetime|timedelta)"
    r"|tofile|(de)?serialize)|plot|clipboard|sql|option|memmap"
    r"|^(test|info|eval|hist|glimpse|resize|defer|Config)$"
)
"""Matches the callables that may do I/O, plot, evaluate text or change global state."""

type TableFunction = Callable[[np.ndarray], object]


class ProbeTimeout(BaseException):
    """Raised by a signal handler to abort a slow call."""


class Behaviour(IntEnum):
    """The dependence of a result on the rows of the input, from the weakest to the strongest."""

    NOT_CALLABLE = 0
    CONSTANT = 1
    ROW_WISE = 2
    VARIABLE_SHAPE = 3
    REDUCES = 4
    MIXES = 5


def draw_table(distribution: str, seed: int) -> np.ndarray:
    """Return a matrix from one of `DISTRIBUTIONS`. Each `seed` has a different range of values."""
    generator, shape = np.random.default_rng(seed), (ROW_COUNT, COLUMN_COUNT)
    if distribution == "discrete":  # any six consecutive rows hold each value at both parities
        blocks = [generator.permutation(3).repeat(2) for _ in range(ROW_COUNT * COLUMN_COUNT // 6)]
        return np.concatenate(blocks).reshape(shape[::-1]).T.astype(float)
    margin = 0.3 / (1 + 10 * seed)
    table = generator.uniform(margin, 1 - margin, shape)
    if distribution == "missing":
        table[generator.random(shape) < 0.25] = np.nan
    return table


def _convert_result(result: Any) -> list[np.ndarray]:
    """Return the arrays in `result`, or raise `TypeError` if it is not data."""
    if hasattr(result, "pvalue") and hasattr(result, "statistic"):
        result = (result.statistic, result.pvalue)
    if isinstance(result, dict):
        result = tuple(result.values())
    if isinstance(result, tuple) and result:
        return [array for item in result for array in _convert_result(item)]
    for method in ("collect", "toarray", "to_numpy"):
        if hasattr(type(result), method):
            result = getattr(result, method)()
    array = np.asarray(result)
    if array.dtype == object and not array.ndim:
        raise TypeError(f"result of type {type(result).__name__} is not an array")
    return [array]


def call_silently(function: Callable[..., object], *arrays: np.ndarray) -> list[np.ndarray] | None:
    """Return the arrays that `function` gives for copies of `arrays`, or None if it raises.

    If `function` returns None, its first argument is the result.
    """
    copies = [array.copy() for array in arrays]
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        try:
            result = function(*copies)
            return _convert_result(copies[0] if result is None else result)
        except KeyboardInterrupt, ProbeTimeout:
            raise
        except BaseException:  # a panic in polars is not an `Exception`
            return None


def _find_changes(before: list[np.ndarray], after: list[np.ndarray] | None) -> np.ndarray | None:
    """Return a flat mask of the elements that differ, or None if the shapes differ."""
    if after is None or [a.shape for a in before] != [a.shape for a in after]:
        return None
    masks = [
        ~np.isclose(a, b, rtol=1e-7, atol=1e-10, equal_nan=True)
        if a.dtype.kind in "biufc" and b.dtype.kind in "biufc"
        else np.array([repr(x) != repr(y) for x, y in zip(a.flat, b.flat, strict=True)], bool)
        for a, b in zip(before, after, strict=True)
    ]
    return np.concatenate([np.ravel(mask) for mask in masks])


def _probe_distribution(function: TableFunction, distribution: str) -> Behaviour:
    table = draw_table(distribution, 0)
    if (result := call_silently(function, table)) is None:
        return Behaviour.NOT_CALLABLE
    repeated = _find_changes(result, call_silently(function, table))
    if repeated is None or repeated.any():  # not deterministic
        return Behaviour.NOT_CALLABLE
    behaviour = Behaviour.CONSTANT
    for seed, rows in enumerate(_ROW_SETS, 1):
        redrawn = draw_table(distribution, seed)
        first, second = (
            _find_changes(result, call_silently(function, np.where(mask[:, None], redrawn, table)))
            for mask in (rows, ~rows)
        )
        if first is None or second is None:
            behaviour = max(behaviour, Behaviour.VARIABLE_SHAPE)
        elif (first & second).any():
            keeps_rows = any(size > ROW_COUNT // 3 for size in result[0].shape)
            return Behaviour.MIXES if keeps_rows else Behaviour.REDUCES
        elif (first | second).any():
            behaviour = max(behaviour, Behaviour.ROW_WISE)
    return behaviour


def probe_rows(function: TableFunction, distributions: Iterable[str] = DISTRIBUTIONS) -> Behaviour:
    """Return the strongest behaviour of `function` on a matrix from any of `distributions`."""
    return max(_probe_distribution(function, distribution) for distribution in distributions)


def probe_outcome(function: Callable[[np.ndarray, np.ndarray], object]) -> bool | None:
    """Return whether `function(table, outcome)` changes with the outcome, or None if it raises."""
    for distribution in DISTRIBUTIONS:
        table = draw_table(distribution, 0)
        if (result := call_silently(function, table, OUTCOME)) is not None:
            permuted = np.random.default_rng(0).permutation(OUTCOME)
            changes = _find_changes(result, call_silently(function, table, permuted))
            return changes is None or bool(changes.any())
    return None


def accepts_two_samples(function: Callable[..., object]) -> bool:
    """Return whether `function` gives a statistic and a p-value for vectors of unequal lengths."""
    values = draw_table("continuous", 0)
    result = call_silently(function, values[:, 0], values[:20, 1])
    return result is not None and len(result) > 1 and not result[0].ndim


def build_function_calls(function: Callable[..., object]) -> dict[str, TableFunction]:
    """Return the ways to call `function` on a table, by the name of the argument list."""
    calls: dict[str, TableFunction] = {
        "matrix": function,
        "vector": lambda table: function(table[:, 0]),
    }
    if all(
        probe_rows(call, ["discrete", "continuous"]) is Behaviour.NOT_CALLABLE
        for call in calls.values()
    ):
        return {
            "two vectors": lambda table: function(table[:, 0], table[:, 1]),
            "matrix, outcome": lambda table: function(table, OUTCOME),
            "vector, scalar": lambda table: function(table[:, 0], 2),
            "vector, bounds": lambda table: function(table[:, 0], 0.4, 0.6),
        }
    return calls


def get_table_constructors() -> Iterator[tuple[type, Callable[[np.ndarray], Any]]]:
    """Yield each installed table class, with a function that builds one from a matrix."""
    yield np.ndarray, np.asarray
    with contextlib.suppress(ImportError):
        import pandas as pd

        yield pd.DataFrame, pd.DataFrame
        yield pd.Series, lambda table: pd.Series(table[:, 0])
    with contextlib.suppress(ImportError):
        import polars as pl

        yield pl.DataFrame, lambda table: pl.DataFrame(table, orient="row", nan_to_null=True)
        yield pl.Series, lambda table: pl.Series(table[:, 0], nan_to_null=True)


def probe_method(name: str) -> dict[str, Behaviour]:
    """Return the behaviour of the method `name` for each table class that has it.

    The first argument list that the method accepts is used.
    """
    behaviours = {}
    for cls, build in get_table_constructors():
        if not inspect.isroutine(getattr(cls, name, None)):
            continue
        label = f"{cls.__module__.partition('.')[0]}.{cls.__name__}"
        for arguments in _METHOD_ARGUMENTS.get(name, _DEFAULT_METHOD_ARGUMENTS):
            behaviours[label] = probe_rows(
                lambda table, build=build, args=arguments: getattr(build(table), name)(*args)
            )
            if behaviours[label]:
                break
    return behaviours


def build_estimator_call(cls: type) -> Callable[..., object]:
    """Return a function of a table and an outcome that fits a seeded `cls` and applies it."""

    def fit_and_apply(table: np.ndarray, outcome: np.ndarray = OUTCOME) -> object:
        parameters = inspect.signature(cls).parameters
        options = {"random_state": 0, "n_components": 2}
        estimator = cls(**{name: value for name, value in options.items() if name in parameters})
        for method in ("fit_transform", "fit_resample", "fit_predict"):
            if hasattr(estimator, method):
                return getattr(estimator, method)(table, outcome)
        return estimator.fit(table, outcome).predict(table)

    return fit_and_apply


def find_public_callables(module: ModuleType) -> Iterator[tuple[str, Any]]:
    """Yield the name and value of each function and estimator in `module` that is safe to call."""
    for name in sorted(getattr(module, "__all__", dir(module))):
        value = None if UNSAFE_NAME.search(name) else getattr(module, name, None)
        is_distribution = hasattr(value, "rvs")
        is_plain_class = inspect.isclass(value) and not hasattr(value, "fit")
        if callable(value) and not (is_distribution or is_plain_class):
            yield name, value
