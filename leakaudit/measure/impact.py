"""Compute the reported and corrected scores from their per-fold results."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from leakaudit.engine.findings import Impact
from leakaudit.measure.messages import NotMeasuredError, ScoredFold
from leakaudit.measure.metrics import ReplayableMetric


def sample_fold_indexes(count: int, max_count: int) -> list[int]:
    """Return up to `max_count` of `count` fold indexes, sampled with a fixed seed.

    A random sample avoids correlation with the order of sorted rows.
    """
    return sorted(np.random.RandomState(0).permutation(count)[:max_count].tolist())


def compute_fold_scores(metric: ReplayableMetric, folds: Sequence[ScoredFold]) -> Any:
    """Return the score of each of `folds`, using the candidate with the best mean for a search."""
    values = np.array(
        [
            f.candidate_scores
            if f.arrays is None
            else [metric.compute_score(f.arrays, f.positions)]
            for f in folds
        ],
        dtype=float,
    )
    return values[:, np.nan_to_num(values.mean(axis=0), nan=-np.inf).argmax()]


def compute_overall_score(
    metric: ReplayableMetric, folds: Sequence[ScoredFold], *, is_pooled: bool
) -> float:
    if not is_pooled:
        return float(compute_fold_scores(metric, folds).mean())
    chunks: list[Any] = folds  # type: ignore[assignment]
    pairs = {
        n: np.concatenate([f.arrays[n][f.positions] for f in chunks]) for n in chunks[0].arrays
    }
    return metric.compute_score(pairs)


def compute_impact(
    metric: ReplayableMetric,
    reported: Sequence[ScoredFold],
    corrected: Sequence[ScoredFold],
    method: str,
    *,
    total_folds: int,
    is_pooled: bool,
    is_paired: bool,
) -> Impact:
    before, after = (
        compute_overall_score(metric, each, is_pooled=is_pooled) for each in (reported, corrected)
    )
    if not np.isfinite([before, after]).all():
        raise NotMeasuredError(f"{metric.name} is not defined on the rows that were scored")
    differences = compute_fold_scores(metric, reported) - compute_fold_scores(metric, corrected)
    has_spread = is_paired and len(corrected) > 1 and np.isfinite(differences).all()
    spread = float(differences.std(ddof=1)) if has_spread else None
    return Impact(metric.name, before, after, method, spread, len(corrected), total_folds)
