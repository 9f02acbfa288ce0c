"""Seeded datasets with and without leakage, for the tests and `benchmarks/data.py`."""

import numpy as np
import pandas as pd
from scipy import sparse

from leakaudit.data.snapshot import create_snapshot
from leakaudit.data.study import Fold, Study
from leakaudit.records import Target


def filter_definite_measurements(measurements):
    return [each for each in measurements if each.caveat is None]


def build_folds(fold_ids):
    return [Fold(fold_ids != fold_id, fold_ids == fold_id) for fold_id in np.unique(fold_ids)]


def build_holdout(is_held_out):
    return [Fold(~np.asarray(is_held_out), np.asarray(is_held_out))]


def generate_grouped_folds(rng, groups):
    """Return a random holdout or k-fold split in which no value of `groups` spans partitions."""
    group_ranks = rng.permutation(groups.max() + 1)[groups]
    if rng.random() < 0.5:
        return build_holdout(group_ranks < (groups.max() + 1) * rng.uniform(0.2, 0.4))
    return build_folds(group_ranks % rng.choice([3, 5, 10]))


def sample_log_uniform(rng, low, high):
    return int(np.exp(rng.uniform(np.log(low), np.log(high + 1))))


def generate_normal_features(rng, rows=(40, 1500), columns=(5, 60)):
    return rng.normal(size=(sample_log_uniform(rng, *rows), sample_log_uniform(rng, *columns)))


def generate_outcome(rng, values, prevalence=None):
    """Return an outcome that column 0 of `values` predicts with an AUC of up to about 0.9."""
    marker = pd.Series(values[:, 0]).rank(pct=True).fillna(0.5).to_numpy()
    risk = rng.uniform(0, 4.5) * marker + rng.normal(size=len(values))
    kind = "binary" if prevalence else rng.choice(["binary", "binary", "classes", "quantity"])
    if kind == "quantity":
        return risk
    quantiles = [1 - (prevalence or 0.5)] if kind == "binary" else [0.3, 0.6, 0.8]
    return np.searchsorted(np.quantile(risk, quantiles), risk)


def generate_discrete_features(rng):
    values = generate_normal_features(rng, (40, 4000), (2, 40))
    values += rng.uniform(0, 2) * rng.normal(size=(len(values), 1))
    if rng.random() < 0.6:
        return (values > rng.normal(0, 1.2, values.shape[1])).astype(float)
    return np.clip(np.round(values), -2, 2)


def generate_one_hot_features(rng):
    size = sample_log_uniform(rng, 60, 3000)
    level_counts = rng.integers(2, 30, rng.integers(2, 7))
    blocks = [np.eye(k)[rng.choice(k, size, p=rng.dirichlet(np.ones(k)))] for k in level_counts]
    return np.hstack([*blocks, np.round(rng.normal(60, 10, (size, rng.integers(0, 3))))])


