"""Parsing of the `[tool.leakaudit]` table of a `pyproject.toml` file."""

import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from leakaudit.config.patterns import IgnorePatterns
from leakaudit.engine.rules import load_rules
from leakaudit.records import Target

_LIST_KEYS = ("exclude", "ignore", "libraries")
_TARGET_KEYS = {each.name.replace("_", "-"): each.name for each in fields(Target)}


@dataclass(frozen=True)
class Config:
    """The `[tool.leakaudit]` settings that apply to a directory."""

    file: Path | None = None
    exclude: IgnorePatterns | None = None
    ignore: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    """The absolute paths of the user-defined catalogue files."""
    target: Target = field(default_factory=Target)
    history: Path | None = None
    baseline: Path | None = None

    def is_excluded(self, path: Path, *, directory: bool = False) -> bool:
        return bool(self.exclude and self.exclude.is_ignored(path, is_directory=directory))


def read_config(file: Path) -> Config | None:
    try:
        data = file.read_bytes()
    except OSError:
        return None
    if b"leakaudit" not in data:  # ignore syntax errors in unrelated files
        return None
    tools = tomllib.loads(data.decode("utf-8-sig")).get("tool")
    table = tools.get("leakaudit") if isinstance(tools, dict) else None
    if table is None:
        return None
    if not isinstance(table, dict):
        raise ValueError("`tool.leakaudit` must be a table")
    _validate_names(table, (*_LIST_KEYS, "baseline", "history", "target"), "key")
    exclude, ignore, libraries = (_parse_string_list(table, key) for key in _LIST_KEYS)
    _validate_names(ignore, load_rules(), "rule")
    return Config(
        file,
        IgnorePatterns(file.parent, exclude) if exclude else None,
        ignore,
        tuple(str(file.parent / library) for library in libraries),
        _parse_target(table.get("target", {})),
        *(_parse_path_setting(table, key, file.parent) for key in ("history", "baseline")),
    )


def _parse_path_setting(table: dict[str, Any], key: str, directory: Path) -> Path | None:
    if not isinstance(name := table.get(key, ""), str):
        raise ValueError(f"`{key}` in [tool.leakaudit] must be the path of a file")
    return directory / name if name else None


def _parse_target(table: object) -> Target:
    if not isinstance(table, dict):
        raise ValueError("`tool.leakaudit.target` must be a table")
    _validate_names(table, _TARGET_KEYS, "key", "tool.leakaudit.target")
    try:
        return Target(**{_TARGET_KEYS[key]: value for key, value in table.items()})
    except ValueError as error:
        raise ValueError(f"in [tool.leakaudit.target], {str(error).replace('_', '-')}") from None


def _parse_string_list(table: dict[str, Any], key: str) -> tuple[str, ...]:
    value = table.get(key, [])
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise ValueError(f"`{key}` in [tool.leakaudit] must be a list of strings")
    return tuple(value)


def _validate_names(
    names: Iterable[str], valid_names: Iterable[str], noun: str, table: str = "tool.leakaudit"
) -> None:
    for name in names:
        if name not in valid_names:
            matches = get_close_matches(name, valid_names, n=1)
            hint = (
                f"did you mean `{matches[0]}`?"
                if matches
                else f"use one of {', '.join(valid_names)}"
            )
            raise ValueError(f"unknown {noun} `{name}` in [{table}]; {hint}")
