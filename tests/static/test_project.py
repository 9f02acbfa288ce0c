"""Tests of static analysis across multiple files."""

import leakaudit
from tests.static.idiom_cases import DATA, IMPORTS
from tests.support import build_notebook

PRELUDE = IMPORTS + DATA
PRELUDE_LINE_COUNT = PRELUDE.count("\n")
HELPER = "def centre(F):\n    return F - F.mean(axis=0)\n"
SCORE = "print(cross_val_score(SVC(), {}, y))\n"
SELECT = PRELUDE + (
    "p = pd.Series(f_classif(df, y)[1], df.columns)\n"
    "pd.DataFrame({{'gene': p.nsmallest(9).index}}).to_csv({})\n"
)
TRAIN = PRELUDE + "genes = pd.read_csv({})['gene']\n" + SCORE.format("df[genes]")


def scan_finding_locations(*paths):
    return [(f.rule, f.location.path, f.location.line) for f in leakaudit.scan(*paths).findings]


def test_local_module_is_resolved_for_each_import_form(project):
    import_forms = {
        "a.py": ("from helpers import centre", "centre"),
        "b.py": ("import helpers as h", "h.centre"),
        "c.py": ("from helpers import *", "centre"),
        "notebooks/d.py": ("import sys; sys.path.append('..'); import helpers", "helpers.centre"),
        "e.py": ("exec(open('helpers.py').read())", "centre"),
    }
    project({"helpers.py": HELPER})
    for name, (statement, function) in import_forms.items():
        project({name: f"{PRELUDE}{statement}\n" + SCORE.format(f"{function}(X)")})
        assert scan_finding_locations(name) == [("global-scaling", "helpers.py", 2)], name
    assert scan_finding_locations(".") == [("global-scaling", "helpers.py", 2)]


def test_relative_and_cyclic_imports_are_resolved(project):
    project(
        {
            "lab/__init__.py": "",
            "lab/steps.py": f"from . import api\n{HELPER}",
            "lab/api.py": "from .steps import centre\nfrom . import api\n",
            "a.py": PRELUDE + "import lab.api\n" + SCORE.format("lab.api.centre(X)"),
        }
    )
    assert scan_finding_locations("a.py") == [("global-scaling", "lab/steps.py", 3)]


def test_run_magic_resolves_script(project):
    cells = PRELUDE, "%run helpers.py", SCORE.format("centre(X)")
    project({"helpers.py": HELPER, "a.ipynb": build_notebook(*cells)})
    assert scan_finding_locations("a.ipynb") == [("global-scaling", "helpers.py", 2)]


def test_imported_module_is_not_executed(project):
    folder = project({"helpers.py": "open('ran', 'w')\n", "a.py": "import helpers\n"})
    assert scan_finding_locations("a.py") == []
    assert not (folder / "ran").exists()


def test_leak_propagates_through_written_gene_list(project):
    project(
        {
            "01_select.py": SELECT.format("'out/genes.csv'"),
            "02_train.py": TRAIN.format("os.path.join('out', 'genes.csv')"),
        }
    )
    assert scan_finding_locations("01_select.py") == []
    assert (
        scan_finding_locations("02_train.py")
        == scan_finding_locations(".")
        == [("outcome-filter", "01_select.py", PRELUDE_LINE_COUNT + 1)]
    )


def test_writer_and_reader_are_linked_by_resolved_path(project):
    path_expression = "Path(__file__).resolve().parents[1] / 'out' / 'genes.csv'"
    project(
        {
            "prepare/select.py": SELECT.format("'../out/genes.csv'"),
            "model/train.py": "from pathlib import Path\n" + TRAIN.format(path_expression),
        }
    )
    assert scan_finding_locations(".") == [
        ("outcome-filter", "prepare/select.py", PRELUDE_LINE_COUNT + 1)
    ]


def test_same_file_name_in_other_directory_is_not_linked(project):
    project(
        {
            "one/select.py": SELECT.format("'genes.csv'"),
            "one/train.py": TRAIN.format("'../published/genes.csv'"),
            "two/train.py": TRAIN.format("'genes.csv'"),
        }
    )
    assert scan_finding_locations(".") == []


def test_split_propagates_through_written_files(project):
    write = "a, b = train_test_split(df)\na.to_csv('a.csv')\nb.to_csv('b.csv')\n"
    read = "a, b = pd.read_csv('a.csv'), pd.read_csv('b.csv')\nSVC().fit(a, y).score(b, y)\n"
    project({"1.py": PRELUDE + write, "2.py": PRELUDE + read})
    assert scan_finding_locations(".") == []
    project({"1.py": f"{PRELUDE}df = df.fillna(df.mean())\n{write}"})
    assert scan_finding_locations(".") == [("fit-before-split", "1.py", PRELUDE_LINE_COUNT + 1)]
