import os
import pickle
import stat
import subprocess
import sys
from dataclasses import replace
from importlib import import_module

import pytest

import leakaudit
from leakaudit.scanning import cache
from leakaudit.static import Project
from tests.api.test_scan import IMPORTING_SCRIPT, SHARED_MODULE
from tests.support import HONEST, LEAKY, build_notebook, run_process

WRITER = """\
import pandas as pd
df = pd.read_csv("raw.csv")
df.fillna(df.mean()).to_csv("cohort.csv")
"""
IDENTITY_MODULE = "def prepare(X):\n    return X\n"


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("LEAKAUDIT_NO_CACHE")
    return tmp_path / "cache/leakaudit"


@pytest.fixture
def analysed_paths(monkeypatch):
    """Return a list that records the path of each cache miss."""
    paths, analyse = [], Project.analyse_document

    def record_and_analyse(self, document):
        paths.append(document.path)
        return analyse(self, document)

    monkeypatch.setattr(Project, "analyse_document", record_and_analyse)
    return paths


def scan_with_cache(*paths, **options):
    return leakaudit.scan(*paths, cache=True, **options)


def test_only_changed_file_is_reanalysed(project, analysed_paths):
    project(
        {"a.py": LEAKY, "b.ipynb": build_notebook(LEAKY, "def ("), "c.py": HONEST, "d.py": "def ("}
    )
    first = scan_with_cache()
    analysed_paths.clear()
    second = scan_with_cache()
    assert (second.to_json(), second.protected_paths, analysed_paths) == (
        first.to_json(),
        first.protected_paths,
        [],
    )
    project({"c.py": LEAKY})
    assert (len(scan_with_cache().findings), analysed_paths) == (3, ["c.py"])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"shared.py": IDENTITY_MODULE}, {"shared.py": SHARED_MODULE}),
        ({}, {"shared.py": SHARED_MODULE}),
        ({"src/shared.py": IDENTITY_MODULE}, {"shared.py": SHARED_MODULE}),
        ({"shared.py": "def ("}, {"shared.py": SHARED_MODULE}),
        (
            {"shared.py": "from deeper import *", "deeper.py": IDENTITY_MODULE},
            {"deeper.py": SHARED_MODULE},
        ),
        ({"shared.py": IDENTITY_MODULE}, {"writer.py": WRITER}),
        (
            {"shared.py": IDENTITY_MODULE, "w.py": WRITER.replace("df.mean()", "0")},
            {"w.py": WRITER},
        ),
        (
            {
                "shared.py": IDENTITY_MODULE,
                "w.py": "from names import *\n" + WRITER.replace('("cohort', '(IN + "cohort'),
                "names.py": "IN = 'elsewhere/'",
            },
            {"names.py": "IN = ''"},
        ),
        (
            {"shared.py": SHARED_MODULE},
            {"pyproject.toml": '[tool.leakaudit]\nignore=["global-scaling"]'},
        ),
        (
            {"shared.py": SHARED_MODULE},
            {"pyproject.toml": '[tool.leakaudit.target]\nsetting="transductive"'},
        ),
        (
            {"pyproject.toml": '[tool.leakaudit]\nlibraries=["l.toml"]', "l.toml": 'modules="x"'},
            {"l.toml": 'modules="shared"\notherwise="row-wise"'},
        ),
    ],
)
def test_dependency_change_invalidates_entry(project, before, after):
    project({"a.py": IMPORTING_SCRIPT, "b.py": IMPORTING_SCRIPT, **before})
    first = scan_with_cache("a.py", "b.py")
    project(after)
    # The entry of `b.py` must record its dependencies even if they were already parsed for `a.py`.
    assert scan_with_cache("b.py") == leakaudit.scan("b.py")
    assert scan_with_cache("a.py", "b.py") == leakaudit.scan("a.py", "b.py") != first


