"""Define the abstract base class of all simulation scenarios."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import ClassVar

import numpy as np
import pandas as pd

from leakaudit.scenarios.datasets import Generator, ReplicateData
from leakaudit.scenarios.fitting import Estimator, ScoringFunction
from leakaudit.scenarios.parameters import NumberConstraint, build_count_range, validate_parameter
from leakaudit.scenarios.quantities import MeasuredQuantity

_SEED_CONSTRAINT = NumberConstraint(0, 2**32 - 1, is_integer=True)


@dataclass(frozen=True, kw_only=True)
class Scenario(ABC):
    """A data-generating process with known expected results, whose fields are its parameters."""

    name: ClassVar[str]
    title: ClassVar[str]
    explanation: ClassVar[str]
    rules: ClassVar[tuple[str, ...]]
    """The IDs of the rules whose findings the scenario illustrates."""
    replicates: ClassVar[int] = 20
    """The default number of replicates."""
    has_continuous_outcome: ClassVar[bool] = False
    """Whether the outcome is continuous rather than a class label."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = validate_parameter(
                field.name, getattr(self, field.name), field.metadata["allowed"]
            )
            object.__setattr__(self, field.name, value)

    def generate(self, seed: int = 0) -> ReplicateData:
        """Return the data of the first replicate that `simulate` and `compare` use for `seed`."""
        return self.generate_replicate(self.spawn_generators(seed)[0])

    def check(self, data: ReplicateData) -> pd.DataFrame:
        """Return the `expected` and `observed` value of each design check of `data`, by name."""
        rows = [
            (quantity.label, quantity.expected, quantity.observed)
            for quantity in self.compute_design_checks(data)
        ]
        return pd.DataFrame(rows, columns=["name", "expected", "observed"]).set_index("name")

    def spawn_generators(self, seed: int, replicates: int | None = None) -> list[Generator]:
        """Return an independent random generator for each replicate, derived from `seed`.

        Increasing `replicates` does not change the earlier generators.
        """
        replicate_count = self.replicates if replicates is None else replicates
        root = np.random.SeedSequence(validate_parameter("seed", seed, _SEED_CONSTRAINT))
        children = root.spawn(
            validate_parameter("replicates", replicate_count, build_count_range(2))
        )
        return [np.random.default_rng(child) for child in children]

    def compute_worked_examples(self) -> Iterator[MeasuredQuantity]:
        """Yield the quantities of the deterministic worked examples."""
        return iter(())

    @abstractmethod
    def generate_replicate(self, rng: Generator) -> ReplicateData:
        """Return the datasets of one replicate, sampled with `rng`."""

    @abstractmethod
    def compute_design_checks(self, data: ReplicateData) -> Iterator[MeasuredQuantity]:
        """Yield statistics of `data` that verify it against the scenario's parameters."""

    @abstractmethod
    def score_estimator(
        self, estimator: Estimator, data: ReplicateData, scorer: ScoringFunction
    ) -> dict[str, float]:
        """Return the score of `estimator` in each evaluation setting, reference setting first."""

    @abstractmethod
    def measure_replicate(self, data: ReplicateData, rng: Generator) -> Iterator[MeasuredQuantity]:
        """Fit the scenario's built-in estimators to `data`, and yield the measured quantities."""
