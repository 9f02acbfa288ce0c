"""Parsing of `# leakaudit: ignore[rule] reason` suppression comments."""

import re
from functools import lru_cache

from leakaudit.records import Location
from leakaudit.source.tokens import find_strings_and_comments

_SUPPRESSION_COMMENT = re.compile(r"#\s*leakaudit:\s*ignore\[([^\]]*)\][\s:-]*(.*)")


def find_suppression_reason(rule: str, location: Location, text: str) -> str | None:
    """Return the reason in a comment that suppresses `rule` at `location`, or None.

    `text` is the source of the cell that contains `location`.
    """
    for line, rules, reason in _parse_suppression_comments(text):
        if rule in rules and location.line <= line <= location.end_line:
            return reason
    return None


@lru_cache(maxsize=8)  # called once per finding with the same text
def _parse_suppression_comments(text: str) -> list[tuple[int, list[str], str]]:
    suppressions = []
    for token in find_strings_and_comments(text) if "leakaudit:" in text else ():
        if token[0].startswith("#") and (comment := _SUPPRESSION_COMMENT.search(token[0])):
            line = text.count("\n", 0, token.start()) + 1
            suppressions.append((line, comment[1].replace(",", " ").split(), comment[2].strip()))
    return suppressions
