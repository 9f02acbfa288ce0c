"""The tokenizer, and the word lists that several heuristics share, as regex alternatives."""

import re

PERSON_NOUNS = "patient|subject|participant|donor"
"""Nouns that denote a person even as a substring of a longer name."""
PERSON_WORDS = f"{PERSON_NOUNS}|person|pat|subj|mouse|animal"
"""Nouns and abbreviations that denote a person, or a laboratory animal, as a whole word."""
SPECIMEN_WORDS = "specimen|sample|biopsy|slide"
COHORT_WORDS = "cohort|study|site|cent(?:er|re)|hospital|batch|plate"
NUMBER_WORDS = "no|nr|num|nbr|number|code"
HOLDOUT_WORDS = "h[oe]ld[ _]?out"

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")


def normalize_name(name: str) -> str:
    """Return the words of `name` in lower case, joined by spaces: `patientID` is `patient id`."""
    return " ".join(_WORD.findall(name)).lower()