def generate_clustered_features(rng):
    values = generate_normal_features(rng, (60, 2000), (2, 200))
    count = sample_log_uniform(rng, 2, min(50, len(values) // 12))
    cluster = rng.choice(count, len(values), p=rng.dirichlet(np.full(count, rng.choice([1, 10]))))
    centres = rng.normal(0, rng.uniform(1, 10), (count, values.shape[1]))
    return centres[cluster] + values * rng.uniform(0.5, 1.5, count)[cluster, None]


def generate_low_rank_features(rng):
    factors = generate_normal_features(rng, columns=(1, 8))
    values = factors @ rng.normal(size=(factors.shape[1], sample_log_uniform(rng, 10, 300)))
    return values + rng.choice([0, 0.01, 0.3]) * rng.normal(size=values.shape)


def generate_heavy_tailed_features(rng):
    values = generate_normal_features(rng, columns=(2, 100))
    if rng.random() < 0.5:
        return np.exp(2 * values)
    return values / np.abs(rng.normal(size=(len(values), 1)))


def generate_count_features(rng):
    size, width = sample_log_uniform(rng, 60, 2000), sample_log_uniform(rng, 20, 1000)
    rates = np.outer(rng.lognormal(0, 0.7, size), 1 / np.arange(1, width + 1))
    return rng.poisson(rng.uniform(0.3, 10) * rates).astype(float)


def generate_clinical_features(rng):
    """Return rounded values, binary flags and a laboratory panel that is missing for many rows."""
    size = sample_log_uniform(rng, 60, 4000)
    panel = np.round(rng.normal(5, 1, (size, sample_log_uniform(rng, 1, 20))), 1)
    panel[rng.random(size) < rng.uniform(0, 0.6)] = rng.choice([np.nan, 0, 5.013])
    age = np.round(rng.normal(60, 12, (size, 1)))
    return np.hstack(
        [age, age // 10, rng.random((size, sample_log_uniform(rng, 1, 10))) < 0.2, panel]
    )


def generate_replicates(
    rng, replicate_count=None, fraction=1.0, columns=(10, 500), person_count_range=(20, 200)
):
    profiles = generate_normal_features(rng, person_count_range, columns)
    replicate_count = replicate_count or rng.integers(2, 7)
    person_ids = np.repeat(
        np.arange(len(profiles)), np.where(rng.random(len(profiles)) < fraction, replicate_count, 1)
    )
    noise = rng.normal(0, rng.uniform(0.05, 0.35), (len(person_ids), profiles.shape[1]))
    return profiles[person_ids] + noise, generate_outcome(rng, profiles)[person_ids], person_ids


LEAK_FREE_GENERATORS = {
    "wide": lambda rng: generate_normal_features(rng, (20, 200), (500, 5000)),
    "tall": lambda rng: generate_normal_features(rng, (3000, 20_000), (2, 20)),
    "small": lambda rng: generate_normal_features(rng, (10, 40), (1, 50)),
    "low-dimensional": lambda rng: np.round(
        generate_normal_features(rng, columns=(1, 5)), rng.choice([1, 2, 9])
    ),
    "discrete": generate_discrete_features,
    "one-hot": generate_one_hot_features,
    "clustered": generate_clustered_features,
    "imbalanced": lambda rng: generate_normal_features(rng, (100, 3000), (2, 500)),
    "mixed": generate_clinical_features,
    "sparse": generate_count_features,
    "correlated": generate_low_rank_features,
    "heavy-tailed": generate_heavy_tailed_features,
    "replicates kept together": None,
}


def generate_leak_free_study(shape, seed):
    rng = np.random.default_rng(seed)
    if LEAK_FREE_GENERATORS[shape] is None:
        values, outcome, groups = generate_replicates(rng, columns=(2, 500))
    else:
        values = LEAK_FREE_GENERATORS[shape](rng)
        prevalence = rng.uniform(0.01, 0.1) if shape == "imbalanced" else None
        outcome, groups = generate_outcome(rng, values, prevalence), np.arange(len(values))
    size = len(values)
    columns = {"plate": rng.integers(0, sample_log_uniform(rng, 2, 12), groups.max() + 1)[groups]}
    if LEAK_FREE_GENERATORS[shape] is not None:
        sites = rng.integers(1, sample_log_uniform(rng, 2, 30) + 1, size)
        pattern = rng.choice(["GSM{1:07}", "{0:02}-{1:04}", "batch{0}_{1:03}", "S{0}_P{1}"])
        columns["sample_id"] = np.array([pattern.format(s, i) for i, s in enumerate(sites)], object)
    table = sparse.csr_matrix(values) if shape == "sparse" else values
    study = Study(
        size, generate_grouped_folds(rng, groups), create_snapshot(table), outcome, columns
    )
    return study, Target(batch="plate")


def _build_randomly_split_study(rng, values, outcome, target=None, **columns):
    folds = generate_grouped_folds(rng, np.arange(len(values)))
    return Study(len(values), folds, create_snapshot(values), outcome, columns), target or Target()


def _generate_duplicate_study(rng, values, fraction):
    outcome = generate_outcome(rng, values)
    copies = rng.choice(len(values), max(1, int(fraction * len(values))), replace=False)
    rows = np.append(np.arange(len(values)), copies)
    is_held_out = np.append(rng.random(len(values)) < 0.2, np.ones(len(copies), bool))
    is_held_out[copies] = False
    return Study(
        len(rows), build_holdout(is_held_out), create_snapshot(values[rows]), outcome[rows]
    ), Target()


def _generate_identifier_study(rng, column, pattern):
    values, outcome, person_ids = generate_replicates(rng)
    ids = [
        pattern.format(person, row - np.argmax(person_ids == person) + 1)
        for row, person in enumerate(person_ids)
    ]
    return _build_randomly_split_study(rng, values, outcome, **{column: np.array(ids, object)})


def _generate_study_with_column(rng, make_column):
    values = generate_normal_features(rng, (60, 1500), (5, 1000))
    outcome = generate_outcome(rng, values, rng.uniform(0.2, 0.5))
    return _build_randomly_split_study(
        rng, np.column_stack([values, make_column(outcome)]), outcome
    )


def generate_misleading_block(rng, agreement, size=400, width=1):
    """Return a study and target in which block Z shifts between the partitions.

    X agrees with the outcome with probability 0.8. Z does so with probability 0.9 in training rows
    and `agreement` in held-out rows.
    """
    outcome = rng.choice([-1, 1], 2 * size)
    is_held_out = np.arange(2 * size) >= size
    probabilities = {"X": np.full(2 * size, 0.8), "Z": np.where(is_held_out, agreement, 0.9)}
    table = {
        name + (str(i) if width > 1 else ""): outcome * np.where(rng.random(2 * size) < p, 1, -1)
        for name, p in probabilities.items()
        for i in range(width)
    }
    target = Target(blocks={"X": "X*", "Z": "Z*"} if width > 1 else {})
    return Study(
        2 * size, build_holdout(is_held_out), create_snapshot(pd.DataFrame(table)), outcome
    ), target


def _generate_confounded_study(rng):
    values = generate_normal_features(rng, (100, 1000))
    plate = rng.integers(0, 4, len(values))
    outcome = rng.random(len(values)) < np.where(plate < 2, 0.2, 0.8)
    return _build_randomly_split_study(rng, values, outcome, Target(batch="plate"), plate=plate)


LEAKY_GENERATORS = {
    "one copied row": (
        "duplicates",
        lambda r: _generate_duplicate_study(r, generate_normal_features(r, columns=(8, 100)), 0),
    ),
    "5% copied, continuous": (
        "duplicates",
        lambda r: _generate_duplicate_study(r, generate_normal_features(r), 0.05),
    ),
    "5% copied, clinical": (
        "duplicates",
        lambda r: _generate_duplicate_study(r, generate_clinical_features(r), 0.05),
    ),
    "5% copied, 40-200 flags": (
        "duplicates",
        lambda r: _generate_duplicate_study(
            r, 1.0 * (generate_normal_features(r, columns=(40, 200)) > 0.5), 0.05
        ),
    ),
    "2-6 replicates": (
        "close-rows",
        lambda r: _build_randomly_split_study(r, *generate_replicates(r)[:2]),
    ),
    "2-6 replicates, 4-9 columns": (
        "close-rows",
        lambda r: _build_randomly_split_study(r, *generate_replicates(r, columns=(4, 9))[:2]),
    ),
    "a twin for 15% of people": (
        "close-rows",
        lambda r: _build_randomly_split_study(
            r, *generate_replicates(r, 2, 0.15, person_count_range=(100, 600))[:2]
        ),
    ),
    "patient column": (
        "shared-identifier",
        lambda r: _generate_identifier_study(r, "patient_id", "P{0}"),
    ),
    "numbered stems": (
        "shared-stem",
        lambda r: _generate_identifier_study(r, "sample_id", "{0:03}-{1}"),
    ),
    "recoded outcome": (
        "outcome-copy",
        lambda r: _generate_study_with_column(r, lambda y: 5 - 3 * y),
    ),
    "code after the outcome": (
        "decisive-feature",
        lambda r: _generate_study_with_column(
            r, lambda y: np.where(y, 20, r.integers(1, 7, len(y)))
        ),
    ),
    "missing by outcome": (
        "decisive-feature",
        lambda r: _generate_study_with_column(
            r, lambda y: np.where(y, r.normal(size=len(y)), np.nan)
        ),
    ),
    "numbered by class": (
        "identifier-feature",
        lambda r: _generate_study_with_column(
            r, lambda y: np.argsort(np.argsort(y, kind="stable"))
        ),
    ),
    "reversed, 100 a side": ("shift", lambda r: generate_misleading_block(r, 0.1, 100)),
    "uninformative, 100 a side": ("shift", lambda r: generate_misleading_block(r, 0.5, 100)),
    "uninformative, 400 a side": ("shift", lambda r: generate_misleading_block(r, 0.5)),
    "confounded plate": ("confounding", _generate_confounded_study),
}
