"""Lowers libcst expressions by direct dispatch, consuming their tokens in source order."""

import ast
from collections.abc import Sequence
from typing import Any

import libcst as cst

from leakaudit.ir import nodes
from leakaudit.ir.cursor import TokenCursor
from leakaudit.ir.dispatch import get_dispatch_table

_OPERATORS = {
    "Add": "+", "Subtract": "-", "Multiply": "*", "Divide": "/", "FloorDivide": "//",
    "Modulo": "%", "Power": "**", "MatrixMultiply": "@", "BitAnd": "&", "BitOr": "|",
    "BitXor": "^", "LeftShift": "<<", "RightShift": ">>", "And": "and", "Or": "or",
    "Equal": "==", "NotEqual": "!=", "LessThan": "<", "LessThanEqual": "<=",
    "GreaterThan": ">", "GreaterThanEqual": ">=", "In": "in", "NotIn": "not in",
    "Is": "is", "IsNot": "is not", "Plus": "+", "Minus": "-", "BitInvert": "~", "Not": "not",
}  # fmt: skip
_CONSTANTS = {"None": nodes.NONE, "True": nodes.Literal(True), "False": nodes.Literal(False)}


def get_operator_symbol(node: cst.CSTNode) -> str:
    return _OPERATORS[type(node).__name__.removesuffix("Assign")]


