"""Split code templates for generated analyses. The first line of each performs the split."""

from typing import NamedTuple


class Split(NamedTuple):
    form: str
    """Either `holdout` or `loop`, whose code defines the partitions or `train` and `test` indices,
    or `helper`, whose code is the `cv` argument of a cross-validation function.
    """
    code: str
    study_design: str = ""
    """The study design that the split is valid for: `grouped` or `series`."""
    is_shuffled: bool = False
    """Whether static analysis can determine that the split shuffles rows."""
    input_types: str = "array frame"


_PARTITION_ASSIGNMENT = "X_train, X_test, y_train, y_test = "
_SHUFFLED = "3, shuffle=True, random_state=0"
SPLITS = (
    Split(
        "holdout",
        _PARTITION_ASSIGNMENT + "train_test_split(X, y, random_state=0)",
        is_shuffled=True,
    ),
    Split(
        "holdout",
        _PARTITION_ASSIGNMENT + "train_test_split(X, y, test_size=0.3, stratify=y, random_state=1)",
        is_shuffled=True,
    ),
    Split(
        "holdout",
        "train, test = train_test_split(np.arange(len(y)), random_state=0)",
        is_shuffled=True,
    ),
    Split(
        "holdout",
        "order = np.random.default_rng(0).permutation(len(y))\n"
        "train, test = order[15:], order[:15]",
    ),
    Split(
        "holdout",
        "chosen = np.random.RandomState(0).rand(len(y)) < 0.7\n"
        + _PARTITION_ASSIGNMENT
        + "X[chosen], X[~chosen], y[chosen], y[~chosen]",
    ),
    Split(
        "holdout",
        "X_train = X.sample(frac=0.7, random_state=0)\nX_test = X.drop(X_train.index)\n"
        "y_train, y_test = y.loc[X_train.index], y.loc[X_test.index]",
        input_types="frame",
    ),
    Split("holdout", _PARTITION_ASSIGNMENT + "train_test_split(X, y, shuffle=False)", "series"),
    Split(
        "holdout",
        "cut = int(len(y) * 0.7)\n" + _PARTITION_ASSIGNMENT + "X[:cut], X[cut:], y[:cut], y[cut:]",
        "series",
    ),
    Split(
        "holdout",
        "train, test = next(GroupShuffleSplit(1, random_state=0).split(X, y, groups))",
        "grouped",
    ),
    Split(
        "holdout",
        "held = np.isin(groups, np.unique(groups)[:6])\n"
        + _PARTITION_ASSIGNMENT
        + "X[~held], X[held], y[~held], y[held]",
        "grouped",
    ),
    Split("loop", f"for train, test in KFold({_SHUFFLED}).split(X):", is_shuffled=True),
    Split(
        "loop",
        f"for fold, (train, test) in enumerate(StratifiedKFold({_SHUFFLED}).split(X, y)):",
        is_shuffled=True,
    ),
    Split(
        "loop",
        "for test in np.array_split(np.random.default_rng(0).permutation(len(y)), 3):\n"
        "    train = np.setdiff1d(np.arange(len(y)), test)",
    ),
    Split(
        "loop",
        "folds = np.arange(len(y)) % 3\nfor fold in range(3):\n"
        "    train, test = np.where(folds != fold)[0], np.where(folds == fold)[0]",
    ),
    Split("loop", "for train, test in GroupKFold(3).split(X, y, groups=groups):", "grouped"),
    Split("loop", "for train, test in TimeSeriesSplit(2, test_size=12).split(X):", "series"),
    Split("helper", "cv=3"),
    Split("helper", f"cv=StratifiedKFold({_SHUFFLED})", is_shuffled=True),
    Split("helper", f"cv=KFold({_SHUFFLED})", is_shuffled=True),
    Split("helper", "cv=GroupKFold(3), groups=groups", "grouped"),
    Split("helper", "cv=TimeSeriesSplit(2, test_size=12)", "series"),
)
