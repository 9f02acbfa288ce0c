from dataclasses import replace

import pytest

from leakaudit.engine.findings import merge_findings
from tests.support import build_step_finding


@pytest.mark.parametrize(
    ("changes", "level"),
    [
        ({}, "error"),
        ({"assumption": "`f` learns"}, "warning"),
        ({"caveat": "Only you know."}, "note"),
        ({"assumption": "`f` learns", "caveat": "Only you know."}, "note"),
    ],
)
def test_assumption_and_caveat_lower_level(changes, level):
    assert build_step_finding(**changes).level == level


def test_message_names_fitted_operation():
    assert build_step_finding("impute", subject="{odd}").message.startswith("`{odd}` learned")


def test_findings_are_sorted_by_severity_with_notes_last():
    findings = [
        build_step_finding("filter", True, line=1, caveat="Only you know."),
        build_step_finding("scale", line=3),
        build_step_finding("scale", line=2),
        build_step_finding("filter", True, line=4, assumption="`f` learns"),
        build_step_finding("filter", True, line=5),
    ]
    assert [finding.location.line for finding in merge_findings(findings)] == [5, 4, 2, 3, 1]


def test_merge_retains_highest_level_per_location():
    definite = build_step_finding()
    assert merge_findings([build_step_finding(assumption="`f` learns"), definite, definite]) == [
        definite
    ]


def test_merge_prefers_unsuppressed_finding():
    assumed = build_step_finding(assumption="`f` learns")
    assert merge_findings([replace(build_step_finding(), suppression="known"), assumed]) == [
        assumed
    ]
