"""Compute the expected performance of a weighted sum of sign features.

The signs are conditionally independent given a balanced binary outcome.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import product

_TIE_TOLERANCE = 1e-9


def compute_optimal_weight(agreement: float) -> float:
    """Return the log-likelihood ratio of a sign that is correct with probability `agreement`."""
    return math.log(agreement / (1 - agreement))


def compute_expected_accuracy(weights: Sequence[float], agreements: Sequence[float]) -> float:
    """Return the expected accuracy of a sum of signs with `weights` and `agreements`.

    A tie counts as 0.5, because fitted weights break it in either direction.
    """
    return sum(
        probability * (0.5 if abs(margin) < _TIE_TOLERANCE else margin > 0)
        for margin, probability in _enumerate_margins(weights, agreements)
    )


def compute_expected_log_loss(weights: Sequence[float], agreements: Sequence[float]) -> float:
    return sum(
        probability * (max(-margin, 0) + math.log1p(math.exp(-abs(margin))))
        for margin, probability in _enumerate_margins(weights, agreements)
    )


def _enumerate_margins(
    weights: Sequence[float], agreements: Sequence[float]
) -> Iterator[tuple[float, float]]:
    """Yield the margin and probability of each combination of correct and incorrect signs."""
    outcomes = [((w, q), (-w, 1 - q)) for w, q in zip(weights, agreements, strict=True)]
    for terms in product(*outcomes):
        yield sum(weight for weight, _ in terms), math.prod(probability for _, probability in terms)
