"""Tests of IR source positions and of the size limits that prevent libcst parser crashes."""

import ast
import dataclasses
import re
import sys

import pytest

from leakaudit.ir import nodes
from leakaudit.ir.lowering import lower_unit
from leakaudit.source import UnreadableSourceError
from tests.static.idiom_cases import IDIOM_CASES
from tests.support import LEAKY, ROOT, run_process

EDGE_CASE_SOURCE = """
for o in f(o):  # f(o) in a comment, with a ) too
    g("# f(no)", (h(1)), f"{h(2):{w}} # {{h(3)}}")[h(4)]
async def f(a: "h(5)" = h(6), /, *b, c=lambda d=h(7): d[0], **e) -> h(8):
    async with h(9) as (i, f), h(10):
        return [h(n) async for n in (yield h(11)) if not h(n) is not n]
@h(12)
class C(h(13), metaclass=h(14)):
    x: h(15) = h(16) if h(17) else \\
        h(18)
match h(19):
    case {"f": [f, *_]} | C(f=1) if h(20): h(21)
    case _: del f[h(22)]
try: from . import (f as h)
except h(23) as f: raise h(24) from h(25)
finally: assert h(26), h(27)
"""


def iterate_spans(node):
    if isinstance(node, nodes.CallExpression | nodes.Subscript):
        yield node.span.get_location()[2:]
    if dataclasses.is_dataclass(node) and not isinstance(node, nodes.CompilationUnit):
        node = tuple(getattr(node, field.name) for field in dataclasses.fields(node))
    if isinstance(node, tuple):
        for child in node:
            yield from iterate_spans(child)


def lower_source(text):
    return lower_unit(nodes.CompilationUnit("a.py", None, text))


def test_positions_match_ast_module():
    package_sources = [
        path.read_text() for path in sorted((ROOT / "leakaudit/domain").glob("*.py"))
    ]
    assert package_sources
    for text in [
        EDGE_CASE_SOURCE,
        *(idiom_case.code for idiom_case in IDIOM_CASES[::4]),
        *filter(str.isascii, package_sources),
    ]:
        expected = {
            (node.lineno, node.col_offset + 1, node.end_lineno, node.end_col_offset + 1)
            for node in ast.walk(ast.parse(text))
            if isinstance(node, ast.Call | ast.Subscript)
        }
        actual = set(iterate_spans(lower_source(text)))
        assert actual <= expected
        assert actual or not expected


def test_lazy_lowering_matches_eager_lowering():
    def normalize_node(node):
        if isinstance(node, nodes.FunctionDefinition):
            children = node.parameters, node.body, node.is_generator, node.referenced_names
            return node.name, normalize_node(node.span), normalize_node(children)
        if isinstance(node, nodes.SourceSpan):
            return node[1:]
        if dataclasses.is_dataclass(node):
            node = tuple(getattr(node, field.name) for field in dataclasses.fields(node))
        return tuple(map(normalize_node, node)) if isinstance(node, tuple) else node

    package_sources = [
        path.read_text() for path in sorted((ROOT / "leakaudit/source").glob("*.py"))
    ]
    for text in [EDGE_CASE_SOURCE, *package_sources]:
        unit = nodes.CompilationUnit("a.py", None, text)
        assert normalize_node(lower_unit(unit, lazily=True)) == normalize_node(lower_unit(unit))


def test_column_offsets_count_characters():
    assert list(iterate_spans(lower_source('größe = "µ"; f(größe)'))) == [(1, 14, 1, 22)]


def test_syntax_error_includes_line_number():
    with pytest.raises(UnreadableSourceError, match="syntax error on line 2"):
        lower_source("a = 1\nb = = 2\n")


DEEPLY_NESTED_SOURCES = {
    "chain": "x" + ".f()" * 3500,
    "sum": "x" + " + x" * 200_000,
    "sum over lines": "(x" + "\n + x" * 8000 + ")",
    "brackets": "[" * 5000 + "]" * 5000,
    "elif": "if x: pass\n" + "elif x: pass\n" * 8000,
    "strings": "(" + '"a"\n' * 20000 + ")",
    "f-string": 'f"{x' + " + x" * 8000 + '}"',
    "not": "not " * 9000 + "x",
    "lambda": "lambda a, b: " * 9000 + "x",
    "reopened f-string": 'f"{x["a"]' + " + x" * 9000 + ' + x["a"]}"',
    "elif around brackets": "if x: pass\n" + "elif x: (x\nif x else x)\n" * 8000,
    "blocks": "".join(" " * depth + "if x:\n" for depth in range(3000)) + " " * 3000 + "pass",
}


def test_nesting_limit_rejects_file_and_scan_continues(project):
    files = {
        f"deep{n}.py": f"{text}\nm.fit(x)" for n, text in enumerate(DEEPLY_NESTED_SOURCES.values())
    }
    folder = project({**files, "leaky.py": f"import deep1\n{LEAKY}"})
    run = run_process(sys.executable, "-m", "leakaudit", "scan", ".", cwd=folder)
    assert run.code == 2
    assert len(re.findall("nests past the limit|too many levels", run.err)) == len(
        DEEPLY_NESTED_SOURCES
    )
    assert "outcome-filter" in run.out


def test_long_shallow_code_is_analysed(project, cli):
    genes = ", ".join(f'"G{number}"' for number in range(60_000))
    chain = "X = X" + ".copy()" * 400 + " + 1" * 100
    code_ = IDIOM_CASES[0].code.replace("for tr, te", f"genes = df[[{genes}]]\n{chain}\nfor tr, te")
    project({"a.py": code_})
    run = cli("scan", "a.py")
    assert (run.code, run.err) == (1, "")
