"""Lowers libcst statements to the IR."""

import re
from collections.abc import Callable, Sequence

import libcst as cst
from libcst.helpers import get_full_name_for_node

from leakaudit.ir import nodes
from leakaudit.ir.exported_magics import extract_magic_code
from leakaudit.ir.lower_expressions import ExpressionLowering, get_operator_symbol
from leakaudit.ir.nodes import Body
from leakaudit.ir.parser import parse_module
from leakaudit.source import UnreadableSourceError

_MAGIC_NAME = re.compile(r"""["']\w+""")
_MAX_GUARD_CLAUSES = 50
"""The maximum number of guard clauses per block under which later statements are nested."""


class StatementLowering(ExpressionLowering):
    """Lowers statements. `visit_X` lowers a libcst node of class `X` to a tuple of IR
    statements.
    """

    def __init__(self, unit: nodes.CompilationUnit) -> None:
        super().__init__(unit)
        self.assigned_names: set[str] = set()
        self.annotated_names: list[str] = []

    def lower_statements(self, cst_nodes: Sequence[cst.CSTNode]) -> Body:
        lowered: list[nodes.StatementNode] = []
        for node in cst_nodes:
            body = self.dispatch_table[type(node)](self, node)
            if isinstance(body, tuple):
                lowered += body
        return _nest_guard_clauses(lowered)

    def _lower_block(self, node: cst.BaseSuite | cst.SimpleStatementLine) -> Body:
        return self.lower_statements(node.body)

    visit_SimpleStatementLine = _lower_block

    def _lower_keyword_block(self, keyword: str, node: cst.Else | cst.Finally | None) -> Body:
        if node is None:
            return ()
        self.consume_token(keyword)
        return self._lower_block(node.body)

    def visit_Expr(self, node: cst.Expr) -> Body:
        value = self.lower_expression(node.value)
        if (
            isinstance(value, nodes.CallExpression)
            and (cell := extract_magic_code(value)) is not None
        ):
            return self._lower_exported_magic(cell, value.span)
        return () if isinstance(value, nodes.Literal) else (nodes.ExpressionStatement(value),)

    def _lower_exported_magic(self, cell: str, span: nodes.SourceSpan) -> Body:
        """Lower `cell`, the code of the exported magic at `span`.

        Its tokens occur in order in the magic's string literal, so their spans point into that
        literal.
        """
        inner = StatementLowering(self.unit)
        inner.code = self.code[: span.start] + self.code[span.start : span.end].replace(
            "\\n", " \n"
        )
        name = _MAGIC_NAME.search(self.code, span.start, span.end)
        inner.offset = name.end() if name else span.start
        try:
            return inner.lower_statements(parse_module(cell).body)
        except UnreadableSourceError:
            return nodes.build_unparsed_placeholder(span)

    def _lower_target(self, node: cst.BaseExpression) -> nodes.ExpressionNode:
        target = self.lower_expression(node)
        items = target.items if isinstance(target, nodes.SequenceLiteral) else (target,)
        self.assigned_names.update(item.name for item in items if isinstance(item, nodes.Name))
        return target

    def visit_Assign(self, node: cst.Assign) -> Body:
        marker = self.start_span()
        targets = tuple(self._lower_target(target.target) for target in node.targets)
        value = self.lower_expression(node.value)
        is_sum = (
            isinstance(value, nodes.BinaryOperation)
            and value.op == "+"
            and (value.left,) == targets
        )
        if (
            is_sum
            and isinstance(value, nodes.BinaryOperation)
            and isinstance(value.left, nodes.Name)
        ):
            return (
                nodes.AugmentedAssignment(value.left, "+", value.right, value.span, in_place=False),
            )
        return (nodes.Assignment(targets, value, self.end_span(marker)),)

    def visit_AnnAssign(self, node: cst.AnnAssign) -> Body:
        marker = self.start_span()
        target = self._lower_target(node.target)
        self.lower_expression(node.annotation.annotation)
        if isinstance(target, nodes.Name):
            self.annotated_names.append(target.name)
        if node.value is None:
            return ()
        return (
            nodes.Assignment((target,), self.lower_expression(node.value), self.end_span(marker)),
        )

    def visit_AugAssign(self, node: cst.AugAssign) -> Body:
        marker = self.start_span()
        target, value = self._lower_target(node.target), self.lower_expression(node.value)
        return (
            nodes.AugmentedAssignment(
                target, get_operator_symbol(node.operator), value, self.end_span(marker)
            ),
        )

    def visit_Return(self, node: cst.Return) -> Body:
        self.consume_token("return")
        return (nodes.JumpStatement("return", self.lower_optional_expression(node.value)),)

    def visit_Raise(self, node: cst.Raise) -> Body:
        self.consume_token("raise")
        self.lower_optional_expression(node.exc)
        if node.cause is not None:
            self.consume_token("from")
            self.lower_expression(node.cause.item)
        return (nodes.JumpStatement("raise"),)

    def visit_Break(self, node: cst.Break | cst.Continue | cst.Pass) -> Body:
        keyword = type(node).__name__.lower()
        self.consume_token(keyword)
        return () if keyword == "pass" else (nodes.JumpStatement(keyword),)

    visit_Continue = visit_Pass = visit_Break

    def visit_Assert(self, node: cst.Assert) -> Body:
        self.consume_token("assert")
        test = self.lower_expression(node.test)
        self.lower_optional_expression(node.msg)
        return (nodes.ExpressionStatement(test),)

    def visit_Del(self, node: cst.Del) -> Body:
        self.consume_token("del")
        return (nodes.DeleteStatement(self.lower_expression(node.target)),)

    def visit_Global(self, node: cst.Global | cst.Nonlocal) -> Body:
        names = tuple(item.name.value for item in node.names)
        for token in (type(node).__name__.lower(), *names):
            self.consume_token(token)
        return (nodes.ScopeDeclaration(names, isinstance(node, cst.Global)),)

    visit_Nonlocal = visit_Global

    def _consume_dotted_name(self, node: cst.BaseExpression | None) -> str:
        name = (node and get_full_name_for_node(node)) or ""
        for component in name.split("."):
            self.consume_token(component)
        return name

    def _consume_import_alias(self, node: cst.ImportAlias) -> tuple[str, str | None]:
        name = self._consume_dotted_name(node.name)
        if node.asname is None:
            return name, None
        self.consume_token("as")
        return name, self._consume_dotted_name(node.asname.name)

    def visit_Import(self, node: cst.Import | cst.LazyImport) -> Body:
        self.consume_token("import")
        return tuple(
            nodes.ImportStatement(name, 0, None, alias)
            for name, alias in map(self._consume_import_alias, node.names)
        )

    def visit_ImportFrom(self, node: cst.ImportFrom | cst.LazyImportFrom) -> Body:
        self.consume_token("from")
        module, level = self._consume_dotted_name(node.module), len(node.relative)
        self.consume_token("import")
        if isinstance(node.names, cst.ImportStar):
            self.consume_token("*")
            return (nodes.ImportStatement(module, level, "*", None),)
        names = [self._consume_import_alias(alias) for alias in node.names]
        if node.rpar:
            self.consume_token(")")
        return tuple(nodes.ImportStatement(module, level, name, alias) for name, alias in names)

    def visit_LazyImport(self, node: cst.LazyImport) -> Body:
        self.consume_token("lazy")
        return self.visit_Import(node)

    def visit_LazyImportFrom(self, node: cst.LazyImportFrom) -> Body:
        self.consume_token("lazy")
        return self.visit_ImportFrom(node)

    def visit_If(self, node: cst.If, keyword: str = "if") -> Body:
        self.consume_token(keyword)
        test, then_body = self.lower_expression(node.test), self._lower_block(node.body)
        if isinstance(node.orelse, cst.If):
            return (nodes.IfStatement(test, then_body, self.visit_If(node.orelse, "elif")),)
        return (nodes.IfStatement(test, then_body, self._lower_keyword_block("else", node.orelse)),)

    def visit_For(self, node: cst.For) -> Body:
        if node.asynchronous:
            self.consume_token("async")
        marker = self.start_span()
        self.consume_token("for")
        target = self.lower_expression(node.target)
        self.consume_token("in")
        return self._lower_loop(
            node, target, self.lower_expression(node.iter), self.end_span(marker)
        )

    def visit_While(self, node: cst.While) -> Body:
        marker = self.start_span()
        self.consume_token("while")
        return self._lower_loop(node, None, self.lower_expression(node.test), self.end_span(marker))

    def _lower_loop(
        self,
        node: cst.For | cst.While,
        target: nodes.ExpressionNode | None,
        header: nodes.ExpressionNode,
        span: nodes.SourceSpan,
    ) -> Body:
        outer_names, self.assigned_names = self.assigned_names, set()
        loop = nodes.LoopStatement(
            target, header, self._lower_block(node.body), frozenset(self.assigned_names), span
        )
        outer_names |= self.assigned_names
        self.assigned_names = outer_names
        else_body = self._lower_keyword_block("else", node.orelse)
        return (
            (loop, nodes.IfStatement(nodes.UNKNOWN_CONDITION, else_body, ()))
            if else_body
            else (loop,)
        )

    def visit_With(self, node: cst.With) -> Body:
        if node.asynchronous:
            self.consume_token("async")
        self.consume_token("with")
        assignments = []
        for item in node.items:
            marker = self.start_span()
            value, targets = self.lower_expression(item.item), []
            if item.asname is not None:
                self.consume_token("as")
                targets.append(self.lower_expression(item.asname.name))
            assignments.append(nodes.Assignment(tuple(targets), value, self.end_span(marker)))
        return (*assignments, *self._lower_block(node.body))

    def visit_Try(self, node: cst.Try | cst.TryStar) -> Body:
        self.consume_token("try")
        body, handlers = self._lower_block(node.body), []
        for handler in node.handlers:
            self.consume_token("except")
            self.lower_optional_expression(handler.type)
            if handler.name is not None:
                self.consume_token("as")
                self.lower_expression(handler.name.name)
            handlers.append(self._lower_block(handler.body))
        body += self._lower_keyword_block("else", node.orelse)
        return (
            nodes.TryStatement(body, tuple(handlers)),
            *self._lower_keyword_block("finally", node.finalbody),
        )

    visit_TryStar = visit_Try

    def visit_Match(self, node: cst.Match) -> Body:
        marker = self.start_span()
        self.consume_token("match")
        subject, span = self.lower_expression(node.subject), self.end_span(marker)
        cases = []
        for case in node.cases:
            self.consume_token("case")
            if isinstance(case.pattern, cst.MatchValue):
                test: nodes.ExpressionNode = nodes.BinaryOperation(
                    "==", subject, self.lower_expression(case.pattern.value), span
                )
            else:
                test = self.skip_node(case.pattern)
            if case.guard is not None:
                self.consume_token("if")
                test = nodes.BinaryOperation("and", test, self.lower_expression(case.guard), span)
            cases.append((test, self._lower_block(case.body)))
        body: Body = ()
        for test, then_body in reversed(cases):
            body = (nodes.IfStatement(test, then_body, body),)
        return body

    def _consume_definition_header(
        self, node: cst.FunctionDef | cst.ClassDef, keyword: str
    ) -> tuple[nodes.Decorator, ...]:
        """Consume the tokens of `node` up to its name, and return its decorators."""
        decorators = []
        for decorator in node.decorators:
            marker = self.start_span()
            self.consume_token("@")
            expression = self.lower_expression(decorator.decorator)
            name = (get_full_name_for_node(decorator.decorator) or "decorator").rpartition(".")[2]
            decorators.append(nodes.Decorator(name, expression, self.end_span(marker)))
        if getattr(node, "asynchronous", None):
            self.consume_token("async")
        self.consume_token(keyword)
        self.consume_token(node.name.value)
        return tuple(decorators)

    def visit_FunctionDef(self, node: cst.FunctionDef) -> Body:
        decorators = self._consume_definition_header(node, "def")
        span = self.end_span(self.start_span() - 1)
        parameters = self.lower_parameters(node.params)
        self.consume_token(")")
        if node.returns is not None:
            self.lower_expression(node.returns.annotation)
        names = tuple(decorator.name for decorator in decorators)
        function = nodes.FunctionDefinition(
            node.name.value, parameters, names, span, self._lower_or_defer_body(node)
        )
        return _bind_definition(function, decorators, span)

    def _lower_or_defer_body(
        self, node: cst.FunctionDef
    ) -> nodes.FunctionBody | Callable[[], nodes.FunctionBody]:
        return self.lower_function_body(node)

    def lower_function_body(self, node: cst.FunctionDef) -> nodes.FunctionBody:
        saved_state = (
            self.referenced_names,
            self.has_yield,
            self.annotated_names,
            self.assigned_names,
        )
        self.referenced_names, self.has_yield, self.annotated_names, self.assigned_names = (
            set(),
            False,
            [],
            set(),
        )
        function_body = nodes.FunctionBody(
            self._lower_block(node.body), self.has_yield, frozenset(self.referenced_names)
        )
        self.referenced_names, self.has_yield, self.annotated_names, self.assigned_names = (
            saved_state
        )
        self.referenced_names |= function_body.referenced_names
        return function_body

    def visit_ClassDef(self, node: cst.ClassDef) -> Body:
        decorators = self._consume_definition_header(node, "class")
        span = self.end_span(self.start_span() - 1)
        bases, _ = self.lower_arguments((*node.bases, *node.keywords))
        outer, self.annotated_names = self.annotated_names, []
        definition = nodes.ClassDefinition(
            node.name.value, bases, self._lower_block(node.body), tuple(self.annotated_names)
        )
        self.annotated_names = outer
        return _bind_definition(definition, decorators, span)


