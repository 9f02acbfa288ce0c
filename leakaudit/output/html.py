"""Render an audit result as one HTML page that needs no network access or JavaScript."""

import re
from itertools import pairwise

from markupsafe import Markup, escape

from leakaudit.engine.checklist import format_count
from leakaudit.engine.report import AuditResult
from leakaudit.output import diagrams, layout
from leakaudit.output.methods_paragraph import render_methods_paragraph
from leakaudit.output.templating import create_template_environment
from leakaudit.output.text import render_text

_MAX_LIST_ITEMS = 200
"""The maximum length of a list in the HTML report. The JSON report is not truncated."""


def render_html(report: AuditResult) -> str:
    environment = create_template_environment()
    environment.filters.update(
        format_count=format_count,
        build_code_listings=layout.build_code_listings,
        render_inline_code=_render_inline_code,
        list_finding_details=layout.list_finding_details,
        format_sentence=layout.format_sentence,
        build_crosstab_rows=layout.build_crosstab_rows,
        format_evaluation_count=layout.format_evaluation_count,
        split_at_highlights=_split_at_highlights,
        format_location=layout.format_location,
        format_gap_location=layout.format_gap_location,
    )
    environment.filters.update(
        compute_axis_position=diagrams.compute_axis_position,
        truncate_label=diagrams.truncate_label,
        build_flow_diagram=diagrams.build_flow_diagram,
        list_corrected_scores=layout.list_corrected_scores,
        split_lines=str.splitlines,
        render_methods_paragraph=render_methods_paragraph,
        select_diagram_sets=diagrams.select_diagram_sets,
        describe_row_map=diagrams.describe_row_map,
        compute_bin_segments=diagrams.compute_bin_segments,
    )
    page = environment.get_template("report.html")
    return page.render(
        report=report,
        out_of_order_message=layout.OUT_OF_ORDER_MESSAGE,
        max_items=_MAX_LIST_ITEMS,
        corrected_score_caveat=layout.CORRECTED_SCORE_CAVEAT,
    )


def render_notebook_output(report: AuditResult) -> str:
    """Return `report` as HTML in an iframe, with a text fallback for viewers that remove it."""
    page = render_html(report).replace("<head>", '<head><base href="about:srcdoc">', 1)
    return (
        create_template_environment()
        .get_template("notebook.html")
        # `escape` preserves line breaks, which the environment's `finalize` would replace.
        .render(verdict=report.verdict, page=escape(page), text=escape(render_text(report)))
    )


def _render_inline_code(text: str) -> Markup:
    """Return `text` as escaped HTML, with backtick-delimited spans in `<code>` elements."""
    segments = re.split(r"`([^`]*)`", layout.sanitize_text(text.replace("\n", " ")))
    return Markup().join(
        Markup("<code>{}</code>").format(segment) if index % 2 else segment
        for index, segment in enumerate(segments)
    )


def _split_at_highlights(line: layout.ListingLine) -> list[tuple[str, str]]:
    """Return `line` split at its highlight boundaries, as `(text, CSS class)` pairs."""
    boundaries = {
        0,
        len(line.text),
        *(offset for highlight in line.highlights for offset in (highlight.start, highlight.end)),
    }
    segments = []
    for start, end in pairwise(sorted(boundaries)):
        primary_flags = [
            highlight.is_primary
            for highlight in line.highlights
            if highlight.start <= start < highlight.end
        ]
        segments.append(
            (
                line.text[start:end],
                "primary" if any(primary_flags) else "related" if primary_flags else "",
            )
        )
    return segments
