"""Tests of report output in notebooks whose sanitizer removes `iframe` and `style` elements."""

from html.parser import HTMLParser

from leakaudit.output.text import render_text
from tests.output.samples import LEAKY_REPORT, build_report_with_text


class SanitizedOutput(HTMLParser):
    def __init__(self, report):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(report._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        if self.tags[-1] not in ("iframe", "style"):
            self.text += data


def test_verdict_and_findings_are_outside_the_iframe():
    text = SanitizedOutput(LEAKY_REPORT).text
    assert text.lstrip().startswith(LEAKY_REPORT.verdict)
    assert render_text(LEAKY_REPORT) in text


def test_markup_from_audited_code_is_escaped():
    markup = '"></iframe></pre><script>alert(1)</script>'
    output = SanitizedOutput(build_report_with_text(markup))
    assert output.tags == ["iframe", "div", "p", "strong", "pre", "style"]
    assert markup in output.text
