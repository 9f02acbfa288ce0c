"""Finds the strings, numbers and comments in code, and the replacement for each in a report."""

import re
import tokenize
import warnings
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from leakaudit.heuristics.column_names import is_identifier_name
from leakaudit.redaction.allowlist import Allowlist
from leakaudit.redaction.sensitive_text import MASK, mask_sensitive_text
from leakaudit.source import Cell
from leakaudit.source.magics import mask_lines

_Position = tuple[int, int]
"""A one-based line number and a zero-based column."""

_OPENING_QUOTE = re.compile(r"""\w*('''|\"\"\"|'|")""")
_FORMAT_SPEC = re.compile(r"[<>^]?[+ -]?\d{0,2},?(?:\.\d{1,2})?[a-z%]?")
_MAGIC_PREFIX = re.compile(r"\s*(?:[\w, ]+=\s*(?=[%!]))?(?:%+\w+\s*|!)?")
_EXPORTED_MAGIC_CALL = re.compile(
    r"""
    \s* get_ipython\(\)\.
    (?: run_cell_magic\( u?['"](?:time|timeit|prun|memit|capture)['"], \s* u?['"][^'"]*['"], \s*
      | run_line_magic\( u?['"](?:time|timeit|prun|memit)['"], \s*
      | magic\( (?=u?['"]time(?:it)?\s) )
    u?['"]
    """,
    re.VERBOSE,
)
"""Matches the call before a string that contains a magic's code in an exported notebook."""
_BEFORE_LABEL = re.compile(
    r"""
    (?: \b(?P<name>\w+) ["']? \]? \s* (?: [=!]= | \s(?:not\s+)?in\b | \.(?:isin|eq|ne)\b )
      | \.drop\( (?:index=|labels=)? )
    [\s(\[{]* (?: \d+ \s*,\s* )* \Z
    """,
    re.VERBOSE,
)
"""Matches the code before a number that is compared with the column `name`, or that is dropped."""
_MAX_CONTEXT_LENGTH = 200
_ESCAPES = {r"\n": "\n", r"\t": "\t", r"\'": "'", r"\"": '"', r"\\": "\\"}
_TEMPLATE_TEXT = (tokenize.FSTRING_MIDDLE, tokenize.TSTRING_MIDDLE)


class Replacement(NamedTuple):
    """The `text` that replaces the columns from `start` to `end` of a line."""

    start: int
    end: int
    text: str


