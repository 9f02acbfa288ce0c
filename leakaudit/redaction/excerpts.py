"""Builds truncated, redacted excerpts of the code at a source location."""

from leakaudit.engine.findings import QuotedLine
from leakaudit.records import Location
from leakaudit.redaction.allowlist import Allowlist
from leakaudit.redaction.literals import LiteralMasker, Replacement
from leakaudit.redaction.sensitive_text import MASK
from leakaudit.source import Cell

_MAX_LINES = 4
_MAX_LINE_LENGTH = 160
_LEADING_CONTEXT = 40
"""The number of characters retained before the highlighted span of a truncated line."""


class ExcerptBuilder:
    """Builds excerpts from one `cell`. If `allowlist` is None, nothing is masked."""

    def __init__(
        self, cell: Cell, allowlist: Allowlist | None, *, keep_comments: bool = False
    ) -> None:
        self._lines = cell.text.split("\n")
        self._masker = allowlist and LiteralMasker(cell, allowlist, keep_comments=keep_comments)

    def build_excerpt(self, location: Location) -> tuple[QuotedLine, ...]:
        # executed code whose source is unavailable
        if location.line > len(self._lines):
            return ()
        last = min(location.end_line, location.line + _MAX_LINES - 1, len(self._lines))
        first, *remaining = (
            self._build_quoted_line(n, location) for n in range(location.line, last + 1)
        )
        # Omit lines of only closing brackets, which would otherwise receive the label.
        return first, *(line for line in remaining if line.text.strip(" )]},"))

    def _build_quoted_line(self, line_number: int, location: Location) -> QuotedLine:
        line = self._lines[line_number - 1]
        start = (
            location.column - 1 if line_number == location.line else len(line) - len(line.lstrip())
        )
        end = location.end_column - 1 if line_number == location.end_line else len(line)
        replacements = self._masker.get_replacements(line_number) if self._masker else []
        text = _render_prefix(line, len(line), replacements).rstrip()
        start, end = (
            min(len(_render_prefix(line, column, replacements)), len(text))
            for column in (start, end)
        )
        return _truncate_line(QuotedLine(line_number, text, start, end))


def _render_prefix(line: str, length: int, replacements: list[Replacement]) -> str:
    """Return the first `length` characters of `line` with `replacements` applied."""
    chunks, position = [], 0
    for start, end, text in replacements:
        if start < length:
            chunks += [line[position:start], text]
            position = end
    return "".join([*chunks, line[position:length]]).expandtabs(4)


def _truncate_line(quoted: QuotedLine) -> QuotedLine:
    line_number, text, start, end = quoted
    if len(text) > _MAX_LINE_LENGTH and start > _MAX_LINE_LENGTH - _LEADING_CONTEXT:
        offset = start - _LEADING_CONTEXT
        text, start, end = MASK + text[offset + 1 :], start - offset, end - offset
    if len(text) > _MAX_LINE_LENGTH:
        text = text[: _MAX_LINE_LENGTH - 1] + MASK
    return QuotedLine(line_number, text, start, min(end, len(text)))
