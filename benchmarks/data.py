"""Measure the false positive rate, detection rate and run time of the data checks.

python benchmarks/data.py honest [COUNT] [FIRST_SEED]
python benchmarks/data.py leaky [COUNT] [FIRST_SEED]
python benchmarks/data.py bundled [SPLITS] [FIRST_SEED]
python benchmarks/data.py time
"""

import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets

sys.path.insert(0, str(Path(__file__).parents[1]))

from leakaudit.data.merge_snapshots import merge_snapshots
from leakaudit.data.run_checks import run_data_checks
from leakaudit.data.snapshot import create_snapshot
from leakaudit.data.study import Fold, Study
from leakaudit.records import Target
from tests.data.datasets import (
    LEAK_FREE_GENERATORS,
    LEAKY_GENERATORS,
    filter_definite_measurements,
    generate_grouped_folds,
    generate_leak_free_study,
)


def measure_false_positives(count=500, first_seed=0):
    alarm_counts, note_counts = Counter(), Counter()
    for seed in range(first_seed, first_seed + count):
        shape = list(LEAK_FREE_GENERATORS)[seed % len(LEAK_FREE_GENERATORS)]
        measurements = run_data_checks(*generate_leak_free_study(shape, seed)).measurements
        for result in measurements:
            print(
                f"{seed} {shape}: {result.kind}{' (note)' if result.caveat else ''}: "
                f"{result.detail}"
            )
        alarm_counts[shape] += bool(filter_definite_measurements(measurements))
        note_counts[shape] += len(measurements) > len(filter_definite_measurements(measurements))
    print(f"errors or warnings on {alarm_counts.total()} of {count}: {dict(+alarm_counts)}")
    print(f"notes on {note_counts.total()} of {count}: {dict(+note_counts)}")


def measure_detection_rates(count=40, first_seed=0):
    for name, (kind, generate) in LEAKY_GENERATORS.items():
        studies = (
            generate(np.random.default_rng(seed)) for seed in range(first_seed, first_seed + count)
        )
        results = [
            {result.kind for result in run_data_checks(*arguments).measurements}
            for arguments in studies
        ]
        others = Counter(other for kinds in results for other in kinds - {kind})
        print(
            f"{name:28}{sum(kind in kinds for kinds in results):4} of {count}  {dict(others) or ''}"
        )


def check_sklearn_datasets(count=100, first_seed=0):
    for name in ("iris", "wine", "digits", "breast_cancer", "diabetes", "linnerud"):
        features, outcome = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
        size, snapshot, kind_counts = len(features), create_snapshot(features), Counter()
        for seed in range(first_seed, first_seed + count):
            folds = generate_grouped_folds(np.random.default_rng(seed), np.arange(size))
            study = Study(size, folds, snapshot, outcome.to_numpy())
            for result in run_data_checks(study, Target()).measurements:
                kind_counts[result.kind + (" (note)" if result.caveat else "")] += 1
        print(f"{name:16}{count} splits: {dict(kind_counts) or 'nothing'}")


def time_function(function, rounds=1):
    durations = []
    for _ in range(rounds):
        start = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - start)
    return result, min(durations)


def measure_run_times():
    rng = np.random.default_rng(0)
    cases = [(100, 5, ""), (20_000, 200, ""), (500, 20_000, "")]
    cases += [(1_000_000, 20, variant) for variant in ("", "pandas", "P{:07}", "P{:07}_a")]
    for size, width, variant in cases:
        values = rng.normal(size=(size, width))
        outcome = (values[:, 0] + rng.normal(size=size) > 0).astype(int)
        table = pd.DataFrame(values) if variant == "pandas" else values
        columns = {}
        if "{" in variant:
            item = 2 if variant.endswith("_a") else 1
            ids = [variant.format(i // item).replace("a", "ab"[i % item]) for i in range(size)]
            columns["sample_id"] = np.array(ids, object)
        is_held_out = np.arange(size) >= size * 0.75
        partitions = [table[~is_held_out], table[is_held_out]]
        snapshots, snapshot_seconds = time_function(
            lambda partitions=partitions: [create_snapshot(partition) for partition in partitions],
            5,
        )
        chunks = list(zip(snapshots, map(np.flatnonzero, (~is_held_out, is_held_out)), strict=True))
        start = time.perf_counter()
        folds = [Fold(~is_held_out, is_held_out)]
        run_data_checks(
            Study(size, folds, merge_snapshots(chunks, size), outcome, columns), Target()
        )
        print(
            f"{size:>9,} × {width:<7,}{variant:10} take {snapshot_seconds * 1e3:6.2f} ms, "
            f"{sum(item.nbytes for item in snapshots) / 1e6:5.1f} MB, "
            f"gather and examine {time.perf_counter() - start:5.2f} s"
        )


if __name__ == "__main__":
    tasks = {
        "honest": measure_false_positives,
        "leaky": measure_detection_rates,
        "bundled": check_sklearn_datasets,
        "time": measure_run_times,
    }
    tasks[sys.argv[1]](*map(int, sys.argv[2:]))
