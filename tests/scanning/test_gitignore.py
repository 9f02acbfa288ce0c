"""Tests that file discovery ignores the same files as `git ls-files`."""

import os
import random
from pathlib import Path

import pytest

from leakaudit.redaction.path_names import PathFormatter
from leakaudit.scanning.config_lookup import ConfigResolver
from leakaudit.scanning.discovery import find_jobs
from tests.support import run_process

DIRECTORIES = ["", "src/", "src/src/", "src/old/", "old/", "old/a b/", ".hidden/"]
FILES = [directory + name for directory in DIRECTORIES for name in ("a.py", "b1.py", "#c.py")]
SEGMENTS = ["*", "**", "*.py", "src", "old", "a.py", "?.py", ".*", "o*d", r"\#c.py"]
SEGMENTS += ["b[0-9].py", "[!a]*", "[^a]*", "b[[:digit:]].py"]


def run_git(*arguments):
    run = run_process("git", "-c", f"core.excludesFile={os.devnull}", *arguments)
    assert run.code == 0, run.err
    return run.out


def discover_files():
    jobs = find_jobs(["."], ConfigResolver(PathFormatter(["."])))
    return sorted(Path(job.path).as_posix() for job in jobs if not job.skip_status)


def generate_gitignore(generator):
    def generate_pattern():
        body = "/".join(generator.choices(SEGMENTS, k=generator.choice([1, 1, 1, 2, 3])))
        prefix = generator.choice(["", "", "!", "!", "/", "!/"])
        return prefix + body + generator.choice(["", "", "/", " "])

    return generator.choice(["\n", "\r\n"]).join(generate_pattern() for _ in range(4))


def test_discovery_matches_git_on_random_patterns(project):
    project(dict.fromkeys(FILES, ""))
    run_git("init", "--quiet")
    run_git("add", "old/a b/a.py", "src/b1.py")
    generator = random.Random(0)
    for _ in range(150):
        gitignores = {f"{name}.gitignore": generate_gitignore(generator) for name in ("", "src/")}
        project(gitignores)
        listing = run_git("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        expected = sorted(name for name in listing.split("\0") if name.endswith(".py"))
        assert discover_files() == expected, gitignores


def test_allow_list_keeps_subdirectories(project):
    project({".gitignore": "*\n!*/\n!*.py", "src/deep/a.py": "", "b.ipynb": ""})
    assert discover_files() == ["src/deep/a.py"]


def test_nested_repository_uses_separate_ignore_rules(project):
    project({".gitignore": "a.py", "a.py": "", "library/a.py": ""})
    run_git("init", "--quiet")
    run_git("init", "--quiet", "library")
    assert discover_files() == ["library/a.py"]


def test_nothing_is_ignored_if_git_cannot_list_tracked_files(project, monkeypatch):
    project({".gitignore": "a.py", "a.py": "", "b.py": ""})
    run_git("init", "--quiet")
    monkeypatch.setenv("PATH", "")
    assert discover_files() == ["a.py", "b.py"]


@pytest.mark.skipif(os.name == "nt", reason="the hook is a shell command")
def test_repository_configuration_starts_no_program(project):
    root = project({".gitignore": "a.py", "a.py": "", "b.py": ""})
    run_git("init", "--quiet")
    run_git("add", "b.py")
    run_git("config", "core.fsmonitor", "touch started;:")
    assert discover_files() == ["b.py"]
    assert not (root / "started").exists()
