"""Parses one compilation unit and lowers it to the IR."""

import re
import warnings

from leakaudit.ir.lazy_lowering import LazyLowering
from leakaudit.ir.lower_statements import StatementLowering
from leakaudit.ir.nodes import Body, CompilationUnit
from leakaudit.ir.parser import parse_module
from leakaudit.source.tokens import STRING_OR_COMMENT

_INDENT = re.compile(rf"{STRING_OR_COMMENT}|^([ \t]+)", re.M)


def _replace_indent_tabs(code: str) -> str:
    """Return `code` with each indentation tab replaced by one space.

    libcst rejects mixed tabs and spaces, which Python accepts if a tab may count as one space.
    """
    if "\t" not in code:
        return code
    return _INDENT.sub(lambda match: " " * len(match[1]) if match[1] else match[0], code)


def lower_unit(unit: CompilationUnit, *, lazily: bool = False) -> Body:
    """Return the lowered statements of `unit`, or raise `UnreadableSourceError`.

    If `lazily` is true, each function body is lowered on first use.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python warns of escapes such as "\d" in the user's code
        if lazily:
            lowering = LazyLowering(unit)
            return lowering.lower_statements(
                parse_module(_replace_indent_tabs(lowering.stubbed_source)).body
            )
        return StatementLowering(unit).lower_statements(
            parse_module(_replace_indent_tabs(unit.code)).body
        )
