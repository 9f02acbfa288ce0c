"""Parses code with the standard library's `ast` module."""

import ast
import warnings


def parse_ast(code: str) -> ast.AST | None:
    """Return the AST of `code`, or None if this version of Python cannot parse it."""
    try:
        with warnings.catch_warnings():
            # invalid escape sequences in the audited code
            warnings.simplefilter("ignore")
            return ast.parse(code)
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return None
