"""Sample analyses and builders shared by the engine, output and command-line tests."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from leakaudit.engine.facts import DerivedResults, Fact
from leakaudit.engine.findings import build_finding
from leakaudit.engine.report import AuditedFile
from leakaudit.records import Location
from leakaudit.scanning.report_builder import FileAudit, build_report

ROOT = Path(__file__).parent.parent
LEAKY = (ROOT / "fixtures/genomics/leaky.py").read_text()
HONEST = (ROOT / "fixtures/genomics/honest.py").read_text()


class CommandResult(NamedTuple):
    code: int
    out: str
    err: str


def run_process(*command, **options):
    process_result = subprocess.run(
        command, capture_output=True, encoding="utf-8", check=False, **options
    )
    return CommandResult(process_result.returncode, process_result.stdout, process_result.stderr)


def build_notebook(*sources, counts=(), language="python"):
    """Return notebook JSON with a Markdown cell followed by `sources`, which start at cell 2."""
    cells = [{"cell_type": "code", "source": source} for source in sources]
    for cell, count in zip(cells, counts, strict=False):
        cell["execution_count"] = count
    return json.dumps(
        {
            "cells": [{"cell_type": "markdown", "source": "# Analysis"}, *cells],
            "metadata": {"kernelspec": {"language": language}},
        }
    )


def build_location(line, column=1, end_column=2, path="a.py", cell=None):
    return Location(path, cell, line, column, line, end_column)


def build_step_fact(role="scale", outcome=False, saw="both-sides", line=1, **changes):
    attributes = {"role": role, "outcome": outcome, "saw": saw}
    return replace(
        Fact("step-saw-held-out", attributes, "mean", build_location(line), "learns"), **changes
    )


def build_step_finding(*arguments, **changes):
    return build_finding(build_step_fact(*arguments, **changes), "static")


def build_file_audit(*findings, path="a.py", status="analysed", derived=None, **file):
    file = {"models": 1, "scores": 1} | file if status in ("analysed", "partial") else file
    return FileAudit(AuditedFile(path, status, **file), findings, derived or DerivedResults())


def build_test_report(*audits):
    return build_report(audits, include_data=False, protected=frozenset())
