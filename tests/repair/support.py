"""Provides a small analysis script, and helpers that repair and execute it."""

import runpy
from pathlib import Path
from textwrap import dedent

import leakaudit
from leakaudit import repair

SCRIPT_PREAMBLE = """\
import numpy as np
import pandas as pd
from imblearn.over_sampling import SMOTE
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, train_test_split
from sklearn.preprocessing import MinMaxScaler, StandardScaler

rng = np.random.default_rng(0)
X = rng.normal(3, 2, size=(80, 12))
y = rng.binomial(1, 0.35, size=80)
df = pd.DataFrame(X, columns=list("abcdefghijkl"), index=np.arange(80)[::-1] * 3)
df["label"] = y
model = LogisticRegression()
"""

HOLDOUT_EVALUATION = """
model.fit(X_train, y_train)
score = log_loss(y_test, model.predict_proba(X_test))
print(score)
"""


def build_script(*fragments):
    return SCRIPT_PREAMBLE + "".join(dedent(piece).lstrip("\n") for piece in fragments)


def scan_and_plan(name="a.py", target=None, **options):
    report = leakaudit.scan(name, target=target, **options)
    assert report.leaks(), "the analysis must leak, or the test shows nothing"
    plan = repair.plan_repairs(report, repair.discover_files([name]), target)
    assert not plan.failures
    return plan, report


def repair_source(code, target=None):
    Path("a.py").write_text(code)
    plan, _ = scan_and_plan(target=target)
    assert plan.changed_files, list(plan.files[0].result.reasons.values())
    return plan.changed_files[0].new_content.decode()


def compute_score(code):
    Path("scored.py").write_text(code)
    try:
        return runpy.run_path("scored.py")["score"]
    finally:
        Path("scored.py").unlink()
