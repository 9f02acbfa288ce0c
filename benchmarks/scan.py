"""Benchmark `leakaudit scan` as a whole process, and leaklens if it is on the PATH.

python benchmarks/scan.py [DIRECTORY]...

Each DIRECTORY contains real scripts and notebooks, which are timed together. Generated scripts of
increasing size show how the cost scales.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

EXAMPLE = Path(__file__).resolve().parent.parent / "fixtures/genomics/leaky.py"
SCAN_COMMAND = [sys.executable, "-P", "-m", "leakaudit", "scan", "--format", "json"]
LEAKLENS_COMMAND = ["leaklens", "--json", "--scan"]
MAX_ROUNDS = 3
TIME_BUDGET_SECONDS = 2
"""The total run time after which no further round is started."""

SCRIPT_HEADER = """\
import pandas as pd
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC
df = pd.read_csv("cohort.csv")
"""
SCRIPT_FOOTER = 'print(cross_val_score(SVC(), df.drop(columns="y"), df["y"]))\n'
SECTION_TEMPLATE = """\
df["a{n}"] = df["b{n}"].fillna(df["b{n}"].median())
if df["c{n}"].max() > 9:
    df["c{n}"] = df["c{n}"] / 10
print(cross_val_score(SVC(), df[["a{n}", "c{n}"]], df["y"]))
"""
BRANCH_TEMPLATE = "if options.a{n}:\n    df = df - df.mean()\nelse:\n    df = df * 2\n"
CALL_TEMPLATE = "def f{n}(table):\n    return f{next}(table) + 1\n"
NON_MODELLING_TEMPLATE = '''\
def render{n}(request, names):
    """Give the page of one user."""
    page = {{"title": request.title.strip(), "names": [name.upper() for name in names]}}
    if request.user is None:
        raise PermissionError("sign in first")
    for name in sorted(names):
        page[name] = request.lookup(name, default="")
    return page


'''


class ResourceUsage(NamedTuple):
    seconds: float
    megabytes: float


def repeat_template(template: str, count: int) -> str:
    return "".join(template.format(n=n, next=n + 1) for n in range(count))


def generate_benchmark_inputs() -> Iterator[tuple[str, dict[str, str], str]]:
    """Yield the name, the source text by file name, and the path to scan of each input."""
    analysis, unrelated = (
        SCRIPT_HEADER + repeat_template(SECTION_TEMPLATE, 50),
        repeat_template(NON_MODELLING_TEMPLATE, 10),
    )
    yield "No modelling, 200 lines", {"a.py": repeat_template(NON_MODELLING_TEMPLATE, 20)}, "a.py"
    for lines in (200, 2_000, 8_000):
        name = f"{lines:,} lines, with {lines // 4:,} leaks"
        yield name, {"a.py": SCRIPT_HEADER + repeat_template(SECTION_TEMPLATE, lines // 4)}, "a.py"
    for count in (100, 1_000):
        yield (
            f"{count:,} branches",
            {"a.py": SCRIPT_HEADER + repeat_template(BRANCH_TEMPLATE, count) + SCRIPT_FOOTER},
            "a.py",
        )
    for depth in (30, 300):
        calls = f"{repeat_template(CALL_TEMPLATE, depth)}f{depth} = abs\ndf = f0(df)\n"
        yield f"Calls {depth} deep", {"a.py": SCRIPT_HEADER + calls + SCRIPT_FOOTER}, "a.py"
    package = {f"lab/m{n}.py": repeat_template(NON_MODELLING_TEMPLATE, 50) for n in range(200)}
    package["lab/__init__.py"] = repeat_template("from .m{n} import *\n", 200)
    package["a.py"] = f"import lab\n{analysis}"
    yield "A script that imports 100,000 lines", package, "a.py"
    example_source = EXAMPLE.read_text()
    files = {f"d{n // 50}/m{n}.py": unrelated if n % 100 else example_source for n in range(5_000)}
    yield "5,000 files, 50 of them analyses", files, "."


def measure_command(command: list[str], directory: Path) -> ResourceUsage:
    """Run `command` and return its duration and the peak memory of its largest process."""
    start, devnull = time.perf_counter(), subprocess.DEVNULL
    process = subprocess.Popen(command, cwd=directory, stdout=devnull, stderr=devnull)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    unit = 1e6 if sys.platform == "darwin" else 1e3
    return ResourceUsage(time.perf_counter() - start, usage.ru_maxrss / unit)


def measure_fastest_run(command: list[str], directory: Path) -> ResourceUsage:
    costs = [measure_command(command, directory)]
    while len(costs) < MAX_ROUNDS and sum(cost.seconds for cost in costs) < TIME_BUDGET_SECONDS:
        costs.append(measure_command(command, directory))
    return min(costs)


def build_benchmark_row(name: str, directory: Path, paths: list[str]) -> str:
    cold = measure_fastest_run([*SCAN_COMMAND, "--no-cache", *paths], directory)
    measure_command([*SCAN_COMMAND, *paths], directory)
    cells = [name, f"{cold.seconds:.2f} s", f"{cold.megabytes:.0f} MB"]
    cells.append(f"{measure_fastest_run([*SCAN_COMMAND, *paths], directory).seconds:.2f} s")
    if shutil.which(LEAKLENS_COMMAND[0]):
        files = [str(file) for path in paths for file in list_source_files(directory / path)]
        leaklens_seconds = measure_fastest_run([*LEAKLENS_COMMAND, *files], directory).seconds
        cells += [f"{leaklens_seconds:.2f} s", f"{leaklens_seconds / cold.seconds:.1f}"]
    return f"| {' | '.join(cells)} |"


def list_source_files(path: Path) -> list[Path]:
    return sorted(file for file in (path, *path.rglob("*")) if file.suffix in (".py", ".ipynb"))


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        # Both tools run from compiled bytecode, as they do when installed.
        os.environ.update(
            XDG_CACHE_HOME=temporary_directory,
            PYTHONPYCACHEPREFIX=f"{temporary_directory}/bytecode",
        )
        for name in ("LEAKAUDIT_NO_CACHE", "PYTHONDONTWRITEBYTECODE"):
            os.environ.pop(name, None)
        build_benchmark_row("to compile the bytecode", EXAMPLE.parent, [EXAMPLE.name])
        print("| Input | No cache | Memory | Unchanged | leaklens | leaklens ÷ no cache |")
        print("|---|---|---|---|---|---|")
        print(build_benchmark_row("The genomics example", EXAMPLE.parent, [EXAMPLE.name]))
        for index, (name, files, path) in enumerate(generate_benchmark_inputs()):
            directory = Path(temporary_directory, str(index))
            for file, text in files.items():
                (directory / file).parent.mkdir(parents=True, exist_ok=True)
                (directory / file).write_text(text)
            print(build_benchmark_row(name, directory, [path]), flush=True)
        if directories := [os.path.abspath(directory) for directory in sys.argv[1:]]:
            count = sum(len(list_source_files(Path(directory))) for directory in directories)
            print(
                build_benchmark_row(
                    f"{count} real scripts and notebooks", Path(temporary_directory), directories
                )
            )


if __name__ == "__main__":
    main()