def _bind_definition(
    definition: nodes.FunctionDefinition | nodes.ClassDefinition,
    decorators: tuple[nodes.Decorator, ...],
    span: nodes.SourceSpan,
) -> Body:
    """Return the assignment of `definition`, with `decorators` applied, to its name."""
    value = nodes.DecoratedDefinition(definition, decorators) if decorators else definition
    return (nodes.Assignment((nodes.Name(definition.name),), value, span),)


def _nest_guard_clauses(statements: list[nodes.StatementNode]) -> Body:
    """Return `statements` with the code after each guard clause moved into its non-exiting arm.

    For example, the statements after `if …: continue` become its `else` block.
    """
    guard_count = 0
    for position in range(len(statements) - 2, -1, -1):
        guard = statements[position]
        if isinstance(guard, nodes.IfStatement) and guard_count < _MAX_GUARD_CLAUSES:
            remaining = tuple(statements[position + 1 :]) if _has_exiting_arm(guard) else ()
            if remaining and _ends_with_jump(guard.then_body):
                statements[position:] = [
                    nodes.IfStatement(guard.test, guard.then_body, guard.else_body + remaining)
                ]
            elif remaining:
                statements[position:] = [
                    nodes.IfStatement(guard.test, guard.then_body + remaining, guard.else_body)
                ]
            guard_count += bool(remaining)
    return tuple(statements)


def _has_exiting_arm(guard: nodes.IfStatement) -> bool:
    return _ends_with_jump(guard.then_body) or _ends_with_jump(guard.else_body)


def _ends_with_jump(body: Body) -> bool:
    return bool(body) and isinstance(body[-1], nodes.JumpStatement) and body[-1].kind != "raise"
