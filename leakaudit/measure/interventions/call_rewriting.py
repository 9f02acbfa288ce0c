"""Rewrite each leaking call in user code as a call to the rerun's `CallInterceptor`."""

import ast
from collections.abc import Callable, Collection
from typing import Any

from leakaudit.runtime.tracking.call_sites import LocationTuple

INTERCEPTOR_GLOBAL_NAME = "__leakaudit_interceptor__"


class _LeakingCallRewriter(ast.NodeTransformer):
    def __init__(
        self, locations: Collection[LocationTuple], get_location: Callable[[ast.AST], LocationTuple]
    ) -> None:
        self._locations, self._get_location = locations, get_location

    def _build_interceptor_call(
        self, node: ast.AST, kind: str, name: str, *args: Any, keywords: Any = ()
    ) -> ast.AST:
        function = ast.Attribute(
            ast.Name(INTERCEPTOR_GLOBAL_NAME, ast.Load()), "intercept_call", ast.Load()
        )
        point = ast.Constant((kind, name, self._get_location(node)))  # type: ignore[arg-type]
        call = ast.copy_location(ast.Call(function, [point, *args], list(keywords)), node)
        return ast.fix_missing_locations(call)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if self._get_location(node) not in self._locations:
            return node
        callee = node.func
        if isinstance(callee, ast.Attribute):
            kind, name, owner = "method", callee.attr, callee.value
        else:
            kind, name, owner = "function", getattr(callee, "id", ""), callee
        return self._build_interceptor_call(
            node, kind, name, owner, *node.args, keywords=node.keywords
        )

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.MatMult) and self._get_location(node) in self._locations:
            return self._build_interceptor_call(node, "binary", "@", node.left, node.right)
        return node


def rewrite_leaking_calls(
    locations: Collection[LocationTuple],
    tree: ast.Module,
    get_location: Callable[[ast.AST], LocationTuple],
) -> None:
    _LeakingCallRewriter(locations, get_location).visit(tree)
