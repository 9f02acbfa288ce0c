import pytest

from leakaudit.heuristics import column_names, function_names, sample_names, variable_names
from leakaudit.heuristics.words import PERSON_NOUNS, normalize_name


@pytest.mark.parametrize("name", ["patientID", "Patient_ID", "PATIENT.id", " patient id"])
def test_tokenizer_normalizes_case_and_separators(name):
    assert normalize_name(name) == "patient id"


@pytest.mark.parametrize("noun", PERSON_NOUNS.split("|"))
def test_every_heuristic_recognizes_each_person_noun(noun):
    assert column_names.infer_unit(f"{noun}_id") == "person"
    assert column_names.infer_unit(f"{noun}_age") is None
    assert column_names.is_grouping_identifier(noun)
    assert variable_names.is_person_variable(noun)
    assert variable_names.is_person_list_variable(f"{noun}s")
    assert sample_names.UNIT_PREFIXES["person"].search(f"{noun}-12")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("X_val", True),
        ("held_out", True),
        ("holdout", True),
        ("values", False),
        ("train_val", False),
    ],
)
def test_held_out_name_excludes_lookalikes(name, expected):
    assert variable_names.is_held_out_name(name) == expected


@pytest.mark.parametrize(
    ("name", "role"), [("zscore", "scale"), ("run_pca", "reduce"), ("upcast", None)]
)
def test_role_is_guessed_from_function_name(name, role):
    assert function_names.guess_role(name) == role
