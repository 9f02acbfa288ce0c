"""Checks size limits, because libcst's parser crashes on a very deep or very large tree."""

import re
from itertools import islice

MAX_NESTING_DEPTH = 1000
"""The maximum length of a chain of calls, operators or `elif`s. libcst crashes at about 3,500."""
MAX_OPEN_BRACKETS = 100
"""The maximum bracket depth. libcst's run time grows steeply with it; Python's limit is 200."""
MAX_TOKEN_COUNT = 500_000
"""The maximum number of operators, commas, brackets, strings and newlines.

libcst allocates about one kilobyte for each.
"""

_STRING = "|".join(
    rf"{quote * 3}(?:\\.|[^\\])*?{quote * 3}|{quote}(?:\\.|[^\\{quote}\n])*{quote}"
    for quote in "'\""
)
# An f-string that reuses its quote character in a replacement field is tokenized as code.
_NESTED_QUOTE_FSTRING = "|".join(
    rf"(?<=\b[fFtT]){quote}[^{quote}\n]*(?<!\{{)\{{[^{quote}{{}}\n]*(?={quote})" for quote in "'\""
)
_TOKEN = re.compile(
    rf"(?=['\"])(?!{_NESTED_QUOTE_FSTRING})"
    rf"(?:(?<=[fFtT])(?P<formatted>{_STRING})|(?<=[fFtT][rR])(?P<raw>{_STRING})|{_STRING})"
    r"|\#[^\n]*|\\\n|\n[ \t\f]*(?:elif\b|if\b)?|[-+*/%@&|^~<>.,;:()\[\]{}]"
    r"|\b(?:and|or|not|if|for|lambda|await|in)\b",
    re.DOTALL,
)


def exceeds_token_limit(code: str) -> bool:
    return len(code) > MAX_TOKEN_COUNT and any(islice(_TOKEN.finditer(code), MAX_TOKEN_COUNT, None))


def find_nesting_violation(code: str) -> int | None:
    """Return the line number at which `code` exceeds a nesting limit, or None."""
    if len(code) < MAX_NESTING_DEPTH and sum(map(code.count, "([{")) < MAX_OPEN_BRACKETS:
        return None
    bracket_depths: list[int] = []  # the depth at each open bracket
    depth = 0
    in_name_list = False  # after `lambda` or `for`, where a comma does not reset the depth
    elif_counts: dict[int, int] = {}  # keyed by indentation
    for match in _TOKEN.finditer(code):
        token = match[0]
        first_char = token[0]
        if first_char in "([{":
            depth += 1
            bracket_depths.append(depth)
        elif first_char in ")]}":
            depth = bracket_depths.pop() if bracket_depths else 0
        elif token in (":", "in"):
            in_name_list = False
        elif first_char in ",;":
            if not in_name_list:
                depth = bracket_depths[-1] if bracket_depths else 0
        elif first_char == "\n":
            if not bracket_depths:
                depth = 0
            depth += token.endswith("if")
            if token.endswith("if") and not bracket_depths:
                indent = len(token.rstrip("elif"))
                elif_counts[indent] = (
                    elif_counts.get(indent, 0) + 1 if token.endswith("elif") else 0
                )
                depth += elif_counts[indent]
        elif first_char not in "#\\":
            depth += 1
            in_name_list = in_name_list or token in ("lambda", "for")
            if match.lastgroup and find_nesting_violation(token.strip(first_char)):
                depth += MAX_NESTING_DEPTH
        if depth > MAX_NESTING_DEPTH or len(bracket_depths) > MAX_OPEN_BRACKETS:
            return code.count("\n", 0, match.end()) + 1
    return None
