"""Provide simulations with known expected results that show each leak's effect on a score.

Importing this package imports numpy, pandas and scikit-learn, so `scan` must not import it.
"""

from leakaudit.scenarios.comparison import compare
from leakaudit.scenarios.cross_block_interaction import CrossBlockInteraction
from leakaudit.scenarios.datasets import Dataset
from leakaudit.scenarios.global_scaling import GlobalScaling
from leakaudit.scenarios.integration import (
    BlockSelection,
    EarlyIntegration,
    IntermediateIntegration,
    LateIntegration,
)
from leakaudit.scenarios.marker_filter import MarkerFilter
from leakaudit.scenarios.misleading_block import MisleadingBlock
from leakaudit.scenarios.outcome_derived_predictor import OutcomeDerivedPredictor
from leakaudit.scenarios.parameters import ScenarioError
from leakaudit.scenarios.registry import SCENARIOS
from leakaudit.scenarios.replicates import Replicates
from leakaudit.scenarios.scenario import Scenario
from leakaudit.scenarios.simulation import Simulation, SimulationResult, simulate
from leakaudit.scenarios.validation_reuse import ValidationReuse

__all__ = [
    "SCENARIOS",
    "BlockSelection",
    "CrossBlockInteraction",
    "Dataset",
    "EarlyIntegration",
    "GlobalScaling",
    "IntermediateIntegration",
    "LateIntegration",
    "MarkerFilter",
    "MisleadingBlock",
    "OutcomeDerivedPredictor",
    "Replicates",
    "Scenario",
    "ScenarioError",
    "Simulation",
    "SimulationResult",
    "ValidationReuse",
    "compare",
    "simulate",
]
