"""Tests the resolution of variables and imports in a file under repair."""

import pytest

from leakaudit.catalogue.entries import load_catalogue
from leakaudit.repair.analysis.library_calls import AnalyzedProgram
from leakaudit.source import decode_document
from tests.support import build_notebook


def analyze_cells(*cells):
    document = decode_document("a.ipynb", build_notebook(*cells).encode(), notebook=True)
    return AnalyzedProgram(document, load_catalogue())


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["import numpy as np", "def f():\n    np.mean(x)"], "numpy.mean"),
        (["import os.path", "os.path.join(x)"], "os.path.join"),
        (["lazy import numpy as np", "np.mean(x)"], "numpy.mean"),
        (["lazy from numpy import mean as average", "average(x)"], "numpy.mean"),
        (["import numpy as np", "def f(np):\n    np.mean(x)"], ""),
        (["import numpy as np", "np = None", "np.mean(x)"], ""),
    ],
)
def test_qualified_name_is_resolved_across_cells(cells, expected):
    program = analyze_cells(*cells)
    (call,) = program.statements[-1].calls
    assert program.get_qualified_name(call) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("[row for row in rows]\nprint(row)", {"row"}),
        ("[last := row for row in rows]\nprint(last)", set()),
        ("def f():\n    match rows:\n        case [first]:\n            print(first)", set()),
        ("def f():\n    count = 1\nprint(count)", {"count"}),
        ("def f():\n    global count\n    count = 1\nprint(count)", set()),
    ],
)
def test_undefined_names_follow_python_scoping(source, expected):
    assert analyze_cells("rows = []", source).find_undefined_names() == expected
