"""Maps positions in the code that IPython compiles to positions in the cell as it was written.

IPython removes prompts, indentation and leading blank lines, and compiles the body of a magic
separately. `mask_cell` preserves positions, so equal subtrees of the two give the mapping.
"""

import ast
import warnings
from collections.abc import Iterator
from typing import Any

from leakaudit.source.magics import mask_cell

NodeSpan = tuple[int, int, int, int]
"""The 1-based line, column, end line and end column. Columns count UTF-8 bytes, as in `ast`."""
SourceMap = dict[NodeSpan, NodeSpan]


def parse_cell(text: str) -> ast.Module | None:
    """Return the tree of the Python code in the cell `text`, or None if it does not parse."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(mask_cell(text))
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return None


def get_span(node: Any) -> NodeSpan:
    return node.lineno, node.col_offset + 1, node.end_lineno, node.end_col_offset + 1


def build_source_map(compiled_tree: ast.AST, text: str) -> SourceMap:
    """Return the span in the cell `text` of each node of `compiled_tree` that has moved."""
    if text.partition("\n")[0].strip() and mask_cell(text) == text:
        return {}
    source_tree = parse_cell(text)
    if source_tree is None:
        return {}
    source_map = {}
    try:
        for compiled, source in _match_subtrees(compiled_tree, source_tree):
            for node, source_node in zip(ast.walk(compiled), ast.walk(source), strict=True):
                if _has_span(node) and get_span(node) != get_span(source_node):
                    source_map[get_span(node)] = get_span(source_node)
    except RecursionError:
        return {}
    return source_map


def _has_span(node: ast.AST) -> bool:
    return getattr(node, "end_col_offset", None) is not None


def _match_subtrees(
    compiled_tree: ast.AST, source_tree: ast.AST
) -> Iterator[tuple[ast.AST, ast.AST]]:
    """Yield the largest equal subtrees in pairs, in source order."""
    unmatched: dict[type, list[ast.AST]] = {}
    for node in sorted(filter(_has_span, ast.walk(source_tree)), key=get_span):
        unmatched.setdefault(type(node), []).append(node)
    pending = [compiled_tree]
    while pending:
        node = pending.pop()
        candidates = unmatched.get(type(node), [])
        if match := next(
            (candidate for candidate in candidates if ast.compare(node, candidate)), None
        ):
            candidates.remove(match)
            yield node, match
        else:
            pending += reversed(list(ast.iter_child_nodes(node)))
