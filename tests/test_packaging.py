"""Tests of the installed package outside the checkout. They require a package index."""

import json
import os
import shutil
import sys
import tomllib
import zipfile

import pytest

from tests.support import HONEST, LEAKY, ROOT, build_notebook, run_process

pytestmark = pytest.mark.install


def run_checked(*command, **options):
    run = run_process(*command, **options)
    assert run.code == 0, run.out + run.err
    return run.out


def commit_all(folder):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    run_checked("git", "init", "--quiet", cwd=folder)
    run_checked("git", "add", ".", cwd=folder)
    run_checked("git", *identity, "commit", "--quiet", "--no-gpg-sign", "-m", "Test", cwd=folder)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """Return a Git repository with a copy of the working tree, including uncommitted changes."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("leakaudit", "rules"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".pre-commit-hooks.yaml", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    commit_all(folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """Return a wheel built from the source distribution, so that both are tested."""
    folder = tmp_path_factory.mktemp("dist")
    run_checked(sys.executable, "-m", "build", "--outdir", folder, repository)
    return next(folder.glob("*.whl"))


def test_wheel_contains_all_tracked_files(repository, wheel):
    tracked = run_checked("git", "ls-files", "leakaudit", "rules", cwd=repository).splitlines()
    expected = {name if name.startswith("leakaudit/") else f"leakaudit/{name}" for name in tracked}
    with zipfile.ZipFile(wheel) as archive:
        assert expected - set(archive.namelist()) == set()


def get_minimum_requirements():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return [bound.replace(">=", "==") for bound in project["dependencies"]]


REQUIRES_OLD_WHEELS = pytest.mark.skipif(
    sys.version_info >= (3, 15), reason="pandas 2 has no wheel"
)


@pytest.mark.parametrize(
    "source", ["wheel", "git", pytest.param("oldest", marks=REQUIRES_OLD_WHEELS)]
)
def test_installed_package_scans_and_writes_report(source, wheel, repository, project):
    requirements = {
        "wheel": [wheel],
        "git": [f"git+{repository.as_uri()}"],
        "oldest": [wheel, *get_minimum_requirements()],
    }
    root = project(
        {"a.py": LEAKY, "b.ipynb": build_notebook("def ("), ".gitignore": "c.py", "c.py": ""}
    )
    run_checked(sys.executable, "-m", "venv", "lab")
    scripts = root / "lab" / ("Scripts" if os.name == "nt" else "bin")
    run_checked(scripts / "pip", "install", *requirements[source])
    run = run_process(scripts / "leakaudit", "scan", "--format", "json", "--html", "audit.html")
    assert (run.code, run.err) == (1, "")
    assert [file["status"] for file in json.loads(run.out)["files"]] == ["analysed", "partial"]
    assert "outcome-filter" in (root / "audit.html").read_text("utf-8")


def test_pre_commit_hook_fails_only_on_leaky_files(repository, project, tmp_path):
    root = project({"leaky.py": LEAKY, "leaky.ipynb": build_notebook(LEAKY), "honest.py": HONEST})
    commit_all(root)
    command = (sys.executable, "-m", "pre_commit", "try-repo", repository, "--files")
    environment = os.environ | {"PRE_COMMIT_HOME": str(tmp_path / "cache")}
    blocked = run_process(*command, "leaky.py", "leaky.ipynb", env=environment)
    assert blocked.code == 1
    assert blocked.out.count("error[outcome-filter]") == 2
    assert "Passed" in run_checked(*command, "honest.py", env=environment)


@pytest.mark.parametrize(
    "bounds",
    [pytest.param(get_minimum_requirements(), marks=REQUIRES_OLD_WHEELS), []],
    ids=["oldest", "newest"],
)
def test_runtime_tests_pass_with_supported_library_versions(wheel, tmp_path, bounds):
    run_checked(sys.executable, "-m", "venv", tmp_path / "lab")
    scripts = tmp_path / "lab" / ("Scripts" if os.name == "nt" else "bin")
    run_checked(scripts / "pip", "install", wheel, "pytest", *bounds)
    for folder in ("tests", "fixtures"):  # copied so that the tests import the wheel
        shutil.copytree(ROOT / folder, tmp_path / folder)
    tests = [f"tests/runtime/test_{name}.py" for name in ("records", "workers")]
    tests.append("tests/runtime/test_idioms.py::test_run_reports_exactly_marked_findings")
    assert " passed" in run_checked(scripts / "pytest", "-q", *tests, cwd=tmp_path)


SCANPY_ANALYSIS = """\
import anndata
import numpy as np
import scanpy as sc
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

rng = np.random.default_rng(0)
cells = anndata.AnnData(rng.poisson(3, (120, 40)).astype("float32"))
cells.obs["label"] = np.arange(120) % 2
sc.pp.normalize_total(cells)
sc.pp.log1p(cells)
sc.pp.scale(cells)
X_train, X_test, y_train, y_test = train_test_split(cells.X, cells.obs["label"], random_state=0)
print(LogisticRegression().fit(X_train, y_train).score(X_test, y_test))
"""


def test_install_with_scanpy_changes_no_package_and_traces(wheel, project):
    root = project({"analysis.py": SCANPY_ANALYSIS})
    run_checked(sys.executable, "-m", "venv", "lab")
    scripts = root / "lab" / ("Scripts" if os.name == "nt" else "bin")
    run_checked(scripts / "pip", "install", "scanpy")
    before = set(run_checked(scripts / "pip", "freeze").splitlines())
    run_checked(scripts / "pip", "install", wheel)
    assert before < set(run_checked(scripts / "pip", "freeze").splitlines())
    untraced = run_checked(scripts / "python", "analysis.py")
    for command in ("scan", "run"):
        options = ("--format", "json", "--output", "audit.json")
        run = run_process(scripts / "leakaudit", command, *options, "analysis.py")
        assert run.code == 1, run.err
        audit = json.loads((root / "audit.json").read_text())
        (finding,) = audit["findings"]
        assert (finding["rule"], finding["location"]["line"]) == ("global-scaling", 12)
    assert run.out == untraced
    assert [(call["method"], call["rows"]) for call in audit["calls"]] == [
        ("fit", 90),
        ("score", 30),
    ]


def find_older_python():
    """Return an interpreter on PATH that runs pre-commit but not leakaudit, or None."""
    candidates = filter(None, (shutil.which(f"python3.{minor}") for minor in range(10, 14)))
    return next(
        (path for path in candidates if run_process(path, "-c", "import ensurepip").code == 0), None
    )


def test_hook_installs_when_pre_commit_runs_on_older_python(repository, project, tmp_path):
    if (older_python := find_older_python()) is None:
        pytest.skip("no Python from 3.10 to 3.13 is on PATH")
    run_checked(older_python, "-m", "venv", tmp_path / "tools")
    scripts = tmp_path / "tools" / ("Scripts" if os.name == "nt" else "bin")
    run_checked(scripts / "pip", "install", "pre-commit")
    commit_all(project({"leaky.py": LEAKY}))
    environment = os.environ | {"PRE_COMMIT_HOME": str(tmp_path / "cache")}
    run = run_process(
        scripts / "pre-commit", "try-repo", repository, "--all-files", env=environment
    )
    assert (run.code, run.out.count("error[outcome-filter]")) == (1, 1), run.out
