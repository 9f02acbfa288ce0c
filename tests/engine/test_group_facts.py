"""Tests of the subject and the assumption of `group-split` findings."""

import pytest

import leakaudit
from tests.static.idiom_cases import DATA, IMPORTS

SCORE = "print(cross_val_score(SVC(), df[['a', 'b']], df['y'], cv=KFold(5, shuffle=True){}))\n"


def scan_single_leak(project, code):
    project({"a.py": IMPORTS + DATA + code})
    [finding] = leakaudit.scan("a.py").leaks()
    return finding


@pytest.mark.parametrize("name", ["patient_id", "person"])
def test_repeated_identifier_needs_no_assumption(project, name):
    finding = scan_single_leak(
        project, f"df['{name}'] = np.repeat(np.arange(20), 5)\n" + SCORE.format("")
    )
    assert (finding.level, finding.subject, finding.assumption) == ("error", f"a `{name}`", None)


@pytest.mark.parametrize("name", ["donor", "person", "recording"])
def test_ignored_groups_are_named_by_column(project, name):
    finding = scan_single_leak(project, SCORE.format(f", groups=df['{name}']"))
    assert finding.subject == f"a `{name}`"
    assert finding.assumption == f"some values of `{name}` have several rows"


@pytest.mark.parametrize(
    ("listed", "subject", "assumed"),
    [("subjects", "a person", "some people"), ("paths", "a recording", "each file")],
)
def test_group_is_inferred_from_accumulating_loop(project, listed, subject, assumed):
    code = f"""
{listed}, pieces = os.listdir("data"), []
for each in {listed}:
    signal = np.load(each)
    for start in range(0, len(signal), 100):
        pieces.append(signal[start : start + 100])
print(cross_val_score(SVC(), np.array(pieces), y, cv=KFold(5, shuffle=True)))
"""
    finding = scan_single_leak(project, code)
    assert finding.subject == subject
    assert finding.assumption.startswith(assumed)
