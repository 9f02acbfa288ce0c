"""Judgements from the labels in a split column, such as `train`, `holdout` and `fold 3`."""

import re

from leakaudit.heuristics.words import HOLDOUT_WORDS

TRAINING, FOLD, VALIDATION, TEST, EXTERNAL = range(5)
"""The kinds of partition, in the order in which a study uses them."""

_PARTITION_WORDS = {
    TRAINING: r"train\w*|trn|tr|discovery|derivation|development|learn(ing)?|fit|analysis|-1",
    EXTERNAL: r"ext(ernal)?|replication|independent",
    TEST: rf"test\w*|tst|te|{HOLDOUT_WORDS}\w*|eval(uation)?|assessment",
    VALIDATION: r"val|valid\w*|dev|tun(e|ing)|calib(ration)?",
}
_EXCLUDED = re.compile(r"|exclu\w*|unused|unassigned|drop(ped)?|ignored?|omit(ted)?|none|n ?a|\?")
_NUMBERED_FOLD = re.compile(r"((cv|fold|split|k|f|part|group) ?)*\d+")
_FOLD_COLUMN = re.compile(r"fold|cv", re.IGNORECASE)


def classify_label(label: str) -> int | None:
    """Return the kind of partition that the normalized `label` names, or None."""
    for kind, words in _PARTITION_WORDS.items():
        if re.search(rf"(^| )({words})( |$)", label):
            return kind
    return None


def is_excluded_label(label: str) -> bool:
    """Return whether the normalized `label` marks a row that is in no partition."""
    return bool(_EXCLUDED.fullmatch(label))


def is_numbered_fold(label: str) -> bool:
    """Return whether the normalized `label` is a fold number, such as `3` or `fold 3`."""
    return bool(_NUMBERED_FOLD.fullmatch(label))


def is_fold_column(name: str) -> bool:
    """Return whether the column `name` holds fold labels."""
    return bool(_FOLD_COLUMN.search(name))
