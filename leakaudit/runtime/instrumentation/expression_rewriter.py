"""Instrument operators, subscripts, calls and assignments.

`a - b` becomes `end_operation(begin_operation(…), capture_operand(a) - capture_operand(b))`, so
every operation still executes in the user's frame.
"""

import ast
import copy
from typing import Any

from leakaudit.runtime.instrumentation.scopes import get_dotted_name, has_suspension_point
from leakaudit.runtime.tracking.call_sites import PROBES_GLOBAL_NAME, LocationTuple
from leakaudit.source.source_map import SourceMap, get_span

_OPERATORS = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%",
    ast.Pow: "**", ast.MatMult: "@", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^",
    ast.LShift: "<<", ast.RShift: ">>", ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=",
    ast.Gt: ">", ast.GtE: ">=", ast.In: "in", ast.NotIn: "not in", ast.Invert: "~", ast.USub: "-",
}  # fmt: skip
_PANDAS_INDEXERS = frozenset(["loc", "iloc", "at", "iat"])


def build_probe_call(name: str, *args: ast.expr, anchor: ast.AST) -> ast.expr:
    function = ast.Attribute(ast.Name(PROBES_GLOBAL_NAME, ast.Load()), name, ast.Load())
    return ast.copy_location(ast.Call(function, list(args), []), anchor)


def build_expression_statement(call: ast.expr) -> ast.stmt:
    return ast.copy_location(ast.Expr(call), call)


