"""Generator of leaky analyses that can fail when a step is refitted on training rows only."""

import random

_PRELUDE = """\
import numpy as np
import pandas as pd
from imblearn.over_sampling import SMOTE, RandomOverSampler
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer, log_loss, accuracy_score
from sklearn.model_selection import (
    GridSearchCV, KFold, StratifiedKFold, cross_val_score, train_test_split
)
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

rng = np.random.default_rng({seed})
df = pd.DataFrame(rng.gamma(2, 1, (40, 36))).add_prefix("f")
df["label"] = np.arange(40) % 2
model = LogisticRegression()
"""
_RARE_FEATURES = [
    "",
    "for i in range(20):\n    df[f'f{i}'] = (np.arange(40) == 2 * i) * 1.0\n",
    "for i in range(20):\n    df[f'f{i}'] = np.where(np.arange(40) == 2 * i + 1, 2.0, 0.1)\n",
]
_MISSING_VALUES = [
    "df.loc[::5, 'f30'] = np.nan\n",
    "for i in range(20):\n    df.loc[np.arange(40) != 2 * i, f'f{i}'] = np.nan\n",
]
_SELECT = "X = df.drop(columns='label')\ny = df['label'].to_numpy()\n"
_STEPS = [
    "X = StandardScaler().fit_transform(X)",
    "X = MinMaxScaler().fit_transform(X)",
    "scaler = MaxAbsScaler().fit(X)\nX = scaler.transform(X)",
    "X = RobustScaler().fit_transform(X)",
    "X = (X - X.mean()) / X.std()",
    "X = X.to_numpy()\nX = (X - X.mean(0)) / X.std(0)",
    "X = X.to_numpy()\nmu = np.mean(X, axis=0)\nsd = np.std(X, axis=0)\nX = (X - mu) / sd",
    "X = (X - X.min()) / (X.max() - X.min())",
    "low, high = X.min(), X.max()\nspan = high - low\nX = (X - low) / span",
    "X = X / X.max()",
    "X = X.div(X.mean())",
    "X[['f30', 'f3']] = MinMaxScaler().fit_transform(X[['f30', 'f3']])",
    "X = SelectKBest(k=5).fit_transform(X, y)",
    "X = VarianceThreshold().fit_transform(X)",
    "X = PCA(3).fit_transform(X)",
    "X = PCA(35).fit_transform(X)",
]
_IMPUTATIONS = [
    "X = X.fillna(X.mean())",
    "medians = X.median()\nX = X.fillna(medians)",
    "X = SimpleImputer().fit_transform(X)",
    "X = pd.DataFrame(SimpleImputer(strategy='median').fit_transform(X), columns=X.columns)",
    "imputer = SimpleImputer()\nnames = X.columns\nX[names] = imputer.fit_transform(X[names])",
    "X = X.copy()\nfor name in X.columns:\n    X[name] = X[name].fillna(X[name].median())",
    "X = X[X.columns[X.isna().mean() == 0]]",
]
_TRANSFORMS = [
    "X = np.sqrt(X)",
    "X = np.log(X + 0.001)",
    "X = X ** 0.5",
    "X = np.arcsin(X)",
    "X = np.tanh(X)",
    "def stabilise(values):\n    return np.sqrt(values)\nX = stabilise(X)",
    "assert np.min(np.asarray(X)) >= 0",
]
_HOLDOUT = "X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)\n"
_SCORE = "model.fit(X_train, y_train)\nscore = log_loss(y_test, model.predict_proba(X_test))"
_EVALUATIONS = [
    _HOLDOUT + _SCORE,
    _HOLDOUT + "X_train, X_test = np.sqrt(X_train), np.sqrt(X_test)\n" + _SCORE,
    "X = pd.get_dummies(pd.DataFrame(X))\n" + _HOLDOUT + _SCORE,
    "X_train, X_test, y_train, y_test = X[:30], X[30:], y[:30], y[30:]\n" + _SCORE,
    "X = np.asarray(X)\nscore = []\nfor train, test in KFold(3).split(X):\n"
    "    model.fit(X[train], y[train])\n"
    "    score.append(log_loss(y[test], model.predict_proba(X[test])))",
    "score = cross_val_score(model, X, y, cv=3{scoring})",
    "search = GridSearchCV(model, {{'C': [1]}}, cv=3{scoring}).fit(X, y)\n"
    "score = [search.best_score_, search.best_estimator_.coef_[0, 0]]",
]
_SCORERS = """\
def score_coefficients(estimator, table, labels):
    return np.mean((table @ estimator.coef_[0] > 0) == labels)
def score_predictions(estimator, table, labels):
    return np.mean(estimator.predict(table) == labels)
"""
_SCORINGS = [
    "",
    ", scoring='neg_log_loss'",
    ", scoring=make_scorer(accuracy_score)",
    ", scoring=score_coefficients",
    ", scoring=score_predictions",
    ", scoring=lambda estimator, table, labels: estimator.intercept_[0]",
]
_GROUP_IDS = [
    "np.arange(40) // 4",
    "np.arange(40) // 14",
    "np.where(np.arange(40) % 13, np.arange(40) // 4, np.nan)",
    "[f'p{i // 4}' if i % 13 else None for i in range(40)]",
]
_GROUP_SELECT = "X = df.drop(columns=['label', 'patient_id'])\ny = df['label']\n"
_GROUP_EVALUATIONS = [
    _HOLDOUT + _SCORE,
    "score = cross_val_score(model, X, y)",
    "score = cross_val_score(model, X, y, cv=4, groups=df['patient_id'])",
    "ids = df['patient_id'].to_numpy()\nscore = cross_val_score(model, X, y, cv=4, groups=ids)",
    "score = cross_val_score(model, X, y, cv=KFold(4, shuffle=True, random_state=0))",
    "score = GridSearchCV(model, {'C': [1]}, cv=4).fit(X, y).best_score_",
    "score = []\nfor a, b in StratifiedKFold(4).split(X, y):\n"
    "    score.append(model.fit(X.iloc[a], y.iloc[a]).score(X.iloc[b], y.iloc[b]))",
]
_RARE_OUTCOME = "y = (np.arange(40) % 7 == 0) * 1\n"
_SAMPLERS = [
    "SMOTE(random_state=0)",
    "SMOTE(k_neighbors=5, random_state=0)",
    "RandomOverSampler(random_state=0)",
]
_RESAMPLED_EVALUATIONS = [
    _HOLDOUT.replace("random_state=0", "random_state=0, stratify=y") + _SCORE,
    "score = cross_val_score(model, X, y, cv=3)",
    "score = cross_val_score(model, X, y, cv=8, scoring='roc_auc')",
    "folds = StratifiedKFold(8)\nscore = cross_val_score(model, X, y, cv=folds, scoring='roc_auc')",
    "score = cross_val_score(model, X, y, cv=KFold(4), scoring='neg_log_loss')",
]


