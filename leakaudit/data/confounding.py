"""Detection of a declared batch or site column that predicts the outcome."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from leakaudit.data.check_context import CheckContext
from leakaudit.data.column_parsing import Codes, factorize_column, remap_codes, sort_levels
from leakaudit.data.outcomes import OutcomeColumn
from leakaudit.data.significance import SIGNIFICANCE_LEVEL
from leakaudit.records import Crosstab, Measurement

_MIN_CRAMERS_V = 0.25
_MAX_BATCHES, _MAX_CLASSES = 12, 8
_TERTILE_LABELS = ("lowest third", "middle third", "highest third")


def check_batch_confounding(context: CheckContext, rows_per_group: float) -> list[Measurement]:
    name = context.target.batch
    if name is None or (column := context.get_declared_column(name, "batch", 1)) is None:
        return []
    if not context.outcomes:
        context.record_limitation(1, f"There is no outcome to compare `{name}` with", is_gap=True)
        return []
    batches, levels = sort_levels(factorize_column(column[0]))
    classes, labels = _discretize_outcome(context.outcomes[0])
    is_present = (batches >= 0) & (classes >= 0)
    counts = _build_contingency_table(
        batches[is_present], classes[is_present], len(levels), len(labels)
    )
    cramers_v, p_value = _compute_cramers_v(
        counts[counts.any(axis=1)][:, counts.any(axis=0)], rows_per_group
    )
    if cramers_v < _MIN_CRAMERS_V or p_value >= SIGNIFICANCE_LEVEL:
        return []
    detail = (
        f"`{name}` predicts the outcome across {counts.any(axis=1).sum():,} batches "
        f"(Cramér's V {cramers_v:.2f}, where 0 is no link and 1 a complete one)"
    )
    caveat = "A model may learn the batch in the place of the biology, unless the link is real."
    table = _build_crosstab(
        context, *_pool_rare_levels(batches, levels, _MAX_BATCHES), classes, labels
    )
    return [Measurement("confounding", f"`{name}`", detail, 0, None, True, None, caveat, table)]


def _discretize_outcome(outcome: OutcomeColumn) -> tuple[Codes, tuple[str, ...]]:
    if outcome.is_categorical:
        return _pool_rare_levels(outcome.codes, outcome.levels, _MAX_CLASSES)
    edges = np.quantile(outcome.codes[outcome.codes >= 0], [1 / 3, 2 / 3])
    return np.where(outcome.codes < 0, -1, np.searchsorted(edges, outcome.codes)), _TERTILE_LABELS


def _pool_rare_levels(
    codes: Codes, levels: NDArray[Any], max_levels: int
) -> tuple[Codes, tuple[str, ...]]:
    """Return codes and labels, with the rarest levels merged to leave at most `max_levels`."""
    if len(levels) <= max_levels:
        return codes, tuple(map(_format_level, levels))
    retained = np.sort(np.argsort(-np.bincount(codes + 1)[1:], kind="stable")[: max_levels - 1])
    new_codes = np.full(len(levels), max_levels - 1)
    new_codes[retained] = np.arange(max_levels - 1)
    pooled_label = f"{len(levels) - len(retained):,} others"
    return remap_codes(codes, new_codes), (*map(_format_level, levels[retained]), pooled_label)


def _format_level(level: object) -> str:
    return str(level).removesuffix(".0") if isinstance(level, float | np.floating) else str(level)


def _build_contingency_table(
    batches: Codes, classes: Codes, batch_count: int, class_count: int
) -> NDArray[np.intp]:
    return np.bincount(
        batches * class_count + classes, minlength=batch_count * class_count
    ).reshape(batch_count, class_count)


def _compute_cramers_v(counts: NDArray[np.intp], rows_per_group: float) -> tuple[float, float]:
    """Return the bias-corrected Cramér's V of `counts` and its p-value.

    The test statistic is divided by `rows_per_group`, so that each person counts once.
    """
    if min(counts.shape) < 2:
        return 0.0, 1.0
    statistic, _, degrees, _ = stats.chi2_contingency(counts, correction=False)
    excess = max(statistic - degrees, 0) / (counts.sum() * (min(counts.shape) - 1) - degrees + 1e-9)
    return float(np.sqrt(np.clip(excess, 0, 1))), stats.chi2.sf(statistic / rows_per_group, degrees)


def _build_crosstab(
    context: CheckContext,
    batches: Codes,
    names: tuple[str, ...],
    classes: Codes,
    labels: tuple[str, ...],
) -> Crosstab:
    splits = context.splits
    sides = {"training": splits.training, "held out": splits.held_out}
    if not len(splits):
        sides = {"all rows": np.ones(splits.size, bool)}
    elif len(splits) > 1:
        sides = dict(zip(("training, fold 1", "held out, fold 1"), next(iter(splits)), strict=True))
    masks = [side & (batches >= 0) & (classes >= 0) for side in sides.values()]
    counts = [
        _build_contingency_table(batches[mask], classes[mask], len(names), len(labels))
        for mask in masks
    ]
    by_batch = np.stack(counts, axis=1).tolist()
    return Crosstab(names, labels, tuple(sides), tuple(tuple(map(tuple, b)) for b in by_batch))
