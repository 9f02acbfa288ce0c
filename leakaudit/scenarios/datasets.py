"""Define the generated datasets, and the sampling functions that scenarios share."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Array = NDArray[Any]
Generator = np.random.Generator


@dataclass(frozen=True, eq=False)
class Dataset:
    """A feature matrix `X` with one row per sample, and the outcomes `y`."""

    X: pd.DataFrame
    y: Array
    annotations: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Per-sample metadata that is not a feature: identifiers, true signs or error terms."""

    def select_rows(self, selector: Array) -> Dataset:
        """Return the samples that `selector`, an index array or a boolean mask, selects."""
        annotations = (
            self.annotations if self.annotations.empty else self.annotations.iloc[selector]
        )
        return Dataset(self.X.iloc[selector], self.y[selector], annotations)

    def replace_features(self, X: pd.DataFrame) -> Dataset:
        return replace(self, X=X)

    def get_annotation(self, name: str) -> Array:
        return np.asarray(self.annotations[name])


ReplicateData = Mapping[str, Dataset]
"""The datasets of one replicate, keyed by partition name."""


def build_feature_block(prefix: str, values: Array) -> pd.DataFrame:
    """Return `values` as a data frame with the columns `{prefix}_1`, `{prefix}_2` and so on."""
    return pd.DataFrame(values, columns=[f"{prefix}_{n + 1}" for n in range(values.shape[1])])


def sample_balanced_outcome(rng: Generator, sample_count: int) -> Array:
    return rng.permutation(np.arange(sample_count) % 2)


def compute_prevalence(sample_count: int) -> float:
    """Return the proportion of cases in a balanced outcome of length `sample_count`.

    It is below 0.5 if `sample_count` is odd.
    """
    return sample_count // 2 / sample_count


def compute_noisy_signs(y: Array, agreement: float, uniform: Array) -> Array:
    """Return signs that equal `2 * y - 1` with probability `agreement`.

    `uniform` contains one uniform random number per sample.
    """
    return np.where(uniform < agreement, 2.0 * y - 1, 1 - 2.0 * y)


def compute_correlation(first: Any, second: Any) -> float:
    return float(np.corrcoef(first, second)[0, 1])
