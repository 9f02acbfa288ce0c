import numpy as np
import pandas as pd
import pytest

from leakaudit.records import DisjointIdentifier, Target
from tests.data.datasets import build_folds
from tests.data.support import (
    check_table,
    generate_noise,
    get_leaked_rows,
    get_signs,
    get_single_measurement,
)

pytestmark = pytest.mark.filterwarnings("error")

PERSON_IDS = np.repeat(np.arange(30), 3)
RESTARTING_ROW_NUMBERS = np.concatenate([np.arange(60), np.arange(30)])
IS_SECOND_FILE = np.arange(90) >= 60


def format_identifiers(pattern, suffixes="abc"):
    return [pattern.format(person, suffixes[row % 3], row) for row, person in enumerate(PERSON_IDS)]


def test_inferred_identifier_has_assumption_and_declared_has_none():
    inferred = get_single_measurement(check_table(patient_id=PERSON_IDS), "shared-identifier")
    assert inferred.detail == "30 of 30 held-out rows share their `patient_id` with a training row"
    assert inferred.unit == "person" and inferred.assumption and not inferred.is_declared
    for arguments in ({"kin": PERSON_IDS, "target": Target(group="kin")}, {"groups": PERSON_IDS}):
        declared = get_single_measurement(check_table(**arguments), "shared-identifier")
        assert declared.is_declared and declared.assumption is None


def test_group_column_is_found_among_features():
    table = pd.DataFrame({"kin": PERSON_IDS + 10**9, "age": generate_noise(90)})
    result = check_table(table, folds=build_folds(PERSON_IDS % 3), target=Target(group="kin"))
    assert result.disjoint_identifiers == (DisjointIdentifier("kin", None, True),)
    assert "shared-identifier" in get_signs(check_table(table, target=Target(group="kin")))


def test_groups_are_named_after_matching_column():
    result = check_table(
        groups=PERSON_IDS + 5, patient_id=PERSON_IDS, folds=build_folds(PERSON_IDS % 3)
    )
    assert result.disjoint_identifiers == (
        DisjointIdentifier("patient_id", "person", True),
    ) and not get_signs(result)


