"""Tests that the README and the docs match the implementation."""

import json
import os
import re
import sys
import sysconfig

import pandas as pd
import pytest

import leakaudit
from leakaudit.cli.scan import run_scan_command
from leakaudit.engine.rules import load_rules
from tests.output.samples import LEAKY_REPORT
from tests.runtime.analyses import START
from tests.support import HONEST, LEAKY, ROOT, build_notebook, run_process


def read_page(page):
    return (ROOT / page).read_text("utf-8")


def get_first_code_block(page, language):
    return get_code_blocks(page, language)[0]


def get_code_blocks(page, language):
    return re.findall(f"^```{language}\n(.*?)^```", read_page(page), re.S | re.M)


def find_pages_with_language(language):
    pages = (f"docs/{page.name}" for page in sorted(ROOT.glob("docs/*.md")))
    return [page for page in pages if get_code_blocks(page, language)]


def test_readme_output_matches_scan(cli, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert cli("scan", "fixtures/genomics/leaky.py").out.split("\n\n")[
        0
    ] + "\n" == get_first_code_block("README.md", "text")


def render_rule_index():
    rows = (
        f"| [`{r.id}`](../rules/{r.id}.md) | {r.title} | {r.step} | {r.taxonomy} | {r.reforms} |\n"
        for r in load_rules().values()
    )
    return read_page("docs/rules.md").partition("|---|\n")[0] + "|---|\n" + "".join(rows)


def test_rule_index_matches_rule_pages():
    assert read_page("docs/rules.md") == render_rule_index()


@pytest.fixture
def example_project(project):
    """Create the files that the documented commands reference."""
    sheet = "".join(
        f"P{n},{'train' if n < 30 else 'test'},{n % 2},{n * 7 % 11}\n" for n in range(40)
    )
    root = project(
        {
            "analysis.py": LEAKY,
            "analysis.ipynb": build_notebook(LEAKY),
            "notebooks/a.ipynb": build_notebook(LEAKY),
            "src/a.py": HONEST,
            "study/fit.py": HONEST,
            "samples.csv": "patient,set,relapse,age\n" + sheet,
        }
    )
    for name, partition in pd.read_csv("samples.csv").groupby("set"):
        partition.drop(columns="set").to_parquet(f"{name}.parquet")
    return root


@pytest.mark.parametrize("page", find_pages_with_language("sh"))
@pytest.mark.exhaustive
def test_documented_shell_commands_run(example_project, page):
    folders = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    for command in "".join(get_code_blocks(page, "sh")).splitlines():
        run = run_process("sh", "-c", command, env={**os.environ, "PATH": folders})
        assert run.code in (0, 1), (command, run.err)
        assert "Traceback" not in run.err


@pytest.mark.parametrize(
    "page", sorted(set(find_pages_with_language("python")) - {"docs/usage.md"})
)
@pytest.mark.exhaustive
def test_documented_python_blocks_run(project, page):
    prelude = (
        "import leakaudit\n"
        "scaler, pipeline = StandardScaler(), make_pipeline(StandardScaler(), SVC())\n"
    )
    code = START + prelude + "\n".join(get_code_blocks(page, "python"))
    project({"test_page.py": code})
    run = run_process(sys.executable, *["-m", "pytest"] * ("def test_" in code), "test_page.py")
    assert run.code == 0, run


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", read_page(page))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_all_scan_options_are_documented():
    options = [
        name for parameter in run_scan_command.params for name in parameter.opts if name[0] == "-"
    ]
    assert re.findall(r"^\| `(--[\w-]+)", read_page("docs/usage.md"), re.MULTILINE) == options


def test_all_json_fields_are_documented():
    audit = json.loads(LEAKY_REPORT.to_json())
    records = [
        audit,
        *(v[0] for v in audit.values() if isinstance(v, list) and v and isinstance(v[0], dict)),
    ]
    assert {
        key for record in records for key in record if f"`{key}`" not in read_page("docs/json.md")
    } == set()


def test_usage_example_raises_leak_error_and_writes_html(project):
    root = project({"analysis.py": LEAKY})
    with pytest.raises(leakaudit.LeakError):
        exec(get_first_code_block("docs/usage.md", "python"), {})
    assert (root / "audit.html").exists()


@pytest.mark.parametrize("more", ["", get_first_code_block("docs/target.md", "toml")])
def test_example_settings_are_valid(project, more):
    settings = get_first_code_block("docs/configuration.md", "toml") + more
    project(
        {
            "pyproject.toml": settings,
            "lab-tools.toml": 'modules = "lab"',
            "a.py": LEAKY,
            "old/b.py": LEAKY,
        }
    )
    assert [file.path for file in leakaudit.scan().files] == ["a.py"]


if __name__ == "__main__":
    (ROOT / "docs/rules.md").write_text(render_rule_index(), "utf-8")
