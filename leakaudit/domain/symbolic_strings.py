"""Strings with placeholders, so that `f"{directory}/genes.csv"` can be matched as a path."""

import os
import posixpath
import re
from typing import NamedTuple

from leakaudit.domain.values import AbstractValue, ConstantValue, get_string

MAX_STRING_LENGTH = 2000
"""Longer strings become unknown, which bounds the cost of repeated concatenation."""

_PLACEHOLDER_PATTERN = re.compile("\0[^\0]*\0")


def make_placeholder(key: object) -> str:
    return f"\0{key}\0"


def is_concrete_constant(value: AbstractValue | None) -> bool:
    """Return whether `value` is a constant with no placeholder."""
    return isinstance(value, ConstantValue) and not (
        isinstance(value.value, str) and "\0" in value.value
    )


def may_keys_be_equal(value: AbstractValue, other: AbstractValue) -> bool:
    """Return whether the non-identical keys `value` and `other` may be equal at run time.

    Strings must match up to their first placeholder.
    """
    if is_concrete_constant(value) and is_concrete_constant(other):
        return False
    prefixes = ((get_string(item) or "").partition("\0")[0] for item in (value, other))
    return all(a == b for a, b in zip(*prefixes, strict=False))


def get_concrete_string(value: AbstractValue | None) -> str | None:
    return get_string(value) if is_concrete_constant(value) else None


def format_placeholders(text: str) -> str:
    return _PLACEHOLDER_PATTERN.sub("…", text)


def normalize_path(text: str) -> str:
    return posixpath.normpath(text.replace("\\", "/"))


class DataFile(NamedTuple):
    """A data file, identified by a `script` and the `path` string that it uses."""

    script: str
    path: str

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    def is_same_file(self, other: DataFile) -> bool:
        """Return whether `other` denotes the same file.

        Paths are relative to the script's directory, or to a directory shared by adjacent scripts.
        """
        if self.script == other.script:
            return self.path == other.path
        if self.name != other.name or "\0" in self.name:
            return False
        directory, other_directory = (
            os.path.dirname(os.path.abspath(item.script)) for item in (self, other)
        )
        is_adjacent = bool(
            {directory, os.path.dirname(directory)}
            & {other_directory, os.path.dirname(other_directory)}
        )
        if "\0" in self.path + other.path:
            suffixes = sorted(
                (item.path.rpartition("\0")[2].lstrip("/") for item in (self, other)), key=len
            )
            return is_adjacent and f"/{suffixes[1]}".endswith(f"/{suffixes[0]}")
        if is_adjacent and self.path == other.path and "/" in self.path:
            return True
        return _resolve_path(directory, self.path) == _resolve_path(other_directory, other.path)


def _resolve_path(directory: str, path: str) -> str:
    return os.path.normpath(os.path.join(directory, path))
