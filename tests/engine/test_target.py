"""Tests of how the prediction target changes verdicts and lists allowed findings."""

import json

import pytest

import leakaudit
from leakaudit import AuditError, Target
from tests.static.idiom_cases import DATA, IMPORTS

SCALED = "print(cross_val_score(SVC(), StandardScaler().fit_transform(X), y))"
SELECTED = "print(cross_val_score(SVC(), SelectKBest().fit_transform(X, y), y))"
BY_ROW = "print(cross_val_score(SVC(), df[['age', 'discharge_day']], df.y, cv=KFold(shuffle=True)))"
GROUPED = (
    "from sklearn.model_selection import GroupKFold\n"
    "print(cross_val_score(SVC(), df[['age']], df.y, cv=GroupKFold(), groups=df.patient_id))"
)
ATLAS = (
    "atlas = np.loadtxt('../data/atlas.csv')\n"
    "print(cross_val_score(SVC(), StandardScaler().fit(atlas).transform(X), y))"
)


@pytest.fixture
def scan(project):
    def run_scan(code, **target):
        project({"a.py": IMPORTS + DATA + code})
        return leakaudit.scan("a.py", target=Target(**target))

    return run_scan


@pytest.mark.parametrize(
    ("code", "target", "expected", "allowed"),
    [
        (SCALED, {}, ["global-scaling"], []),
        (SCALED, {"setting": "transductive"}, [], ["global-scaling"]),
        (SELECTED, {"setting": "transductive"}, ["outcome-filter"], []),
        (ATLAS, {"external": ["data/atlas.csv"]}, [], ["global-scaling"]),
        (SCALED, {"external": ["data/atlas.csv"]}, ["global-scaling"], []),
        (SELECTED, {"external": ["*.txt"]}, ["outcome-filter"], []),
        (BY_ROW, {}, [], []),
        (BY_ROW, {"group": "patient_id"}, ["group-split"], []),
        (BY_ROW, {"group": "patient_id", "unit": "specimen"}, [], ["group-split"]),
        (BY_ROW, {"group": "sample_id", "unit": "specimen"}, ["group-split"], []),
        (BY_ROW, {"group": "sample_id", "unit": "aliquot"}, [], ["group-split"]),
        (BY_ROW, {"unit": "cohort"}, ["group-split"], []),
        (BY_ROW, {"time": "day"}, ["time-order"], []),
        (BY_ROW, {"unavailable": ["discharge_*"]}, ["unavailable-predictor"], []),
        (GROUPED, {"group": "patient_id", "time": "day", "unavailable": ["discharge_*"]}, [], []),
    ],
)
def test_target_determines_reported_and_allowed_findings(scan, code, target, expected, allowed):
    report = scan(code, **target)
    assert [each.rule for each in report.findings] == expected
    assert [each.rule for each in report.allowed] == allowed


def test_column_derived_from_unavailable_column_is_reported(scan):
    code = "df['stay'] = np.log(df.discharge_day)\n" + BY_ROW.replace("discharge_day", "stay")
    (finding,) = scan(code, unavailable=["discharge_*"]).findings
    assert (finding.rule, finding.subject) == ("unavailable-predictor", "`stay`")


def test_unknown_columns_leave_availability_unverified(scan):
    step = scan("print(cross_val_score(SVC(), X, y))", unavailable=["late"]).checklist[3]
    assert (step.status, len(step.gaps)) == ("not-verified", 1)


def test_claim_reflects_default_or_declared_target(scan):
    assumed, narrowed = scan(SCALED), scan(SCALED, setting="transductive", unit="specimen")
    assert "assumes new people" in assumed.claim
    assert "say nothing of new people or of samples that arrive one at a time" in narrowed.claim
    assert narrowed.allowed[0].allowance[1:] in narrowed.to_html()
    statuses = [each.checklist[0].status for each in (assumed, narrowed, scan(SCALED, batch="b"))]
    assert statuses == ["not-verified", "clear", "not-verified"]


def test_group_step_is_clear_only_with_grouped_folds(scan):
    assert [scan(code).checklist[1].status for code in (BY_ROW, GROUPED)] == [
        "not-verified",
        "clear",
    ]


def test_target_options_override_settings_per_key(project, cli):
    settings = '[tool.leakaudit.target]\ngroup = "a"\nprediction-time = "at admission"\n'
    project({"a.py": IMPORTS + DATA + SCALED, "pyproject.toml": settings})
    run = cli("scan", "--group", "b", "--transductive", "--format", "json")
    target = json.loads(run.out)["target"]
    assert (target["group"], target["prediction_time"]) == ("b", "at admission")
    assert target["setting"] == "transductive"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('unit = "patient"', "`unit` must be one of aliquot"),
        ('grup = "a"', r"\[tool.leakaudit.target\]; did you mean `group`"),
        ('unavailable = "a"', "must be a list"),
        ("prediction-time = 3", "`prediction-time` must be a string"),
    ],
)
def test_invalid_target_settings_error_names_cause(project, line, message):
    project({"a.py": "", "pyproject.toml": f"[tool.leakaudit.target]\n{line}"})
    with pytest.raises(AuditError, match=message):
        leakaudit.scan()
