"""Tests that opaque code yields `not-verified` and that findings needing review are notes."""

import json

import pytest

from tests.static.idiom_cases import DATA, IMPORTS

SPLIT = "A, B, ya, yb = train_test_split(X, y)\n"
SCORE = "print(SVC().fit(A, ya).score(B, yb))\n"


@pytest.fixture
def audit(project, cli):
    def run_scan(code):
        project({"a.py": IMPORTS + DATA + code})
        return json.loads(cli("scan", "a.py", "--format", "json").out)

    return run_scan


def test_fully_analysed_script_is_clear(audit):
    assert audit(SPLIT + SCORE)["checklist"][2]["status"] == "clear"


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (f"from lab import tidy\nX = tidy(X)\n{SPLIT}{SCORE}", "`tidy` may be given held-out"),
        (f"exec(input())\n{SPLIT}{SCORE}", "the code that is run here was not found"),
        (
            f"{SPLIT}print(accuracy_score(yb, pickle.load(open('m.pkl')).predict(B)))",
            "the training of the model that is scored here was not seen",
        ),
        (
            "A, B = df[df.site == 'A'], df[df.site == 'B']\n"
            "pca = PCA().fit(df[df.age > 60])\n"
            "print(SVC().fit(pca.transform(A), y).score(pca.transform(B), y))",
            "the rows that `PCA` learns from may or may not be held out",
        ),
        (
            "".join(f"def f{n}(v):\n    return f{n + 1}(v) + f{n + 1}(v)\n" for n in range(30))
            + f"def f30(v):\n    return v\nX = f0(X)\n{SPLIT}{SCORE}",
            "this call is made too often",
        ),
    ],
)
def test_coverage_gap_marks_preprocessing_unverified(audit, code, reason):
    report = audit(code)
    assert report["findings"] == []
    assert report["checklist"][2]["status"] == "not-verified"
    assert reason in json.dumps(report["checklist"][2])


def test_opaque_call_on_training_rows_is_not_gap(audit):
    code = f"from lab import tidy\n{SPLIT}A = tidy(A)\n{SCORE}"
    assert audit(code)["checklist"][2]["status"] == "clear"


@pytest.mark.parametrize(
    ("code", "rule"),
    [
        (
            f"{SPLIT}step = SelectKBest().fit(A, ya)\n"
            "search = GridSearchCV(SVC(), {}).fit(step.transform(A), ya)\n"
            "print(search.score(step.transform(B), yb))",
            "outcome-filter",
        ),
        (
            f"{SPLIT}{SCORE}def old():\n    return cross_val_score(SVC(), X - X.mean(0), y)",
            "global-scaling",
        ),
        (
            "df['hr'] = df.hr.fillna(df.groupby('patient_id').hr.transform('mean'))\n"
            "print(cross_val_score(SVC(), df[['hr']], y, cv=folds))",
            "fit-before-split",
        ),
        (
            "from sklearn.model_selection import cross_val_predict\n"
            "first = cross_val_predict(SVC(), X, y, cv=9).reshape(-1, 1)\n"
            "print(cross_val_score(SVC(), first, y))",
            "outcome-encoding",
        ),
        (
            "keep = [c for c in df.columns if df[c].nunique() < 9]\n"
            "print(cross_val_score(SVC(), df[keep], y))",
            "unsupervised-filter",
        ),
    ],
)
def test_finding_that_needs_review_is_note(audit, code, rule):
    assert [(f["rule"], f["level"]) for f in audit(code)["findings"]] == [(rule, "note")]


def test_finding_lists_application_split_and_score_locations(audit):
    code = f"p = f_classif(X, y)[1]\nX = X[:, p < 0.01]\n{SPLIT}{SCORE}"
    (finding,) = audit(code)["findings"]
    first = finding["location"]["line"]
    assert (finding["location"]["column"], finding["location"]["end_column"]) == (5, 20)
    assert [(each["label"], each["location"]["line"] - first) for each in finding["related"]] == [
        ("the choice is applied here", 1),
        ("split here", 2),
        ("scored here", 3),
    ]


@pytest.mark.parametrize(
    ("other_row", "expected_status"),
    [
        ("min(range(n), key=lambda k: sum(abs(X[i] - X[k])))", "not-verified"),
        ("np.argmin(((X - X[i]) ** 2).sum(1))", "not-verified"),
        ("i - 1", "not-applicable"),
    ],
)
def test_comparison_with_selected_row_may_be_score(audit, other_row, expected_status):
    code = f"n = len(y)\nprint(sum(y[{other_row}] == y[i] for i in range(n)) / n)"
    assert audit(code)["checklist"][2]["status"] == expected_status
