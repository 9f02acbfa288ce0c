"""Track a hyperparameter from the selection that chose it to the model that receives it.

Numbers and short strings cannot be tagged, because Python interns them. A selected value is
therefore matched by object identity, in a model of the same class as one of the candidates.
"""

from typing import Any

import numpy as np

from leakaudit.domain import Dependencies, Dependency
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter

_MAX_SELECTED_SETTINGS = 16


def record_selected_settings(
    state: ShadowInterpreter, value: Any, dependencies: Dependencies
) -> None:
    """Record `value` as selected if the `dependencies` of it or its index include a selection."""
    if choices := state.recorder.get_selections(dependencies):
        settings = value.values() if isinstance(value, dict) else [value]
        state.selected_settings += [
            (each, choices) for each in settings if each is None or np.isscalar(each)
        ]
        del state.selected_settings[:-_MAX_SELECTED_SETTINGS]


def get_setting_selections(state: ShadowInterpreter, estimator: Any, name: str) -> Dependencies:
    """Return the selections that chose a hyperparameter of `estimator`."""
    return frozenset(
        Dependency(choice)
        for value, choices in state.selected_settings
        if any(value is each for each in vars(estimator).values())
        for choice in choices
        if name in _get_candidate_model_names(state, choice)
    )


def _get_candidate_model_names(state: ShadowInterpreter, choice: int) -> set[str]:
    recorder = state.recorder
    scores = recorder.selections[choice].scores
    evaluations = (
        evaluation
        for score in scores
        for evaluation in recorder.evaluations_by_score.get(score, ())
    )
    return {
        recorder.pending_operations[model].name
        for evaluation in evaluations
        for model in evaluation.prediction.models
    }
