import pytest

import leakaudit
from leakaudit.engine.evaluation_counts import compute_optimism
from tests.static.idiom_cases import DATA, IMPORTS

SPLIT = "A, B, a, b = train_test_split(X, y)\n"
FIVE_MODEL_LOOP = "for model in [SVC(), SVC(), Ridge(), Lasso(), RandomForestClassifier()]:\n"


@pytest.mark.parametrize(
    ("evaluation_count", "expected"), [(1, 0), (2, 0.0226), (5, 0.0465), (20, 0.0747)]
)
def test_optimism_equals_expected_maximum_error(evaluation_count, expected):
    assert compute_optimism(evaluation_count) == expected


@pytest.mark.parametrize(
    ("code", "sets", "rules"),
    [
        (
            f"{SPLIT}{FIVE_MODEL_LOOP}    print(model.fit(A, a).score(B, b))",
            [(5, False)],
            ["repeated-evaluation"],
        ),
        (
            f"{FIVE_MODEL_LOOP}    print(cross_val_score(model, X, y))",
            [(5, False)],
            ["repeated-evaluation"],
        ),
        (
            f"{SPLIT}{FIVE_MODEL_LOOP}    print(cross_val_score(model, A, a))\n"
            "print(SVC().fit(A, a).score(B, b))",
            [(5, True), (1, False)],
            [],
        ),
    ],
)
def test_evaluations_are_counted_per_evaluation_set(project, code, sets, rules):
    project({"a.py": IMPORTS + DATA + code})
    report = leakaudit.scan("a.py")
    assert [(each.looks, each.is_followed) for each in report.sets] == sets
    assert [each.rule for each in report.findings] == rules
