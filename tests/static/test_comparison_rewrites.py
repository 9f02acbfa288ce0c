"""Metamorphic tests: the findings of an idiom do not depend on how its comparisons are written."""

import ast

import pytest

from tests.static.idiom_cases import IDIOM_CASES
from tests.static.test_idioms import scan_errors_and_warnings

OPERATORS = {
    ast.Lt: ("<", "lt", "less"),
    ast.LtE: ("<=", "le", "less_equal"),
    ast.Gt: (">", "gt", "greater"),
    ast.GtE: (">=", "ge", "greater_equal"),
}
DEFINITION_TEMPLATES = {
    "helper": "def {name}(left, right):\n    return left {symbol} right",
    "ufunc": "from numpy import {ufunc} as {name}",
    "operator": "from operator import {function} as {name}",
}


class ComparisonRewriter(ast.NodeTransformer):
    """Replaces each ordering comparison by a call to a function that `template` defines."""

    def __init__(self, template):
        self.template = template
        self.definitions = []

    def visit_Compare(self, node):
        self.generic_visit(node)
        if len(node.ops) > 1 or type(node.ops[0]) not in OPERATORS:
            return node
        symbol, function, ufunc = OPERATORS[type(node.ops[0])]
        name = f"compare_{len(self.definitions)}"
        self.definitions.append(
            self.template.format(name=name, symbol=symbol, function=function, ufunc=ufunc)
        )
        return ast.Call(ast.Name(name), [node.left, *node.comparators], [])


def rewrite_comparisons(code, template):
    rewriter = ComparisonRewriter(template)
    tree = rewriter.visit(ast.parse(code))
    return "\n".join([*rewriter.definitions, ast.unparse(tree)])


def has_ordering_comparison(code):
    return ("<" in code or ">" in code) and any(
        isinstance(node, ast.Compare) and len(node.ops) == 1 and type(node.ops[0]) in OPERATORS
        for node in ast.walk(ast.parse(code))
    )


COMPARISON_CASES = [case for case in IDIOM_CASES if has_ordering_comparison(case.code)]


@pytest.mark.parametrize("rewrite", DEFINITION_TEMPLATES)
@pytest.mark.parametrize("idiom_case", COMPARISON_CASES, ids=lambda case: case.name)
@pytest.mark.sampled(every=9)
def test_findings_are_invariant_to_comparison_rewrites(project, idiom_case, rewrite):
    code = rewrite_comparisons(idiom_case.code, DEFINITION_TEMPLATES[rewrite])
    findings = scan_errors_and_warnings(project, "a.py", code)
    assert sorted((finding.rule, finding.level) for finding in findings) == sorted(
        marker[1:] for marker in idiom_case.expected
    )
