"""Patterns in the syntax of `.gitignore`, which the `exclude` setting shares."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


class _CompiledPattern(NamedTuple):
    regex: re.Pattern[str]
    is_negated: bool
    is_directory_only: bool


class IgnorePatterns:
    """The gitignore-style patterns that apply below the directory `root`."""

    def __init__(self, root: Path, lines: Iterable[str]) -> None:
        """Compile `lines`, and raise `ValueError` if one is not a valid pattern."""
        self._root = root
        self._patterns = [pattern for line in lines if (pattern := _compile_pattern(line))]

    def match_entry(self, path: Path, *, is_directory: bool) -> bool | None:
        """Return whether the last pattern that matches `path` ignores it, or None if none matches.

        As in git, a pattern that matches a parent directory does not match `path` itself.
        """
        name = path.relative_to(self._root).as_posix()
        for regex, is_negated, is_directory_only in reversed(self._patterns):
            if (is_directory or not is_directory_only) and regex.fullmatch(name):
                return not is_negated
        return None

    def is_ignored(self, path: Path, *, is_directory: bool) -> bool:
        """Return whether `path`, or one of its parent directories below `root`, is ignored."""
        parents = path.parents[: max(len(path.parts) - len(self._root.parts) - 1, 0)]
        return (
            path != self._root and bool(self.match_entry(path, is_directory=is_directory))
        ) or any(self.match_entry(parent, is_directory=True) for parent in parents)


def _compile_pattern(line: str) -> _CompiledPattern | None:
    """Return the pattern on `line`, or None for a blank line or a comment."""
    from wcmatch import glob  # slow to import, and a scan of one file needs no pattern

    text = re.sub(r"(?<!\\) +$", "", line)
    if not text or text.startswith("#"):
        return None
    body = text.removeprefix("!").removesuffix("/")
    if text == "!" or (len(body) - len(body.rstrip("\\"))) % 2:
        raise ValueError(f"invalid pattern: {line!r}")
    if not body:
        return None
    anchored = body.removeprefix("/") if "/" in body else f"**/{body}"
    if anchored.endswith("/**"):
        anchored += "/*"  # matches the contents of a directory, but not the directory itself
    (regex,), _ = glob.translate(anchored, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX)
    return _CompiledPattern(re.compile(regex), text.startswith("!"), text.endswith("/"))


def read_gitignore(directory: Path) -> list[IgnorePatterns]:
    """Return the patterns of the `.gitignore` in `directory`, skipping invalid lines like git."""
    try:
        lines = (directory / ".gitignore").read_text("utf-8-sig", errors="replace").splitlines()
    except OSError:
        return []
    return [IgnorePatterns(directory, filter(_is_valid_pattern, lines))]


def _is_valid_pattern(line: str) -> bool:
    try:
        _compile_pattern(line)
    except ValueError:
        return False
    return True
