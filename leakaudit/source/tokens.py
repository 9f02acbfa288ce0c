"""Finds strings and comments with a regular expression, which also works on invalid code."""

import re
from collections.abc import Iterator

STRING_OR_COMMENT = (
    r'"""(?:[^"\\]|\\[\s\S]|"(?!""))*(?:"""|\\?\Z)'
    r"|'''(?:[^'\\]|\\[\s\S]|'(?!''))*(?:'''|\\?\Z)"
    r'|"(?:[^"\\\n]|\\[\s\S])*"?'
    r"|'(?:[^'\\\n]|\\[\s\S])*'?"
    r"|#.*"
)
"""A regular expression for a string literal or a comment.

An unterminated string ends at the end of its line or, if triple-quoted, at the end of the text.
"""


def find_strings_and_comments(text: str) -> Iterator[re.Match[str]]:
    """Return a match for each string literal and comment in `text`, including its quotes or `#`."""
    return re.finditer(STRING_OR_COMMENT, text)
