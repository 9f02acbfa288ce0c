"""Tests of each case in `idioms/`, unmodified and after semantics-preserving transformations."""

import ast
import builtins

import pytest

import leakaudit
from tests.static.idiom_cases import DATA, IDIOM_CASES, IMPORTS, parse_expected_findings
from tests.support import build_notebook

parametrize_idiom_cases = pytest.mark.parametrize(
    "idiom_case", IDIOM_CASES, ids=[idiom_case.name for idiom_case in IDIOM_CASES]
)


def scan_errors_and_warnings(project, name, text):
    project({name: text})
    report = leakaudit.scan(name)
    assert [file.status for file in report.files] == ["analysed"]
    return [finding for finding in report.findings if finding.level != "note"]


def summarize_findings(findings):
    return sorted((each.location.line, each.rule, each.level) for each in findings)


@parametrize_idiom_cases
def test_scan_reports_exactly_marked_findings(project, idiom_case):
    assert (
        summarize_findings(scan_errors_and_warnings(project, "a.py", idiom_case.code))
        == idiom_case.expected
    )


def obfuscate_names(code):
    """Return `code` with variables, functions, classes and positional parameters
    renamed to `v<n>`.
    """
    tree = ast.parse(code)
    nodes = list(ast.walk(tree))
    defined_names = {
        n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
    }
    defined_names |= {n.arg for n in nodes if isinstance(n, ast.arg)}
    defined_names |= {n.name for n in tree.body if isinstance(n, ast.FunctionDef | ast.ClassDef)}
    # Keyword arguments and record fields are also referenced as strings or attributes.
    defined_names -= {n.arg for n in nodes if isinstance(n, ast.keyword)} | set(dir(builtins))
    defined_names -= {n.value for n in nodes if isinstance(n, ast.Constant) and n.value != "y"}
    defined_names -= {n.target.id for n in nodes if isinstance(n, ast.AnnAssign)}
    names = {name: f"v{number}" for number, name in enumerate(sorted(defined_names))}
    for node in nodes:
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
        elif isinstance(node, ast.arg):
            node.arg = names.get(node.arg, node.arg)
        elif node in tree.body and isinstance(node, ast.FunctionDef | ast.ClassDef):
            node.name = names.get(node.name, node.name)
    return ast.unparse(tree)


@parametrize_idiom_cases
@pytest.mark.sampled(every=9)
def test_findings_are_invariant_to_variable_renaming(project, idiom_case):
    code = obfuscate_names(idiom_case.code)
    assert "df" not in {node.id for node in ast.walk(ast.parse(code)) if hasattr(node, "id")}
    findings = scan_errors_and_warnings(project, "a.py", code)
    assert sorted((f.rule, f.level) for f in findings) == sorted(
        mark[1:] for mark in idiom_case.expected
    )


@parametrize_idiom_cases
@pytest.mark.sampled(every=9)
def test_findings_are_invariant_to_function_wrapping(project, idiom_case):
    body = idiom_case.code.removeprefix(IMPORTS)
    indented = "".join(f"    {line}\n" for line in body.splitlines())
    code = f'{IMPORTS}def main():\n{indented}if __name__ == "__main__":\n    main()\n'
    assert summarize_findings(
        scan_errors_and_warnings(project, "a.py", code)
    ) == parse_expected_findings(code)


@parametrize_idiom_cases
@pytest.mark.sampled(every=9)
def test_findings_are_invariant_to_notebook_conversion(project, idiom_case):
    lines = idiom_case.code.removeprefix(IMPORTS + DATA).splitlines()
    statements = ast.parse("\n".join(lines)).body
    starts = [min(n.lineno for n in [s, *getattr(s, "decorator_list", ())]) for s in statements]
    statement_sources = [
        "\n".join(lines[a - 1 : s.end_lineno]) for a, s in zip(starts, statements, strict=True)
    ]
    cells = [
        f"%matplotlib inline\n{IMPORTS}",
        f"!ls\n{DATA}",
        *(f"%%time\n{p}" for p in statement_sources),
    ]
    expected = [
        (number, *mark)
        for number, cell in enumerate(cells, 2)
        for mark in parse_expected_findings(cell)
    ]
    findings = scan_errors_and_warnings(project, "a.ipynb", build_notebook(*cells))
    assert sorted((f.location.cell, f.location.line, f.rule, f.level) for f in findings) == expected
