"""Tests of prompt and magic option parsing against the installed IPython."""

import ast
import json
import sys

import pytest

import leakaudit
from leakaudit.source.magics import mask_cell
from tests.runtime.analyses import START

PASTED_SESSIONS = [
    "In [12]: for a in b:\n    ...:     if a:\n    ...:         f(a)\n    ...: \nIn [13]: g(b)",
    "\n  [ins] In [1]: x = [1,\n           ...:  2]",
    "import a\nIn [2]: f(a)",
    "x = 1\ny = 2\n>>> f(x)",
    "    >>> @g\n    ... def f(x):\n    ...     return x\n    ...\n    >>> f(1)",
    ">>> match x:\n...     case 1:\n...         f(x)",
    ">>>x = 1",
]
STATEMENT_MAGICS = [
    "%time --no-raise-error",
    "%time --no-raise",
    "%timeit -q -n1 -r 1 -p3 -v timing",
    "%timeit -t -c -o -n 1 -r1",
    "%prun -q -s cumulative -l 0.5 -l calls",
    "%prun -rqT out/profile-1.txt -D out/profile.bin",
    "%time %time",
]


@pytest.fixture(scope="module")
def shell():
    module = pytest.importorskip("IPython.core.interactiveshell")
    from traitlets.config import Config

    config = Config({"HistoryManager": {"enabled": False}})
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # the shell replaces it
        yield module.InteractiveShell(config=config)


class PaddingRemover(ast.NodeTransformer):
    def visit_Expr(self, node):
        return None if ast.unparse(node) == "0" else node


@pytest.mark.parametrize("text", PASTED_SESSIONS)
def test_prompts_are_removed_as_in_ipython(shell, text):
    tree = PaddingRemover().visit(ast.parse(mask_cell(text)))
    assert ast.dump(tree) == ast.dump(ast.parse(shell.transform_cell(text)))
    lines = text.split("\n")
    for name in (node for node in ast.walk(tree) if isinstance(node, ast.Name)):
        assert lines[name.lineno - 1][name.col_offset : name.end_col_offset] == name.id


@pytest.mark.parametrize("magic", STATEMENT_MAGICS)
def test_magic_option_parsing_matches_ipython(shell, project, magic):
    project({"out/empty": ""})
    calls = shell.user_ns["calls"] = []
    name, _, options = magic[1:].partition(" ")
    shell.run_line_magic(name, f"{options} calls.append(1)")
    assert calls == [1]
    assert mask_cell(f"{magic} calls.append(1)") == "0;".ljust(len(magic)) + " calls.append(1)"


@pytest.mark.parametrize(
    ("text", "expected_status"),
    [
        ("%%R -i X -o X\nX <- scale(X)", "not-verified"),
        ("X = %R -i X scale(X)", "not-verified"),
        ("%R -i X\n%R Z <- scale(X)\n%Rpull Z\nX = Z", "not-verified"),
        ("%%R -i X\nplot(X)", "clear"),
        ("In [1]: X = StandardScaler().fit_transform(X)", "leak"),
    ],
)
def test_scan_reports_preprocessing_status_of_cell(project, text, expected_status):
    sources = START, text, "print(cross_val_score(SVC(), X, y))"
    cells = [{"cell_type": "code", "source": source} for source in sources]
    project({"a.ipynb": json.dumps({"cells": cells})})
    step = leakaudit.scan("a.ipynb").checklist[2]
    assert step.status == expected_status
    assert {gap.location.cell for gap in step.gaps} == (
        {2} if step.status == "not-verified" else set()
    )
