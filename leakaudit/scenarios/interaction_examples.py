"""Compute two-feature interaction examples that have closed-form results."""

from collections.abc import Iterator

import numpy as np
from sklearn.linear_model import LinearRegression

from leakaudit.scenarios.datasets import Array, Generator, compute_correlation
from leakaudit.scenarios.quantities import MeasuredQuantity, ResultPanel

_SUBJECT_COUNT = 20_000
_OUTCOMES_PANEL = ResultPanel(
    "Four cells",
    "Y = 1 + 0.5 A - 0.25 B + 2 AB + e, with e = 0, 0.1, -0.1 and 0.",
    is_plotted=False,
)
_RESIDUALS_PANEL = ResultPanel(
    "Residual sum of squares",
    "Least squares on those cells, without noise. An additive model sees both features, and "
    "still cannot represent their product.",
    is_plotted=False,
)


def sample_correlated_normals(rng: Generator, a: Array, rho: float) -> Array:
    """Return standard normal values that have correlation `rho` with the standard normal `a`."""
    return rng.normal(rho * a, np.sqrt(1 - rho**2))


def compute_factorial_example() -> Iterator[MeasuredQuantity]:
    cells, errors = [(1, 1), (1, -1), (-1, 1), (-1, -1)], [0, 0.1, -0.1, 0]
    additive = np.array(cells)
    product = additive.prod(axis=1)
    full = np.c_[additive, product]
    outcomes = 1 + full @ [0.5, -0.25, 2] + errors
    for (a, b), error, y in zip(cells, errors, outcomes, strict=True):
        expected = 1 + 0.5 * a - 0.25 * b + 2 * a * b + error
        yield MeasuredQuantity(_OUTCOMES_PANEL, f"Y at A = {a}, B = {b}", expected, y)
    for gamma in (2, 3):
        y = gamma * product
        additive_fit, full_fit = (LinearRegression().fit(X, y).predict(X) for X in (additive, full))
        rows = [
            ("additive fit", len(cells) * gamma**2, np.sum((y - additive_fit) ** 2)),
            ("largest additive prediction", 0, np.abs(additive_fit).max()),
            ("with the product", 0, np.sum((y - full_fit) ** 2)),
        ]
        yield from (
            MeasuredQuantity(_RESIDUALS_PANEL, f"Y = {gamma} AB, {label}", *pair)
            for label, *pair in rows
        )


def simulate_feature_pair(
    rng: Generator, strength: float, rho: float, noise: float
) -> Iterator[MeasuredQuantity]:
    panel = ResultPanel(
        "One pair of normal features",
        f"Y = {strength:g} AB + e. At correlation {rho:g}, E[Y | A] = {strength * rho:g} A², "
        "though B has mean 0. It is observed by fitting a parabola in A.",
    )
    a, independent = rng.standard_normal((2, _SUBJECT_COUNT))
    for name, feature in (("A", a), ("B", independent)):
        observed = compute_correlation(a * independent, feature)
        yield MeasuredQuantity(panel, f"independent, correlation of AB with {name}", 0, observed)
    y = rng.normal(strength * a * sample_correlated_normals(rng, a, rho), noise)
    parabola = np.polyfit(a, y, 2)
    for a_value in (1, -1):
        observed = float(np.polyval(parabola, a_value))
        yield MeasuredQuantity(
            panel, f"correlated, E[Y | A = {a_value}]", strength * rho * a_value**2, observed
        )
