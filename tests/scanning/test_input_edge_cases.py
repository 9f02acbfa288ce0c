"""Tests that unusual input files are analysed correctly or rejected with a one-line error."""

import json
import os
import sys

import pytest

import leakaudit
from leakaudit.ir import size_limits
from leakaudit.source import document
from tests.support import LEAKY, build_notebook, run_process

FILTER = "_, p = ttest_ind(expression[relapse == 0], expression[relapse == 1])"
NEWEST_SYNTAX = """
type Pair[T] = tuple[T, T]
def first[T: int = int](pair: T): return f"{pair["a"]!r:>{3}}"
try: pass
except* OSError, KeyError: pass
lazy import json
merged, flat = {**each for each in first(t"{Pair}")}, [*each for each in merged]
"""
RECURSIVE = """
def f(x): return g(x) + f(x)
def g(x): return f(x)
class Node:
    def __init__(self): self.next = Node()
f(expression), Node()
"""
HUGE_VALUES = (
    "a = 9**9**9**9, 'a' * 10**12, [0] * 10**12, list(range(10**12))\n" + "a = a + a\n" * 99
)
OUTPUTS = [{"data": {"image/png": "A" * 6_000_000}}]
GENES = f"genes = {[f'G{number}' for number in range(5000)]}\nfor g in genes: table[g] = 0\n"

SINGLE_LEAK_PROJECTS = {
    "byte-order mark": {"a.py": "\ufeff" + LEAKY},
    "byte-order mark in a notebook": {"a.ipynb": "\ufeff" + build_notebook(LEAKY)},
    "CRLF": {"a.py": LEAKY.replace("\n", "\r\n")},
    "coding line": {"a.py": f"# coding: latin-1\n# é\n{LEAKY}".encode("latin-1")},
    "tabs": {"a.py": "if True:\n\t" + LEAKY.replace("\n", "\n\t")},
    "tabs beside spaces": {"a.py": f"if a:\n\tif b:\n                c\n\td\n{LEAKY}"},
    "non-ASCII names": {"données 数据.py": LEAKY.replace("relapse", "复发")},
    "empty files": {"a.py": LEAKY, "b.py": "", "c.ipynb": build_notebook()},
    "Python 2": {"a.py": LEAKY + 'print "AUC", auc\nprint >>sys.stderr, auc\n'},
    "newest syntax": {"a.py": LEAKY + NEWEST_SYNTAX},
    "lazy import": {
        "a.py": "lazy import b\nb.go()",
        "b.py": "def go():\n " + LEAKY.replace("\n", "\n "),
    },
    "nbformat 3": {
        "a.ipynb": json.dumps({"worksheets": [{"cells": [{"cell_type": "code", "input": LEAKY}]}]})
    },
    "large outputs": {
        "a.ipynb": json.dumps({"cells": [{"cell_type": "code", "source": LEAKY, "x": OUTPUTS}]})
    },
    "exported": {"a.py": f"get_ipython().run_line_magic('matplotlib', 'inline')\n{LEAKY}"},
    "exported cell": {"a.py": f"get_ipython().run_cell_magic('time', '', {LEAKY!r})"},
    "exported line": {"a.py": LEAKY.replace(FILTER, f"get_ipython().magic('time {FILTER}')")},
    "exported run": {"a.py": "get_ipython().run_line_magic('run', 'b.ipy')", "b.ipy": LEAKY},
    "percent cells": {"a.py": f"# %%\n%matplotlib inline\n# %% [markdown]\n# Hi\n# %%\n{LEAKY}"},
    "recursion": {"a.py": LEAKY + RECURSIVE},
    "import cycle": {
        "a.py": f"import b\n{LEAKY}",
        "b.py": "from c import *",
        "c.py": "import a, b",
    },
    "huge values": {"a.py": HUGE_VALUES + LEAKY},
    "many genes": {"a.py": GENES + LEAKY},
}


@pytest.mark.parametrize("name", SINGLE_LEAK_PROJECTS)
def test_leak_is_detected_in_unusual_input(project, name):
    project(SINGLE_LEAK_PROJECTS[name])
    report = leakaudit.scan()
    assert {file.status for file in report.files} == {"analysed"}
    [finding] = report.findings
    [excerpt_line] = finding.excerpt
    assert excerpt_line.text[excerpt_line.start :].startswith("ttest_ind(")


def test_exported_cell_with_syntax_error_is_gap(project):
    project({"a.py": LEAKY + "get_ipython().run_cell_magic('time', '', 'def (')"})
    gaps = leakaudit.scan().checklist[1].gaps
    assert [gap.location.line for gap in gaps] == [LEAKY.count("\n") + 1]


@pytest.mark.parametrize(
    ("module", "limit", "name", "cause"),
    [
        (document, "MAX_FILE_BYTES", "a.ipynb", "the file is larger than the limit"),
        (document, "MAX_CODE_BYTES", "a.ipynb", "the code is larger than the limit"),
        (document, "MAX_CODE_BYTES", "a.py", "the code is larger than the limit"),
        (size_limits, "MAX_TOKEN_COUNT", "a.py", "operators and commas"),
    ],
)
def test_exceeded_size_limit_is_reported_on_one_line(
    project, cli, monkeypatch, module, limit, name, cause
):
    monkeypatch.setattr(module, limit, 50)
    project({"a.py": LEAKY, "a.ipynb": build_notebook(LEAKY)})
    run = cli("scan", name)
    assert (run.code, run.err.count("\n")) == (2, 1)
    assert cause in run.err


def test_scan_continues_after_symlink_loop_and_fifo(project):
    project({"a.py": f"import lab, pipe\nlab.lab.lab.go()\n{LEAKY}open('x.csv')", "lab/b.py": ""})
    os.symlink("loop.py", "loop.py")
    os.symlink(".", "lab/lab")
    os.mkfifo("pipe.py")
    report = leakaudit.scan()
    assert len(report.findings) == 1
    assert [file.reason for file in report.unreadable_files] == [
        "too many levels of symbolic links"
    ]


def test_sigint_during_startup_exits_with_code_130(project):
    interrupt = "import os, signal\nos.kill(os.getpid(), signal.SIGINT)\nwhile True: pass"
    project({"click.py": interrupt})  # the first library that the command imports
    run = run_process(sys.executable, "-m", "leakaudit", "scan", timeout=60)
    assert run == (130, "", "error: interrupted\n")