class ExpressionRewriter(ast.NodeTransformer):
    has_lazy_imports = False
    """Whether lazy imports exist, so that any name access may load a library, even in later cells.
    """

    def __init__(self, path: str, cell: int | None, text: str, source_map: SourceMap) -> None:
        self.path, self.cell, self.source_map = path, cell, source_map
        self.lines = text.split("\n")

    def get_node_location(self, node: Any) -> LocationTuple:
        span = get_span(node)
        line, column, end_line, end_column = self.source_map.get(span, span)
        return (
            self.path,
            self.cell,
            line,
            self._compute_character_column(line, column - 1),
            end_line,
            self._compute_character_column(end_line, end_column - 1),
        )

    def build_probe_point(
        self, node: Any, kind: str, name: str = "", details: tuple[str, ...] = ()
    ) -> ast.expr:
        value = kind, name, details, self.get_node_location(node)
        return ast.copy_location(ast.Constant(value), node)  # type: ignore[arg-type]

    def _compute_character_column(self, line: int, offset: int) -> int:
        """Convert the UTF-8 byte `offset` that `ast` reports for `line` to a 1-based column."""
        text = self.lines[line - 1] if line <= len(self.lines) else ""
        return 1 + (
            offset if text.isascii() else len(text.encode()[:offset].decode(errors="ignore"))
        )

    def instrument_operand(self, node: ast.expr) -> ast.expr:
        instrumented = self.visit(node)
        if self.has_lazy_imports and isinstance(node, (ast.Name, ast.Attribute)):
            instrumented = build_probe_call("handle_import", instrumented, anchor=node)
        return build_probe_call("capture_operand", instrumented, anchor=node)

    def instrument_mutated_operand(self, node: ast.expr) -> ast.expr:
        """Instrument the mutated operand `node` without retaining a pandas temporary.

        pandas uses reference counts to warn about chained assignment.
        """
        return build_probe_call(
            "capture_operand" if isinstance(node, ast.Name) else "capture_mutated_operand",
            self.visit(node),
            anchor=node,
        )

    def instrument_operation(self, node: ast.expr, point: ast.expr) -> ast.expr:
        return build_probe_call(
            "end_operation",
            build_probe_call("begin_operation", point, anchor=node),
            node,
            anchor=node,
        )

    def visit(self, node: ast.AST) -> Any:
        if (
            isinstance(node, ast.expr)
            and not isinstance(node, (ast.Name, ast.Constant))
            and has_suspension_point(node)
        ):
            return self.generic_visit(node)  # other code could run between its probes
        return node if isinstance(node, (ast.pattern, ast.arguments)) else super().visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        point = self.build_probe_point(node, "binary", _OPERATORS[type(node.op)])
        node.left, node.right = (
            self.instrument_operand(node.left),
            self.instrument_operand(node.right),
        )
        return self.instrument_operation(node, point)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if len(node.ops) > 1 or type(node.ops[0]) not in _OPERATORS:
            return self.generic_visit(node)
        point = self.build_probe_point(node, "binary", _OPERATORS[type(node.ops[0])])
        node.left, node.comparators = (
            self.instrument_operand(node.left),
            [self.instrument_operand(node.comparators[0])],
        )
        return self.instrument_operation(node, point)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if type(node.op) not in _OPERATORS or isinstance(node.operand, ast.Constant):
            return self.generic_visit(node)
        point = self.build_probe_point(node, "unary", _OPERATORS[type(node.op)])
        node.operand = self.instrument_operand(node.operand)
        return self.instrument_operation(node, point)

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.AST:
        node.value = build_probe_call(
            "record_formatted_value", self.visit(node.value), anchor=node.value
        )
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if not isinstance(node.ctx, ast.Load):
            return self.generic_visit(node)
        point = self.build_probe_point(node, "attribute", node.attr)
        node.value = self.instrument_operand(node.value)
        return self.instrument_operation(node, point)

    def _instrument_subscript_operands(self, node: ast.Subscript) -> str:
        """Instrument the table and key of `node`, and return its indexer name, such as `loc`."""
        owner, indexer = node.value, ""
        instrument = (
            self.instrument_operand
            if isinstance(node.ctx, ast.Load)
            else self.instrument_mutated_operand
        )
        if isinstance(owner, ast.Attribute) and owner.attr in _PANDAS_INDEXERS:
            owner.value, indexer = instrument(owner.value), owner.attr
        else:
            node.value = instrument(owner)
        node.slice = self.instrument_operand(node.slice)
        return indexer

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        if not isinstance(node.ctx, ast.Load):
            return self.generic_visit(node)
        return self.instrument_operation(
            node, self.build_probe_point(node, "item", self._instrument_subscript_operands(node))
        )

    def visit_Call(self, node: ast.Call) -> ast.expr:
        kinds = ["*" if isinstance(arg, ast.Starred) else "" for arg in node.args]
        details = (*kinds, *(keyword.arg or "**" for keyword in node.keywords))
        callee = node.func
        if isinstance(callee, ast.Attribute):
            if callee.attr == "resize":  # numpy cannot resize a referenced array
                if not get_dotted_name(callee.value):
                    return node
                tag_removal = build_probe_call(
                    "remove_tag", copy.deepcopy(callee.value), anchor=callee
                )
                return ast.copy_location(ast.BoolOp(ast.Or(), [tag_removal, node]), node)
            point = self.build_probe_point(node, "method", callee.attr, details)
            changes = "inplace" in details or callee.attr == "update"
            callee.value = (
                self.instrument_mutated_operand if changes else self.instrument_operand
            )(callee.value)
        else:
            point = self.build_probe_point(node, "function", get_dotted_name(callee) or "", details)
            node.func = self.instrument_operand(callee)
        for number, arg in enumerate(node.args):
            if isinstance(arg, ast.Starred):
                arg.value = self.instrument_operand(arg.value)
            else:
                node.args[number] = self.instrument_operand(arg)
        for keyword in node.keywords:
            keyword.value = self.instrument_operand(keyword.value)
        return self.instrument_operation(node, point)

    def _instrument_statement(
        self, node: ast.stmt, point: ast.expr, *after: ast.expr, first: ast.expr | None = None
    ) -> list[ast.stmt]:
        start = [
            build_probe_call("begin_operation", point, anchor=node),
            *([build_probe_call("capture_operand", first, anchor=node)] if first else []),
        ]
        return [
            *map(build_expression_statement, start),
            node,
            build_expression_statement(
                build_probe_call("end_statement", point, *after, anchor=node)
            ),
        ]

    def visit_Assign(self, node: ast.Assign) -> Any:
        target = node.targets[0]
        if (
            len(node.targets) == 1
            and isinstance(target, ast.Tuple)
            and not has_suspension_point(node)
        ):
            node.value = build_probe_call(
                "wrap_iterable",
                self.build_probe_point(node, "loop"),
                self.visit(node.value),
                anchor=node,
            )
            return node
        if (
            len(node.targets) > 1
            or has_suspension_point(node)
            or not isinstance(target, (ast.Subscript, ast.Attribute))
        ):
            return self.generic_visit(node)
        node.value = self.instrument_operand(node.value)
        if isinstance(target, ast.Subscript):
            return self._instrument_statement(
                node,
                self.build_probe_point(node, "store", self._instrument_subscript_operands(target)),
            )
        target.value = self.instrument_operand(target.value)
        return self._instrument_statement(node, self.build_probe_point(node, "set", target.attr))

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        target, op = node.target, _OPERATORS[type(node.op)]
        if has_suspension_point(node) or not (
            isinstance(target, ast.Subscript) or get_dotted_name(target)
        ):
            return self.generic_visit(node)
        node.value = self.instrument_operand(node.value)
        if isinstance(target, ast.Subscript):
            return self._instrument_statement(
                node,
                self.build_probe_point(
                    node, "update-item", self._instrument_subscript_operands(target), (op,)
                ),
            )
        before, after = (ast.parse(ast.unparse(target), mode="eval").body for _ in range(2))
        for part in (*ast.walk(before), *ast.walk(after)):
            ast.copy_location(part, target)
        return self._instrument_statement(
            node, self.build_probe_point(node, "update", op), after, first=before
        )

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.value = node.value and self.visit(node.value)
        return node