def test_new_writer_of_a_masked_file_name_invalidates_the_entry(
    project, cache_directory, analysed_paths
):
    user, writer = (
        code.replace("cohort.csv", "mrn_77001111.csv") for code in (IMPORTING_SCRIPT, WRITER)
    )
    project({"a.py": user, "shared.py": IDENTITY_MODULE})
    first = scan_with_cache("a.py")
    assert (scan_with_cache("a.py"), analysed_paths) == (first, ["a.py"])
    assert not any(b"77001111" in entry.read_bytes() for entry in cache_directory.glob("*.audit"))
    project({"writer.py": writer})
    assert scan_with_cache("a.py") == leakaudit.scan("a.py") != first


def test_external_directory_key_is_independent_of_hash_seed(project, cache_directory, tmp_path):
    project({f"../{name}/a.py": "def (" for name in "abcd"})
    command = (sys.executable, "-m", "leakaudit", "scan", *(tmp_path / name for name in "abcd"))
    for seed in "12":
        run_process(*command, env=os.environ | {"PYTHONHASHSEED": seed})
    assert len(list(cache_directory.glob("*.audit"))) == 4


def test_cache_key_includes_target(project):
    project({"a.py": IMPORTING_SCRIPT, "shared.py": SHARED_MODULE})
    assert scan_with_cache().findings
    assert not scan_with_cache(target=leakaudit.Target(setting="transductive")).findings


def test_package_change_invalidates_entry(project, analysed_paths, monkeypatch):
    root = project({"a.py": LEAKY, "tool/rule.md": "one"})
    rules = import_module("leakaudit.rules")
    monkeypatch.setattr(rules, "__path__", [*rules.__path__, root / "tool"])
    scan_with_cache()
    project({"tool/rule.md": "another"})
    scan_with_cache()
    assert analysed_paths == ["a.py", "a.py"]


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"ttest", b"ztest")],
)
def test_corrupt_entry_is_cache_miss(project, cache_directory, damage):
    project({"a.py": LEAKY})
    first = scan_with_cache()
    [entry] = cache_directory.glob("*.audit")
    entry.write_bytes(damage(entry.read_bytes()))
    assert scan_with_cache() == first


def test_unpickling_entry_cannot_call_function(project, monkeypatch):
    class Call:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    root, dumps = project({"a.py": LEAKY}), pickle.dumps
    monkeypatch.setattr(pickle, "dumps", lambda audit: dumps(replace(audit, input_paths=Call())))
    assert scan_with_cache() == scan_with_cache()
    assert not (root / "ran").exists()


def test_unwritable_cache_does_not_affect_scan(project, cache_directory):
    project({"a.py": LEAKY})
    cache_directory.parent.write_text("a file in the folder's place")
    assert scan_with_cache() == leakaudit.scan()


def test_cache_is_owner_only_and_skipped_with_include_data(project, cache_directory):
    project({"a.py": LEAKY})
    scan_with_cache(include_data=True)
    assert not cache_directory.exists()
    scan_with_cache()
    modes = [
        stat.S_IMODE(path.stat().st_mode)
        for path in (cache_directory, *cache_directory.glob("*.audit"))
    ]
    assert modes == [0o700, 0o600]
    assert (cache_directory / ".gitignore").read_text() == "*\n"


def test_cache_size_is_bounded(project, cache_directory, monkeypatch):
    monkeypatch.setattr(cache, "_MAX_CACHE_BYTES", 20_000)
    project({f"a{number}.py": LEAKY for number in range(9)})
    scan_with_cache()
    assert 0 < len(list(cache_directory.glob("*.audit"))) < 5


def test_cache_is_disabled_by_option_or_environment(project, cli, cache_directory, monkeypatch):
    project({"a.py": LEAKY})
    cli("scan", "--no-cache")
    monkeypatch.setenv("LEAKAUDIT_NO_CACHE", "1")
    cli("scan")
    assert not cache_directory.exists()


def test_concurrent_scans_match_and_cache_hit_skips_parser_import(project):
    project({"a.py": LEAKY, "b.py": HONEST})
    command = (sys.executable, "-m", "leakaudit", "scan")
    scans = [subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") for _ in range(2)]
    stdout = {each.communicate()[0] for each in scans}
    cached_run = run_process(*command, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert stdout == {cached_run.out}
    assert "libcst" not in cached_run.err
