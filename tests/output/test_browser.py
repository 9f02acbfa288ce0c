"""Tests of the HTML report in Chromium."""

import re
import shutil

import pytest

from leakaudit import Target
from leakaudit.runtime import runner
from tests.runtime.analyses import START

MARKUP = "<img src=x onerror=alert(1)>"
ANALYSIS = f"""\
big = pd.DataFrame(rng.normal(size=(800, 3)), columns=["a", "b", "{MARKUP}" + "c" * 80])
label = rng.integers(0, 2, 800)
big.iloc[:, 2] += np.where(np.arange(800) < 400, 3, -3) * label
big["plate"] = 7 * label + rng.integers(0, 9, 800)
Z = big.iloc[:, :3] / big.iloc[:, :3].std()  # </code></style>{MARKUP}<script>alert(2)</script>
print(cross_val_score(LogisticRegression(), Z, label, cv=KFold(2)))
"""
CONTRAST = """() => {
  const numbers = colour => colour.match(/[\\d.]+/g).map(Number);
  const light = colour => numbers(colour).slice(0, 3).map(n => n / 255)
    .map(n => n <= .04045 ? n / 12.92 : ((n + .055) / 1.055) ** 2.4)
    .reduce((sum, n, i) => sum + n * [.2126, .7152, .0722][i], 0);
  const ground = node => {
    const colour = getComputedStyle(node).backgroundColor;
    return numbers(colour)[3] === 0 ? ground(node.parentElement) : colour;
  };
  const texts = [...document.querySelectorAll("main *")]
    .filter(node => [...node.childNodes].some(n => n.nodeType === 3 && n.data.trim()));
  return Math.min(...texts.map(node => {
    const ink = getComputedStyle(node)[node instanceof SVGElement ? "fill" : "color"];
    const [dark, bright] = [light(ink), light(ground(node))].sort((a, b) => a - b);
    return (bright + .05) / (dark + .05);
  }));
}"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    script = tmp_path_factory.mktemp("page") / f"{MARKUP}.py"
    script.write_text(START + ANALYSIS)
    return runner.trace_analysis(
        str(script), [], is_module=False, include_data=False, target=Target(batch="plate")
    ).report


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    path = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or pytest.skip("needs Chromium")
    )
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_page_is_self_contained_responsive_and_escaped(browser, report, tmp_path, scheme):
    report.to_html(file := tmp_path / "audit.html")
    page, events = browser.new_page(viewport={"width": 390, "height": 800}, color_scheme=scheme), []
    for name in ("request", "console", "pageerror", "dialog"):
        page.on(name, lambda event: events.append(getattr(event, "url", event)))
    page.goto(file.as_uri())
    assert events == [file.as_uri()]
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator("img, script").count() == 0
    assert [
        MARKUP in page.inner_text(part) for part in ("header", "#step-1", "#step-3 figure")
    ] == [True] * 3
    assert page.locator(".picture > svg").count() == 3
    assert page.locator(".leaking").count() == 1
    assert page.evaluate(CONTRAST) >= 4.5


def test_page_renders_without_javascript_and_prints_to_pdf(browser, report):
    page = browser.new_page(java_script_enabled=False)
    page.set_content(report.to_html())
    assert page.locator("h1").is_visible()
    assert 1 < len(re.findall(rb"/Type /Page\b", page.pdf())) < 12


def test_notebook_iframe_isolates_styles_and_links(browser, report):
    page = browser.new_page()
    page.set_content(f"<h1>Host</h1>{report._repr_html_()}")
    assert page.evaluate("getComputedStyle(document.body).margin") == "8px"
    assert page.locator(".leakaudit-fallback").is_hidden()
    frame = page.frame_locator("iframe")
    frame.locator('a[href="#step-3"]').click()
    assert frame.locator("#step-3").is_visible()
    assert page.frames[1].url == "about:srcdoc#step-3"
