"""Tests of the IPython extension and of `wrap` in a real kernel."""

import ast
import json

import pytest

from tests.kernel import NotebookKernel
from tests.runtime.analyses import START
from tests.support import ROOT

SCALE = "Z = StandardScaler().fit_transform(X)"
SCORE = "scores = cross_val_score(SVC(), Z, y)\nscores.mean()"


WRAP = "import leakaudit\nmodel = leakaudit.wrap(SVC())"
RESET = """\
shell = get_ipython()
shell.extension_manager.unload_extension("leakaudit")
if cells := vars(shell).pop("_leakaudit_cells", None):
    shell.events.unregister("pre_run_cell", cells._handle_pre_run_cell)
    shell.ast_transformers.remove(cells)
shell.reset()
__import__("gc").collect();
"""


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("notebook")


@pytest.fixture(scope="module")
def kernel(directory):
    kernel = NotebookKernel(directory)
    yield kernel
    kernel.shut_down()


@pytest.fixture
def cell(kernel):
    """Return a function that executes a cell in the shared kernel, which is reset to `START`."""
    kernel.execute(RESET)
    kernel.execute(START)
    return kernel.execute


def get_leaks(cell, model="", deleted_cells=()):
    """Return the rule ID and the quoted source lines of each leak in the kernel's report."""
    code = (
        "import leakaudit\n"
        "[(f.rule, [q.text.strip() for p in f.data_flow_path for q in p.excerpt])"
        f" for f in leakaudit.report({model}).leaks()]"
    )
    return ast.literal_eval(cell(code, "report", deleted_cells)["text/plain"])


def get_rules(*args, **keywords):
    return [rule for rule, _ in get_leaks(*args, **keywords)]


def test_extension_reports_leak_once_and_clears_it_after_fix(cell):
    cell("%load_ext leakaudit")
    assert cell("for n in range(3):\n    X[n, 0] += 0") == {}
    assert cell(SCALE) == {}
    outputs = cell(SCORE)
    assert "0." in outputs["text/plain"]
    assert "learned from 60 of 60 held-out rows" in outputs["stderr"]
    assert "stderr" not in cell(SCORE)
    cell("Z = X")
    assert "1 leak found" in cell("%leakaudit")["text/plain"]
    assert "stderr" not in cell(SCORE)
    output = cell("%leakaudit")
    assert "No leak was found" in output["text/plain"]
    assert output["text/html"].startswith("<iframe sandbox")
    cell(SCALE)
    assert "global-scaling" in cell(SCORE)["stderr"]
    cell("%unload_ext leakaudit")
    assert cell("'leakaudit' in SVC.fit.__code__.co_filename")["text/plain"] == "False"


def test_wrapped_model_detects_scaler_fitted_in_earlier_cell(cell):
    cell(SCALE)
    cell("import leakaudit\nmodel = leakaudit.wrap(SVC())\nprint(cross_val_score(model, Z, y))")
    output = cell("[(f.rule, f.location.cell) for f in leakaudit.report(model).leaks()]")
    assert output["text/plain"] == "[('global-scaling', 2)]"
    assert (
        cell("leakaudit.report(model).fits.location[0][:3]")["text/plain"] == "('<notebook>', 3, 3)"
    )


@pytest.mark.parametrize("magic", ["%%capture\n{code}", "%%time\n{code}", "%run leak.py"])
def test_extension_reports_leak_inside_magic_once(cell, directory, magic):
    code = f"{SCALE}\n{SCORE}"
    (directory / "leak.py").write_text(START + code)
    cell("%load_ext leakaudit")
    assert cell(magic.format(code=code))["stderr"].count("error[") == 1
    cell("%reload_ext leakaudit")
    assert "stderr" not in cell("honest = cross_val_score(SVC(), X, y)")


def test_editing_first_wrap_cell_clears_leak(cell):
    cell(f"{SCALE}\n{WRAP}\nprint(cross_val_score(model, Z, y))", "a")
    assert get_rules(cell, "model") == ["global-scaling"]
    cell("print(cross_val_score(model, X, y))", "a")
    assert get_rules(cell, "model") == []


