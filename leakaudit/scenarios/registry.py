"""Register the built-in scenarios by name."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from leakaudit.scenarios.cross_block_interaction import CrossBlockInteraction
from leakaudit.scenarios.global_scaling import GlobalScaling
from leakaudit.scenarios.marker_filter import MarkerFilter
from leakaudit.scenarios.misleading_block import MisleadingBlock
from leakaudit.scenarios.outcome_derived_predictor import OutcomeDerivedPredictor
from leakaudit.scenarios.parameters import require_condition
from leakaudit.scenarios.replicates import Replicates
from leakaudit.scenarios.scenario import Scenario
from leakaudit.scenarios.validation_reuse import ValidationReuse

SCENARIOS: Mapping[str, Scenario] = {
    item.name: item
    for item in (
        GlobalScaling(),
        MarkerFilter(),
        Replicates(),
        ValidationReuse(),
        OutcomeDerivedPredictor(),
        MisleadingBlock(),
        CrossBlockInteraction(),
    )
}
"""An instance of each scenario with default parameters, keyed by name."""


def configure_scenario(scenario: str | Scenario, parameters: Mapping[str, Any]) -> Scenario:
    """Return a copy of `scenario`, an instance or a name, with `parameters` overridden."""
    if not isinstance(scenario, Scenario):
        require_condition(
            scenario in SCENARIOS,
            f"there is no scenario {scenario!r}; the scenarios are {', '.join(SCENARIOS)}",
        )
        scenario = SCENARIOS[scenario]
    parameter_names = [item.name for item in fields(scenario)]
    for name in parameters:
        require_condition(
            name in parameter_names,
            f"{scenario.name} has no parameter {name!r}; it has {', '.join(parameter_names)}",
        )
    return replace(scenario, **parameters)
