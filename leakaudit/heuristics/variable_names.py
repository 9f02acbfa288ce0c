"""Judgements from the name of a variable or a parameter."""

import re
from functools import lru_cache

from leakaudit.heuristics.words import HOLDOUT_WORDS, PERSON_NOUNS, PERSON_WORDS, normalize_name

_ATTRIBUTE_WORDS = "id|no|num|number|name|dir|folder|file|path|idx|index"
_PERSON_PATTERN = re.compile(
    rf"(?:{PERSON_WORDS}|sub|record|recording|pid)(?: (?:{_ATTRIBUTE_WORDS}))?"
)
_PERSON_COLLECTION = re.compile(
    rf"(?:(?:all|n|num) )?(?:{PERSON_NOUNS}|subj)(?:s|s? list| (?:{_ATTRIBUTE_WORDS})s)"
)
_HELD_OUT = re.compile(rf"test|(?<![a-z])val(id|$|[^a-z])|{HOLDOUT_WORDS}|unseen", re.IGNORECASE)
_HELD_OUT_WORD = re.compile(
    r"(?<![a-z])(?:test(?:ing)?|val(?:id(?:ation)?)?|te|ts|tst|holdout|dev)(?![a-z])"
)
_TRAINING_WORD = re.compile(r"(?<![a-z])(?:train(?:ing)?|tr|trn)(?![a-z])")
_INDICES = re.compile(r"(idx|ind|index|indices|ix)(e?s)?$", re.IGNORECASE)
_TEST_SET = re.compile(r"(?i)[xy]_?test|test_?(x|y|data|df|set|dataset|(data)?loader|dl)")


@lru_cache(maxsize=4096)
def is_person_variable(variable: str) -> bool:
    """Return whether a loop `variable`, such as `subj`, `patient_dir` or `record`, is a person."""
    return bool(_PERSON_PATTERN.fullmatch(normalize_name(variable)))


@lru_cache(maxsize=4096)
def is_person_list_variable(variable: str) -> bool:
    """Return whether `variable`, such as `subjects` or `n_donors`, lists or counts persons."""
    return bool(_PERSON_COLLECTION.fullmatch(normalize_name(variable)))


def is_held_out_name(variable: str) -> bool:
    """Return whether `variable` denotes held-out rows only, as `X_val` does."""
    return bool(_HELD_OUT.search(variable)) and "train" not in variable.lower()


def is_test_set_name(parameter: str) -> bool:
    """Return whether `parameter` denotes a final test set, and not a validation set."""
    return bool(_TEST_SET.fullmatch(parameter))


def is_fold_index_pair(first: str, second: str) -> bool:
    """Return whether `first` and `second` denote training and held-out indices, in that order."""
    are_indices = bool(_INDICES.search(first) and _INDICES.search(second))
    return are_indices and "train" in first.lower() and bool(_HELD_OUT.search(second))


def are_train_test_counterparts(training: str, held_out: str) -> bool:
    """Return whether two expressions differ only in the partition, as `X_tr` and `X_te` do."""
    first, second = (re.sub(r"(?<=[a-z])(?=[A-Z])", "_", s).lower() for s in (training, held_out))
    template = _TRAINING_WORD.sub("#", first)
    return "#" in template and template == _HELD_OUT_WORD.sub("#", second)
