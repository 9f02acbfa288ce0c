"""Source fragments and report helpers shared by the runtime tests."""

START = """\
import numpy as np
import pandas as pd
from scipy import sparse, stats
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
np.random.seed(0)
rng = np.random.default_rng(0)
X, y = rng.normal(size=(60, 40)), rng.permutation(60) % 2
genes = [f"g{j}" for j in range(40)]
df = pd.DataFrame(X, columns=genes, index=[f"S{i:02}" for i in range(60)]).assign(y=y)
"""
FIRST_LINE = START.count("\n") + 1

LEAKY = """\
Z = StandardScaler().fit_transform(df[genes])
A, B, a, b = train_test_split(Z, y, test_size=24, random_state=0)
print(LogisticRegression().fit(A, a).score(B, b))
"""
HONEST = """\
A, B, a, b = train_test_split(df[genes], y, test_size=24, random_state=0)
print(make_pipeline(StandardScaler(), LogisticRegression()).fit(A, a).score(B, b))
"""


def get_gaps(report):
    return {
        (gap.location and gap.location.line, gap.reason) for s in report.checklist for gap in s.gaps
    }


def get_call_events(report):
    """Return the step, method, rows, outcome flag and fold of each call in `report`, in order."""
    calls = report.calls
    return list(
        zip(calls.step, calls.method, calls.rows, calls.saw_outcome, calls.fold, strict=True)
    )
