"""Tests of runtime data checks through `run`, `wrap` and `trace`."""

import json
import subprocess
import sys

import pytest

from leakaudit import Target
from tests.runtime.analyses import START

PATIENT_COLUMNS = """\
df["patient_id"] = [f"ZQX{n // 3}" for n in range(60)]
df["spec"], df["day"] = [f"A{n}" for n in range(60)], np.arange(60) % 3
folds = KFold(5, shuffle=True, random_state=0)
"""
BY_ROW = "print(cross_val_score(SVC(), df[genes], df.y, cv=folds))\n"
GROUPED = (
    "from sklearn.model_selection import GroupKFold\n"
    "print(cross_val_score(SVC(), df[genes], df.y, cv=GroupKFold(5), groups=df.patient_id))\n"
)
BY_DAY = (
    "a, b = df[df.day != {0}], df[df.day == {0}]\n"
    "print(SVC().fit(a[genes], a.y).score(b[genes], b.y))\n"
)
SPECIMENS = {"unit": "specimen", "group": "spec", "time": "day"}

CASES = {
    "an identifier repeats": (BY_ROW, {}, ["group-split"]),
    "in worker processes": (BY_ROW.replace("folds)", "folds, n_jobs=2)"), {}, ["group-split"]),
    "it is overwritten afterwards": (BY_ROW + "df['patient_id'] = range(60)", {}, ["group-split"]),
    "it is a level of the index": (
        "df = df.set_index(['patient_id', 'spec'])\n" + BY_ROW,
        {},
        ["group-split"],
    ),
    "it lies in a sheet of its own": (
        "sheet = pd.DataFrame({'y': list(y), 'donor': list(df.pop('patient_id'))})\n"
        "Z = np.random.default_rng(1).normal(size=(60, 9))\n"
        "print(cross_val_score(SVC(), Z, sheet.y.values, cv=folds))",
        {},
        ["group-split"],
    ),
    "the split is drawn by hand": (
        "a = df.sample(frac=0.7)\nb = df.drop(a.index)\n"
        "print(SVC().fit(a[genes], a.y).score(b[genes], b.y))",
        {"group": "patient_id"},
        ["group-split"],
    ),
    "the folds are grouped": (GROUPED, {"group": "patient_id"}, []),
    "but one is misspelled": (
        "df.loc[df.day == 0, 'patient_id'] += ' '\n" + GROUPED.replace("(5)", "(7)"),
        {},
        ["group-split"],
    ),
    "and has been mended": (
        "df.loc[df.day == 0, 'patient_id'] += ' '\n"
        "df['patient_id'] = df.patient_id.str.strip()\n" + GROUPED,
        {},
        [],
    ),
    "a declared group never repeats": (
        "del df['patient_id']\n" + BY_ROW,
        {"unit": "specimen", "group": "spec"},
        [],
    ),
    "a later specimen of a known person": (BY_DAY.format(2), SPECIMENS, []),
    "an earlier one": (BY_DAY.format(0), SPECIMENS, ["time-order"]),
    "whole cohorts are demanded": (GROUPED, {"unit": "cohort", "group": "day"}, ["group-split"]),
}


@pytest.mark.parametrize(("code", "target", "rules"), CASES.values(), ids=list(CASES))
def test_related_samples_are_detected_at_runtime(run_traced, code, target, rules):
    report = run_traced(PATIENT_COLUMNS + code, target=Target(**target))
    assert [each.rule for each in report.leaks()] == rules
    assert (report.checklist[1].status == "clear") == ("group-split" not in rules)
    assert "ZQX" not in (report.to_json() + report.to_html()).replace("ZQX{", "")


def test_duplicate_check_ignores_later_in_place_mutation(run_traced):
    score = "print(cross_val_score(SVC(), Z, np.arange(60) % 2, cv=KFold(2)))\n"
    report = run_traced(
        f"Z = np.array(eval(repr(X[:30].tolist() * 2)))\n{score}Z += rng.random(Z.shape)"
    )
    assert [(each.rule, each.rows) for each in report.leaks()] == [("duplicate-rows", (60, 60))]
    assert not run_traced(f"Z = X.copy()\n{score}Z[30:] = Z[:30]").leaks()


