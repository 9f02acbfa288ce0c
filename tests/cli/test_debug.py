"""Tests of the `leakaudit debug` command and the `--debug` option."""

import logging

import pytest

from leakaudit.scanning import auditor
from tests.support import HONEST, LEAKY, build_notebook


def test_ir_view_shows_nested_bodies_with_line_numbers(cli, project):
    project({"a.ipynb": build_notebook("def f(x=1):\n    y = x + 1", "def (")})
    lines = cli("debug", "ir", "a.ipynb").out.splitlines()
    assert lines[0] == "cell 2"
    assert "FunctionDefinition('f', [x=1], [], <body>)" in lines[1]
    assert lines[2:4] == ["        body:", "   2      Assignment([y], BinaryOperation('+', x, 1))"]
    assert lines[4].startswith("cell 3 was not parsed")


def test_events_view_lists_operations_and_evaluations(cli, project):
    project({"a.py": LEAKY})
    output = cli("debug", "events", "a.py").out
    assert "operation #0 `ttest_ind` at a.py:12:8" in output
    assert "    rows: source1[split1!=held-out]\n    depends on: #0 (filter)" in output
    assert "evaluation `cross_val_score` at a.py:16:7 (reported)" in output


@pytest.mark.parametrize(
    ("code", "is_leaky"), [(LEAKY, True), (HONEST, False)], ids=["leaky", "honest"]
)
def test_graph_view_shows_overlap_only_for_leak(cli, project, code, is_leaky):
    project({"a.py": code})
    output = cli("debug", "graph", "a.py").out
    assert "<- filter" in output
    assert ("overlaps evaluated rows: yes" in output) == is_leaky


def test_graph_view_names_assumed_calls_and_skipped_file(cli, project):
    project({"a.py": "import numpy\nnumpy.no_such_function(1)", "b.py": "print(1)"})
    assert "not catalogued: `numpy.no_such_function`" in cli("debug", "graph", "a.py").out
    assert "a scan skips this file" in cli("debug", "graph", "b.py").out


@pytest.mark.parametrize("view", ["ir", "events", "graph"])
@pytest.mark.parametrize("name", ["missing.py", "invalid.py"])
def test_unreadable_file_is_reported_on_one_line(cli, project, view, name):
    project({"invalid.py": "def ("})
    run = cli("debug", view, name)
    assert (run.code, run.out, run.err.count("\n")) == (2, "", 1)


def test_traceback_of_internal_error_needs_debug_option(cli, project, monkeypatch, caplog):
    def raise_error(*_):
        raise IndexError("Planted\x1b[2J")

    project({"a.py": LEAKY})
    monkeypatch.setattr(auditor, "derive_facts", raise_error)
    debug = cli("--debug", "scan")
    assert "Traceback" in debug.err
    assert "IndexError: Planted\ufffd[2J" in debug.err
    caplog.clear()
    with caplog.at_level(logging.DEBUG):
        default = cli("scan")
    assert default.out == debug.out
    assert "Planted" not in default.out + default.err + caplog.text
