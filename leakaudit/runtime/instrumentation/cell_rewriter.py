"""Inserts probes into each IPython cell before it runs."""

import ast

from leakaudit.runtime.instrumentation.statement_rewriter import instrument_module
from leakaudit.source.source_map import build_source_map


class CellRewriter(ast.NodeTransformer):
    """An IPython AST transformer. Set `cell_number` and `text` before each cell runs."""

    def __init__(self, path: str) -> None:
        self.path, self.cell_number, self.text = path, 0, ""

    def visit(self, node: ast.AST) -> ast.AST:
        if not isinstance(node, ast.Module):
            return node
        return instrument_module(
            node, self.path, self.cell_number, self.text, build_source_map(node, self.text)
        )