class ExpressionLowering(TokenCursor):
    """Lowers expressions. The method `visit_X` lowers a libcst node of class `X`."""

    def __init__(self, unit: nodes.CompilationUnit) -> None:
        super().__init__(unit)
        self.referenced_names: set[str] = set()
        self.has_yield = False
        self.dispatch_table = get_dispatch_table(type(self))

    def lower_expression(self, node: cst.BaseExpression) -> nodes.ExpressionNode:
        for _ in node.lpar:
            self.consume_token("(")
        lowered: nodes.ExpressionNode = self.dispatch_table[type(node)](self, node)
        for _ in node.rpar:
            self.consume_token(")")
        return lowered

    def lower_optional_expression(self, node: cst.BaseExpression | None) -> nodes.ExpressionNode:
        return nodes.NONE if node is None else self.lower_expression(node)

    def skip_node(self, node: cst.CSTNode) -> nodes.ExpressionNode:
        """Consume the tokens of `node`, which has no data flow, and return `UNKNOWN_CONDITION`."""
        if isinstance(node, (cst.Name, cst.SimpleString)):
            self.consume_token(node.value)
        elif isinstance(node, cst.FormattedString):
            self.visit_FormattedString(node)
        else:
            for child in node.children:
                self.skip_node(child)
        return nodes.UNKNOWN_CONDITION

    def visit_Name(self, node: cst.Name) -> nodes.ExpressionNode:
        self.consume_token(node.value)
        self.referenced_names.add(node.value)
        return _CONSTANTS.get(node.value) or nodes.Name(node.value)

    def visit_Integer(self, node: cst.Integer) -> nodes.ExpressionNode:
        self.consume_token(node.value)
        return (
            nodes.Literal(int(node.value, 0)) if len(node.value) < 100 else nodes.UNKNOWN_CONDITION
        )

    def visit_Float(self, node: cst.Float) -> nodes.ExpressionNode:
        self.consume_token(node.value)
        return nodes.Literal(float(node.value))

    def visit_Imaginary(self, node: cst.Imaginary) -> nodes.ExpressionNode:
        self.consume_token(node.value)
        return nodes.Literal(complex(node.value))

    def visit_Ellipsis(self, _: cst.Ellipsis) -> nodes.ExpressionNode:
        self.consume_token("...")
        return nodes.Literal(...)

    def visit_SimpleString(self, node: cst.SimpleString) -> nodes.ExpressionNode:
        self.consume_token(node.value)
        if "\\" in node.value:
            try:
                return nodes.Literal(ast.literal_eval(node.value))
            except SyntaxError, ValueError:  # such as "C:\Users", which libcst accepts
                pass
        return nodes.Literal(node.raw_value)

    def visit_ConcatenatedString(self, node: cst.ConcatenatedString) -> nodes.ExpressionNode:
        return nodes.FormattedString(
            (self.lower_expression(node.left), self.lower_expression(node.right))
        )

    def visit_FormattedString(self, node: cst.FormattedString) -> nodes.ExpressionNode:
        self.consume_token(node.start)
        parts = self._lower_string_parts(node.parts)
        self.consume_token(node.end)
        return nodes.FormattedString(parts)

    visit_TemplatedString = visit_FormattedString

    def _lower_string_parts(self, parts: Sequence[Any]) -> tuple[nodes.ExpressionNode, ...]:
        lowered: list[nodes.ExpressionNode] = []
        for part in parts:
            if hasattr(part, "expression"):
                self.consume_token("{")
                lowered.append(self.lower_expression(part.expression))
                if part.format_spec:
                    self.consume_token(":")
                    self._lower_string_parts(part.format_spec)
                self.consume_token("}")
            else:
                self.consume_token(part.value)
                lowered.append(nodes.Literal(part.value))
        return tuple(lowered)

    def visit_Attribute(self, node: cst.Attribute) -> nodes.ExpressionNode:
        marker = self.start_span()
        owner, name = self.lower_expression(node.value), node.attr.value
        self.consume_token(name)
        self.referenced_names.add(name)
        return nodes.Attribute(owner, name, self.end_span(marker))

    def visit_Subscript(self, node: cst.Subscript) -> nodes.ExpressionNode:
        marker = self.start_span()
        owner = self.lower_expression(node.value)
        self.consume_token("[")
        keys = tuple(
            self.dispatch_table[type(element.slice)](self, element.slice) for element in node.slice
        )
        self.consume_token("]")
        key = keys[0] if len(keys) == 1 else nodes.SequenceLiteral(keys, is_tuple=True)
        return nodes.Subscript(owner, key, self.end_span(marker))

    def visit_Index(self, node: cst.Index) -> nodes.ExpressionNode:
        return self.lower_expression(node.value)

    def visit_Slice(self, node: cst.Slice) -> nodes.ExpressionNode:
        return nodes.Slice(
            *map(self.lower_optional_expression, (node.lower, node.upper, node.step))
        )

    def visit_Call(self, node: cst.Call) -> nodes.ExpressionNode:
        marker = self.start_span()
        callee = self.lower_expression(node.func)
        self.consume_token("(")
        args, keywords = self.lower_arguments(node.args)
        self.consume_token(")")
        return nodes.CallExpression(callee, args, keywords, self.end_span(marker))

    def lower_arguments(
        self, cst_nodes: Sequence[cst.Arg]
    ) -> tuple[
        tuple[nodes.ExpressionNode, ...], tuple[tuple[str | None, nodes.ExpressionNode], ...]
    ]:
        args: list[nodes.ExpressionNode] = []
        keywords: list[tuple[str | None, nodes.ExpressionNode]] = []
        for arg in cst_nodes:
            if arg.keyword is not None:
                self.consume_token(arg.keyword.value)
                keywords.append((arg.keyword.value, self.lower_expression(arg.value)))
            elif arg.star == "**":
                keywords.append((None, self.lower_expression(arg.value)))
            else:
                value = self.lower_expression(arg.value)
                args.append(nodes.Starred(value) if arg.star else value)
        return tuple(args), tuple(keywords)

    def _consume_operator(self, node: cst.CSTNode) -> str:
        op = get_operator_symbol(node)
        if op[0].isalpha():
            for word in op.split():
                self.consume_token(word)
        return op

    def visit_BinaryOperation(
        self, node: cst.BinaryOperation | cst.BooleanOperation
    ) -> nodes.ExpressionNode:
        marker = self.start_span()
        left = self.lower_expression(node.left)
        op = self._consume_operator(node.operator)
        return nodes.BinaryOperation(
            op, left, self.lower_expression(node.right), self.end_span(marker)
        )

    visit_BooleanOperation = visit_BinaryOperation

    def visit_Comparison(self, node: cst.Comparison) -> nodes.ExpressionNode:
        marker = self.start_span()
        left, chain = self.lower_expression(node.left), None
        for target in node.comparisons:
            op = self._consume_operator(target.operator)
            right = self.lower_expression(target.comparator)
            test = nodes.BinaryOperation(op, left, right, self.end_span(marker))
            chain = nodes.BinaryOperation("and", chain, test, test.span) if chain else test
            left = right
        return chain or left

    def visit_UnaryOperation(self, node: cst.UnaryOperation) -> nodes.ExpressionNode:
        op = get_operator_symbol(node.operator)
        self.consume_token(op)
        return nodes.UnaryOperation(op, self.lower_expression(node.expression))

    def visit_IfExp(self, node: cst.IfExp) -> nodes.ExpressionNode:
        then_value = self.lower_expression(node.body)
        self.consume_token("if")
        test = self.lower_expression(node.test)
        self.consume_token("else")
        return nodes.ConditionalExpression(test, then_value, self.lower_expression(node.orelse))

    def _lower_elements(
        self, cst_nodes: Sequence[cst.BaseElement]
    ) -> tuple[nodes.ExpressionNode, ...]:
        return tuple(
            self.lower_expression(node if isinstance(node, cst.StarredElement) else node.value)
            for node in cst_nodes
        )

    def visit_StarredElement(self, node: cst.StarredElement) -> nodes.ExpressionNode:
        self.consume_token("*")
        return nodes.Starred(self.lower_expression(node.value))

    def visit_Tuple(self, node: cst.Tuple) -> nodes.ExpressionNode:
        return nodes.SequenceLiteral(self._lower_elements(node.elements), is_tuple=True)

    def visit_List(self, node: cst.List | cst.Set) -> nodes.ExpressionNode:
        opening, closing = "[]" if isinstance(node, cst.List) else "{}"
        self.consume_token(opening)
        items = self._lower_elements(node.elements)
        self.consume_token(closing)
        return nodes.SequenceLiteral(items)

    visit_Set = visit_List

    def visit_Dict(self, node: cst.Dict) -> nodes.ExpressionNode:
        self.consume_token("{")
        items = tuple(
            (
                self.lower_expression(element.key)
                if isinstance(element, cst.DictElement)
                else None,
                self.lower_expression(element.value),
            )
            for element in node.elements
        )
        self.consume_token("}")
        return nodes.DictLiteral(items)

    def visit_GeneratorExp(self, node: cst.BaseSimpleComp) -> nodes.ExpressionNode:
        return self._lower_comprehension(nodes.Yield(self.lower_expression(node.elt)), node.for_in)

    def visit_ListComp(self, node: cst.ListComp | cst.SetComp) -> nodes.ExpressionNode:
        opening, closing = "[]" if isinstance(node, cst.ListComp) else "{}"
        self.consume_token(opening)
        lowered = self.visit_GeneratorExp(node)
        self.consume_token(closing)
        return lowered

    visit_SetComp = visit_ListComp

    def visit_DictComp(self, node: cst.DictComp) -> nodes.ExpressionNode:
        self.consume_token("{")
        key = self.lower_expression(node.key)
        lowered = self._lower_comprehension(
            nodes.Yield(self.lower_expression(node.value), key), node.for_in
        )
        self.consume_token("}")
        return lowered

    def visit_StarredDictComp(self, node: cst.StarredDictComp) -> nodes.ExpressionNode:
        """Lower `{**mapping for …}` as `dict([*mapping.items() for …])`."""
        marker = self.start_span()
        self.consume_token("{")
        self.consume_token("**")
        element, span = self.lower_expression(node.value), self.end_span(marker)
        pairs = nodes.CallExpression(nodes.Attribute(element, "items", span), (), (), span)
        comprehension = self._lower_comprehension(nodes.Yield(nodes.Starred(pairs)), node.for_in)
        self.consume_token("}")
        return nodes.CallExpression(nodes.Name("dict"), (comprehension,), (), span)

    def _lower_comprehension(
        self, result: nodes.Yield, clause: cst.CompFor
    ) -> nodes.ExpressionNode:
        return nodes.Comprehension(
            self._lower_for_clause(result, clause), is_dict=result.key is not None
        )

    def _lower_for_clause(self, result: nodes.Yield, clause: cst.CompFor | None) -> nodes.Body:
        if clause is None:
            return (nodes.ExpressionStatement(result),)
        if clause.asynchronous:
            self.consume_token("async")
        marker = self.start_span()
        self.consume_token("for")
        target = self.lower_expression(clause.target)
        self.consume_token("in")
        iterable = self.lower_expression(clause.iter)
        span, tests = self.end_span(marker), []
        for condition in clause.ifs:
            self.consume_token("if")
            tests.append(self.lower_expression(condition.test))
        body = self._lower_for_clause(result, clause.inner_for_in)
        for test in reversed(tests):
            body = (nodes.IfStatement(test, body, ()),)
        return (nodes.LoopStatement(target, iterable, body, frozenset(), span),)

    def visit_NamedExpr(self, node: cst.NamedExpr) -> nodes.ExpressionNode:
        name = cst.ensure_type(node.target, cst.Name).value
        self.consume_token(name)
        return nodes.AssignmentExpression(name, self.lower_expression(node.value))

    def visit_Await(self, node: cst.Await) -> nodes.ExpressionNode:
        self.consume_token("await")
        return self.lower_expression(node.expression)

    def visit_Yield(self, node: cst.Yield) -> nodes.ExpressionNode:
        self.consume_token("yield")
        self.has_yield = True
        if isinstance(node.value, cst.From):
            self.consume_token("from")
            return nodes.Yield(nodes.Starred(self.lower_expression(node.value.item)))
        return nodes.Yield(self.lower_optional_expression(node.value))

    def visit_Lambda(self, node: cst.Lambda) -> nodes.ExpressionNode:
        marker = self.start_span()
        self.consume_token("lambda")
        parameters = self.lower_parameters(node.params)
        body = (nodes.JumpStatement("return", self.lower_expression(node.body)),)
        return nodes.FunctionDefinition(
            "<lambda>", parameters, (), self.end_span(marker), nodes.FunctionBody(body)
        )

    def lower_parameters(self, node: cst.Parameters) -> tuple[nodes.Parameter, ...]:
        ordered = [(parameter, "") for parameter in (*node.posonly_params, *node.params)]
        if isinstance(node.star_arg, cst.Param):
            ordered.append((node.star_arg, "*"))
        ordered += [(parameter, "keyword") for parameter in node.kwonly_params]
        if node.star_kwarg is not None:
            ordered.append((node.star_kwarg, "**"))
        lowered = []
        for parameter, kind in ordered:
            self.consume_token(parameter.name.value)
            if parameter.annotation is not None:
                self.lower_expression(parameter.annotation.annotation)
            default = self.lower_expression(parameter.default) if parameter.default else None
            lowered.append(nodes.Parameter(parameter.name.value, default, kind))
        return tuple(lowered)
