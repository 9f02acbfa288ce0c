"""Tests that sentinel values in analyses, tables and settings appear in no output."""

import random
import re

import pytest

import leakaudit
from tests.support import build_notebook

SENTINEL_PATTERN = re.compile(r"planted|77_?00\d{3}", re.IGNORECASE)
FORMATS = ("text", "json", "sarif", "github")

HEADER = """\
import os, pickle
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.preprocessing import OneHotEncoder, StandardScaler, scale

def first(table, *args, **kwargs):
    return table

df = pd.read_csv("cohort.csv")
y = df["relapse"]
"""
LITERALS = [
    '"Planted@"',
    "'Planted@ \\' Planted'",
    'b"Planted@"',
    'r"C:\\Planted@\\Planted"',
    '"Planted@" "Planted"',
    '"""Planted@\nPlanted # Planted\n"""',
    'f"Planted@{y.name}Planted{{Planted}}"',
    'f"{len("Planted@"):>7}Planted"',
    't"Planted@{y}"',
    "7700@",
    "77_00@",
    "-7700@.0",
    '("Planted@"  # Planted\n)',
]
# `$` is a placeholder for a literal. These expressions are executable.
TABLES = [
    "first(df, $, key=$)",
    "first(df, scoring=$, random_state=$)",
    "first(df, {$: [$]}, lambda: $)",
    "df[df.who.astype(str) != str($)]",
    "df[~df.who.isin([$, $])]",
    'df.drop(index=[$], errors="ignore")',
    'df.drop(columns=[$], errors="ignore")',
    "df.rename(index={$: $})",
    "df.assign(method=$)",
    'df.replace({"kind": $}, "")',
    "(df if $ else df)",
]
# These expressions need a server or other data, so they are only scanned.
SCANNED_TABLES = [
    "df.loc[$:]",
    "df.query($)",
    "df.fillna(value=$)",
    "df.T[[$, $]].T",
    "first(df, OneHotEncoder(drop=[$], categories=[[$]]), encoder.transform([$]))",
    "first(df, LogisticRegression(password=$))",
    "pd.read_csv($)",
    'pd.read_csv("s3://b/x.csv", storage_options={"key": $, "mode": $})',
    'pd.read_csv(os.path.join("data", $, "x.csv"))',
    "pd.read_excel(path, sheet_name=$)",
    'pd.read_sql($, $, params={"k": $})',
    "pickle.load(file)[$]",
]


def generate_analysis(seed, tables):
    """Return code with one leak for each of `tables`, with random literals in its positions."""
    rng = random.Random(seed)

    def choose_literal(_):
        return rng.choice(LITERALS).replace("@", str(rng.randrange(100, 1000)))

    code = HEADER
    for index, table in enumerate(tables):
        table = re.sub(r"\$", choose_literal, table)
        code += (
            f'X{index} = StandardScaler().fit_transform({table}[["age", "bp"]])  # Planted\n'
            f'print("Planted", cross_val_score(LogisticRegression(), X{index}, y))\n'
        )
    return code


def write_cohort(project):
    rng = random.Random(0)
    rows = (
        f"Planted{i // 2},{rng.random()},{rng.random()},Planted{i % 2},"
        f"{'train' if i % 3 else 'test'}"
        for i in range(40)
    )
    return project({"cohort.csv": "\n".join(["who,age,bp,relapse,set", *rows])})


def render_all_formats(cli, directory, *command):
    """Return the output of `command` in every format, and the HTML page."""
    runs = [cli(*command, "--format", name) for name in FORMATS]
    runs.append(cli(*command, "--html", "audit.html"))
    return [*(run.out + run.err for run in runs), (directory / "audit.html").read_text()]


def render_report(report):
    return report.to_json() + report.to_html()


@pytest.mark.parametrize("seed", range(12))
def test_scan_masks_sentinel_literals(project, seed):
    tables = TABLES + SCANNED_TABLES
    code = generate_analysis(seed, tables)
    name, content = ("a.ipynb", build_notebook(code)) if seed % 2 else ("a.py", code)
    project({name: content})
    report = leakaudit.scan(name)
    assert len(report.leaks()) >= len(tables) - 3
    assert SENTINEL_PATTERN.findall(render_report(report)) == []


