from html.parser import HTMLParser

from tests.output.samples import LEAKY_REPORT, build_report_with_text


class ParsedPage(HTMLParser):
    def __init__(self, report):
        super().__init__()
        self.tags, self.attributes, self.sections, self.section = set(), [], {}, "top"
        self.feed(report.to_html())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes
        if tag == "section":
            self.section = dict(attributes)["id"]

    def handle_data(self, data):
        self.sections[self.section] = self.sections.get(self.section, "") + data


def test_content_is_grouped_by_checklist_step():
    sections = ParsedPage(LEAKY_REPORT).sections
    expected = {
        "top": [LEAKY_REPORT.verdict],
        "step-1": ["not verified"],
        "step-2": ["a.py:7:1: load could not be followed", "c.py: not read"],
        "step-3": ["_, p = ttest_ind(X[y == 0], X[y == 1])", "scored here", "expression.csv"],
        "step-4": ["Not every predictor could be checked"],
        "step-5": ["cross_val_score", "3 looks", "0.034 by luck", "by eye"],
        "step-6": ["Choose the features from the training rows", "one batch"],
        "methods": ["by reading the code"],
        "files": ["bad syntax", "another order", "No such file"],
    }
    assert list(sections) == list(expected)
    for name, phrases in expected.items():
        assert [phrase for phrase in phrases if phrase not in sections[name]] == []


def test_page_is_self_contained_with_valid_anchors():
    page = ParsedPage(LEAKY_REPORT)
    assert page.tags.isdisjoint({"script", "link", "img", "iframe"})
    assert "url(" not in page.sections["top"].replace("url(#", "")
    ids = {f"#{value}" for name, value in page.attributes if name == "id"}
    assert {value for name, value in page.attributes if name in ("href", "src")} <= ids


def test_markup_from_audited_file_is_escaped():
    markup = '"></title><script>alert(1)</script>{{ 7 * 7 }}'
    page = ParsedPage(build_report_with_text(markup))
    assert "script" not in page.tags
    for section in ("step-3", "step-5", "step-6", "files"):
        assert markup in page.sections[section]


def test_surrogate_in_file_name_is_replaced(tmp_path):
    build_report_with_text("caf\udce9.py").to_html(tmp_path / "a.html")
    assert "caf\ufffd.py" in (tmp_path / "a.html").read_text("utf-8")
