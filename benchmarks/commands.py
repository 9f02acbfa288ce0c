"""Benchmark each command on a study of typical size and on one ten times as large.

python benchmarks/commands.py [ROUNDS]

The larger study has more samples for commands that read data, and more code for the others.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

SAMPLE_COUNT, GENE_COUNT, SECTION_COUNT = 200, 2000, 10
SCRIPT_HEADER = """\
import pandas as pd
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.preprocessing import StandardScaler
table = pd.read_parquet("study.parquet")
X, y = table.drop(columns=["patient", "set", "relapse"]), table["relapse"]
"""
LEAK_TEMPLATE = "print(cross_val_score({}, SelectKBest(k=50).fit_transform(X, y), y).mean())\n"
WRAP_SETUP = "import leakaudit\nmodel = leakaudit.wrap(LogisticRegression())\n"
SECTION_TEMPLATE = """\
Z{0} = StandardScaler().fit_transform(X)
a{0}, b{0}, c{0}, d{0} = train_test_split(Z{0}, y, random_state={0})
print(LogisticRegression().fit(a{0}, c{0}).score(b{0}, d{0}))
"""
COMMANDS = {
    "The analysis alone": "analysis.py",
    "`run`": "-m leakaudit run analysis.py",
    "`wrap`, and its report": "wrapped.py",
    "`run --measure`": "-m leakaudit run --measure analysis.py",
    "`check`, Parquet": "-m leakaudit check study.parquet --split set --outcome relapse",
    "`check`, CSV": "-m leakaudit check study.csv --split set --outcome relapse",
    "`scan`": "-m leakaudit scan long.py --format json --output audit.json",
    "`scan --html`": "-m leakaudit scan long.py --html audit.html",
    "`report`, as HTML": "-m leakaudit report audit.json --format html",
    "`scan --fix`": "-m leakaudit scan --fix long.py",
}


def write_datasets(directory, scale):
    import numpy as np
    import pandas as pd

    rng, size = np.random.default_rng(0), SAMPLE_COUNT * scale
    table = pd.DataFrame(rng.normal(size=(size, GENE_COUNT)).round(3)).add_prefix("gene_")
    table = table.assign(
        patient=[f"P{n}" for n in range(size)],
        set=rng.choice(["train", "test"], size, p=[0.7, 0.3]),
        relapse=rng.integers(2, size=size),
    )
    table.to_parquet(directory / "study.parquet")
    table.to_csv(directory / "study.csv", index=False)


def write_scripts(directory, scale):
    (directory / "analysis.py").write_text(
        SCRIPT_HEADER + LEAK_TEMPLATE.format("LogisticRegression()")
    )
    (directory / "wrapped.py").write_text(
        f"{SCRIPT_HEADER}{WRAP_SETUP}{LEAK_TEMPLATE.format('model')}leakaudit.report(model)\n"
    )
    (directory / "long.py").write_text(
        SCRIPT_HEADER + "".join(map(SECTION_TEMPLATE.format, range(SECTION_COUNT * scale)))
    )


def measure_command(directory, command):
    """Run `command` and return its seconds and its largest process's peak memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *command.split()],
        cwd=directory,
        env={**os.environ, "LEAKAUDIT_NO_CACHE": "1"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def benchmark_commands(scale, rounds):
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        # Use a separate process, because a child inherits the peak memory of its parent.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_datasets, directory, scale).result()
        for command in COMMANDS.values():
            measurements = []
            for _ in range(rounds):
                write_scripts(directory, scale)
                measurements.append(measure_command(directory, command))
            yield "{:.1f} s, {:.0f} MB".format(*min(measurements))


if __name__ == "__main__":
    rounds = int(sys.argv[1]) if sys.argv[1:] else 3
    print("| Command | Usual size | Ten times |\n|---|---|---|")
    for row in zip(
        COMMANDS,
        list(benchmark_commands(1, rounds)),
        list(benchmark_commands(10, rounds)),
        strict=True,
    ):
        print("|", " | ".join(row), "|")
