"""Judgements from the words inside a sample's identifier, such as `donor12_slide3`."""

import re

from leakaudit.heuristics.words import COHORT_WORDS, PERSON_WORDS, SPECIMEN_WORDS
from leakaudit.records.target import Unit

_PERSON = f"{PERSON_WORDS}|p|pt|sub|case|rat"
_UNIT_WORDS: dict[Unit, str] = {
    "person": _PERSON,
    "specimen": SPECIMEN_WORDS,
    "cohort": f"{COHORT_WORDS}|run|lane|chip|pool|group|cage|day|week|exp|experiment|gse|set|wave",
}
UNIT_PREFIXES = {
    unit: re.compile(rf"(?<![a-z])(?:{words})[\W_]*\d+$", re.IGNORECASE)
    for unit, words in _UNIT_WORDS.items()
}
"""For each unit, the pattern of an identifier prefix that ends by numbering it."""
_PERSON_SUFFIX = re.compile(rf"[\W_]*(?:{_PERSON}|id)[\W_]*\d", re.IGNORECASE)


def is_person_suffix(suffix: str) -> bool:
    """Return whether `suffix`, the text after a shared prefix, starts by numbering a person."""
    return bool(_PERSON_SUFFIX.match(suffix))