def test_example_notebook_has_no_leak_after_run_all(cell):
    notebook = json.loads((ROOT / "fixtures/wrap-and-repair.ipynb").read_text())
    code_cells = [each for each in notebook["cells"] if each["cell_type"] == "code"]
    outputs = [cell("".join(each["source"]), each["id"]) for each in code_cells]
    assert "1 leak found" in outputs[2]["text/plain"]
    assert outputs[-1] == {"text/plain": "()"}


def test_report_is_scoped_to_wrapped_model(cell):
    cell("import leakaudit\ndef evaluate(m, A):\n    print(cross_val_score(m, A, y))", "a")
    cell(f"{SCALE}\nleaky = leakaudit.wrap(SVC())\nevaluate(leaky, Z)", "b")
    cell("repaired = leakaudit.wrap(SVC())\nevaluate(repaired, X)", "c")
    assert get_rules(cell, "leaky") == ["global-scaling"]
    assert get_rules(cell, "repaired") == []


def test_deleted_cell_is_reported_only_while_score_depends_on_it(cell):
    cell("%load_ext leakaudit", "load")
    cell(SCALE, "scale")
    assert "global-scaling" in cell(SCORE, "score")["stderr"]
    assert get_rules(cell, deleted_cells=["scale"]) == ["global-scaling"]
    assert get_rules(cell, deleted_cells=["score"]) == []
    assert "global-scaling" in cell(SCORE, "new score")["stderr"]


def test_restored_cell_ignores_repeated_deletion_metadata(cell):
    cell("%load_ext leakaudit", "load")
    cell(f"{SCALE}\n{SCORE}", "a")
    cell("X.shape", "first", ["a"])
    cell(f"{SCALE}\n{SCORE}", "a", ["a"])
    assert get_rules(cell, deleted_cells=["a"]) == ["global-scaling"]


def test_cells_with_equal_text_and_different_ids_are_both_reported(cell):
    cell("%load_ext leakaudit", "load")
    for cell_id, code in enumerate([SCALE, SCORE, "Z = X", SCORE], 1):
        cell(code, str(cell_id))
    assert get_rules(cell) == ["global-scaling"]


def test_batch_execution_without_ids_replaces_no_cell(cell):
    for code in ["%load_ext leakaudit", SCALE, SCORE, "Z = X", SCORE]:
        cell(code, allow_stdin=False)
    assert "1 leak found" in cell("%leakaudit", allow_stdin=False)["text/plain"]


@pytest.mark.parametrize("jobs", [1, 2])
def test_score_in_function_is_attributed_to_calling_cell(cell, jobs):
    definition = f"def evaluate(A):\n    print(cross_val_score(SVC(), A, y, n_jobs={jobs}))"
    cell("%load_ext leakaudit", "load")
    cell(definition, "definition")
    cell(f"{SCALE}\nevaluate(Z)", "call")
    cell(definition, "definition")
    assert get_rules(cell) == ["global-scaling"]
    cell("evaluate(X)", "call")
    assert get_rules(cell) == []


def test_rescoring_same_predictions_retains_leak(cell):
    cell("%load_ext leakaudit", "load")
    cell(f"{SCALE}\nA, B, a, b = train_test_split(Z, y)\np = SVC().fit(A, a).predict(B)", "fit")
    cell("print(accuracy_score(b, p))", "score")
    cell("print(roc_auc_score(b, p))", "score")
    [(rule, lines)] = get_leaks(cell)
    assert (rule, lines[-1]) == ("global-scaling", "print(roc_auc_score(b, p))")


@pytest.mark.parametrize("prefix", ["%time --no-raise-error ", "In [1]: ", ">>> "])
def test_runtime_and_static_locations_match_after_line_prefix(cell, prefix):
    cell("%load_ext leakaudit", "load")
    cell(f"\n# scale\n{prefix}{SCALE}\n{SCORE}", "a")
    code = "[(f.evidence, f.location[2:4]) for f in __import__('leakaudit').report().leaks()]"
    expected = [(("static", "runtime"), (3, len(prefix) + 5))]
    assert ast.literal_eval(cell(code, "b")["text/plain"]) == expected


def test_wrapped_fit_inside_cell_magic_has_source_location(cell):
    cell(WRAP, "a")
    cell("%%time\nscores = cross_val_score(model, X, y)", "b")
    location = cell("leakaudit.report(model).fits.location[0][1:4]", "c")["text/plain"]
    assert location == "(3, 2, 10)"
