"""Tests of fact derivation on records with concrete rows, which static analysis never produces."""

from leakaudit.engine.fact_derivation import derive_facts
from leakaudit.records import AnalysisRecords, Evaluation, Rows, Step, StepApplication
from tests.support import build_location

TRAIN, TEST = range(80), range(80, 100)


def build_records(scaler_rows, model_rows=TRAIN):
    uses = (StepApplication(0, "scale"),)
    steps = {
        0: Step(
            "scale", "StandardScaler", build_location(1), Rows.from_positions("cohort", scaler_rows)
        ),
        1: Step(
            "model", "SVC", build_location(2), Rows.from_positions("cohort", model_rows), True, uses
        ),
    }
    score = Evaluation(
        build_location(3),
        Rows.from_positions("cohort", TEST),
        (1,),
        uses,
        "accuracy",
        named_held_out=True,
    )
    return AnalysisRecords(steps, evaluations=(score,))


def test_step_fitted_on_held_out_rows_yields_overlap_count():
    (fact,) = derive_facts(build_records(range(85))).facts
    assert fact.attributes == {"role": "scale", "outcome": False, "saw": "both-sides"}
    assert (fact.row_counts, fact.assumption, fact.caveat) == ((5, 20), None, None)


def test_step_fitted_on_training_rows_yields_no_fact():
    derived = derive_facts(build_records(TRAIN))
    assert derived.facts == ()
    assert [(each.name, each.saw_held_out) for each in derived.operations] == [
        ("StandardScaler", "no"),
        ("SVC", "no"),
    ]


def test_step_fitted_only_on_held_out_rows_yields_fact():
    (fact,) = derive_facts(build_records(TEST)).facts
    assert (fact.attributes["saw"], fact.row_counts) == ("held-out-only", (20, 20))


def test_model_fitted_on_held_out_rows_yields_fact():
    (fact,) = derive_facts(build_records(TRAIN, model_rows=range(83))).facts
    assert (fact.name, fact.row_counts) == ("model-saw-held-out", (3, 20))
