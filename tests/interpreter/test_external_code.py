"""Tests that code outside the audited file is followed, or is a gap where a score depends on it."""

import pytest

import leakaudit
from tests.static.idiom_cases import DATA, IMPORTS
from tests.support import build_notebook

HEADER = f"{IMPORTS}import importlib, runpy, sqlite3, subprocess\n"
SCORE = "print(cross_val_score(SVC(), X, y))\n"
LEAKY_SCRIPT = f"{IMPORTS}{DATA}X = SelectKBest().fit_transform(X, y)\n{SCORE}"
DECORATED = "import lab\n@lab.harmonised\ndef convert(F):\n    return np.log(F)\n"
CONNECT = "con = sqlite3.connect('study.db')\n"
STORE = f"{DATA}{CONNECT}pd.DataFrame(X).to_sql('features', con)\n"
LAUNCHERS = [
    "import runpy\nrunpy.run_path('stage.py', run_name='__main__')",
    "from runpy import run_module\nrun_module('stage')",
    "import subprocess, sys\nsubprocess.run([sys.executable, '-u', 'stage.py'], check=True)",
    "import subprocess\nfor s in ['stage']:\n    subprocess.call(f'python3 {s}.py', shell=True)",
    "import os\nos.system('python -m stage')",
    "!python stage.py --seed 1",
    "get_ipython().system('python stage.py')",
]


def get_gaps(report):
    return [(gap.location.line, gap.reason) for gap in report.checklist[2].gaps]


@pytest.mark.parametrize("code", [*LAUNCHERS, "import importlib\nimportlib.import_module('stage')"])
def test_local_script_is_followed(project, code):
    project({"a.py": code, "stage.py": LEAKY_SCRIPT})
    [finding] = leakaudit.scan("a.py").findings
    assert (finding.rule, finding.location.path) == ("outcome-filter", "stage.py")


@pytest.mark.parametrize(
    "code",
    [
        *LAUNCHERS,
        "import subprocess\nsubprocess.run(['Rscript', 'stage.R'])",
        "import importlib, sys\nimportlib.import_module(sys.argv[1]).main()",
        "from lab import train_all\ntrain_all()",
    ],
)
def test_unread_code_is_gap_in_file_without_score(project, code):
    project({"a.py": code})
    report = leakaudit.scan("a.py")
    assert [line for line, _ in get_gaps(report)] == [code.count("\n") + 1]
    assert report.verdict == "No score was found in 1 file, but not all of the code was read."
    assert "stage" not in str(get_gaps(report))


@pytest.mark.parametrize(
    "code",
    [
        "import subprocess, sys\nsubprocess.run([sys.executable, '-m', 'pip', 'install', 'a'])",
        "import os\nos.system('cp a.py b.py')",
        "import importlib\nprint(importlib.import_module('numpy').__version__)",
    ],
)
def test_maintenance_command_is_not_gap(project, code):
    project({"a.py": code})
    assert leakaudit.scan("a.py").checklist[2].status == "not-applicable"


@pytest.mark.parametrize(
    ("dependent", "independent", "marker"),
    [
        (
            f"os.system('python prepare.py')\n{DATA}",
            f"{DATA}os.system('python prepare.py')\n",
            "os.system",
        ),
        (
            f"{STORE}X = pd.read_sql('SELECT * FROM Features', con)\n",
            f"{STORE}X = pd.read_sql('SELECT * FROM visits', con)\n",
            "read_sql",
        ),
        (
            f"{DATA}{CONNECT}cur = con.cursor()\ncur.executemany('insert into t values (?)', X)\n"
            "cur.execute('select * from t')\nX = np.array(cur.fetchall())\n",
            f"{DATA}{CONNECT}con.executemany('insert into t values (?)', X)\n"
            "print(con.execute('select * from t').fetchall())\n",
            "select *",
        ),
        (
            f"{DATA}X = importlib.import_module(sys.argv[1]).features\n",
            f"{DATA}print(importlib.import_module(sys.argv[1]).version)\n",
            "import_module",
        ),
        (
            f"{DATA}{DECORATED}X = convert(X)\n",
            f"{DATA}{DECORATED}Z = convert(X)\n",
            "@lab",
        ),
        (
            f"{DATA}import lab\n@lab.harmonised(2)\ndef audit(X):\n    {SCORE}audit(X)\n",
            f"{DATA}import click, functools, numba\n@click.command()\n@functools.cache\n"
            f"@numba.njit\ndef audit(X):\n    {SCORE}audit(X)\n",
            "@lab",
        ),
    ],
)
def test_gap_is_reported_only_if_score_depends_on_it(project, dependent, independent, marker):
    code = HEADER + dependent + SCORE
    project({"a.py": code, "b.py": HEADER + independent + SCORE})
    expected_line = code.count("\n", 0, code.index(marker)) + 1
    assert [line for line, _ in get_gaps(leakaudit.scan("a.py"))] == [expected_line]
    assert leakaudit.scan("b.py").checklist[2].status == "clear"


@pytest.mark.parametrize(
    ("cells", "expected_status"),
    [
        ([f"%%writefile stage.py\n{LEAKY_SCRIPT}"], "not-verified"),
        (["%%writefile notes.txt\nfit"], "not-applicable"),
        ([IMPORTS, "%%R\nwrite.table(scale(x), 'features.txt')", DATA + SCORE], "not-verified"),
        ([IMPORTS, "%%bash\nRscript prepare.R", DATA + SCORE], "not-verified"),
        ([IMPORTS, "%%bash\nunzip data.zip", DATA + SCORE], "clear"),
        ([IMPORTS + DATA, "%%R -i X\nplot(X)", SCORE], "clear"),
    ],
)
def test_foreign_cell_is_gap_if_score_may_depend_on_it(project, cells, expected_status):
    project({"a.ipynb": build_notebook(*cells)})
    assert leakaudit.scan("a.ipynb").checklist[2].status == expected_status
