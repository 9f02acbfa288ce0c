import numpy as np
import pytest

from leakaudit.scenarios import SCENARIOS, MisleadingBlock, Replicates, ScenarioError, simulate
from leakaudit.scenarios.parameters import describe_parameters
from leakaudit.scenarios.quantities import compute_mean_and_interval
from leakaudit.scenarios.registry import configure_scenario
from tests.scenarios.minimum_parameters import MINIMUM_PARAMETERS


@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=SCENARIOS)
def test_seed_determines_generated_data(scenario):
    first, repeated, other = (scenario.generate(seed) for seed in (1, 1, 2))
    for name, dataset in first.items():
        assert dataset.X.equals(repeated[name].X)
        assert np.array_equal(dataset.y, repeated[name].y)
        assert not dataset.X.equals(other[name].X)


@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=SCENARIOS)
def test_listed_parameters_round_trip(scenario):
    assert (
        configure_scenario(
            scenario, {name: value for name, value, _ in describe_parameters(scenario)}
        )
        == scenario
    )


@pytest.mark.parametrize("name", SCENARIOS)
def test_minimum_parameters_yield_finite_results(name):
    table = simulate(name, replicates=2, **MINIMUM_PARAMETERS[name]).to_frame()
    assert list(table) == ["expected", "observed", "low", "high"]
    assert np.isfinite(table["observed"]).all()


def test_evaluation_settings_differ_only_in_z():
    data = MisleadingBlock(x_features=3, z_features=2, z_evaluation=(0.9, 0.3)).generate()
    assert list(data) == ["training", "stable", "agreement 0.3"]
    _, stable, shifted = data.values()
    is_equal = {column: stable.X[column].equals(shifted.X[column]) for column in stable.X}
    assert is_equal == {"X_1": True, "X_2": True, "X_3": True, "Z_1": False, "Z_2": False}
    assert np.array_equal(stable.y, shifted.y)


def test_design_checks_detect_mismatched_data():
    checks = MisleadingBlock().check(MisleadingBlock(x_agreement=0.6).generate())
    assert checks.loc["X agrees, training"].tolist() == pytest.approx([0.8, 0.6], abs=0.03)


def test_replicates_have_one_outcome_and_all_aliquots_per_person():
    cohort = Replicates(specimens=3).generate()["cohort"]
    people = cohort.annotations.assign(y=cohort.y).groupby("person")
    counts = people[["y", "specimen", "aliquot"]].nunique().drop_duplicates()
    assert counts.to_numpy().tolist() == [[1, 3, 6]]


def test_interval_uses_student_t_distribution():
    assert compute_mean_and_interval([1, 2, 3]) == pytest.approx((2, -0.4841, 4.4841), abs=1e-4)


@pytest.mark.parametrize("samples", [True, 20.5, None, [20], np.arange(100), 10**400])
def test_invalid_parameter_raises_one_line_error(samples):
    with pytest.raises(ScenarioError, match=r"\Asamples must be a whole number from 20 [^\n]*\Z"):
        MisleadingBlock(samples=samples)


def test_numpy_values_are_accepted():
    scenario = MisleadingBlock(samples=np.int64(50), z_evaluation=np.linspace(0, 1, 3))
    assert scenario == MisleadingBlock(samples=50, z_evaluation=(0, 0.5, 1))


@pytest.mark.filterwarnings("error::FutureWarning")
def test_learners_emit_no_future_warning():
    assert simulate("misleading-block", replicates=2, samples=200, held_out=50).results
