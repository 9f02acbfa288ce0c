"""Tests of each published value against its formula and against simulated data."""

from functools import cache

import pytest

from leakaudit.scenarios import SCENARIOS, simulate

EXACT = [
    ("global-scaling", "training mean", "4"),
    ("global-scaling", "sample standard deviation", "2"),
    ("global-scaling", "held-out z-score, by the sample standard deviation", "48"),
    ("global-scaling", "held-out z-score, by StandardScaler", "58.79"),
    ("global-scaling", "pooled mean (leaky)", "28"),
    ("replicates", "accuracy of a nearest neighbour (leaky)", "1.00"),
    ("misleading-block", "100 cases, accuracy of 1.386 X", "0.800"),
    ("misleading-block", "100 cases, accuracy of 1.386 X + 1.600 Z", "0.200"),
    ("misleading-block", "200 cases, training accuracy of X", "0.800"),
    ("misleading-block", "200 cases, training accuracy of Z", "0.900"),
    ("cross-block-interaction", "Y at A = 1, B = 1", "3.25"),
    ("cross-block-interaction", "Y at A = 1, B = -1", "-0.15"),
    ("cross-block-interaction", "Y at A = -1, B = 1", "-1.85"),
    ("cross-block-interaction", "Y at A = -1, B = -1", "2.75"),
    ("cross-block-interaction", "Y = 2 AB, additive fit", "16"),
    ("cross-block-interaction", "Y = 2 AB, largest additive prediction", "0"),
    ("cross-block-interaction", "Y = 2 AB, with the product", "0"),
    ("cross-block-interaction", "Y = 3 AB, additive fit", "36"),
]
RULES = {
    "Accuracy: X alone": "0.800 0.800 0.800",
    "Accuracy: Z alone": "0.900 0.500 0.100",
    "Accuracy: X and Z": "0.900 0.500 0.100",
    "Log loss: X alone": "0.500 0.500 0.500",
    "Log loss: Z alone": "0.325 1.204 2.083",
    "Log loss: X and Z": "0.252 0.880 1.508",
    "Integration of the signs: early": "0.900 0.500 0.100",
    "Integration of the signs: intermediate": "0.900 0.500 0.100",
    "Integration of the signs: late": "0.900 0.500 0.100",
}
SIMULATED = [
    ("marker-filter", "filter refitted in each fold", "0.5"),
    ("replicates", "Cross-validated accuracy: split by person", "0.5"),
    ("replicates", "new people", "0.5"),
    ("validation-reuse", "Optimism: best of 2", "0.0226"),
    ("validation-reuse", "best of 2, same set (leaky)", "0.8226"),
    ("validation-reuse", "best of 2, fresh set", "0.8000"),
    ("validation-reuse", "Optimism in units of sigma: best of 2", "0.5642"),
    ("validation-reuse", "Optimism in units of sigma: best of 5", "1.1630"),
    ("validation-reuse", "Optimism in units of sigma: best of 20", "1.8675"),
    ("outcome-derived-predictor", "code, in the records (leaky)", "0.95"),
    ("outcome-derived-predictor", "marker, in the records", "0.95"),
    ("outcome-derived-predictor", "marker, at prediction time", "0.95"),
    ("misleading-block", "Weights: X", "1.386"),
    ("misleading-block", "Weights: Z", "2.197"),
    ("misleading-block", "its loss against X alone, reversed", "0.70"),
    ("misleading-block", "accuracy, chosen in evaluation (leaky), reversed", "0.80"),
    *(
        ("misleading-block", f"{rule}, {setting}", figure)
        for rule, row in RULES.items()
        for setting, figure in zip(
            ("stable", "uninformative", "reversed"), row.split(), strict=True
        )
    ),
    ("cross-block-interaction", "independent, correlation of AB with A", "0"),
    ("cross-block-interaction", "independent, correlation of AB with B", "0"),
    ("cross-block-interaction", "correlated, E[Y | A = 1]", "0.9"),
    ("cross-block-interaction", "correlated, E[Y | A = -1]", "0.9"),
]
OTHER_PARAMETERS = [
    ("global-scaling", {"training_values": (1, 5, 6, 9), "held_out_value": -3, "shift": 2}),
    ("replicates", {"people": 41, "specimens": 3, "aliquots": 1, "folds": 2}),
    ("validation-reuse", {"accuracy": 0.7, "sigma": 0.02, "models": (1, 3, 50)}),
    ("outcome-derived-predictor", {"agreement": 0.8, "features": 0, "held_out": 301}),
    ("misleading-block", {"x_agreement": 0.85, "z_agreement": 0.3, "z_evaluation": 0.65}),
    (
        "cross-block-interaction",
        {"a_features": 2, "b_features": 3, "pairs": [(1, 2), (2, 1)], "correlation": -0.8},
    ),
]


