from leakaudit.engine.facts import CheckCoverage, DerivedResults
from leakaudit.output.methods_paragraph import render_methods_paragraph
from tests.support import build_file_audit, build_step_finding, build_test_report


def test_methods_paragraph_cites_only_clear_steps():
    unknown = DerivedResults(coverage=CheckCoverage(are_groups_disjoint=False))
    text = render_methods_paragraph(
        build_test_report(build_file_audit(build_step_finding(), derived=unknown))
    )
    assert "evidence for REFORMS item 6c." in text
    assert "Leakage was found in the fitting of learned steps" in text
    assert "could not verify the separation of related samples" in text
    assert "evidence for REFORMS items 6a, 6b and 6c." in render_methods_paragraph(
        build_test_report(build_file_audit())
    )


def test_methods_paragraph_is_empty_without_model():
    assert render_methods_paragraph(build_test_report(build_file_audit(models=0, scores=0))) == ""
