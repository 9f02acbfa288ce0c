"""Run a scenario, and pair each observed value with its expected value."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from leakaudit.scenarios.datasets import Generator
from leakaudit.scenarios.quantities import MeasuredQuantity, ResultPanel, compute_mean_and_interval
from leakaudit.scenarios.registry import configure_scenario
from leakaudit.scenarios.scenario import Scenario

ProgressWrapper = Callable[[Sequence[Generator]], Iterable[Generator]]


class SimulationResult(NamedTuple):
    panel: ResultPanel
    label: str
    expected: float | None
    """The analytical expectation, or None if no formula exists."""
    observed: float
    """The mean of the simulated values across replicates."""
    interval: tuple[float, float] | None
    """The 95% confidence interval of `observed`, or None for a deterministic example."""

    @property
    def name(self) -> str:
        return f"{self.panel.title}: {self.label}"


@dataclass(frozen=True)
class Simulation:
    scenario: Scenario
    seed: int
    replicates: int
    results: tuple[SimulationResult, ...]

    def group_results_by_panel(self) -> dict[ResultPanel, list[SimulationResult]]:
        grouped: dict[ResultPanel, list[SimulationResult]] = {}
        for result in self.results:
            grouped.setdefault(result.panel, []).append(result)
        return grouped

    def to_frame(self) -> pd.DataFrame:
        """Return a data frame of `expected`, `observed`, `low` and `high` by result name."""
        rows = {
            r.name: (r.expected, r.observed, *(r.interval or (None, None))) for r in self.results
        }
        columns = ["expected", "observed", "low", "high"]
        return pd.DataFrame(rows.values(), pd.Index(rows, name="name"), columns, dtype=float)


def simulate(
    scenario: str | Scenario,
    *,
    seed: int = 0,
    replicates: int | None = None,
    progress: ProgressWrapper = iter,
    **parameters: Any,
) -> Simulation:
    """Run `replicates` replicates of `scenario`, and return the summarized results.

    `progress` wraps the sequence of replicates, as `tqdm` does.
    """
    configured = configure_scenario(scenario, parameters)
    generators = configured.spawn_generators(seed, replicates)
    # The fits are small, so additional threads only add contention on a loaded machine.
    with threadpool_limits(1):
        runs = [_run_replicate(configured, rng) for rng in progress(generators)]
    exact = (
        _build_simulation_result(quantity, quantity.observed, None)
        for quantity in configured.compute_worked_examples()
    )
    simulated = map(_summarize_replicates, zip(*runs, strict=True))
    return Simulation(configured, seed, len(generators), (*exact, *simulated))


def _run_replicate(scenario: Scenario, rng: Generator) -> list[MeasuredQuantity]:
    data = scenario.generate_replicate(rng)
    return [*scenario.measure_replicate(data, rng), *scenario.compute_design_checks(data)]


def _summarize_replicates(quantities: Sequence[MeasuredQuantity]) -> SimulationResult:
    mean, *bounds = compute_mean_and_interval([quantity.observed for quantity in quantities])
    low, high = np.clip(bounds, *quantities[0].panel.limits)
    return _build_simulation_result(
        quantities[0], mean, (_normalize_float(low), _normalize_float(high))
    )


def _build_simulation_result(
    quantity: MeasuredQuantity, observed: float, interval: tuple[float, float] | None
) -> SimulationResult:
    expected = None if quantity.expected is None else _normalize_float(quantity.expected)
    return SimulationResult(
        quantity.panel, quantity.label, expected, _normalize_float(observed), interval
    )


def _normalize_float(value: float) -> float:
    """Return `value` rounded to 10 decimal places, with -0.0 converted to 0.0."""
    return round(float(value), 10) + 0.0
