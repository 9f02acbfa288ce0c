"""Derives facts about time series in which later rows influence earlier ones."""

from collections.abc import Iterator, Sequence

from leakaudit.engine.facts import Fact
from leakaudit.engine.held_out_evaluations import HeldOutEvaluation, find_separating_splits
from leakaudit.records import AnalysisRecords, Lag, Split, Target

_LEADING_ROWS_CAVEAT = (
    "It follows a fill or a lag that looks back, so it may fill only the first rows."
)


def derive_temporal_facts(
    records: AnalysisRecords, estimates: Sequence[HeldOutEvaluation], target: Target
) -> Iterator[Fact]:
    visited: set[object] = set()
    for held_out in estimates:
        lags = tuple(
            lag for model in held_out.evaluation.models for lag in records.steps[model].lags
        )
        if not (lags or target.time):
            continue
        splits = find_separating_splits(records, held_out)
        if (key := (lags, *splits)) in visited:
            continue
        visited.add(key)
        series = next((lag for lag in lags if lag.implies_time_series), None)
        if series or target.time or any(split.ordered for split in splits):
            yield from (
                _build_lookahead_fact(lag, held_out) for lag in lags if _is_lookahead_feature(lag)
            )
        if (series or target.time) and not any(split.grouped for split in splits):
            yield from (
                _build_temporal_split_fact(split, series, held_out, target)
                for split in splits
                if _ignores_row_order(split)
            )


def _is_lookahead_feature(lag: Lag) -> bool:
    """Return whether `lag` copies values of later rows into the features.

    The shift that creates the outcome is excluded, even if its result is in the feature table.
    """
    return (
        lag.direction == "ahead"
        and lag.is_in_features
        and not (lag.is_in_outcome and lag.implies_time_series)
    )


def _ignores_row_order(split: Split) -> bool:
    return split.by_row and not split.ordered and (split.shuffled or split.repeats)


def _build_lookahead_fact(lag: Lag, held_out: HeldOutEvaluation) -> Fact:
    return Fact(
        "feature-looks-ahead",
        {},
        lag.name,
        lag.location,
        "gives each row values of later rows",
        held_out.labelled_locations[-1:],
        held_out.assumption,
        held_out.evaluation.caveat or (_LEADING_ROWS_CAVEAT if lag.fills_leading_values else None),
    )


def _build_temporal_split_fact(
    split: Split, series: Lag | None, held_out: HeldOutEvaluation, target: Target
) -> Fact:
    series_locations = (
        (("the rows are treated as a series here", series.location),) if series else ()
    )
    related = (*series_locations, held_out.labelled_locations[-1])
    assumption = held_out.assumption if series else f"the rows form a series in `{target.time}`"
    if series and series.is_inferred_from_name:
        assumption = f"`{series.name}` holds values of earlier rows"
    return Fact(
        "later-rows-train",
        {},
        split.name,
        split.location,
        "holds out rows from all over the series",
        tuple(entry for entry in related if entry[1] != split.location),
        assumption,
        held_out.evaluation.caveat,
    )