def test_person_and_specimen_units_are_distinguished():
    columns = {"patient_id": PERSON_IDS // 2, "sample_id": PERSON_IDS}
    assert [each.unit for each in check_table(**columns).measurements] == ["person", "specimen"]
    result = check_table(**columns, held_out=PERSON_IDS % 2 == 0, target=Target(unit="specimen"))
    assert get_single_measurement(result, "shared-identifier").unit == "person"
    assert result.disjoint_identifiers == (DisjointIdentifier("sample_id", "specimen", False),)


def test_site_overlap_is_reported_only_for_cohort_unit():
    assert get_signs(check_table(site_id=PERSON_IDS, target=Target(batch="site_id"))) == []
    target = Target(unit="cohort", batch="site")
    assert (
        get_single_measurement(
            check_table(site=PERSON_IDS // 10, target=target), "shared-identifier"
        ).unit
        == "cohort"
    )
    assert (
        get_signs(check_table(site=PERSON_IDS // 10, held_out=PERSON_IDS < 10, target=target)) == []
    )


@pytest.mark.parametrize(("key", "step"), [("group", 2), ("time", 4), ("batch", 1)])
def test_missing_declared_column_is_coverage_gap(key, step):
    (remark,) = check_table(generate_noise(30, 3), target=Target(**{key: "absent"})).limitations
    assert (remark.step, remark.is_gap) == (step, True) and "`absent`" in remark.text


@pytest.mark.parametrize(
    "columns",
    [
        {"id": RESTARTING_ROW_NUMBERS},
        {"id": RESTARTING_ROW_NUMBERS + 1},
        {"labels": RESTARTING_ROW_NUMBERS},
        {"labels": RESTARTING_ROW_NUMBERS * 3 + 11},
        {"labels": [f"row{number}" for number in RESTARTING_ROW_NUMBERS]},
        {"labels": np.datetime64("2020-01-01") + RESTARTING_ROW_NUMBERS},
        {"admission_type_id": np.arange(90) % 5},
        {"patient": ["yes", "no"] * 45},
        {"patient_id": np.arange(90) // 10, "visit_number": np.arange(90) % 10},
    ],
)
def test_row_counters_and_category_codes_are_not_identifiers(columns):
    assert get_signs(check_table(generate_noise(90, 8), held_out=IS_SECOND_FILE, **columns)) == []


def test_row_counter_is_identifier_if_features_correlate():
    table = generate_noise(60, 8)[RESTARTING_ROW_NUMBERS] + 0.3 * generate_noise(90, 8, seed=1)
    for name in ("id", "labels", "patient_id"):
        result = check_table(table, held_out=IS_SECOND_FILE, **{name: RESTARTING_ROW_NUMBERS})
        assert get_single_measurement(result, "shared-identifier").caveat is None
    dissimilar = check_table(
        generate_noise(90, 8), held_out=IS_SECOND_FILE, patient_id=RESTARTING_ROW_NUMBERS
    )
    assert get_single_measurement(dissimilar, "shared-identifier").caveat


def test_identifier_of_unknown_unit_has_caveat():
    assert get_single_measurement(check_table(drug_id=PERSON_IDS), "shared-identifier").caveat
    assert get_single_measurement(
        check_table(household_number=PERSON_IDS % 5), "shared-identifier"
    ).caveat
    assert get_single_measurement(check_table(id=PERSON_IDS), "shared-identifier").caveat is None


@pytest.mark.parametrize("mark", "-._")
def test_tcga_barcodes_yield_person_and_specimen_prefixes(mark):
    barcodes = format_identifiers("TCGA-A7-A{0:03}-{1}".replace("-", mark), ["01A", "01B", "11A"])
    measurements = check_table(labels=barcodes).measurements
    assert [(each.kind, each.unit) for each in measurements] == [
        ("shared-stem", "person"),
        ("shared-stem", "specimen"),
    ]
    normal_tissue = get_single_measurement(
        check_table(barcode=barcodes, held_out=np.arange(90) % 3 == 2), "shared-stem"
    )
    assert normal_tissue.unit == "person" and normal_tissue.assumption is None
    assert get_signs(check_table(barcode=barcodes, held_out=PERSON_IDS < 9)) == []


@pytest.mark.parametrize(
    "ids",
    [
        format_identifiers("P{0:02}_{1}"),
        format_identifiers("P{0}{1}"),
        format_identifiers("P{0}-{1}", "123"),
        format_identifiers("UH-{0:04}-{1}-1", "ABC"),
        format_identifiers("site1_pt{0}_{1}", ["pre", "post", "late"]),
        format_identifiers("{0:04}_rep{1}.fastq.gz", "123"),
    ],
)
def test_shared_identifier_prefix_is_detected(ids):
    result = get_single_measurement(check_table(sample_id=ids), "shared-stem")
    assert len(get_leaked_rows(result)) == 30 and result.assumption
    assert get_signs(check_table(sample_id=ids, held_out=PERSON_IDS < 9)) == []


@pytest.mark.parametrize(
    "ids",
    [
        format_identifiers("{1}_{0:02}", ["ctrl", "case", "mild"]),
        format_identifiers("batch{0}_{2:03}"),
        format_identifiers("plate{0}_{1}01", "ABC"),
        format_identifiers("X{0}_{1}01", "ABC"),
        format_identifiers("GSM{2:07}"),
        format_identifiers("S{0}_P{1}", "123"),
        format_identifiers("{0:02}-{1}", "123"),
        format_identifiers("img{2}.png"),
    ],
)
def test_non_person_prefixes_are_ignored(ids):
    assert get_signs(check_table(generate_noise(90, 8), sample_id=ids)) == []


def test_ambiguous_prefix_is_reported_if_outcomes_agree():
    ids = format_identifiers("{0:02}-{1}", "123")
    assert get_signs(check_table(outcome=PERSON_IDS % 2, sample_id=ids)) == ["shared-stem"]


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ("P01", "p01 ", True),
        ("P01", "P-01", True),
        ("01_2", "01-2", True),
        (7, "7", True),
        ("007", "7", False),
        ("1-11", "11-1", False),
    ],
)
def test_identifier_spelling_variants_are_matched(first, second, is_same):
    result = check_table(groups=[first, second, "Q5", "R6"], held_out=np.arange(4) == 0)
    assert get_signs(result) == ["respelled-identifier"] * is_same
    assert bool(result.disjoint_identifiers) != is_same


@pytest.mark.parametrize("gap", [None, np.nan, "", "unknown"])
def test_missing_identifiers_in_both_partitions_are_reported(gap):
    ids = [gap, gap, "A", "B", "C", "D"]
    assert get_leaked_rows(
        get_single_measurement(check_table(groups=ids), "missing-identifier")
    ) == [0]
    assert (
        get_signs(check_table(groups=ids, held_out=np.arange(6) < 3))
        == get_signs(check_table(donor=ids))
        == []
    )
