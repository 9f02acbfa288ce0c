"""Manually built reports, which make the renderer tests independent of the analysis."""

from dataclasses import replace

from leakaudit.engine.facts import DerivedResults, EvaluationSet, HeldOutScore, LearnedOperation
from leakaudit.engine.findings import LabelledLocation, QuotedLine
from leakaudit.records import LineageGap
from tests.support import build_file_audit, build_location, build_step_finding, build_test_report

TEST = "_, p = ttest_ind(X[y == 0], X[y == 1])"
SCORE = "auc = cross_val_score(model, X, y)"


def build_labelled_location(label, line, text, start, **location_options):
    location = build_location(line, start + 1, len(text) + 1, **location_options)
    return LabelledLocation(label, location, (QuotedLine(line, text, start, len(text)),))


def build_filter_finding(first, *related, **changes):
    finding = build_step_finding("filter", True, **changes)
    return replace(finding, **first._asdict(), related=related)


FILTER = build_filter_finding(
    build_labelled_location("learns from all samples", 14, TEST, 7),
    build_labelled_location("scored here", 19, SCORE, 6),
    row_counts=(20, 24),
)

EVALUATION = HeldOutScore("cross_val_score", build_location(19, 7), "reported")
LEAKY_REPORT = build_test_report(
    build_file_audit(
        FILTER,
        replace(build_step_finding(line=3), suppression="one batch"),
        derived=DerivedResults(
            operations=(LearnedOperation("ttest_ind", "filter", FILTER.location, True, "yes"),),
            scores=(EVALUATION,),
            evaluation_sets=(
                EvaluationSet(build_location(9), 24, (EVALUATION,), 3, False, False, 0, 0.0339),
            ),
            gaps={2: (LineageGap(build_location(7), "`load` could not be followed"),)},
            inputs=("expression.csv",),
        ),
    ),
    build_file_audit(
        path="b.ipynb", status="partial", reason="cell 2: bad syntax", out_of_order=True
    ),
    build_file_audit(path="c.py", status="error", reason="no such file"),
)


def build_report_with_text(text):
    """Return a report with `text` in every field that an audited file controls."""
    finding = build_filter_finding(
        build_labelled_location(text, 1, text, 0, path=text), assumption=f"`{text}`"
    )
    derived = DerivedResults(
        operations=(
            LearnedOperation(text, "scale", build_location(1, path=text), False, "unknown"),
        ),
        scores=(HeldOutScore(text, build_location(1, path=text), "reported"),),
        gaps={3: (LineageGap(build_location(2, path=text), text),)},
        inputs=(text,),
    )
    suppressed = replace(build_step_finding("impute", subject=text), suppression=text)
    return build_test_report(
        build_file_audit(finding, suppressed, path=text, derived=derived),
        build_file_audit(path=text, status="error", reason=text),
    )
