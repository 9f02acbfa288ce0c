"""Detection of held-out rows that are improbably close to a training row.

A technical replicate appears as a few near neighbours followed by a gap in distance. The gap
expected by chance depends on the local dimension of the data, which is estimated from the
neighbours beyond the gap.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from leakaudit.data.check_context import CheckContext
from leakaudit.data.column_parsing import FloatArray, find_first_occurrences
from leakaudit.data.feature_matrix import FeatureMatrix, center_columns, rank_columns
from leakaudit.data.row_hashes import sample_indices
from leakaudit.data.significance import count_significant_matches
from leakaudit.records import Measurement
from leakaudit.records.masks import convert_mask_to_bitset

_MAX_REPLICATES = 7
"""A larger group of near neighbours is treated as a cluster, not as replicates."""
_OUTER_NEIGHBOURS = 20
_MIN_ROWS = 16
_MIN_REPLICATE_GROUPS = 4
_MAX_COLUMNS, _MAX_CELLS = 1000, 2_500_000
_MAX_PAIRS, _MAX_MULTIPLICATIONS = 150_000_000, 4_000_000_000
_MAX_DISTANCE_RATIO = 0.65
"""The maximum distance to a replicate, as a fraction of that to the next neighbour."""
_NO_GAP_RATIO = 0.8
_MAX_CLUSTERED_FRACTION = 0.2
_QUANTIZATION_STEPS = 3
_SAFETY_FACTOR = 3


class _NeighbourSearchResult(NamedTuple):
    """The nearest neighbours of each query row, in order of increasing distance."""

    rows: NDArray[np.intp]
    neighbour_rows: NDArray[np.intp]
    distances: FloatArray
    columns: NDArray[np.intp]


def check_near_duplicates(context: CheckContext, features: FeatureMatrix) -> list[Measurement]:
    neighbours = _find_nearest_neighbours(context, features)
    if neighbours is None:
        return []
    ratios, p_values = _compute_distance_gaps(neighbours)
    is_separated = context.splits.find_separated_pairs(
        neighbours.rows, neighbours.neighbour_rows[:, : ratios.shape[1]]
    )
    p_values[(ratios > _MAX_DISTANCE_RATIO) | ~np.logical_or.accumulate(is_separated, axis=1)] = (
        np.inf
    )
    gap_ranks, min_p_values = p_values.argmin(axis=1), p_values.min(axis=1)
    candidates = np.flatnonzero(np.isfinite(min_p_values))
    if not len(candidates) or _is_explained_by_clustering(features, neighbours, ratios, candidates):
        return []
    group_p_values = _compute_group_p_values(neighbours, candidates, gap_ranks, min_p_values)
    if not count_significant_matches(
        _SAFETY_FACTOR * len(neighbours.rows) * group_p_values, _MIN_REPLICATE_GROUPS
    ):
        return []
    affected = np.zeros(context.splits.size, bool)
    affected[neighbours.rows[candidates]] = True
    fraction = context.splits.format_row_fraction(affected)
    if len(neighbours.rows) < len(
        find_first_occurrences(features.record_codes[context.splits.held_out])
    ):
        fraction = f"{len(candidates):,} of {len(neighbours.rows):,} sampled held-out rows"
    factor = 1 / np.median(ratios[candidates, gap_ranks[candidates]])
    detail = (
        f"{fraction} are far closer to a training row than chance allows, "
        f"typically {factor:,.1f} times closer than to unrelated rows"
    )
    assumption = "rows that are this alike come from the same person or specimen"
    return [
        Measurement(
            "close-rows", "", detail, convert_mask_to_bitset(affected), assumption=assumption
        )
    ]


def _find_nearest_neighbours(
    context: CheckContext, features: FeatureMatrix
) -> _NeighbourSearchResult | None:
    splits = context.splits
    is_used = (splits.training | splits.held_out)[features.rows]
    distinct = find_first_occurrences(np.where(is_used, features.record_codes[features.rows], -1))
    rows = features.rows[distinct]
    held_out = np.flatnonzero(splits.held_out[rows])
    if len(rows) < _MIN_ROWS or not len(held_out):
        return None
    count = min(_MAX_COLUMNS, max(50, _MAX_CELLS // len(rows)))
    columns = sample_indices(count, len(features.names))
    ranks = rank_columns(features.values[np.ix_(distinct, columns)])
    is_varying = ranks.any(axis=0)
    ranks = ranks[:, is_varying]
    if ranks.shape[1] < 2:
        return None
    queries = held_out[
        sample_indices(
            min(_MAX_PAIRS // len(rows), _MAX_MULTIPLICATIONS // ranks.size), len(held_out)
        )
    ]
    if len(queries) < len(held_out) or len(columns) < len(features.names):
        context.record_limitation(
            2,
            f"Near-identical rows were looked for around {len(queries):,} held-out rows, "
            f"in {len(columns):,} of {features.column_count:,} features",
        )
    search = NearestNeighbors(
        n_neighbors=min(len(rows), _MAX_REPLICATES + _OUTER_NEIGHBOURS + 2), algorithm="brute"
    )
    distances, others = search.fit(ranks).kneighbors(ranks[queries])
    smoothed = np.sqrt(distances[:, 1:] ** 2 + _estimate_quantization_error(ranks))
    return _NeighbourSearchResult(rows[queries], rows[others[:, 1:]], smoothed, columns[is_varying])


def _estimate_quantization_error(ranks: FloatArray) -> float:
    """Return the sum of squares of the few largest steps between consecutive `ranks`.

    Discrete values produce distance gaps of this size without any replicates.
    """
    steps = np.diff(np.sort(ranks, axis=0), axis=0).max(axis=0)
    return float((np.sort(steps)[-_QUANTIZATION_STEPS:] ** 2).sum())


def _compute_distance_gaps(neighbours: _NeighbourSearchResult) -> tuple[FloatArray, FloatArray]:
    """Return the distance ratio of each near neighbour to the next one, and its p-value.

    For uniformly distributed points, `j` times the log of that ratio at the `j`th neighbour is
    exponentially distributed with mean 1 / dimension.
    """
    gaps = np.diff(np.log(neighbours.distances), axis=1)
    spacings = gaps * np.arange(1, gaps.shape[1] + 1)
    p_values = np.empty((len(gaps), _MAX_REPLICATES))
    for rank in range(_MAX_REPLICATES):
        outer_spacings = spacings[:, rank + 1 : rank + 1 + _OUTER_NEIGHBOURS]
        total = np.maximum(
            outer_spacings.sum(axis=1), outer_spacings.shape[1] / len(neighbours.columns)
        )
        p_values[:, rank] = (1 + gaps[:, rank] / total) ** -outer_spacings.shape[1]
    return np.exp(-gaps[:, :_MAX_REPLICATES]), p_values


def _is_explained_by_clustering(
    features: FeatureMatrix,
    neighbours: _NeighbourSearchResult,
    ratios: FloatArray,
    candidates: NDArray[np.intp],
) -> bool:
    """Return whether many rows without a distance gap have an equally near neighbour.

    This uses raw values, because ranking expands large clusters and shrinks small ones.
    """
    endpoints = np.searchsorted(features.rows, [neighbours.rows, neighbours.neighbour_rows[:, 0]])
    query_values, neighbour_values = (
        features.values[np.ix_(endpoint, neighbours.columns)] for endpoint in endpoints
    )
    steps = np.abs(query_values - neighbour_values) / center_columns(query_values).std(axis=0)
    nearest = np.nan_to_num(np.minimum(steps, 1)).sum(axis=1)
    is_equally_near = (ratios.min(axis=1) > _NO_GAP_RATIO) & (
        nearest * _NO_GAP_RATIO < np.median(nearest[candidates])
    )
    return bool(is_equally_near.sum() > _MAX_CLUSTERED_FRACTION * len(nearest))


def _compute_group_p_values(
    neighbours: _NeighbourSearchResult,
    candidates: NDArray[np.intp],
    gap_ranks: NDArray[np.intp],
    min_p_values: FloatArray,
) -> FloatArray:
    """Return the minimum p-value in each connected group of replicates.

    The rows of one group count as a single coincidence.
    """
    sources, rank = np.nonzero(np.arange(_MAX_REPLICATES) <= gap_ranks[candidates, None])
    endpoints = (
        neighbours.rows[candidates[sources]],
        neighbours.neighbour_rows[candidates[sources], rank],
    )
    size = max(endpoint.max() for endpoint in endpoints) + 1
    dependencies = sparse.coo_matrix((np.ones(len(sources)), endpoints), shape=(size, size))
    components = sparse.csgraph.connected_components(dependencies, directed=False)[1]
    ordered = candidates[np.argsort(min_p_values[candidates], kind="stable")]
    return min_p_values[ordered[find_first_occurrences(components[neighbours.rows[ordered]])]]
