import os
from pathlib import Path

from leakaudit.redaction.path_names import PathFormatter
from leakaudit.scanning.config_lookup import ConfigResolver
from leakaudit.scanning.discovery import find_jobs
from tests.support import run_process


def discover_jobs(*arguments):
    return find_jobs(arguments, ConfigResolver(PathFormatter(arguments)))


def discover_paths(*arguments):
    return [
        Path(target.path).as_posix()
        for target in discover_jobs(*arguments)
        if not target.skip_status
    ]


def test_discovery_skips_environments_checkpoints_and_non_code(project):
    included = ["a.py", "env/b.py", "nb/c.ipynb"]
    skipped = ["x.csv", "._a.py", "nb/.ipynb_checkpoints/c.ipynb", "lab/pyvenv.cfg", "lab/d.py"]
    project(dict.fromkeys([*included, *skipped, "forge/conda-meta/history", "forge/e.py"], ""))
    assert discover_paths(".") == included


def test_nearest_gitignore_takes_precedence(project):
    project(dict.fromkeys(["a.py", "old_a.py", "out/b.py", "src/old_b.py", "src/old_c.py"], ""))
    project({".gitignore": "out/\nold_*\n!\nbad\\", "src/.gitignore": "!old_c.py"})
    assert discover_paths(".") == ["a.py", "src/old_c.py"]


def test_parent_gitignore_applies_only_inside_repository(project):
    project({".gitignore": "old_*", "src/a.py": "", "src/old_a.py": ""})
    assert discover_paths("src") == ["src/a.py", "src/old_a.py"]
    run_process("git", "init")
    assert discover_paths("src") == ["src/a.py"]


def test_explicit_paths_override_gitignore(project):
    project({".gitignore": "out/\nb.py", "out/a.py": "", "b.py": ""})
    run_process("git", "init")
    assert discover_paths("out", "b.py") == ["out/a.py", "b.py"]


def test_symlinks_are_deduplicated_and_ancestors_skipped(project):
    project({"src/a.py": "", "../outside.py": "", "../lib/b.py": ""})
    for link, target in {
        "src/up": "../..",
        "loop": "loop",
        "alias": "src",
        "lib": "../lib",
    }.items():
        os.symlink(target, link)
    assert discover_paths(".", "src/a.py") == ["src/a.py", "lib/b.py"]


def test_exclude_applies_to_discovered_and_explicit_files(project):
    project({"pyproject.toml": '[tool.leakaudit]\nexclude = ["old/**"]'})
    project({"a.py": "", "old/deep/b.py": ""})
    assert [target.path for target in discover_jobs(".")] == ["a.py"]
    assert discover_jobs("old/deep/b.py")[0].skip_status == (
        "skipped",
        "excluded in pyproject.toml",
    )


def test_directory_without_code_is_error(project):
    project({"x.csv": ""})
    assert discover_jobs(".")[0].skip_status == ("error", "holds no script or notebook to audit")
