"""Lowers a module lazily, deferring function bodies, most of which a script never calls.

The line range of each body comes from `ast`, which is six times as fast as libcst.
"""

import ast
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate

import libcst as cst

from leakaudit.ir.lower_statements import StatementLowering
from leakaudit.ir.nodes import CompilationUnit, FunctionBody, SourceSpan, build_unparsed_placeholder
from leakaudit.ir.parser import parse_module
from leakaudit.ir.size_limits import find_nesting_violation
from leakaudit.source import UnreadableSourceError

_STUB_PREFIX = "__body_on_line_"


class LazyLowering(StatementLowering):
    """A lowering of `stubbed_source`, in which a stub name replaces each function body.

    Spans refer to the original source of the compilation unit.
    """

    def __init__(self, unit: CompilationUnit) -> None:
        super().__init__(unit)
        self._body_spans: dict[str, tuple[int, int]] = {}
        lines = unit.code.split("\n")
        line_starts = [0, *accumulate(len(line) + 1 for line in lines)]
        for first, last in reversed(
            list(_find_body_line_ranges(_parse_statements(unit.code), lines))
        ):
            self._body_spans[f"{_STUB_PREFIX}{first}"] = (
                line_starts[first],
                line_starts[last + 1] - 1,
            )
            indent = lines[first].removesuffix(lines[first].lstrip())
            lines[first : last + 1] = [f"{indent}{_STUB_PREFIX}{first}"]
        self.stubbed_source = "\n".join(lines)

    def _lower_or_defer_body(
        self, node: cst.FunctionDef
    ) -> FunctionBody | Callable[[], FunctionBody]:
        match node.body.body:
            case [cst.SimpleStatementLine(body=[cst.Expr(value=cst.Name(value=stub))])] if (
                stub in self._body_spans
            ):
                start, self.offset = self._body_spans[stub]
                return partial(_parse_function_body, self.unit, start, self.offset)
        return self.lower_function_body(node)


def _parse_function_body(unit: CompilationUnit, start: int, end: int) -> FunctionBody:
    lowering = StatementLowering(unit)
    lowering.offset = start
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # invalid escape sequences in the audited code
        try:
            [function] = parse_module(f"def f():\n{unit.code[start:end]}\n").body
        except UnreadableSourceError:
            return FunctionBody(build_unparsed_placeholder(SourceSpan(unit, start, end)))
        return lowering.lower_function_body(cst.ensure_type(function, cst.FunctionDef))


def _parse_statements(code: str) -> Sequence[ast.stmt]:
    """Return the `ast` statements of `code`, or () if it is too deeply nested or does not parse.

    In that case no function body is deferred.
    """
    try:
        return () if find_nesting_violation(code) else ast.parse(code).body
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return ()


def _find_body_line_ranges(
    statements: Sequence[ast.stmt], lines: Sequence[str]
) -> Iterator[tuple[int, int]]:
    """Yield the 0-based first and last line of each function or method body in `statements`.

    A body that shares a line with other code is omitted.
    """
    for node in statements:
        if isinstance(node, ast.ClassDef):
            yield from _find_body_line_ranges(node.body, lines)
        elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) and node.end_lineno:
            first_statement = node.body[0]
            first = first_statement.lineno - 1
            starts_line = lines[first][: first_statement.col_offset].isspace()
            is_continued = lines[first - 1].endswith("\\") or lines[node.end_lineno - 1].endswith(
                "\\"
            )
            if (
                starts_line
                and not is_continued
                and not getattr(first_statement, "decorator_list", None)
            ):
                yield first, node.end_lineno - 1
