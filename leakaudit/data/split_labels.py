"""Construction of folds from a column of split labels."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakaudit.data.column_parsing import Codes, factorize_column, remap_codes, sort_levels
from leakaudit.data.study import Fold
from leakaudit.data.table_reader import SheetError
from leakaudit.heuristics.partition_names import (
    FOLD,
    TEST,
    TRAINING,
    classify_label,
    is_excluded_label,
    is_fold_column,
    is_numbered_fold,
)

_BOOLEAN_LABELS = {
    **dict.fromkeys(["1", "true", "t", "yes", "y"], True),
    **dict.fromkeys(["0", "false", "f", "no", "n"], False),
}
_MAX_FOLDS, _MAX_UNNAMED_FOLDS = 100, 20


def build_folds(cells: NDArray[Any], column: str) -> list[Fold]:
    """Return the folds that the split labels in `cells` define.

    Each held-out partition is paired with all earlier partitions, and each cross-validation fold
    with the other folds.
    """
    codes, raw_labels = factorize_column(cells)
    normalized = [_normalize_label(str(raw_label)) for raw_label in raw_labels]
    included = np.array(
        [None if is_excluded_label(label) else label for label in normalized], object
    )
    label_codes, levels = sort_levels(factorize_column(included))
    codes, labels = remap_codes(codes, label_codes), levels.tolist()
    if len(labels) < 2:
        raise SheetError(f"`{column}` must name at least two parts, and names {len(labels)}")
    if len(labels) > (_MAX_FOLDS if is_fold_column(column) else _MAX_UNNAMED_FOLDS):
        raise SheetError(
            f"`{column}` has {len(labels):,} values, too many for a split or for folds"
        )
    partitions = _classify_boolean_labels(labels, column, codes) or _classify_named_labels(
        labels, column, codes
    )
    ranks = remap_codes(codes, np.array(partitions))
    folds = []
    for partition in sorted(set(partitions) - {TRAINING}):
        if partition == FOLD:
            held_out_masks = (codes == code for code, each in enumerate(partitions) if each == FOLD)
            folds += [Fold((ranks >= 0) & (ranks <= FOLD) & ~rows, rows) for rows in held_out_masks]
        else:
            folds.append(Fold((ranks >= 0) & (ranks < partition), ranks == partition))
    if not (folds := [fold for fold in folds if fold.training.any()]):
        raise SheetError(f"`{column}` must name both training rows and held-out rows")
    return folds


def _normalize_label(label: str) -> str:
    label = re.sub(r"(?<=\d)[.,]0+$", "", label.strip().casefold())
    return label if label == "-1" else " ".join(re.findall(r"[^\W_]+", label))


def _classify_boolean_labels(labels: list[str], column: str, codes: Codes) -> list[int] | None:
    """Return the partition of each of `labels`, or None unless they are Boolean flags.

    A `column` name such as `is_test` determines which partition is flagged. Otherwise the larger
    partition is the training set.
    """
    if (
        not set(labels) <= set(_BOOLEAN_LABELS)
        or len({_BOOLEAN_LABELS[label] for label in labels}) < 2
    ):
        return None
    flags = [_BOOLEAN_LABELS[label] for label in labels]
    words = _normalize_label(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column)).split()
    sides = {
        partition == TRAINING for partition in map(classify_label, words) if partition is not None
    }
    if len(sides) != 1:
        if is_fold_column(column):
            return [FOLD] * len(labels)
        unset, flagged = np.bincount(remap_codes(codes, np.array(flags)) + 1, minlength=3)[1:]
        if unset == flagged:
            raise SheetError(f"`{column}` does not say which half is held out: call it `is_test`")
        sides = {bool(flagged > unset)}
    return [TRAINING if flag in sides else TEST for flag in flags]


def _classify_named_labels(labels: list[str], column: str, codes: Codes) -> list[int]:
    partitions = [FOLD if is_numbered_fold(label) else classify_label(label) for label in labels]
    if TRAINING not in partitions and "dev" in labels:
        partitions[labels.index("dev")] = TRAINING
    unknown = [
        label for label, partition in zip(labels, partitions, strict=True) if partition is None
    ]
    is_fold_assignment = len(unknown) == len(labels) > 2 or is_fold_column(column)
    if unknown and (not is_fold_assignment or TRAINING in partitions):
        first_row = int(np.isin(codes, [labels.index(label) for label in unknown]).argmax()) + 1
        raise SheetError(
            f"cannot tell what `{column}` means by its label in data row {first_row:,}: "
            "use train, validation and test, or numbers for folds"
        )
    return [FOLD if partition is None else partition for partition in partitions]
