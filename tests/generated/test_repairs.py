"""A generated analysis that ran with finite scores before `--fix` still does so afterwards.

LEAKAUDIT_SEEDS=2000 pytest tests/generated/test_repairs.py
"""

import os

import numpy as np
import pytest

import leakaudit
from leakaudit import repair
from tests.generated.fragile_analyses import generate_analysis

SEEDS = range(*map(int, os.environ.get("LEAKAUDIT_SEEDS", "60").split(":")))
pytestmark = pytest.mark.filterwarnings("ignore")


def has_finite_scores(source):
    namespace = {}
    try:
        exec(source, namespace)
    except ValueError, AttributeError, TypeError, KeyError, IndexError, AssertionError:
        return False
    return np.isfinite(namespace["score"]).all()


def test_repaired_analyses_have_finite_scores(project):
    repaired_count, broken = 0, {}
    for seed in SEEDS:
        source, group = generate_analysis(seed)
        project({"a.py": source})
        target = leakaudit.Target(group=group)
        plan = repair.plan_repairs(leakaudit.scan("a.py", target=target), {"a.py": "a.py"}, target)
        assert not plan.failures, source
        if plan.changed_files and has_finite_scores(source):
            repaired_count += 1
            if not has_finite_scores(plan.changed_files[0].new_content.decode()):
                broken[seed] = plan.changed_files[0].format_diff()
    assert not broken, "\n".join(f"seed {seed}\n{diff}" for seed, diff in broken.items())
    assert repaired_count > len(SEEDS) / 3  # declining everything must not pass
