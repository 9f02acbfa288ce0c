"""Probe the public API of the main libraries, and print how each callable treats rows.

Usage: python -m benchmarks.catalogue [--all] [MODULE | methods]...

By default it prints only the callables that the catalogue does not list. Callables with the same
behaviour share a line, which can be pasted into `names`.
"""

import argparse
import contextlib
import importlib
import inspect
import signal
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from leakaudit.catalogue.entries import load_catalogue
from tests.catalogue import probe

MODULES = [
    "numpy", "numpy.linalg", "numpy.fft", "scipy.stats", "scipy.signal", "pandas", "polars",
    "sklearn.preprocessing", "sklearn.feature_selection", "sklearn.decomposition", "sklearn.impute",
    "sklearn.manifold", "sklearn.cluster", "sklearn.covariance", "sklearn.kernel_approximation",
    "sklearn.metrics.pairwise", "imblearn.over_sampling", "imblearn.under_sampling",
    "imblearn.combine", "statsmodels.stats.api", "statsmodels.tsa.stattools", "statsmodels.robust",
    "methods",
]  # fmt: skip
TIMEOUT_SECONDS = 3


def format_behaviours(behaviours: Mapping[str, probe.Behaviour]) -> str:
    """Return `behaviours`, by argument list or class, without those that raised."""
    names = {label: value.name.lower() for label, value in behaviours.items() if value}
    return ", ".join(f"{label}: {name}" for label, name in names.items()) or "not callable"


def describe_callable(function: Any) -> str:
    """Return the observed behaviour of a function or an estimator class."""
    if inspect.isclass(function):
        call = probe.build_estimator_call(function)
        description = format_behaviours({"fit": probe.probe_rows(call)})
        return description + (", uses the outcome" if probe.probe_outcome(call) else "")
    if probe.accepts_two_samples(function):
        return "two-sample"
    calls = probe.build_function_calls(function)
    return format_behaviours({label: probe.probe_rows(call) for label, call in calls.items()})


def describe_method(name: str) -> str:
    """Return the strongest behaviour of the method `name` on any table class."""
    return max(probe.probe_method(name).values(), default=probe.Behaviour.NOT_CALLABLE).name.lower()


def find_callables(module_name: str) -> Iterator[tuple[str, bool, Callable[[], str]]]:
    """Yield each name of `module_name`, whether it is catalogued, and a function that probes it."""
    catalogue = load_catalogue()
    if module_name == "methods":
        for name in sorted({n for cls, _ in probe.get_table_constructors() for n in dir(cls)}):
            if not probe.UNSAFE_NAME.search(name):
                yield name, name in catalogue.methods, partial(describe_method, name)
        return
    for name, value in probe.find_public_callables(importlib.import_module(module_name)):
        entry = catalogue.get_function(f"{module_name}.{name}")
        yield name, entry is not None and entry.name == name, partial(describe_callable, value)


def raise_timeout(*_: object) -> None:
    """Abort the current probe; the handler of `SIGALRM`."""
    raise probe.ProbeTimeout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", choices=MODULES, metavar="MODULE")
    parser.add_argument("--all", action="store_true", help="also probe the catalogued callables")
    options = parser.parse_args()
    signal.signal(signal.SIGALRM, raise_timeout)
    for module_name in options.modules or MODULES:
        callables, groups = list(find_callables(module_name)), defaultdict(list)
        with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
            for name, is_listed, describe in callables:
                if options.all or not is_listed:
                    signal.alarm(TIMEOUT_SECONDS)
                    try:
                        groups[describe()].append(name)
                    except probe.ProbeTimeout:
                        groups["timeout"].append(name)
                    signal.alarm(0)
        listed_count = sum(is_listed for _, is_listed, _ in callables)
        print(f"{module_name}: {listed_count} of {len(callables)} catalogued", flush=True)
        for description, names in sorted(groups.items()):
            print(f"  [{description}] {' '.join(names)}", flush=True)


if __name__ == "__main__":
    main()
