"""Resolve the group of each row and build folds that keep groups disjoint."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from leakaudit.measure import row_indexing
from leakaudit.measure.messages import FoldRows, NotMeasuredError
from leakaudit.records import GroupKey
from leakaudit.runtime.tracking.axes import IndexArray, TrackedAxis
from leakaudit.runtime.tracking.bitsets import RowBitsets
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter

TrainTestIndices = tuple[IndexArray, IndexArray]
UNKNOWN_GROUPS_MESSAGE = (
    "it is not known which group each row belongs to: name a column with --group"
)


def _get_group_chunks(state: ShadowInterpreter, name: str) -> list[tuple[TrackedAxis, Any]]:
    if not name:
        labelled = state.row_labels.items()
        return [
            (row_indexing.build_axis({key: (1 << len(labels)) - 1}), labels)
            for key, labels in labelled
        ]
    if name in state.snapshots.columns:
        return [chunk for each in state.snapshots.columns[name].values() for chunk in each.chunks]
    if (declared := state.snapshots.declared_groups) is not None:
        bitsets = (
            {key: (1 << size) - 1}
            for key, size in state.source_sizes.items()
            if size == len(declared)
        )
        return [(row_indexing.build_axis(bits), declared) for bits in bitsets]
    return [chunk for each in state.snapshots.groups.values() for chunk in each.chunks]


def apply_group_key(key: GroupKey, identifiers: Any) -> Any:
    """Return the group of each of `identifiers` under `key`. One without a prefix is
    its own group.
    """
    if not (key.prefix_pattern or key.is_normalized):
        return identifiers
    from leakaudit.data.identifier_overlap import normalize_identifiers
    from leakaudit.data.identifier_prefixes import extract_prefixes

    levels, codes = np.unique(identifiers, return_inverse=True)
    if key.prefix_pattern:
        labels = extract_prefixes(levels, key.prefix_pattern)
    else:
        labels = normalize_identifiers(levels)
    return np.where(labels.astype(bool), labels, levels).astype(str)[codes]


def resolve_row_groups(state: ShadowInterpreter, key: GroupKey, axes: Sequence[TrackedAxis]) -> Any:
    """Return the group of each row of the first of `axes` whose rows all have a group."""
    import pandas as pd

    chunks = _get_group_chunks(state, key.column)
    for axis in axes:
        if (
            not axis.untracked_at
            and not pd.isna(labels := row_indexing.look_up_row_values(axis, chunks)).any()
        ):
            return apply_group_key(key, np.array(labels.tolist()))
    raise NotMeasuredError(UNKNOWN_GROUPS_MESSAGE)


def find_related_rows(state: ShadowInterpreter, key: GroupKey | None, fold: FoldRows) -> RowBitsets:
    """Return the training rows of `fold` that share a group with a held-out row."""
    if key is None:
        raise NotMeasuredError(
            "the copies of a record can be kept together only by a library's splitter"
        )
    training = row_indexing.build_axis(fold.training)
    training_groups, held_out_groups = (
        resolve_row_groups(state, key, [axis])
        for axis in (training, row_indexing.build_axis(fold.held_out))
    )
    return row_indexing.get_axis_bitsets(
        training.take_rows(np.flatnonzero(np.isin(training_groups, held_out_groups)))
    )


def has_group_overlap(folds: Sequence[TrainTestIndices], groups: Any) -> bool:
    return any(np.isin(groups[test], groups[train]).any() for train, test in folds)


def build_grouped_folds(
    kind: str, folds: Sequence[TrainTestIndices], outcome: Any, groups: Any, seed: Any
) -> list[TrainTestIndices]:
    """Return as many folds as `folds`, from the group-aware counterpart of the splitter `kind`."""
    if not has_group_overlap(folds, groups):
        return list(folds)
    try:
        return list(_iter_grouped_folds(kind, folds, outcome, groups, seed))
    except ValueError:
        raise NotMeasuredError("there are too few groups for these folds") from None


def _iter_grouped_folds(
    kind: str, folds: Sequence[TrainTestIndices], outcome: Any, groups: Any, seed: Any
) -> Iterator[TrainTestIndices]:
    from sklearn.model_selection import GroupKFold, GroupShuffleSplit, StratifiedGroupKFold

    size, tested = len(groups), sum(len(test) for _, test in folds)
    seed = seed if isinstance(seed, int) else 0
    if kind.endswith("ShuffleSplit"):
        count = len(np.unique(groups))
        held_out = min(count - 1, int(np.ceil(round(count * len(folds[0][1]) / size, 9))))
        splitter = GroupShuffleSplit(len(folds), test_size=held_out, random_state=seed)
        yield from splitter.split(groups, None, groups)
    elif kind.endswith("KFold"):
        repeats, random = tested // size, np.random.RandomState(seed)
        codes = np.unique(groups, return_inverse=True)[1]
        cls = StratifiedGroupKFold if "Stratified" in kind else GroupKFold
        for repeat in range(repeats):
            labels = random.permutation(codes.max() + 1)[codes] if repeat else codes
            yield from cls(len(folds) // repeats).split(labels, outcome, labels)
    else:  # as in leave-one-out: keep the test rows and drop their groups from training
        yield from ((train[~np.isin(groups[train], groups[test])], test) for train, test in folds)