def test_outputs_and_cache_contain_no_sentinel_literal(project, cli, monkeypatch):
    urls = ['pd.read_csv("https://me:Planted@example.org/Planted/x.csv")', *TABLES[:2]]
    directory = project(
        {"a.py": generate_analysis(0, urls), "b.py": generate_analysis(1, SCANNED_TABLES[6:])}
    )
    monkeypatch.delenv("LEAKAUDIT_NO_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(directory.parent / "cache"))
    outputs = render_all_formats(cli, directory, "scan", ".")
    assert all("global-scaling" in output for output in outputs)
    assert "make_pipeline" in outputs[-1] or "Pipeline([" in outputs[-1]
    entries = [path.read_text("latin-1") for path in directory.parent.glob("cache/*/*.audit")]
    assert len(entries) == 2
    assert SENTINEL_PATTERN.findall("".join(outputs + entries)) == []


def test_include_data_and_diff_retain_the_source(project, cli):
    line = 'X = StandardScaler().fit_transform(df.drop("Planted")[["age"]])  # Planted'
    project({"a.py": f"{HEADER}{line}\nprint(cross_val_score(LogisticRegression(), X, y))\n"})
    assert line in cli("scan", "a.py", "--include-data").out
    assert f"\n-{line}\n" in cli("scan", "a.py", "--diff").out


def test_run_masks_sentinel_literals_and_cells(project, cli):
    directory = write_cohort(project)
    project({"a.py": generate_analysis(0, TABLES[:5]).replace('print("Planted", ', "print(")})
    options = "--html", "audit.html", "--format", "json", "--output", "audit.json"
    assert cli("run", *options, "a.py").code == 1
    outputs = [(directory / name).read_text() for name in ("audit.html", "audit.json")]
    assert '"runtime"' in outputs[1]
    assert SENTINEL_PATTERN.findall("".join(outputs)) == []


def test_check_masks_cells(project, cli):
    options = "--split", "set", "--group", "who", "--outcome", "relapse"
    outputs = render_all_formats(cli, write_cohort(project), "check", "cohort.csv", *options)
    assert all("group-split" in output for output in outputs)
    assert SENTINEL_PATTERN.findall("".join(outputs)) == []


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", "id,set\n1,train\n2,Planted\n", ["--split", "set"]),
        ("a.csv", "patient_77001111,train\npatient_77002222,test\n", ["--split", "patient_"]),
        ("a.py", 'import sklearn\nf"{x!Planted}"', []),
        ("a.py", "# coding: Planted\nimport sklearn", []),
        ("a.ipynb", build_notebook('import sklearn\nf"{x!Planted}"'), []),
        ("pyproject.toml", "[tool.leakaudit]\na = {Planted = 1, Planted = 2}", []),
    ],
)
def test_error_messages_quote_no_input(project, cli, name, content, options):
    project({"a.py": "", name: content})
    run = cli("check", name, *options) if options else cli("scan", ".", "--format", "json")
    assert re.search("cannot|no column|syntax error|Duplicate", run.out + run.err)
    assert SENTINEL_PATTERN.findall(run.out + run.err) == []


def test_options_columns_file_names_and_reasons_are_retained(project):
    lines = [
        'X = scale(df.drop(columns="relapse").astype("float32")[["age"]].fillna(df["bp"]))',
        "cross_val_score(GridSearchCV(LogisticRegression(random_state=12345), "
        '{"solver": ["saga"]}), X, y, scoring="roc_auc")',
    ]
    comment = "  # leakaudit: ignore[global-scaling] agreed with the sponsor for MRN 77001111"
    project({"a.py": HEADER + "\n".join([lines[0] + comment, *lines[1:]])})
    [finding] = leakaudit.scan("a.py").suppressed
    excerpts = {line.text for location in finding.data_flow_path for line in location.excerpt}
    assert excerpts == {'df = pd.read_csv("cohort.csv")', *lines}
    assert finding.suppression == "agreed with the sponsor for …"
