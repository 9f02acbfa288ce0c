"""Tests that a run withdraws a static finding only if every execution was traced."""

import pytest

import leakaudit
from leakaudit import Target
from leakaudit.runtime import runner
from tests.runtime.analyses import FIRST_LINE, START, get_gaps

SCORE = "print(LogisticRegression().fit(X[:30], y[:30]).score(X[30:], y[30:]))\n"
WIDE = "X = rng.normal(size=(60, 300))\nX_train = X[:30]\n"
CENTER = """\
def center(j):
    reference = X_train if j < 200 else X
    X[:, j] = X[:, j] - reference[:, j].mean()
"""
PARTIALLY_TRACED_LOOPS = {
    "loop": """\
for j in range(300):
    reference = X_train if j < 200 else X
    X[:, j] = X[:, j] - reference[:, j].mean()
""",
    "function": CENTER + "for j in range(300):\n    center(j)\n",
    "comprehension": CENTER + "[center(j) for j in range(300)]\n",
    "rows gathered in a loop": """\
reference = X_train.copy()
for j in range(300):
    if j == 200:
        reference[:] = X[30:]
X = X - reference.mean(0)
""",
}


def get_rules(report):
    return [finding.rule for finding in report.leaks()]


@pytest.mark.parametrize("code", PARTIALLY_TRACED_LOOPS.values(), ids=PARTIALLY_TRACED_LOOPS)
def test_leak_in_untraced_iterations_is_reported(run_traced, code):
    rules = get_rules(run_traced(WIDE + code + SCORE))
    assert rules == get_rules(leakaudit.scan("a.py"))
    assert len(rules) == 1


def test_finding_is_withdrawn_if_every_iteration_was_traced(run_traced):
    code = PARTIALLY_TRACED_LOOPS["loop"].replace("range(300)", "range(4)")
    unrelated_loop = "total = 0\nfor number in range(500):\n    total += number\n"
    assert get_rules(run_traced(WIDE + unrelated_loop + code + SCORE)) == []
    assert get_rules(leakaudit.scan("a.py")) == ["global-scaling"]


@pytest.mark.parametrize(
    ("table", "value", "has_gap"),
    [
        ("X", "X[:, j] * 2 if j < 30 else X[:, j]", True),
        ("X", "X[:, j] * 2", False),
        ("Z", "X[:, j] * 2 if j < 30 else X[:, j]", False),
    ],
)
def test_untraced_branching_loop_is_gap_if_score_depends_on_it(run_traced, table, value, has_gap):
    code = f"Z = X.copy()\nfor j in range(40):\n    {table}[:, j] = {value}\n{SCORE}"
    gap_lines = [line for line, reason in get_gaps(run_traced(code)) if "not traced" in reason]
    assert gap_lines == [FIRST_LINE + 1] * has_gap


ADMISSIONS = """\
pd.DataFrame({
    "age": X[:, 0], "ward": rng.choice(["A", "B"], 60), "died": y, "stay": X[:, 1],
    "discharge": rng.choice(["HOME", "HOSPICE"], 60),
}).to_csv("ehr.csv", index=False)
"""
FIT = """\
A, B, a, b = train_test_split(features, table["died"], random_state=0)
print(LogisticRegression().fit(A, a).score(B, b))
"""
ENCODINGS = {
    "dummies": "pd.get_dummies(table.drop(columns=['died']))",
    "separator": "pd.get_dummies(table.drop(columns=['died']), prefix_sep='=')",
    "prefix": "pd.get_dummies(table.drop(columns=['died', 'ward']), prefix='to')",
    "prefixes": "pd.get_dummies(table.drop(columns=['died']), prefix=['p', 'q'])",
    "renamed": "pd.get_dummies(table.drop(columns=['died']).rename(columns={'discharge': 'to'}))",
    "suffix": "pd.get_dummies(table.drop(columns=['died'])).add_suffix('_x')",
    "derived": "table[['age']].assign(home=table['discharge'] == 'HOME')",
}


@pytest.fixture
def trace_admissions(run_traced):
    def trace_features(features):
        run_traced(ADMISSIONS)
        code = f"table = pd.read_csv('ehr.csv')\nfeatures = {features}\n{FIT}"
        return run_traced(code, target=Target(unavailable=("discharge",)))

    return trace_features


@pytest.mark.parametrize("features", ENCODINGS.values(), ids=ENCODINGS)
def test_unavailable_column_is_found_after_encoding(trace_admissions, features):
    report = trace_admissions(features)
    assert get_rules(report) == ["unavailable-predictor"]
    assert "runtime" in report.leaks()[0].evidence
    assert "HOSPICE" not in report.to_json()


def test_dummies_of_available_columns_are_not_reported(trace_admissions):
    report = trace_admissions("pd.get_dummies(table.drop(columns=['died', 'discharge']))")
    assert get_rules(report) == []


def test_static_predictor_finding_is_retained_if_column_is_untracked(trace_admissions):
    features = "table[['age', 'ward', 'discharge']].copy()\n"
    features += "features['discharge'] = (table['discharge'] == 'HOME') * 1\n"
    features += "features['ward'] = (table['ward'] == 'A') * 1\n"
    features += (
        "features = pd.get_dummies(features, columns=['ward', 'discharge'], prefix=['p', 'q'])"
    )
    (finding,) = trace_admissions(features).leaks()
    assert (finding.rule, finding.evidence) == ("unavailable-predictor", ("static",))


def test_early_exit_withdraws_no_finding(project):
    code = """\
df["patient_id"] = np.arange(60)
A, B, a, b = train_test_split(df[genes], y, random_state=0)
print(LogisticRegression().fit(A, a).score(B, b))
"""
    rules = []
    for ending in ("", "raise SystemExit(3)\n"):
        project({"a.py": START + code + ending})
        target = Target(group="patient_id")
        outcome = runner.trace_analysis(
            "a.py", [], is_module=False, include_data=False, target=target
        )
        rules.append(get_rules(outcome.report))
    assert rules == [[], ["group-split"]]
