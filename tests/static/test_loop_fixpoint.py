"""Tests of what a restarted loop iteration leaves in the report."""

import leakaudit
from tests.static.idiom_cases import DATA, IMPORTS

ELIMINATION = """\
a, b, c, d = train_test_split(X, y)
while a.shape[1] > 20:
    print(SVC().fit(a, c).score(b, d))
    selector = SelectKBest(k=9).fit(a, c)
"""


def scan_code(project, code):
    project({"a.py": IMPORTS + DATA + code})
    return leakaudit.scan("a.py")


def test_restart_does_not_change_evaluation_count(project):
    single_pass = scan_code(project, ELIMINATION)
    restarted = scan_code(
        project, ELIMINATION + "    a, b = selector.transform(a), selector.transform(b)\n"
    )
    assert [operation.name for operation in single_pass.sets[0].operations] == ["SVC"]
    assert sorted(operation.name for operation in restarted.sets[0].operations) == [
        "SVC",
        "SelectKBest",
    ]
    assert [item.looks for item in restarted.sets] == [item.looks for item in single_pass.sets]


def test_step_of_several_passes_is_reported_once(project):
    report = scan_code(
        project,
        """\
for outer in range(3):
    while X.shape[1] > 20:
        print(cross_val_score(SVC(), X, y).mean())
        X = SelectKBest(k=9).fit_transform(X, y)
print(cross_val_score(Ridge(), X, y).mean())
""",
    )
    assert [each.rule for each in report.findings if each.level != "note"] == ["outcome-filter"]
    assert len(report.scores) == 2


def test_step_carried_to_next_fold_is_not_clear(project):
    code = """\
table = X
for train, test in KFold(5).split(X):
    table = SelectKBest(k=9).fit({source}[train], y[train]).transform({source})
    print(SVC().fit(table[train], y[train]).score(table[test], y[test]))
"""
    assert scan_code(project, code.format(source="table")).checklist[2].status == "not-verified"
    assert scan_code(project, code.format(source="X")).checklist[2].status == "clear"
