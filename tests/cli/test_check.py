import json

import pytest

ROWS = [
    (f"ZQX{n // 2:02}_{'ab'[n % 2]}", f"ZQX{n // 2:02}", "test" if n >= 29 else "train", n // 2 % 2)
    for n in range(40)
]


def build_sample_sheet(rows, separator=","):
    return "\n".join(
        separator.join(map(str, row)) for row in [("sample", "patient", "set", "y"), *rows]
    )


@pytest.fixture
def check(project, cli):
    def run_check(text, *options):
        project({"a.csv": text})
        return cli("check", "a.csv", "--split", "set", "--outcome", "y", *options)

    return run_check


def test_check_reports_patient_in_both_partitions(check):
    run = check(build_sample_sheet(ROWS), "--group", "patient", "--format", "json")
    audit = json.loads(run.out)
    (finding,) = audit["findings"]
    assert (run.code, finding["rule"], finding["level"]) == (1, "group-split", "error")
    assert (finding["rows"], finding["positions"]) == ({"leaked": 1, "held_out": 11}, [29])
    assert [step["status"] for step in audit["checklist"]][1:5:3] == ["leak", "not-verified"]
    assert "ZQX" not in run.out + check(build_sample_sheet(ROWS), "--format", "html").out


def test_check_of_disjoint_split_states_code_was_not_audited(check):
    run = check(build_sample_sheet(ROWS[:28] + ROWS[30:]))
    assert run.code == 0
    assert "2  clear" in run.out
    assert run.out.endswith("The code that uses the split was not audited.\n")


def test_check_accepts_spreadsheet_csv_export(check):
    exported_text = (
        "\ufeff"
        + build_sample_sheet(ROWS, ";").replace(";train", ";Train ", 5).replace("\n", "\r\n")
        + "\r\n;;;\r\n"
    )
    assert check(exported_text).out == check(build_sample_sheet(ROWS)).out


def test_crossed_csv_lists_overlap_between_two_tables(project, cli):
    root = project(
        {"train.csv": build_sample_sheet(ROWS[:29]), "test.csv": build_sample_sheet(ROWS[29:])}
    )
    cli("check", "train.csv", "test.csv", "--include-data", "--crossed", "crossed.csv")
    assert (root / "crossed.csv").read_text("utf-8-sig").splitlines()[1:] == [
        "group-split,test.csv:1:1,0,ZQX14_b"
    ]


def test_check_reports_unavailable_predictor(check):
    assert (
        "error[unavailable-predictor]"
        in check(
            build_sample_sheet(ROWS)
            .replace("sample", "sample,late")
            .replace("_a,", "_a,1,")
            .replace("_b,", "_b,2,"),
            "--unavailable",
            "late",
        ).out
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (build_sample_sheet(ROWS).replace("set", "sets"), "no column `set`"),
        ("Cohort of 2024\n" + build_sample_sheet(ROWS), "header"),
        (build_sample_sheet(ROWS, " "), "one column"),
    ],
)
def test_check_reports_invalid_table_on_one_line(check, text, cause):
    run = check(text)
    assert (run.code, run.out, run.err.count("\n")) == (2, "", 1)
    assert cause in run.err


def test_output_does_not_overwrite_input_table(check):
    assert check(build_sample_sheet(ROWS), "--output", "a.csv").code == 2