def generate_analysis(seed):
    """Return a script that assigns `score`, and the name of its group column or None."""
    rng = random.Random(seed)
    prelude = _PRELUDE.format(seed=seed)
    if seed % 5 == 0:
        ids = f"df['patient_id'] = {rng.choice(_GROUP_IDS)}\n"
        evaluation = rng.choice(_GROUP_EVALUATIONS)
        return f"{prelude}{ids}{_GROUP_SELECT}{evaluation}\nprint(score)\n", "patient_id"
    if seed % 10 == 2:
        resampling = f"X, y = {rng.choice(_SAMPLERS)}.fit_resample(X, y)\n"
        evaluation = rng.choice(_RESAMPLED_EVALUATIONS)
        return f"{prelude}{_SELECT}{_RARE_OUTCOME}{resampling}{evaluation}\nprint(score)\n", None
    has_missing_values = seed % 5 == 1
    data = rng.choice(_MISSING_VALUES if has_missing_values else _RARE_FEATURES)
    statements = [rng.choice(_IMPUTATIONS if has_missing_values else _STEPS)]
    if rng.random() < 0.4:
        statements.append(rng.choice(_TRANSFORMS))
    statements.append(rng.choice(_EVALUATIONS).format(scoring=rng.choice(_SCORINGS)))
    return "\n".join([prelude + _SCORERS + data + _SELECT, *statements, "print(score)\n"]), None