def test_array_retains_column_names_of_source_frame(run_traced):
    code = (
        "big = pd.DataFrame(rng.normal(size=(300, 3)), columns=['a', 'b', 'c'])\n"
        "died = rng.integers(0, 2, 300)\n"
        "big['code'] = np.where(died, 9, rng.integers(0, 5, 300))\n"
        "print(cross_val_score(SVC(), big[['code', 'a']].to_numpy(), died))"
    )
    assert [(f.rule, f.subject) for f in run_traced(code).findings] == [
        ("suspicious-predictor", "`code`")
    ]


def test_column_name_derived_from_cell_value_is_masked(run_traced):
    code = (
        "df['status'] = np.where(df.y, 'ZQXdead', 'ZQXalive')\ndf.to_csv('a.csv', index=False)\n"
        "table = pd.read_csv('a.csv')\n"
        "print(cross_val_score(SVC(), pd.get_dummies(table.drop(columns='y')), table.y))"
    )
    report = run_traced(code)
    [finding] = report.leaks()
    assert "`status_…`" in finding.message
    assert "ZQX" not in report.to_json()


def test_batch_labels_are_masked_unless_data_is_included(run_traced):
    code = (
        "df['plate'] = np.where(df.y, 'north', 'south')\n"
        "print(cross_val_score(SVC(), df[genes], df.y))"
    )
    masked, unmasked = (
        run_traced(code, target=Target(batch="plate"), include_data=each) for each in (False, True)
    )
    assert masked.findings[0].table.batches == ("batch 1", "batch 2")
    assert sorted(unmasked.findings[0].table.batches) == ["north", "south"]


def test_missing_declared_column_is_coverage_gap(run_traced):
    step = run_traced(PATIENT_COLUMNS + GROUPED, target=Target(time="visit")).checklist[3]
    assert step.status == "not-verified"
    assert "`visit`" in step.gaps[0].reason


def test_subsampled_check_adds_remark(run_traced):
    code = (
        "Z = rng.normal(size=(120_000, 40))\n"
        "print(cross_val_score(Ridge(), Z, rng.random(120_000), cv=2))"
    )
    assert "sample of" in run_traced(code).checklist[1].remarks[0]


def test_grid_search_counts_one_evaluation_per_candidate(run_traced):
    report = run_traced("print(GridSearchCV(SVC(), {'C': [1, 2, 3, 4]}).fit(X, y).best_score_)")
    assert [(each.looks, each.size) for each in report.sets] == [(4, 60)]
    assert [(f.rule, f.evidence) for f in report.findings] == [
        ("validation-reuse", ("static", "runtime"))
    ]


@pytest.mark.parametrize(
    "code",
    [
        "model = leakaudit.wrap(SVC(), groups=np.arange(60) // 3)\n"
        "cross_val_score(model, X, y, cv=folds, n_jobs=2)\nreport = leakaudit.report(model)",
        "model = leakaudit.wrap(SVC(), target=leakaudit.Target(group='patient_id'))\n"
        "cross_val_score(model, df[genes], df.y, cv=folds)\nreport = leakaudit.report(model)",
        "with leakaudit.trace() as tracer:\n"
        "    cross_val_score(SVC(), df[genes].values, df.y.values, cv=folds)\n"
        "report = tracer.report()",
    ],
)
def test_wrap_and_trace_detect_group_split(project, code):
    project({"a.py": f"import leakaudit\n{START}{PATIENT_COLUMNS}{code}\nprint(report.to_json())"})
    out = subprocess.run([sys.executable, "a.py"], capture_output=True, check=True).stdout
    (finding,) = json.loads(out)["findings"]
    assert (finding["rule"], finding["rows"]["held_out"]) == ("group-split", 60)


def test_melted_table_retains_static_finding(run_traced):
    report = run_traced("""
eyes = df.assign(subject_id=range(60)).melt(id_vars=["subject_id", "y"], value_vars=["g0", "g1"])
train, test = train_test_split(eyes, random_state=0)
print(SVC().fit(train[["value"]], train.y).score(test[["value"]], test.y))
""")
    assert [each.rule for each in report.findings] == ["group-split"]
