"""Tests that scan output is independent of the hash seed and the worker count."""

import os
import sys

from leakaudit.records.ordering import sort_reproducibly
from tests.static.idiom_cases import IDIOM_CASES
from tests.support import run_process

TIED_PREDICTIONS = """\
import sys
import numpy as np, torch
from torch import nn
from sklearn.metrics import roc_auc_score
X, y = torch.tensor(np.load("x.npy")), torch.tensor(np.load("y.npy"))
if sys.argv[1] == "a":
    model = nn.Linear(5, 1)
elif sys.argv[1] == "b":
    model = nn.Linear(5, 2)
else:
    model = nn.Linear(5, 3)
rows = X[:10] if sys.argv[2] else X[10:20] if sys.argv[3] else X[20:30]
optimizer = torch.optim.SGD(model.parameters())
nn.MSELoss()(model(rows), y[:10]).backward()
optimizer.step()
print(roc_auc_score(y[30:], model(X[30:] - X.mean(0))))
"""
SCAN = """\
import os, sys
import leakaudit
os.process_cpu_count = lambda: int(sys.argv[1])
print(leakaudit.scan(parallel=True).to_json())
"""


def test_json_is_independent_of_hash_seed_and_worker_count(project):
    project({f"{index}/a.py": idiom_case.code for index, idiom_case in enumerate(IDIOM_CASES[::5])})
    project({"tied.py": TIED_PREDICTIONS})
    runs = [
        run_process(
            sys.executable, "-c", SCAN, worker_count, env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed, worker_count in (("1", "1"), ("2", "2"), ("3", "1"))
    ]
    assert runs[0].code == 0
    assert '"outcome-filter"' in runs[0].out
    assert runs[0] == runs[1] == runs[2]


def test_ties_are_ordered_independently_of_input_order():
    items = [(0, frozenset({name, "shared"})) for name in "abcdef"] + [(-1, frozenset())]
    forward, backward = (sort_reproducibly(order, lambda i: i[0]) for order in (items, items[::-1]))
    assert forward == backward
    assert forward[0] == (-1, frozenset())
