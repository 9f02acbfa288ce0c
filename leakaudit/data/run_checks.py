"""Runs all data checks on a study."""

import numpy as np

from leakaudit.data.check_context import CheckContext
from leakaudit.data.column_parsing import count_levels
from leakaudit.data.confounding import check_batch_confounding
from leakaudit.data.distribution_shift import check_distribution_shift, compute_associations
from leakaudit.data.duplicates import check_duplicate_rows
from leakaudit.data.feature_matrix import FeatureMatrix, build_feature_matrix
from leakaudit.data.fold_overlap import FoldCollection
from leakaudit.data.identifier_checks import IdentifierCheckResult, run_identifier_checks
from leakaudit.data.identifier_features import check_identifier_features
from leakaudit.data.near_duplicates import check_near_duplicates
from leakaudit.data.outcomes import parse_outcomes
from leakaudit.data.study import Study
from leakaudit.data.target_proxies import check_target_proxies
from leakaudit.data.time_order import check_time_order
from leakaudit.records import DataCheckResult, Measurement, Target

_MIN_EXPLAINED_FRACTION = 0.8
"""The fraction of near-duplicate rows that other measurements must cover to explain them."""


def run_data_checks(study: Study, target: Target) -> DataCheckResult:
    if not study.size:
        return DataCheckResult()
    # A constant column gives NaN, which passes no threshold.
    with np.errstate(all="ignore"):
        return _collect_check_results(_build_check_context(study, target))


def _build_check_context(study: Study, target: Target) -> CheckContext:
    snapshot = study.features
    features = (
        build_feature_matrix(snapshot) if snapshot is not None and len(snapshot.rows) else None
    )
    splits = FoldCollection(study.folds or (), study.size)
    context = CheckContext(study, target, splits, features, parse_outcomes(study.outcome))
    if splits.is_truncated:
        context.record_limitation(2, f"The values were checked in the first {len(splits):,} folds")
    if features is not None and context.is_sampled:
        sample = f"a sample of {len(features.rows):,} of {study.size:,} rows"
        context.record_limitation(2, f"Near-identical rows were looked for in {sample}")
        context.record_limitation(4, f"The features were compared with the outcome in {sample}")
    if features is not None and len(features.names) < features.column_count:
        subset = f"{len(features.names):,} of {features.column_count:,} features"
        context.record_limitation(4, f"The values were checked in {subset}")
    return context


def _collect_check_results(context: CheckContext) -> DataCheckResult:
    features, has_folds = context.features, len(context.splits) > 0
    id_results = run_identifier_checks(context) if has_folds else IdentifierCheckResult()
    measurements = list(id_results.measurements)
    time_violations, is_time_ordered = (
        check_time_order(context, id_results.person_grouping) if has_folds else ([], False)
    )
    measurements += time_violations
    rows_per_group = _estimate_rows_per_group(context, id_results)
    if features is not None:
        measurements += check_duplicate_rows(context, features)
        measurements += [
            each
            for each in check_near_duplicates(context, features)
            if not _is_redundant_measurement(each, measurements)
        ]
        measurements += _check_predictor_columns(context, features)
        measurements += check_distribution_shift(context, features, rows_per_group)
    measurements += check_batch_confounding(context, rows_per_group)
    should_plot = context.target.blocks or any(each.kind == "shift" for each in measurements)
    associations = (
        tuple(compute_associations(context, features)) if features and should_plot else ()
    )
    disjoint, limitations = tuple(id_results.disjoint_identifiers), tuple(context.limitations)
    covers_all_folds = not context.splits.is_truncated
    return DataCheckResult(
        tuple(measurements), disjoint, is_time_ordered, limitations, associations, covers_all_folds
    )


def _estimate_rows_per_group(context: CheckContext, id_results: IdentifierCheckResult) -> float:
    """Return the mean number of rows per independent observation.

    Fewer than 10 groups are assumed to be sites rather than persons, which gives 1.
    """
    if id_results.person_grouping is None or context.target.unit == "cohort":
        return 1.0
    codes = id_results.person_grouping[1]
    count = count_levels(codes)
    return int(np.count_nonzero(codes >= 0)) / count if count >= 10 else 1.0


def _is_redundant_measurement(near_duplicate: Measurement, measurements: list[Measurement]) -> bool:
    covered = 0
    for each in measurements:
        if each.caveat is None and each.kind != "later-training":
            covered |= each.affected_bitset
    return (
        near_duplicate.affected_bitset & covered
    ).bit_count() >= _MIN_EXPLAINED_FRACTION * near_duplicate.affected_bitset.bit_count()


def _check_predictor_columns(context: CheckContext, features: FeatureMatrix) -> list[Measurement]:
    identifiers = check_identifier_features(context, features)
    predictive = {position for position, each in identifiers.items() if each.assumption}
    return [*check_target_proxies(context, features, predictive), *identifiers.values()]
