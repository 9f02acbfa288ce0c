"""Instrument user code with probes that do not change its behaviour.

This module handles imports, conditions, loops and functions, and `expression_rewriter` handles all
other nodes. Loops and functions also retain their original body, which runs after the probes back
off or when leakaudit is not installed.
"""

import ast
import copy
from collections.abc import Callable, Sequence
from typing import Any

from leakaudit.runtime.instrumentation.expression_rewriter import (
    ExpressionRewriter,
    build_expression_statement,
    build_probe_call,
)
from leakaudit.runtime.instrumentation.scopes import (
    find_mutated_names,
    get_dotted_name,
    has_suspension_point,
    iter_scope_nodes,
    may_branch,
)
from leakaudit.runtime.tracking.call_sites import PROBES_GLOBAL_NAME, LocationTuple
from leakaudit.source.source_map import SourceMap

tree_preprocessors: list[Callable[[ast.Module, Callable[[ast.AST], LocationTuple]], None]] = []
"""The functions that modify each tree before instrumentation, in a measurement rerun."""

_TRANSPARENT_DECORATORS = frozenset(
    ["staticmethod", "classmethod", "property", "contextmanager", "delayed"]
)
_JIT_LIBRARIES = frozenset(["numba", "jax", "taichi", "triton", "cython"])
"""The libraries that compile function bytecode, which must therefore stay uninstrumented."""
_PROBES_INSTALLED_TEST = ast.parse(
    f"{PROBES_GLOBAL_NAME!r} in __build_class__.__self__.__dict__", mode="eval"
).body


def instrument_module(
    tree: ast.Module, path: str, cell: int | None, text: str, source_map: SourceMap | None = None
) -> ast.Module:
    """Return `tree` with probes inserted.

    `source_map` maps each node whose position differs from `text` to its span in `text`.
    """
    rewriter = _StatementRewriter(path, cell, text, source_map or {})
    for prepare in tree_preprocessors:
        prepare(tree, rewriter.get_node_location)
    imports = [node for node in ast.walk(tree) if isinstance(node, (ast.Import, ast.ImportFrom))]
    imported = (
        a.name if isinstance(n, ast.Import) else n.module or "" for n in imports for a in n.names
    )
    _StatementRewriter.has_lazy_imports |= any(
        getattr(node, "is_lazy", False) for node in imports
    ) or ("__lazy_modules__" in text)
    rewriter.imports_jit_library = any(
        name.partition(".")[0] in _JIT_LIBRARIES for name in imported
    )
    return ast.fix_missing_locations(rewriter.visit(tree))  # type: ignore[no-any-return]


def _locate_comprehension_element(comprehension: Any) -> tuple[ast.AST, str]:
    """Return the node and field name that hold the element of `comprehension`.

    `*each` has a separate `Starred` node, and `**each` is a key without a value.
    """
    if isinstance(comprehension, ast.DictComp):
        return comprehension, "value" if comprehension.value else "key"
    is_starred = isinstance(comprehension.elt, ast.Starred)
    return (comprehension.elt, "value") if is_starred else (comprehension, "elt")


