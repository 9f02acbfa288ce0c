"""Minimum valid parameter values of each scenario, for fast tests."""

MINIMUM_PARAMETERS = {
    "global-scaling": {"samples": 10, "held_out": 10, "features": 1},
    "marker-filter": {"samples": 10, "markers": 1, "selected": 1},
    "replicates": {"people": 20, "specimens": 1, "aliquots": 1, "features": 1, "folds": 2},
    "validation-reuse": {"samples": 10, "validation": 10, "studies": 1, "models": 1},
    "outcome-derived-predictor": {"samples": 10, "held_out": 10, "features": 0},
    "misleading-block": {"samples": 20, "held_out": 10},
    "cross-block-interaction": {"samples": 10, "held_out": 10},
}
