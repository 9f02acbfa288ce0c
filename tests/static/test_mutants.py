"""Tests that static analysis terminates without error on randomly mutated programs."""

import ast
import random

import leakaudit
from leakaudit.catalogue.entries import load_catalogue
from leakaudit.engine.fact_derivation import derive_facts
from leakaudit.source import Cell, Document, UnreadableSourceError
from leakaudit.static import Project
from tests.static.idiom_cases import DATA, IDIOM_CASES, IMPORTS

VALUES = (
    *("X", "y", "df", "df.y", "X.T", "X[0]", "X.mean()", "y == 1", "df.columns", "df.loc"),
    *("0", "-1", "7", "0.5", "None", "True", "'y'", "''", "[]", "()", "{}", "[X, y]", "['y', 'a']"),
    *("{'a': X}", "SVC()", "KFold()", "KFold().split(X)", "make_pipeline()", "np", "unknown"),
    *("lambda v: v", "range(9)", "slice(2)", "df.groupby('y')", "open('a')", "np.zeros(9)"),
)


def analyse_code(code):
    document = Document("a.py", (Cell(None, code, code),), is_notebook=False, out_of_order=False)
    return derive_facts(Project(load_catalogue()).analyse_document(document).records)


def generate_mutant(rng):
    """Return a random idiom case with some expressions replaced at random."""
    tree = ast.parse(rng.choice(IDIOM_CASES).code.removeprefix(IMPORTS + DATA))
    replacement_nodes = [ast.parse(value).body[0].value for value in VALUES]
    replacement_nodes += [
        node for node in ast.walk(tree) if isinstance(node, ast.Call | ast.Subscript)
    ]
    replacements = [ast.unparse(node) for node in replacement_nodes]

    class ExpressionReplacer(ast.NodeTransformer):
        def visit(self, node):
            is_value = isinstance(node, ast.expr) and not isinstance(
                getattr(node, "ctx", 0), ast.Store
            )
            if is_value and not isinstance(node, ast.JoinedStr) and rng.random() < 0.08:
                return ast.parse(rng.choice(replacements)).body[0].value
            return node if isinstance(node, ast.JoinedStr) else self.generic_visit(node)

    return IMPORTS + DATA + ast.unparse(ExpressionReplacer().visit(tree))


def generate_random_calls(rng):
    """Return a script that calls every catalogued function and method with random arguments."""
    catalogue = load_catalogue()

    def generate_arguments(entry):
        keywords = sorted(
            {
                specifier
                for specifiers in entry.args.values()
                for specifier in specifiers
                if isinstance(specifier, str)
            }
        )
        keyword_names = rng.sample([*keywords, "axis", "inplace"][:9], rng.randint(0, 1))
        positional = rng.choices(VALUES, k=rng.randint(0, 3))
        return ", ".join([*positional, *(f"{name}={rng.choice(VALUES)}" for name in keyword_names)])

    lines = [f"import {module}" for module in catalogue.default_entries]
    for name, entries in catalogue.functions.items():
        module, packages, entry = entries[0]
        lines.append(f"r = {'.'.join([module, *packages, name])}({generate_arguments(entry)})")
        lines.append(
            f"r.fit({generate_arguments(entry)}).predict(r[{rng.choice(VALUES)}]); r[y] = r"
        )
    for name, entry in [*catalogue.methods.items()] * 3:
        lines.append(f"({rng.choice(VALUES)}).{name}({generate_arguments(entry)})")
    return IMPORTS + DATA + "\n".join(lines)


def test_mutated_programs_cause_no_internal_error():
    rng, fact_program_count = random.Random(0), 0
    for _ in range(500):
        try:
            fact_program_count += bool(analyse_code(generate_mutant(rng)).facts)
        except UnreadableSourceError:
            continue
    assert fact_program_count > 50


def test_random_library_arguments_cause_no_internal_error():
    assert analyse_code(generate_random_calls(random.Random(0))).model_count > 0


def test_self_referential_containers_are_analysed():
    code = "a = []\na.append(a)\nd = {}\nd[0] = d\nfor v in a:\n    v += a\n"
    assert len(analyse_code(f"{IMPORTS}{DATA}{code}print(a, d)\nSVC().fit(a, d)").facts) == 0


def test_astype_without_arguments_is_analysed(project):
    project({"a.py": "import numpy as np\nmodel.fit(np.astype(), np.mean())\n"})
    assert [file.status for file in leakaudit.scan("a.py").files] == ["analysed"]
