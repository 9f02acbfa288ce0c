"""Tests that instrumented code behaves like the original code."""

import subprocess
import sys

import pytest

from tests.runtime.analyses import START

SNIPPETS = {
    "order of evaluation": """
def say(x):
    print(x)
    return x
d = {1: [0, 0]}
d[say(1)][say(0)] += say(5) if say(0) or say(2) < say(3) < say(1) else say(6)
print(d, [say(n) for n in say((7, 8)) if say(n % 2)])
""",
    "names of the caller": """
def above(limit):
    return len(df.query("g0 > @limit")), sorted(locals()), eval("limit + 1")
print(above(0), f"{X.shape[0] + 1 = }")
""",
    "generators, closures and declarations": """
total = 0
def counter():
    n = 0
    def step():
        global total
        nonlocal n
        for _ in range(20):
            n += 1
            total += (yield n + 1) or 0
    return step()
g = counter()
print(next(g), g.send(3), list(g)[-1], total)
""",
    "classes": """
import dataclasses, enum
class Side(enum.Enum):
    LEFT = 1 + 1
@dataclasses.dataclass
class Base:
    size: int = 2 * 3
    def grown(self):
        self.__hidden = 1
        self.__hidden += self.size
        return self.__hidden
class Child(Base):
    def grown(self):
        return super().grown() + 1
print(Side.LEFT, Child().grown())
""",
    "exceptions inside expressions": """
for n in range(30):
    try:
        print(X[n * 3, 0] + 1 / (n % 5))
    except (IndexError, ZeroDivisionError) as error:
        print(error)
    else:
        continue
    if n > 25:
        break
else:
    print("never")
""",
    "unpacking, matching and the walrus": """
a, *rest = X[:3, 0]
match {"k": [1, -2]}:
    case {"k": [1, -2 as last]} if (m := last * 2) < 0:
        print(a, rest, m, [z := v + 1 for v in (1, 2)], z)
try:
    a, b = X[:3, 0]
except ValueError as error:
    print(error)
print(max(*(n for n in (1, 2)), **{"key": lambda n: -n}), X[(*(0, 1),)], X[..., 0][::-20])
""",
    "a list that changes while it is looped over": """
items = list(X[:3, 0] - X.mean())
for item in items:
    if len(items) < 30:
        items.append(item * 2)
print(items)
""",
    "arrays that are resized or freed": """
import weakref
def resized():
    v = X[:, 0] + 1
    v.resize(70)
    return v
v = resized()
w = X * 2
gone = weakref.ref(w)
w.mean(0) + 1
del w
print(v.shape, gone())
""",
    "annotations and templates": """
type Rows[T = int] = list[T]
first: Later = X[0]
class Later: pass
print(__annotate__(1), Rows.__value__, t"{first.sum()!r:>{3}}".interpolations)
""",
    "coroutines and threads": """
import asyncio
from concurrent.futures import ThreadPoolExecutor
async def twice(n):
    return 2 * await asyncio.sleep(0, n)
print(asyncio.run(twice(4)), list(ThreadPoolExecutor(2).map(lambda j: X[:, j].mean(), range(3))))
""",
    "pandas warns of a change that is lost": """
import warnings
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    df["g0"].fillna(0, inplace=True)
    df[genes]["g0"][df.g0 > 0] = 2
print([(w.lineno, w.category) for w in caught])
""",
    "warnings name the line that caused them": """
import warnings
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    X[0] / 0
print([(w.lineno, str(w.message)) for w in caught])
""",
}


@pytest.mark.parametrize("name", SNIPPETS)
def test_instrumentation_preserves_output(run_traced, capsys, name):
    exec(START + SNIPPETS[name], {"__name__": "__main__"})
    untraced = capsys.readouterr().out
    run_traced(SNIPPETS[name])
    assert capsys.readouterr().out == untraced


LAZY = """\
import sys
lazy import numpy as np
lazy from sklearn.model_selection import cross_val_score
lazy from sklearn.preprocessing import StandardScaler
lazy from sklearn.svm import SVC
X = np.random.default_rng(0).normal(size=(40, 3))
print("sklearn" in sys.modules)
Z = StandardScaler().fit_transform(X)
print([*cross_val_score(SVC(C=c), Z, X[:, 0] > 0) for c in (1, 2)], {**{c: 1} for c in (1, 2)})
"""


@pytest.mark.skipif(sys.version_info < (3, 15), reason="its syntax is newer")
def test_lazy_imports_remain_lazy_and_are_traced(project):
    project({"a.py": LAZY})
    untraced_run, traced_run = (
        subprocess.run([sys.executable, *command, "a.py"], capture_output=True, text=True)
        for command in ([], ["-m", "leakaudit", "run"])
    )
    assert traced_run.stdout.startswith(untraced_run.stdout) and untraced_run.stdout.startswith(
        "False"
    )
    assert "40 of 40 held-out rows" in traced_run.stdout + traced_run.stderr