@cache
def simulate_with_defaults(scenario):
    return simulate(scenario)


def get_result(scenario, name):
    (quantity,) = (
        each for each in simulate_with_defaults(scenario).results if name in (each.name, each.label)
    )
    return quantity


def matches_printed_value(value, printed):
    digits = len(printed.partition(".")[2])
    return value == pytest.approx(float(printed), abs=0.5 * 10**-digits if digits else 1e-9)


def is_within_tolerance(quantity):
    """Return whether `quantity.observed` is within two interval half-widths of `quantity.expected`.

    This is about four standard errors, which allows for hundreds of comparisons.
    """
    half_width = max(
        abs(end - quantity.observed) for end in quantity.interval or [quantity.observed]
    )
    return abs(quantity.observed - quantity.expected) <= 2 * half_width + 1e-9


def get_results_outside_tolerance(simulation):
    return [r for r in simulation.results if r.expected is not None and not is_within_tolerance(r)]


@pytest.mark.parametrize(("scenario", "name", "printed"), EXACT)
def test_exact_result_matches_published_value(scenario, name, printed):
    quantity = get_result(scenario, name)
    assert matches_printed_value(quantity.expected, printed)
    assert matches_printed_value(quantity.observed, printed)
    assert quantity.interval is None


@pytest.mark.parametrize(("scenario", "name", "printed"), SIMULATED)
def test_simulated_result_matches_published_value(scenario, name, printed):
    quantity = get_result(scenario, name)
    low, high = quantity.interval
    assert matches_printed_value(quantity.expected, printed)
    assert is_within_tolerance(quantity)
    assert 0 < high - low < 0.1


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_default_results_match_expected_values(scenario):
    names = [each.name for each in simulate_with_defaults(scenario).results]
    assert get_results_outside_tolerance(simulate_with_defaults(scenario)) == []
    assert len(names) == len(set(names))


@pytest.mark.parametrize(("scenario", "parameters"), OTHER_PARAMETERS)
def test_results_match_formulas_for_other_parameters(scenario, parameters):
    assert get_results_outside_tolerance(simulate(scenario, replicates=8, **parameters)) == []


def test_leaky_filter_scores_perfectly_on_noise():
    leaky = get_result("marker-filter", "filter on all samples (leaky)")
    assert matches_printed_value(leaky.observed, "1.00")
    assert leaky.expected is None


def test_informative_markers_have_no_expected_score():
    sizes = {"markers": 50, "selected": 10, "informative": 10}
    leak_free = simulate("marker-filter", replicates=2, **sizes).results[0]
    assert leak_free.expected is None
    assert leak_free.observed > 0.8


def test_specimen_split_overestimates_unseen_person_accuracy():
    estimate = get_result("replicates", "split by specimen")
    assert estimate.observed > 0.85
    assert get_result("replicates", "new specimens of known people").observed > 0.95
    assert get_result("replicates", "new people").observed < 0.55
    assert get_result("replicates", "split by aliquot").observed > 0.99


@pytest.mark.parametrize("fault", ["missing", "mistyped"])
def test_grouped_folds_leak_with_invalid_identifiers(fault):
    assert get_result("replicates", f"split by person, some IDs {fault}").interval[0] > 0.65


def test_tuned_threshold_score_is_optimistic():
    reused = get_result("validation-reuse", "tuned threshold, same set (leaky)")
    fresh = get_result("validation-reuse", "tuned threshold, fresh set")
    assert fresh.interval[1] < 0.8 < reused.interval[0]


def test_outcome_derived_code_scores_chance_at_prediction_time():
    assert get_result("outcome-derived-predictor", "code, at prediction time").observed == 0.5


def test_training_accuracy_selects_block_z():
    assert get_result("misleading-block", "share of training sets that pick Z").observed == 1


@pytest.mark.parametrize("strategy", ["early", "intermediate", "late", "block selection"])
def test_integration_strategies_degrade_under_reversed_block(strategy):
    name = f"Integration of blocks of features: {strategy}"
    assert get_result("misleading-block", f"{name}, stable").observed > 0.87
    assert get_result("misleading-block", f"{name}, reversed").observed < 0.25


def test_additive_learner_has_highest_interaction_error():
    explicit, flexible, additive = (
        get_result("cross-block-interaction", f"Held-out mean squared error: {learner}").interval
        for learner in ("explicit products", "flexible", "additive")
    )
    assert explicit[1] < flexible[0] < flexible[1] < additive[0]


def test_leaky_product_screening_inflates_score():
    leak_free = get_result("cross-block-interaction", "products screened on training samples")
    leaky = get_result("cross-block-interaction", "products screened on all samples (leaky)")
    assert leak_free.interval[1] < leaky.interval[0]
