"""Locate calls in running code, and distinguish user code from library code."""

import os
import site as site_module
import sys
import sysconfig
from collections.abc import Sequence
from functools import cache
from itertools import islice
from types import FrameType
from typing import Any, NamedTuple

from leakaudit.ir.nodes import CompilationUnit, SourceSpan

PROBES_GLOBAL_NAME = "__leakaudit_probes__"
"""The name in `builtins` through which instrumented code calls the probes.

Change it whenever the interface of `Probes` changes. A function that another version pickled by
value then finds no probes and runs its original body.
"""
LocationTuple = tuple[str, int | None, int, int, int, int]
_COLUMNS_PER_LINE = 1 << 20
PACKAGE_DIRECTORY = os.path.abspath(os.path.join(__file__, *[os.pardir] * 3)) + os.sep


class _PackedOffsetUnit(CompilationUnit):
    """A source unit without text, whose offsets encode a line and a column."""

    def get_line_and_column(self, offset: int) -> tuple[int, int]:
        return divmod(offset, _COLUMNS_PER_LINE)

    def __reduce__(self) -> tuple[object, ...]:
        return _get_source_unit, (self.path, self.cell)


@cache
def _get_source_unit(path: str, cell: int | None) -> CompilationUnit:
    return _PackedOffsetUnit(path, cell, "")


@cache
def build_source_span(
    path: str, cell: int | None, line: int, column: int, end_line: int, end: int
) -> SourceSpan:
    return SourceSpan(
        _get_source_unit(path, cell),
        line * _COLUMNS_PER_LINE + column,
        end_line * _COLUMNS_PER_LINE + end,
    )


class ProbePoint(NamedTuple):
    """The static description of one operation, embedded in instrumented code as a tuple."""

    kind: str
    name: str
    details: tuple[str, ...]
    """For a call, each argument's keyword, star or empty string. Otherwise, the mutated names."""
    location: LocationTuple

    @property
    def source_span(self) -> SourceSpan:
        return build_source_span(*self.location)


def _find_library_directories() -> tuple[str, ...]:
    paths = sysconfig.get_paths()
    directories = [paths[name] for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    directories += [*site_module.getsitepackages(), site_module.getusersitepackages()]
    return (PACKAGE_DIRECTORY, *(os.path.join(directory, "") for directory in directories))


# Computed eagerly: `sysconfig` may import modules, and the import hook reads this value.
_LIBRARY_DIRECTORIES = _find_library_directories()


@cache
def is_user_file(filename: str) -> bool:
    is_installed = "site-packages" in filename or filename.startswith(_LIBRARY_DIRECTORIES)
    return not is_installed and not filename.startswith("<frozen")


def find_user_frame() -> FrameType | None:
    """Return the innermost stack frame that belongs to user code."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not is_user_file(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def get_frame_span(frame: FrameType) -> tuple[int, int, int, int]:
    """Return the span of the call that `frame` is executing.

    Under `-X no_debug_ranges`, the span is the entire line.
    """
    positions = islice(frame.f_code.co_positions(), frame.f_lasti // 2, None)
    line, end_line, column, end = next(positions)
    if line and end_line and column is not None and end is not None:
        return line, column + 1, end_line, end + 1
    return frame.f_lineno, 1, frame.f_lineno, _COLUMNS_PER_LINE - 1


def split_call_arguments(
    details: Sequence[str], values: Sequence[Any]
) -> tuple[list[Any], dict[str, Any]]:
    """Return the captured `values` as positional and keyword arguments, expanding `*` and `**`."""
    args: list[Any] = []
    keywords: dict[str, Any] = {}
    for kind, value in zip(details, values, strict=True):
        if kind == "*":
            args += value if isinstance(value, (list, tuple)) else ()
        elif kind == "**":
            keywords.update(value)
        elif kind:
            keywords[kind] = value
        else:
            args.append(value)
    return args, keywords
