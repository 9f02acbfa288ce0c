"""Parser of the idiom test cases in `idioms/*.md`.

Each diff defines two analyses: `-` lines belong to the leaky one and `+` lines to the corrected
one. A trailing comment lists the rules expected on its line, at level `error` unless it names
another. The corrected analysis must yield no error or warning.
"""

import re
from pathlib import Path
from typing import NamedTuple

IMPORTS = """\
import os, pickle, random, re, sys
from collections import Counter
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from imblearn.over_sampling import SMOTE
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest, f_classif
from sklearn.linear_model import Lasso, Ridge
from sklearn.metrics import accuracy_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC
"""
DATA = """\
df = pd.read_csv("cohort.csv")
X, y = np.loadtxt("features.txt"), np.loadtxt("labels.txt").astype(int)
"""
_MARKER_PATTERN = re.compile(r"  # ((?:[a-z-]+(?: warning| note)?(?:, |$))+)$")


class IdiomCase(NamedTuple):
    name: str
    code: str
    expected: list


def parse_expected_findings(code):
    matches = ((n, _MARKER_PATTERN.search(line)) for n, line in enumerate(code.split("\n"), 1))
    entries = ((n, each.split()) for n, match in matches if match for each in match[1].split(", "))
    return sorted((n, rule, level[0] if level else "error") for n, (rule, *level) in entries)


def load_idiom_cases(folder, start):
    for page in sorted(folder.glob("*.md")):
        for title, diff in re.findall(r"## (.*?)\n```diff\n(.*?)```", page.read_text(), re.S):
            for kind, excluded_prefix in (("leaky", "+"), ("honest", "-")):
                lines = [line[1:] for line in diff.splitlines() if line[0] != excluded_prefix]
                if kind == "honest":
                    lines = [_MARKER_PATTERN.sub("", line) for line in lines]
                code = start + "\n".join(lines) + "\n"
                yield IdiomCase(f"{title}: {kind}", code, parse_expected_findings(code))


IDIOM_CASES = list(load_idiom_cases(Path(__file__).with_name("idioms"), IMPORTS + DATA))