class LiteralMasker:
    """Tokenizes `cell` on demand, no further than the last line that is requested."""

    def __init__(self, cell: Cell, allowlist: Allowlist, *, keep_comments: bool = False) -> None:
        self._lines = cell.code.split("\n")
        self._source_lines = cell.text.split("\n")
        self._allowlist = allowlist
        self._keep_comments = keep_comments
        self._replacements: defaultdict[int, list[Replacement]] = defaultdict(list)
        self._current_line = 0
        self._token_lines = self._mask_tokens()

    def get_replacements(self, line_number: int) -> list[Replacement]:
        """Return the replacements in line `line_number`, from left to right."""
        source, code = self._source_lines[line_number - 1], self._lines[line_number - 1]
        if len(source) != len(code) or (source != code and "__run_" in code):
            # The arguments of a magic or a shell command are text without quotes.
            start = prefix.end() if (prefix := _MAGIC_PREFIX.match(source)) else 0
            return [Replacement(start, len(source), MASK)] if source[start:].strip() else []
        with warnings.catch_warnings(action="ignore"):  # the audited code's invalid escapes
            while self._current_line <= line_number:
                self._current_line = next(self._token_lines, len(self._lines) + 1)
        return self._replacements[line_number]

    def _mask_tokens(self) -> Iterator[int]:
        """Record replacements, and yield the line on which each token ends."""
        position, previous, is_in_text = (1, 0), "", False
        for kind, text, start, end in _generate_tokens(self._lines):
            # The tokens of an f-string's text omit doubled braces, so the gap is masked instead.
            if kind in _TEMPLATE_TEXT:
                is_in_text = True
                continue
            if is_in_text:
                self._mask_string(position, start, is_format_spec=previous == ":")
            if kind == tokenize.STRING and (opening := _OPENING_QUOTE.match(text)):
                content_start = start[0], start[1] + opening.end()
                self._mask_string(content_start, (end[0], end[1] - len(opening[1])))
            elif kind == tokenize.NUMBER:
                is_identifier = _is_identifier_value(self._lines[start[0] - 1], start[1])
                masked = MASK if is_identifier else self._allowlist.mask_number(text)
                self._record_replacement(start, text, masked)
            elif kind == tokenize.NAME:
                self._record_replacement(start, text, self._allowlist.mask_name(text))
            elif kind == tokenize.COMMENT:
                self._record_replacement(
                    start, text, mask_sensitive_text(text) if self._keep_comments else ""
                )
            position, previous, is_in_text = end, text, False
            yield end[0]
        # After a tokenizer error, code cannot be told from strings.
        self._mask_lines(position, (len(self._lines), len(self._lines[-1])))

    def _mask_string(
        self, start: _Position, end: _Position, *, is_format_spec: bool = False
    ) -> None:
        if start[0] != end[0]:
            self._mask_lines(start, end)
            return
        line = self._lines[start[0] - 1]
        text = line[start[1] : end[1]]
        if (call := _EXPORTED_MAGIC_CALL.match(line)) and call.end() == start[1]:
            self._mask_exported_code(start, text)
        elif not (is_format_spec and _FORMAT_SPEC.fullmatch(text)):
            self._record_replacement(start, text, self._allowlist.mask_string(text))

    def _mask_exported_code(self, start: _Position, escaped_code: str) -> None:
        """Mask the literals within `escaped_code`, the content of the string at `start`."""
        characters = re.findall(r"""\\[nt'"\\]|.""", escaped_code)
        columns = list(accumulate(map(len, characters), initial=start[1]))
        code = "".join(_ESCAPES.get(character, character) for character in characters)
        masker = LiteralMasker(Cell(None, code, mask_lines(code)), self._allowlist)
        offset = 0
        for number, line in enumerate(code.split("\n"), 1):
            self._replacements[start[0]] += (
                Replacement(columns[offset + first], columns[offset + last], text)
                for first, last, text in masker.get_replacements(number)
            )
            offset += len(line) + 1

    def _mask_lines(self, start: _Position, end: _Position) -> None:
        for number in range(start[0], end[0] + 1):
            first_column = start[1] if number == start[0] else 0
            text = self._lines[number - 1][first_column : end[1] if number == end[0] else None]
            if content := text.strip():
                self._record_replacement(
                    (number, first_column + text.index(content)), content, MASK
                )

    def _record_replacement(self, start: _Position, text: str, replacement: str) -> None:
        if replacement != text:
            line_number, column = start
            self._replacements[line_number].append(
                Replacement(column, column + len(text), replacement)
            )


def _is_identifier_value(line: str, column: int) -> bool:
    """Return whether the number at `column` of `line` names a sample, however short it is."""
    context = line[max(column - _MAX_CONTEXT_LENGTH, 0) : column]
    match = _BEFORE_LABEL.search(context)
    return bool(match and (not match["name"] or is_identifier_name(match["name"])))


def _generate_tokens(lines: list[str]) -> Iterator[tuple[int, str, _Position, _Position]]:
    """Yield the type, text, start and end of each token, up to the first error."""
    # Inside a parenthesis indentation is ignored, so a fragment of a block can be tokenized.
    source = (f"{line}\n" for line in ("(", *lines))
    try:
        for kind, text, start, end, _ in tokenize.generate_tokens(source.__next__):
            if start[0] > 1 and end[0] <= len(lines) + 1:
                yield kind, text, (start[0] - 1, start[1]), (end[0] - 1, end[1])
    except tokenize.TokenError, SyntaxError, UnicodeError:
        return
