"""Benchmark analyses with and without tracing, and ml-leakproof and splitguard if installed.

python benchmarks/trace.py [ROUNDS] [WORD] [TOOL]

WORD and TOOL select the analyses and the tools whose names contain them. Each value is the minimum
over the rounds, in which the tools alternate. Time covers the analysis, excluding imports and data
generation. Memory is the peak of the process when the analysis ends. "after" is the time from then
until the process exits, during which reports are built.
"""

import contextlib
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

SCRIPT_TEMPLATE = """\
import gc, json, resource, time
import numpy as np
from scipy import stats
from sklearn import model_selection as ms
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
{imports}
rng = np.random.default_rng(0)
X = rng.normal(size={shape})
y = (X[:, 0] + rng.normal(size=len(X)) > 0).astype(int)
model = {wrap}(make_pipeline(StandardScaler(), LogisticRegression()))
with {context} as tracer:
    gc.collect()  # otherwise a full collection after the imports is charged to an arbitrary tool
    start = time.perf_counter()
    {analysis}
    seconds = time.perf_counter() - start
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with open("measured.json", "w") as file:
        json.dump([seconds, memory, time.time()], file)
{report}
"""
CROSS_VALIDATION = "print(ms.cross_val_score(model, X, y, cv=5))"
HOLDOUT = "A, B, a, b = ms.train_test_split(X, y, random_state=0)\n"
ANALYSES = {
    "5 folds, 20,000 × 200": ((20_000, 200), CROSS_VALIDATION),
    "5 folds, 500 × 20,000": ((500, 20_000), CROSS_VALIDATION),
    "holdout, 1,000,000 × 20": ((1_000_000, 20), HOLDOUT + "print(model.fit(A, a).score(B, b))"),
    "t-test loop, 3,000 genes": (
        (200, 3_000),
        HOLDOUT + "keep = []\n"
        "for j in range(A.shape[1]):\n"
        "    if stats.ttest_ind(A[a == 0, j], A[a == 1, j]).pvalue < 0.05:\n"
        "        keep.append(j)\n"
        "print(model.fit(A[:, keep], a).score(B[:, keep], b))",
    ),
    "grid of 100 small fits": (
        (200, 20),
        'ms.GridSearchCV(model, {"logisticregression__C": np.logspace(-3, 3, 20)}).fit(X, y)',
    ),
    "leave-one-out, 2,000 rows": (
        (2_000, 5),
        "print(ms.cross_val_score(model, X, y, cv=ms.LeaveOneOut()).mean())",
    ),
}
TIMEOUT_SECONDS = 25
"""The timeout of each process. The measurements of a process that exceeds it are `inf`."""
UNTRACED_DEFAULTS = {"imports": "", "wrap": "", "context": "memoryview(b'')", "report": ""}
TOOLS = {
    "untraced": ("sklearn", [], {}),
    "leakaudit run": ("leakaudit", ["-m", "leakaudit", "run"], {}),
    "leakaudit.trace": (
        "leakaudit",
        [],
        {
            "imports": "import leakaudit",
            "context": "leakaudit.trace()",
            "report": "tracer.report()",
        },
    ),
    "leakaudit.wrap": (
        "leakaudit",
        [],
        {
            "imports": "import leakaudit",
            "wrap": "leakaudit.wrap",
            "report": "leakaudit.report(model)",
        },
    ),
    "ml-leakproof": ("ml_leakproof", ["-m", "ml_leakproof", "run"], {}),
    "splitguard": (
        "splitguard",
        [],
        {"imports": "import splitguard", "context": "splitguard.guard()"},
    ),
}


def measure_analysis(
    tool: str, shape: tuple[int, int], analysis: str
) -> tuple[float, float, float]:
    _, arguments, overrides = TOOLS[tool]
    body = analysis.replace("\n", "\n    ")
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "a.py").write_text(
            SCRIPT_TEMPLATE.format(shape=shape, analysis=body, **UNTRACED_DEFAULTS | overrides)
        )
        command = [sys.executable, *arguments, "a.py"]
        with contextlib.suppress(subprocess.TimeoutExpired):
            subprocess.run(
                command,
                cwd=directory,
                env=environment,
                capture_output=True,
                timeout=TIMEOUT_SECONDS,
            )
        if not Path(directory, "measured.json").exists():
            return math.inf, math.inf, math.inf
        seconds, memory, end_time = json.loads(Path(directory, "measured.json").read_text())
        return seconds, memory, time.time() - end_time


def main(rounds: str = "5", analysis_filter: str = "", tool_filter: str = "") -> None:
    tools = [tool for tool, (module, _, _) in TOOLS.items() if find_spec(module)]
    tools = [tool for tool in tools if tool == "untraced" or tool_filter in tool]
    for name, analysis in (
        (name, values) for name, values in ANALYSES.items() if analysis_filter in name
    ):
        runs = [[measure_analysis(tool, *analysis) for tool in tools] for _ in range(int(rounds))]
        minima = [
            [min(values) for values in zip(*tool_runs, strict=True)]
            for tool_runs in zip(*runs, strict=True)
        ]
        print(f"{name}: {minima[0][0]:.2f} s untraced")
        for tool, (seconds, memory, exit_seconds) in zip(tools, minima, strict=True):
            ratios = f"time {seconds / minima[0][0]:5.2f}×  memory {memory / minima[0][1]:4.2f}×"
            print(f"  {tool:18}{ratios}  after {exit_seconds:5.2f} s", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
