"""Tests of `benchmarks/compare.py` on a working tree that lowers the level of one rule."""

import shutil
import sys

from tests.support import HONEST, LEAKY, ROOT, run_process


def test_compare_reports_only_changed_paths(project):
    root = project({"leaky.py": LEAKY, "honest.py": HONEST})
    for name in ("leakaudit", "rules", "benchmarks"):
        shutil.copytree(ROOT / name, root / name, ignore=shutil.ignore_patterns("__pycache__"))
    run_process("git", "init")
    run_process("git", "add", ".")
    tree = run_process("git", "write-tree").out.strip()
    rule = root / "rules/outcome-filter.md"
    rule.write_text(rule.read_text().replace('level = "error"', 'level = "warning"'))
    run = run_process(sys.executable, "benchmarks/compare.py", tree, ".", "leaky.py", "honest.py")
    assert run.code == 1, run.err
    assert "-findings leaky.py:12:8 error[outcome-filter]" in run.out
    assert "+findings leaky.py:12:8 warning[outcome-filter]" in run.out
    assert run.out.endswith("1 of 2 paths differ; 0 not compared\n")
