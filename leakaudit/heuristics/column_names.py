"""Heuristics that classify columns and variables by name."""

import re
from functools import lru_cache

from leakaudit.heuristics.words import (
    COHORT_WORDS,
    NUMBER_WORDS,
    PERSON_NOUNS,
    PERSON_WORDS,
    SPECIMEN_WORDS,
    normalize_name,
)
from leakaudit.records.target import Unit

_UNIT_NOUNS: dict[Unit, str] = {
    "aliquot": "aliquot|replicate|library",
    "specimen": f"{SPECIMEN_WORDS}|lesion|tumou?r|scan|image|visit|encounter|admission"
    "|hadm|icustay|stay|recording",
    "person": f"{PERSON_WORDS}|pt|usubj|individual|case"
    "|family|household|submitter|speaker|customer|student",
    "cohort": f"{COHORT_WORDS}|institution",
}
_IDENTIFIER_WORDS = "ids?|identifier|barcode|uuid|accession"
_UNITS_BY_WHOLE_NAME: dict[str, Unit | None] = {
    **dict.fromkeys([*PERSON_NOUNS.split("|"), "person"], "person"),
    **dict.fromkeys(["individual", "mrn", "pid", "ptid", "eid", "rid", "seqn"], "person"),
    **dict.fromkeys(["sample", "specimen"], "specimen"),
}
_UNIT_IDENTIFIERS = {
    unit: re.compile(
        rf"(?:^| )(?:(?:{noun}) ?(?:{_IDENTIFIER_WORDS}|{NUMBER_WORDS}|name|key)$|id (?:{noun})$)"
    )
    for unit, noun in _UNIT_NOUNS.items()
}
_IDENTIFIER_SUFFIX = re.compile(rf"(?:^| )(?:{_IDENTIFIER_WORDS})$")
_IDENTIFIER_SUBSTRING = re.compile(
    r"id|n[obru]|code|name|key|access|pat|subj|part|donor|person|indiv|mrn|seqn|sample|specimen",
    re.IGNORECASE,
)
_GROUPING_IDENTIFIER = re.compile(
    rf"(?i:(^|[_ .])id$|^id[_ .]|{PERSON_NOUNS}|^sample$)|[a-z]I[Dd]$"
)
_GENERIC_IDENTIFIER = re.compile(
    r"\W*((record|unique|row)[\W_]*)?(u?u?id|identifier|barcode)\W*$", re.IGNORECASE
)
_NUMBER_SUFFIX = re.compile(rf"({NUMBER_WORDS})$", re.IGNORECASE)
_VISIT_NUMBER = re.compile(
    r"(?:visit|session|time ?point|replicate|repetition)(?: ?(?:no|nr|num|number|code|month))?"
    r"|viscode|(?:trial|epoch|window|segment|slice|patch|tile|beat) (?:no|num|number|idx|index)"
)
_CATEGORY_PATTERN = re.compile(
    rf"\b(?:{_UNIT_NOUNS['cohort']}|tissue|type|year|season|region|country|city"
    r"|chr|chrom|chromosome)\b"
)
# LAG3 is a gene.
_LAG_PATTERN = re.compile(
    r"(^|_)([Ll]ag(ged)?_\d|lag(?!3$)\d|[Rr]olling_?(mean|avg|std|sum|min|max))"
)


@lru_cache(maxsize=4096)
def infer_unit(name: str) -> Unit | None:
    """Return the unit that the column `name` identifies, or None.

    The result is `"person"` for `patient_id` and `Donor`, and None for `patient_age`.
    """
    words = normalize_name(name)
    units = (unit for unit, pattern in _UNIT_IDENTIFIERS.items() if pattern.search(words))
    return _UNITS_BY_WHOLE_NAME.get(words) or next(units, None)


@lru_cache(maxsize=4096)
def is_visit_index_name(name: str) -> bool:
    """Return whether `name` denotes a visit index, such as `session_no` or `timepoint`.

    `n_visits` and `visit_date` do not match.
    """
    return bool(_VISIT_NUMBER.fullmatch(normalize_name(name)))


def is_category_name(name: str) -> bool:
    """Return whether `name`, such as `tissue` or `hospital_id`, is a category of many persons."""
    return infer_unit(name) in (None, "cohort") and bool(
        _CATEGORY_PATTERN.search(normalize_name(name))
    )


def is_identifier_name(name: str) -> bool:
    """Return whether `name` denotes an identifier, including generic `id` and `barcode`."""
    return infer_unit(name) is not None or bool(_IDENTIFIER_SUFFIX.search(normalize_name(name)))


def has_identifier_substring(name: str) -> bool:
    """Return whether `name` passes a fast prefilter for `is_identifier`, for very wide tables."""
    return bool(_IDENTIFIER_SUBSTRING.search(name))


def is_grouping_identifier(name: str) -> bool:
    """Return whether grouping by the column `name` probably gives one group for each person."""
    return bool(_GROUPING_IDENTIFIER.search(name))


def is_generic_identifier(name: str) -> bool:
    """Return whether `name` is an identifier with no qualifier, such as `id` or `row_uid`."""
    return bool(_GENERIC_IDENTIFIER.match(name))


def has_number_suffix(name: str) -> bool:
    """Return whether `name` ends in a word such as `no` or `code`, which may denote a count."""
    return bool(_NUMBER_SUFFIX.search(name))


def is_date_name(name: str) -> bool:
    """Return whether `name` denotes a date, such as `InvoiceDate` or `timestamp`."""
    return not {"date", "datetime", "timestamp"}.isdisjoint(normalize_name(name).split())


def is_lag_name(name: str) -> bool:
    """Return whether `name` denotes a lag feature, such as `sales_lag_7` or `rolling_mean_28`."""
    return bool(_LAG_PATTERN.search(name))
