"""Decides which paths git ignores: those that match a `.gitignore` and are not tracked."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from leakaudit.config.patterns import IgnorePatterns, read_gitignore


class _GitIndex:
    """The tracked paths of the repository at `root`, listed on first use."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def is_possibly_tracked(self, path: Path) -> bool:
        """Return whether `path` is or contains a tracked file. True if git cannot list them."""
        tracked = self._tracked_paths
        return tracked is None or path.relative_to(self._root).as_posix() in tracked

    @cached_property
    def _tracked_paths(self) -> set[str] | None:
        import subprocess

        # The repository's own configuration must not start a program or fetch an object.
        command = ["git", "--git-dir=.git", "-c", "core.fsmonitor=false", "ls-files", "-z"]
        environment = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")}
        environment |= {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}
        try:
            listing = subprocess.run(
                command, cwd=self._root, env=environment, capture_output=True, check=True
            )
        except OSError, subprocess.CalledProcessError:
            return None
        paths: set[str] = set()
        for name in os.fsdecode(listing.stdout).split("\0"):
            while name and name not in paths:
                paths.add(name)
                name = name.rpartition("/")[0]
        return paths


@dataclass(frozen=True)
class IgnoreRules:
    """The git ignore rules that apply in one directory."""

    gitignores: tuple[IgnorePatterns, ...] = ()
    """The patterns of each applicable `.gitignore`, innermost directory first."""
    index: _GitIndex | None = None
    """The repository's tracked paths, or None outside a repository."""
    is_directory_ignored: bool = False
    """Whether the directory matches a pattern and is traversed only for its tracked files."""

    @staticmethod
    def load_rules(directory: Path) -> IgnoreRules:
        """Return the rules for `directory`, omitting any `.gitignore` that ignores all of it."""
        rules = IgnoreRules()
        for depth, root in enumerate((directory, *directory.parents)):
            if os.path.exists(root / ".git"):
                inherited = (each for p in directory.parents[:depth] for each in read_gitignore(p))
                applicable = (
                    p for p in inherited if not p.is_ignored(directory, is_directory=True)
                )
                rules = IgnoreRules(tuple(applicable), _GitIndex(root))
                break
        return replace(rules, gitignores=(*read_gitignore(directory), *rules.gitignores))

    def enter_directory(self, directory: Path) -> IgnoreRules:
        """Return the rules in the subdirectory `directory`. A nested repository has its own."""
        if os.path.exists(directory / ".git"):
            return IgnoreRules.load_rules(directory)
        gitignores = (*read_gitignore(directory), *self.gitignores)
        return IgnoreRules(
            gitignores, self.index, self._matches_ignore_pattern(directory, is_directory=True)
        )

    def is_ignored(self, path: Path, *, is_directory: bool) -> bool:
        """Return whether git ignores `path`, an entry of this directory."""
        return self._matches_ignore_pattern(path, is_directory=is_directory) and not (
            self.index and self.index.is_possibly_tracked(path)
        )

    def _matches_ignore_pattern(self, path: Path, *, is_directory: bool) -> bool:
        results = (each.match_entry(path, is_directory=is_directory) for each in self.gitignores)
        return self.is_directory_ignored or next((a for a in results if a is not None), False)
