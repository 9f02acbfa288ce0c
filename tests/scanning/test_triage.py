import pytest

import leakaudit
from leakaudit.catalogue.entries import load_catalogue
from leakaudit.scanning.triage import ModellingPrefilter
from leakaudit.source import FileSystemView
from tests.static.idiom_cases import IDIOM_CASES
from tests.support import LEAKY

NUMPY_ONLY_ANALYSIS = """\
import numpy as np
a, b = np.load("a.npy"), np.load("b.npy")
a = (a - a.mean(0)) / a.std(0)
w = np.linalg.lstsq(a[:80], b[:80])[0]
print(((a[80:] @ w - b[80:]) ** 2).mean())
"""


def is_unrelated(path):
    nearby = FileSystemView()
    return ModellingPrefilter(load_catalogue(), nearby).can_skip_analysis(nearby.get_document(path))


@pytest.mark.parametrize(
    "code",
    [
        "",
        "import flask\n# fit the model\nTITLE = 'predict'\nprint(max(sorted(flask.names)))",
        "import pandas as pd\npd.read_csv('a.csv').plot()",
        "import b\nb.greet()",
    ],
)
def test_triage_skips_file_without_modelling(project, code):
    project({"a.py": code, "b.py": "import a\ndef greet(): print('hello')"})
    assert is_unrelated("a.py")


@pytest.mark.parametrize(
    "files",
    [
        {"a.py": NUMPY_ONLY_ANALYSIS},
        {"a.py": "rows = list(open('a'))\nm = sum(rows) / len(rows)"},
        {"a.py": "import csv\nfor row in rows:\n    total += row"},
        {"a.py": "import pandas\nt = pandas.read_csv('a')\nprint(len(t[t.a == t.b]))"},
        {"a.py": "print(f'{m.score(a, b)}')"},
        {"a.py": "import lab\nlab.runKFold(a, b)"},
        {"a.py": "%run b.py"},
        {"a.py": "import os, b as c", "b.py": "from c import *", "c.py": LEAKY},
        {"a.py": "import numpy\nfrom b import f", "b.py": "def f(a): return a - a.mean()"},
        {"a.py": "from lab import (\n    steps,\n)", "lab/steps.py": LEAKY},
        {"a.py": "import lab\nlab.deep.steps.go()", "lab/x.py": "", "lab/deep/steps.py": LEAKY},
        {"a.py": "if x: from . import b", "b.py": LEAKY},
        {"a.py": "def ("},
    ],
)
def test_triage_retains_possible_leak_or_syntax_error(project, files):
    project(files)
    assert not is_unrelated("a.py")


def test_triage_retains_all_idiom_cases(project):
    project({f"t{number}.py": idiom_case.code for number, idiom_case in enumerate(IDIOM_CASES)})
    assert not any(is_unrelated(f"t{number}.py") for number in range(len(IDIOM_CASES)))


def test_triage_does_not_change_report(project, monkeypatch):
    project({"a.py": NUMPY_ONLY_ANALYSIS, "b.py": "import os\nprint(os.name)"})
    report = leakaudit.scan()
    monkeypatch.setattr(ModellingPrefilter, "can_skip_analysis", lambda self, document: False)
    assert report.findings
    assert leakaudit.scan() == report
