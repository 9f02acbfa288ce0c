"""Formats repairs as unified diffs: exact for the terminal, and masked for reports."""

import ast
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher, unified_diff
from functools import lru_cache
from itertools import pairwise, takewhile

from leakaudit.output.layout import sanitize_text
from leakaudit.records import Location
from leakaudit.redaction.allowlist import Allowlist
from leakaudit.redaction.excerpts import ExcerptBuilder
from leakaudit.repair.editing.file_writer import split_lines
from leakaudit.source import Cell, Document
from leakaudit.source.syntax_tree import parse_ast

_SAFE_CONTROL_CHARACTERS = re.compile(r"(\r?\n|[\t\f])")
_MAX_LINES = 24


def format_unified_diff(name: str, old: str, new: str) -> str:
    """Return a diff of the file `name` from `old` to `new` that `patch -p1` accepts.

    Terminal control characters are replaced.
    """
    end = "\t" if " " in name else ""
    lines = unified_diff(split_lines(old), split_lines(new), f"a/{name}{end}", f"b/{name}{end}")
    text = "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )
    chunks = _SAFE_CONTROL_CHARACTERS.split(text)
    return "".join(chunk if n % 2 else sanitize_text(chunk) for n, chunk in enumerate(chunks))


def list_changed_cells(old: Document, new: Document) -> list[tuple[Cell, Cell]]:
    return [(a, b) for a, b in zip(old.cells, new.cells, strict=True) if a != b]


def quote_masked_lines(
    cell: Cell,
    line_indices: Sequence[int],
    allowlist: Allowlist | None,
    *,
    keep_comments: bool = False,
) -> Iterator[str]:
    """Yield the lines of `cell` at the zero-based `line_indices`, masked as excerpts are."""
    quoter = ExcerptBuilder(cell, allowlist, keep_comments=keep_comments)
    for line_index in line_indices:
        yield quoter.build_excerpt(Location("", cell.number, line_index + 1, 1, line_index + 1, 1))[
            0
        ].text


def format_short_diff(old: Document, new: Document, allowlist: Allowlist | None) -> str:
    """Return only the lines that differ between `old` and `new`, masked with `allowlist`."""
    allowlist = allowlist and allowlist.allow_generated_strings(old.code, new.code)
    lines = []
    for cells in list_changed_cells(old, new):
        skipped, a, b = _trim_to_changes(*cells)
        matcher = SequenceMatcher(None, a.text.split("\n"), b.text.split("\n"), autojunk=False)
        for tag, start, end, new_start, new_end in matcher.get_opcodes():
            if tag != "equal":
                cell = "" if a.number is None else f"cell {a.number}, "
                lines.append(f"@@ {cell}line {skipped + start + 1} @@")
                for sign, side_cell, line_indices in (
                    ("-", a, range(start, end)),
                    ("+", b, range(new_start, new_end)),
                ):
                    lines += (
                        sign + line
                        for line in quote_masked_lines(side_cell, line_indices, allowlist)
                    )
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES - 1 :] = ["… `leakaudit scan --diff` shows the rest"]
    return "\n".join(lines)


def _trim_to_changes(old: Cell, new: Cell) -> tuple[int, Cell, Cell]:
    """Return the count of skipped lines, and `old` and `new` trimmed to the changed statements.

    Trimming saves time, because masking a line parses the entire cell that contains it.
    """
    a, b = old.text.split("\n"), new.text.split("\n")
    prefix_length = _count_common_lines(a, b)
    suffix_length = _count_common_lines(a[prefix_length:][::-1], b[prefix_length:][::-1])
    start = max((n for n in _find_statement_boundaries(old) if n < prefix_length), default=0)
    end = min(
        (n for n in _find_statement_boundaries(old) if n > len(a) - suffix_length), default=len(a)
    )
    return start, _slice_cell(old, start, end), _slice_cell(new, start, end + len(b) - len(a))


def _count_common_lines(a: Sequence[str], b: Sequence[str]) -> int:
    return len(list(takewhile(bool, map(str.__eq__, a, b, strict=False))))


@lru_cache(maxsize=8)
def _find_statement_boundaries(cell: Cell) -> list[int]:
    """Return the line numbers in `cell` that end a top-level statement and start no other."""
    tree = parse_ast(cell.code)
    pairs = pairwise(tree.body if isinstance(tree, ast.Module) else ())
    return [a.end_lineno for a, b in pairs if a.end_lineno and a.end_lineno < b.lineno]


def _slice_cell(cell: Cell, start: int, end: int) -> Cell:
    text, code = ("\n".join(item.split("\n")[start:end]) for item in (cell.text, cell.code))
    return Cell(cell.number, text, code)
