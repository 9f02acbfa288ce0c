"""Display paths for reports. An absolute path would reveal the user and the machine."""

import os
from collections.abc import Sequence
from pathlib import Path

STDIN = "<stdin>"
_ELIDED_PREFIX = "..."


def make_absolute_path(path: str) -> Path:
    """Return `path` as a normalized absolute path, without resolving symbolic links."""
    return Path(os.path.abspath(path))


class PathFormatter:
    """Formats paths relative to the working directory, or else to a command-line argument."""

    def __init__(self, arguments: Sequence[str]) -> None:
        working_directory = Path.cwd()
        # If the working directory is the root, a relative path would reveal the absolute path.
        self._labels: dict[Path, str] = (
            {working_directory: ""} if working_directory != working_directory.parent else {}
        )
        self._cache = {STDIN: STDIN}
        external = set()
        for argument in arguments:
            directory = argument if os.path.isdir(argument) else os.path.dirname(argument)
            if self._format_relative_path(make_absolute_path(directory)) is not None:
                continue
            if os.path.isabs(argument):
                external.add(make_absolute_path(directory))
            else:
                self._labels[make_absolute_path(directory)] = os.path.normpath(directory)
        roots = [
            directory for directory in sorted(external) if external.isdisjoint(directory.parents)
        ]
        self._labels.update(_build_unique_labels(roots))

    def __repr__(self) -> str:
        return f"PathNames({self._labels})"

    def format_path(self, path: str) -> str:
        if path not in self._cache:
            display_path = self._format_relative_path(make_absolute_path(path))
            self._cache[path] = display_path or f"{_ELIDED_PREFIX}/{os.path.basename(path)}"
        return self._cache[path]

    def _format_relative_path(self, path: Path) -> str | None:
        for directory, label in self._labels.items():
            if path.is_relative_to(directory):
                return Path(label, path.relative_to(directory)).as_posix()
        return None


def _build_unique_labels(directories: Sequence[Path]) -> dict[Path, str]:
    """Label `directories` with the fewest trailing path components that distinguish them."""
    depth = 0
    while True:
        suffixes = {
            directory: directory.parts[1:][-depth:] if depth else () for directory in directories
        }
        if len(set(suffixes.values())) == len(directories) or all(
            len(f.parts) < depth for f in directories
        ):
            return {
                directory: "/".join((_ELIDED_PREFIX, *suffix))
                for directory, suffix in suffixes.items()
            }
        depth += 1
