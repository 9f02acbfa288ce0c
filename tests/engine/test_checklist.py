from dataclasses import replace

import pytest

from leakaudit.engine.facts import DerivedResults, Fact, LearnedOperation
from leakaudit.engine.findings import build_finding
from leakaudit.records import LineageGap
from tests.support import build_file_audit, build_location, build_step_finding, build_test_report

OVERLAP = build_finding(
    Fact("model-saw-held-out", {}, "SVC", build_location(9), "trains"), "static"
)
NOT_VERIFIED, CLEAR, LEAK, NOT_APPLICABLE = "not-verified", "clear", "leak", "not-applicable"
UNVERIFIED_VERDICT = "No leak was found in 1 file, but steps 1 and 3 were not verified."
UNREAD_VERDICT = "No leak was found in 1 file, but steps 1, 2, 3, 4 and 5 were not verified."
DERIVED_WITH_GAP = DerivedResults(
    gaps={3: (LineageGap(build_location(4), "`f` could not be followed"),)}
)
DERIVED_WITH_UNKNOWN_OPERATION = DerivedResults(
    operations=(LearnedOperation("PCA", "reduce", build_location(2), False, "unknown"),)
)

CASES = {
    "honest": (
        [build_file_audit()],
        (CLEAR, CLEAR, CLEAR),
        "No leak was found in 1 file, but step 1 was not verified.",
    ),
    "scaling": (
        [build_file_audit(build_step_finding())],
        (CLEAR, LEAK, LEAK),
        "1 leak found in 1 file.",
    ),
    "overlap": ([build_file_audit(OVERLAP)], (LEAK, CLEAR, LEAK), "1 leak found in 1 file."),
    "assumed": (
        [build_file_audit(OVERLAP, build_step_finding(assumption="`f` learns"))],
        (LEAK, LEAK, LEAK),
        "1 leak and 1 likely leak found in 1 file.",
    ),
    "note": (
        [build_file_audit(build_step_finding(caveat="Only you know."))],
        (CLEAR, NOT_VERIFIED, NOT_VERIFIED),
        UNVERIFIED_VERDICT,
    ),
    "gap": (
        [build_file_audit(derived=DERIVED_WITH_GAP)],
        (CLEAR, NOT_VERIFIED, NOT_VERIFIED),
        UNVERIFIED_VERDICT,
    ),
    "suppressed": (
        [build_file_audit(replace(build_step_finding(), suppression=""))],
        (CLEAR, NOT_VERIFIED, NOT_VERIFIED),
        UNVERIFIED_VERDICT.replace("No", "No other") + " 1 finding suppressed.",
    ),
    "partial": (
        [build_file_audit(status="partial")],
        (NOT_VERIFIED, NOT_VERIFIED, NOT_VERIFIED),
        UNREAD_VERDICT + " 1 notebook read only in part.",
    ),
    "one unread": (
        [build_file_audit(), build_file_audit(path="b.py", status="error")],
        (NOT_VERIFIED, NOT_VERIFIED, NOT_VERIFIED),
        UNREAD_VERDICT + " 1 file not read.",
    ),
    "all unread": (
        [build_file_audit(status="skipped")],
        (NOT_VERIFIED, NOT_VERIFIED, NOT_VERIFIED),
        "Nothing was audited.",
    ),
    "never scored": (
        [build_file_audit(scores=0)],
        (NOT_VERIFIED, NOT_VERIFIED, NOT_VERIFIED),
        "No held-out evaluation was found in 1 file, so no score was audited.",
    ),
    "no model in the part that was read": (
        [build_file_audit(models=0, scores=0, status="partial")],
        (NOT_VERIFIED, NOT_VERIFIED, NOT_VERIFIED),
        "No score was found in 1 file, but not all of the code was read. "
        "1 notebook read only in part.",
    ),
    "no model": (
        [build_file_audit(models=0, scores=0)],
        (NOT_APPLICABLE, NOT_APPLICABLE, NOT_APPLICABLE),
        "No model was found in 1 file, so there was no score to audit.",
    ),
}


@pytest.mark.parametrize(("audits", "expected", "verdict"), CASES.values(), ids=list(CASES))
def test_checklist_statuses_and_verdict_match_audits(audits, expected, verdict):
    report = build_test_report(*audits)
    separation, fitting, repairs = expected
    statuses = [step.status for step in report.checklist]
    other_status = CLEAR if separation == LEAK else separation
    assert statuses == [NOT_VERIFIED, separation, fitting, other_status, other_status, repairs]
    assert report.verdict == verdict


def test_gap_is_deduplicated_and_listed_under_its_step():
    steps = build_test_report(
        build_file_audit(derived=DERIVED_WITH_GAP),
        build_file_audit(path="b.py", derived=DERIVED_WITH_GAP),
    ).checklist
    assert steps[1].gaps == ()
    assert steps[2].gaps == (("`f` could not be followed", "a.py", build_location(4)),)


def test_unreadable_file_is_gap_in_steps_2_and_3():
    steps = build_test_report(
        build_file_audit(), build_file_audit(path="b.py", status="error")
    ).checklist
    assert steps[1].gaps == steps[2].gaps == (("not read", "b.py", None),)


def test_shared_operation_is_listed_with_most_severe_status():
    leak_free = DerivedResults(
        operations=(LearnedOperation("PCA", "reduce", build_location(2), False, "no"),)
    )
    report = build_test_report(
        build_file_audit(derived=leak_free),
        build_file_audit(path="b.py", derived=DERIVED_WITH_UNKNOWN_OPERATION),
    )
    assert report.operations == DERIVED_WITH_UNKNOWN_OPERATION.operations