class _StatementRewriter(ExpressionRewriter):
    def __init__(self, path: str, cell: int | None, text: str, source_map: SourceMap) -> None:
        super().__init__(path, cell, text, source_map)
        self.imports_jit_library = False
        self.guarded_names: dict[ast.AST, tuple[str, ...]] = {}

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> Any:
        if getattr(node, "module", None) == "__future__":
            return node
        return [node, build_expression_statement(build_probe_call("handle_import", anchor=node))]

    visit_ImportFrom = visit_Import

    def _instrument_condition(
        self, test: ast.expr, changed: tuple[str, ...], *, binds: bool = False
    ) -> ast.expr:
        if has_suspension_point(test):
            return test
        point = self.build_probe_point(test, "test", "binds" * binds, changed)
        return build_probe_call(
            "end_condition",
            build_probe_call("begin_operation", point, anchor=test),
            self.visit(test),
            anchor=test,
        )

    def visit_If(self, node: ast.If) -> ast.AST:
        changed, test = self.guarded_names.get(node, ()), node.test
        binds = any(
            isinstance(each, ast.Assign) for each in iter_scope_nodes([*node.body, *node.orelse])
        )
        node.test = ast.Constant(None)
        self.generic_visit(node)
        node.test = self._instrument_condition(test, changed, binds=binds)
        return node

    def _record_guarded_names(self, body: Sequence[ast.stmt]) -> None:
        """Record the names whose mutation each `if` in the loop `body` controls.

        An `if` that ends in `continue` or `break` also controls the statements after it.
        """
        for number, statement in enumerate(body):
            if isinstance(statement, ast.If):
                exits = isinstance(statement.body[-1], (ast.Continue, ast.Break))
                remaining = body[number + 1 :] if exits else ()
                self.guarded_names[statement] = find_mutated_names(
                    [*statement.body, *statement.orelse, *remaining]
                )
            if not isinstance(statement, (ast.For, ast.While, ast.FunctionDef)):
                for block in ("body", "orelse"):
                    self._record_guarded_names(getattr(statement, block, ()))

    def _build_guarded_body(self, test: ast.expr, body: list[ast.stmt]) -> ast.stmt:
        """Return an `if` that runs `body` with probes when `test` is true, and
        unchanged otherwise.
        """
        original = copy.deepcopy(body)
        probed = ast.Module(body, [])
        self.generic_visit(probed)
        return ast.copy_location(ast.If(test, probed.body, original), body[0])

    def _instrument_iterable(self, iterable: ast.expr, point: ast.expr) -> ast.expr:
        if isinstance(iterable, ast.Call) and get_dotted_name(iterable.func) in (
            "zip",
            "enumerate",
        ):
            iterable.args = [
                a if isinstance(a, ast.Starred) else self._instrument_iterable(a, point)
                for a in iterable.args
            ]
            return iterable
        return build_probe_call("wrap_iterable", point, self.visit(iterable), anchor=iterable)

    def visit_For(self, node: ast.For | ast.While) -> Any:
        if any(
            isinstance(each, (ast.Global, ast.Nonlocal)) for each in iter_scope_nodes(node.body)
        ):
            return self.generic_visit(node)
        name = "branches" if may_branch(node.body) else ""
        point = self.build_probe_point(
            node, "loop", name, find_mutated_names(node.body, include_rebound=True)
        )
        self._record_guarded_names(node.body)
        if isinstance(node, ast.For):
            node.iter = self._instrument_iterable(
                node.iter, self.build_probe_point(node, "loop", "", find_mutated_names(node.body))
            )
        node.body = [
            self._build_guarded_body(
                build_probe_call("should_trace_iteration", point, anchor=node), node.body
            )
        ]
        enter_probe, exit_probe = (
            build_expression_statement(build_probe_call(name, point, anchor=node))
            for name in ("enter_loop", "exit_loop")
        )
        return [enter_probe, node, exit_probe]

    visit_While = visit_For

    def visit_ListComp(
        self, node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
    ) -> ast.AST:
        if any(clause.is_async for clause in node.generators):
            return node
        point = self.build_probe_point(node, "comprehension")
        first = node.generators[0]
        first.iter = self._instrument_iterable(first.iter, point)

        def build_guarded_expression(expression: ast.expr, probed: ast.expr) -> ast.expr:
            return ast.copy_location(
                ast.IfExp(
                    build_probe_call("should_trace_iteration", point, anchor=expression),
                    probed,
                    expression,
                ),
                expression,
            )

        for clause in node.generators:
            clause.ifs = [
                build_guarded_expression(copy.deepcopy(test), self._instrument_condition(test, ()))
                for test in clause.ifs
            ]
        holder, field = _locate_comprehension_element(node)
        expression = getattr(holder, field)
        original = copy.deepcopy(expression)
        setattr(
            holder,
            field,
            build_guarded_expression(
                original,
                build_probe_call("record_return_value", self.visit(expression), anchor=expression),
            ),
        )
        if isinstance(node, ast.GeneratorExp):
            return node
        return build_probe_call(
            "end_operation",
            build_probe_call("begin_comprehension", point, anchor=node),
            node,
            anchor=node,
        )

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def _build_tracing_guard(self, node: ast.AST) -> ast.expr:
        present = copy.deepcopy(_PROBES_INSTALLED_TEST)
        for expression in ast.walk(present):
            ast.copy_location(expression, node)
        point = self.build_probe_point(node, "function")
        return ast.copy_location(
            ast.BoolOp(
                ast.And(), [present, build_probe_call("should_trace_function", point, anchor=node)]
            ),
            node,
        )

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        if not self.imports_jit_library:
            original = copy.deepcopy(node.body)
            probed = build_probe_call("record_return_value", self.visit(node.body), anchor=node)
            node.body = ast.copy_location(
                ast.IfExp(self._build_tracing_guard(node), probed, original), node
            )
        return node

    def visit_Return(self, node: ast.Return) -> ast.AST:
        if node.value is not None:
            node.value = build_probe_call(
                "record_return_value", self.visit(node.value), anchor=node
            )
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        decorators = {
            (get_dotted_name(each) or "").rpartition(".")[2] for each in node.decorator_list
        }
        if self.imports_jit_library or not decorators <= _TRANSPARENT_DECORATORS:
            return node
        start = 0 if ast.get_docstring(node, clean=False) is None else 1
        body = node.body[start:]
        if body:
            # A name must be declared before any use of it, and so before both copies of the body.
            declared = [
                each
                for each in iter_scope_nodes(body)
                if isinstance(each, (ast.Global, ast.Nonlocal))
            ]
            body = [_ScopeDeclarationRemover(declared).visit(statement) for statement in body]
            node.body[start:] = [
                *declared,
                self._build_guarded_body(self._build_tracing_guard(node), body),
            ]
        return node

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> ast.AST:
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        node.body = [
            self.visit(each) if isinstance(each, (ast.FunctionDef, ast.ClassDef)) else each
            for each in node.body
        ]
        return node


class _ScopeDeclarationRemover(ast.NodeTransformer):
    def __init__(self, declared: Sequence[ast.AST]) -> None:
        self.declared = declared

    def visit(self, node: ast.AST) -> Any:
        return (
            ast.copy_location(ast.Pass(), node)
            if node in self.declared
            else self.generic_visit(node)
        )
