"""Source fragments shared by the analyses in the measurement tests."""

START = """\
import numpy as np
import pandas as pd
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import *
from sklearn.model_selection import (
    GridSearchCV, GroupKFold, KFold, LeaveOneOut, StratifiedKFold, cross_val_predict,
    cross_val_score, cross_validate, train_test_split,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
rng = np.random.default_rng(0)
X, y = rng.normal(size=(60, 40)), np.arange(60) % 2
cv = StratifiedKFold(3, shuffle=True, random_state=0)
model = LogisticRegression()
"""
SELECT = "X = SelectKBest(k=5).fit_transform(X, y)\n"
HOLD_OUT = """\
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
print(model.fit(X_train, y_train).score(X_test, y_test))
"""
PATIENTS = """\
person = np.repeat(np.arange(20), 3)
X = rng.normal(size=(20, 8))[person] + rng.normal(0, 0.1, (60, 8))
df = pd.DataFrame(X).add_prefix("x").assign(patient_id=person, ill=person % 2)
X, y, model = df.filter(like="x"), df["ill"], KNeighborsClassifier(1)
"""
OUTCOME_DERIVED_PREDICTOR = """\
df = pd.DataFrame({"age": X[:, 0], "crp": X[:, 1] + y, "ill": y})
df["billed"] = df["ill"] * 2 + df["age"] / 10
X, y = df[["age", "crp", "billed"]], df["ill"]
"""


def compute_reference_score(code, start=START):
    """Execute `start` and `code` without tracing, and return the variable `honest`."""
    namespace = {}
    exec(start + code, namespace)
    return namespace["honest"]
