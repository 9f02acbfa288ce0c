"""Instrument user modules on import."""

import ast
import os
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import decode_source
from types import CodeType, ModuleType

from leakaudit.runtime.instrumentation.statement_rewriter import instrument_module
from leakaudit.runtime.tracking.call_sites import is_user_file


def compile_instrumented_source(source: bytes, path: str) -> CodeType:
    """Compile `source` with probes, or without them if it is too deeply nested to rewrite."""
    tree = compile(source, path, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
    assert isinstance(tree, ast.Module)
    try:
        rewritten = instrument_module(tree, os.path.abspath(path), None, decode_source(source))
        return compile(rewritten, path, "exec", dont_inherit=True)
    except RecursionError, SyntaxError:
        return compile(source, path, "exec", dont_inherit=True)


class _InstrumentingLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Return instrumented code without caching bytecode, so that later runs are unaffected."""
        return compile_instrumented_source(self.get_data(self.path), self.path)


class UserModuleFinder:
    """A `sys.meta_path` finder that instruments modules outside the installed libraries."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if (
            spec is None
            or type(spec.loader) is not SourceFileLoader
            or not is_user_file(spec.origin or "")
        ):
            return None
        spec.loader = _InstrumentingLoader(name, str(spec.origin))
        return spec
