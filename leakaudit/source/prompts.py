"""Finds the prompts that IPython removes from a pasted session."""

import re
import textwrap

from leakaudit.source.tokens import STRING_OR_COMMENT

_DOCTEST_START = re.compile(rf"{STRING_OR_COMMENT}|^[ \t]*(>>>)", re.MULTILINE)
_DOCTEST_PROMPT = re.compile(r"[ \t]*(?:>>>|\.\.\.)[ \t]?")
_IPYTHON_PROMPT = re.compile(r"(?:(?:\[nav\]|\[ins\])? )?In \[\d+\]: |[ \t]*\.{3,}: ?")


def get_prompt_widths(text: str) -> list[int]:
    """Return the width of the prompt on each line of the cell `text`, or [] if it has none."""
    if ">>>" in text and any(match[1] for match in _DOCTEST_START.finditer(text)):
        return [_get_match_width(_DOCTEST_PROMPT, line) for line in text.split("\n")]
    if "In [" not in text and "...:" not in text:
        return []
    lines, dedented_lines = text.split("\n"), textwrap.dedent(text).split("\n")
    widths = [_get_match_width(_IPYTHON_PROMPT, line) for line in dedented_lines]
    # IPython removes these prompts only if the code has one on its first or second line.
    code_indexes = (i for i, line in enumerate(dedented_lines) if line and line[:2] != "%%")
    first_index = next(code_indexes, 0)
    if not any(widths[first_index : first_index + 2]):
        return []
    return [
        width and width + len(line) - len(dedented)
        for width, line, dedented in zip(widths, lines, dedented_lines, strict=True)
    ]


def _get_match_width(pattern: re.Pattern[str], line: str) -> int:
    match = pattern.match(line)
    return match.end() if match else 0
