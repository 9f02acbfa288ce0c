"""The single entry point to libcst's parser."""

import ast

import libcst as cst

from leakaudit.debug import ModuleLogger
from leakaudit.ir.size_limits import (
    MAX_NESTING_DEPTH,
    MAX_OPEN_BRACKETS,
    MAX_TOKEN_COUNT,
    exceeds_token_limit,
    find_nesting_violation,
)
from leakaudit.source import UnreadableSourceError

_logger = ModuleLogger(__name__)


def parse_module(code: str) -> cst.Module:
    """Return the libcst tree of `code`.

    Raise `UnreadableSourceError` if `code` is invalid or exceeds a limit that protects libcst.
    """
    if exceeds_token_limit(code):
        raise UnreadableSourceError(
            f"the code is past the limit of {MAX_TOKEN_COUNT:,} operators and commas"
        )
    if line := find_nesting_violation(code):
        raise UnreadableSourceError(
            f"line {line} nests past the limit of {MAX_NESTING_DEPTH} chained operations"
            f" or {MAX_OPEN_BRACKETS} open brackets"
        )
    try:
        return cst.parse_module(code)
    except MemoryError:
        raise
    # libcst also raises generic exceptions, as for `"a" b"b"`
    except Exception as error:
        _logger.debug("libcst rejected the code", exc_info=True)
        raise UnreadableSourceError(_format_syntax_error(code, error)) from None


def _format_syntax_error(code: str, error: Exception) -> str:
    """Return a one-line message for the libcst `error`, taken from `ast.parse` if possible.

    Python's parser reports the line and the cause, whereas libcst lists every expected token.
    """
    try:
        ast.parse(code)
    except SyntaxError as syntax_error:
        return f"syntax error on line {syntax_error.lineno or 1}: {syntax_error.msg}"
    except ValueError, RecursionError, MemoryError:
        pass
    return f"libcst cannot parse line {getattr(error, 'raw_line', 1)}"
