import click

from leakaudit.output.text import render_findings, render_text, render_unreadable_files
from tests.output.samples import (
    FILTER,
    LEAKY_REPORT,
    SCORE,
    build_filter_finding,
    build_labelled_location,
    build_report_with_text,
)

EXPECTED = f"""\
error[outcome-filter]: features were chosen using the outcomes of held-out samples
  --> a.py:14:8
   |
14 | _, p = ttest_ind(X[y == 0], X[y == 1])
   |        ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ learns from all samples
19 | auc = cross_val_score(model, X, y)
   |       ---------------------------- scored here
   = in the run: learned from 20 of 24 held-out rows
   = repair: {FILTER.repair}

suppressed[global-scaling]: a.py:3:1: one batch

partial: b.ipynb: cell 2: bad syntax
order: b.ipynb: its cells last ran in another order, and were audited from top to bottom
error: c.py: no such file

1  not verified  What is predicted, for whom and when?
2  not verified  Are related samples kept together?
3  leak          Was each learned operation fitted on training rows alone?
4  not verified  Would each predictor exist at prediction time?
5  not verified  Did validation results guide the analysis?
6  leak          What must be repaired?
No target is declared, so the audit assumes new people, predicted one at a time.
The audit starts from expression.csv, and cannot see how the data was prepared.

not verified: a.py:7:1: `load` could not be followed

1 leak found in 2 files. 1 finding suppressed. 1 notebook read only in part. 1 file not read.
"""


def test_text_report_matches_expected_output():
    assert render_text(LEAKY_REPORT) == EXPECTED


def test_colour_adds_only_ansi_codes():
    coloured = render_text(LEAKY_REPORT, colour=True)
    assert coloured != EXPECTED
    assert click.unstyle(coloured) == EXPECTED


def test_excerpt_has_header_per_cell_and_aligns_wide_characters():
    finding = build_filter_finding(
        build_labelled_location("learns", 1, "基因 = f(X)", 5, path="a.ipynb", cell=4),
        build_labelled_location("scored here", 100, SCORE, 6, path="a.ipynb", cell=2),
    )
    assert render_findings([finding]).splitlines()[1:6] == [
        "   --> a.ipynb:cell 4:1:6",
        "    |",
        "  1 | 基因 = f(X)",
        "    |        ^^^^ learns",
        "   ::: a.ipynb:cell 2:100:7",
    ]


def test_control_characters_are_replaced():
    report = build_report_with_text("a\x1b[2J\x9b\r\n\u202e\udcffz")
    for text in (render_text(report), render_unreadable_files(report)):
        assert "a\ufffd[2J" + "\ufffd" * 5 + "z" in text
        assert text.replace("\n", "").isprintable()
