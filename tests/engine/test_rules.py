from itertools import product

import pytest

import leakaudit
from leakaudit.engine.facts import FACT_SCHEMAS, Fact
from leakaudit.engine.rules import LEVELS, SECTION_HEADINGS, find_matching_rule, load_rules
from tests.support import build_location, build_step_fact

parametrize_rules = pytest.mark.parametrize("rule", load_rules().values(), ids=list(load_rules()))

KINDS = {
    "design": (1, "block-shift batch-confounding circular-outcome"
                  " perfect-score no-held-out-evaluation"),
    "overlap": (2, "train-test-overlap resample-before-split duplicate-rows"),
    "group": (2, "group-split"),
    "preprocessing": (3, "global-scaling fit-before-split unsupervised-filter refit-on-held-out"),
    "outcome": (3, "outcome-filter outcome-encoding outcome-sample-filter"),
    "predictor": (4, "outcome-in-predictors unavailable-predictor identifier-predictor"
                     " suspicious-predictor"),
    "temporal": (4, "time-order look-ahead"),
    "reuse": (5, "validation-reuse repeated-evaluation"),
}  # fmt: skip

ALL_FACTS = [
    Fact(name, dict(zip(attributes, values, strict=True)), "f", build_location(1), "")
    for name, attributes in FACT_SCHEMAS.items()
    for values in product(*attributes.values())
]


def test_rules_have_expected_kinds_and_severity_order():
    kinds = {rule.id: rule.kind for rule in load_rules().values()}
    assert kinds == {rule: kind for kind, (_, rules) in KINDS.items() for rule in rules.split()}
    assert list(kinds)[:2] == ["outcome-filter", "outcome-in-predictors"]
    assert list(kinds)[-1] == "global-scaling"


@parametrize_rules
def test_rule_page_is_complete_and_matches_some_fact(rule):
    assert tuple(rule.sections) == SECTION_HEADINGS
    assert rule.level in LEVELS
    assert rule.step == KINDS[rule.kind][0]
    assert any(find_matching_rule(fact) is rule for fact in ALL_FACTS)


def test_every_fact_has_unique_most_specific_rule():
    for fact in ALL_FACTS:
        sizes = [len(rule.attributes) for rule in load_rules().values() if rule.matches_fact(fact)]
        assert sizes.count(max(sizes)) == 1, fact


@pytest.mark.parametrize(
    ("role", "outcome", "saw", "expected"),
    [
        ("scale", False, "both-sides", "global-scaling"),
        ("impute", False, "both-sides", "fit-before-split"),
        ("filter", False, "both-sides", "unsupervised-filter"),
        ("scale", False, "held-out-only", "refit-on-held-out"),
        ("filter", False, "held-out-only", "refit-on-held-out"),
        ("filter", True, "held-out-only", "outcome-filter"),
        ("impute", True, "both-sides", "outcome-encoding"),
    ],
)
def test_most_specific_rule_is_selected(role, outcome, saw, expected):
    assert find_matching_rule(build_step_fact(role, outcome, saw)).id == expected


@parametrize_rules
def test_scan_flags_only_leaky_rule_example(rule, project):
    project(
        {"leaky.py": rule.get_example_code("Leaky"), "honest.py": rule.get_example_code("Honest")}
    )
    target = leakaudit.Target(**rule.examples.get("target", {}))
    leaky_report = leakaudit.scan("leaky.py", target=target)
    if rule.examples.get("need_values"):
        assert not leaky_report.leaks()
    else:
        assert [(each.rule, each.level) for each in leaky_report.findings] == [
            (rule.id, rule.level)
        ]
    corrected_report = leakaudit.scan("honest.py", target=target)
    assert corrected_report.findings == ()
    assert corrected_report.checklist[2].status == "clear"


@parametrize_rules
@pytest.mark.parametrize("heading", ["Leaky", "Honest"])
def test_rule_examples_run_and_print_score(rule, heading, capsys):
    exec(rule.get_example_code(heading), {})
    assert 0 <= float(capsys.readouterr().out.split()[-1]) <= 1
