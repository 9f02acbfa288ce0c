"""A lexical prefilter that identifies files without modelling code, to skip their analysis.

A leak requires a model and a score. Library models and scores have known names; hand-written ones
require both data and a statistic. A file is skipped only if neither case applies to it together
with its transitive local imports.
"""

import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from symtable import symtable
from typing import NamedTuple

from leakaudit.catalogue.entries import Catalogue, CatalogueEntry
from leakaudit.heuristics.function_names import is_modelling_word
from leakaudit.source import Document, FileSystemView, UnreadableSourceError
from leakaudit.source.tokens import STRING_OR_COMMENT

_DATA_TOKENS = frozenset(["np", "pd", "csv", "statistics", "random", "math", "stdin", "loads"])
_STATISTIC_TOKENS = frozenset(
    ["apply", "argsort", "fsum", "nlargest", "nsmallest", "reduce", "sort", "sorted", "transform"]
)
_GENERIC_NAMES = frozenset(["all", "any", "split", "eval"])
"""Catalogued names that do not indicate a model by themselves."""
_CODE_LOADERS = frozenset(
    "__import__ __run_process__ import_module runpy "  # noqa: SIM905
    "SourceFileLoader spec_from_file_location".split()
)
"""The names that run code which the imports of a file do not show."""
_PROCESS_STARTERS = frozenset(["popen", "subprocess", "system"])
_INTERPRETER_NAME = re.compile(
    r"sys\.executable|\.py\b|[\"'](?:python|Rscript|julia|matlab|octave|papermill)"
)
_STATISTIC_OPERATORS = re.compile(
    r"[+-]=(?![ \t]*1[ \t]*\n)|\b(\w+)[ \t]*=[ \t]*\1[ \t]*[+-]"  # a running sum
    r"|[\w)\]][ \t]*@"  # a product of matrices
    r"|[=!]=[ \t]*\w+[.\[]"  # a comparison of columns, which may be saved predictions
)

_STRING_OR_COMMENT = re.compile(STRING_OR_COMMENT)
_WORD = re.compile(r"\w+")
_FROM_IMPORT = re.compile(r"from\b([. \t]*)([\w.]*)[ \t]*import\b")
_IMPORT = re.compile(r"(?:^|[;:])[ \t]*(?:lazy[ \t]+)?import\b([^\n;]*)", re.MULTILINE)


class _ModellingIndicators(NamedTuple):
    has_data: bool
    has_statistic: bool
    imports: tuple[str, ...] = ()
    """The file paths of the imported local modules."""


class ModellingPrefilter:
    def __init__(self, catalogue: Catalogue, file_system: FileSystemView) -> None:
        self._catalogue, self._file_system = catalogue, file_system
        self._module_cache: dict[str, _ModellingIndicators] = {}
        self._token_cache: dict[str, _ModellingIndicators] = {}

    def can_skip_analysis(self, document: Document) -> bool:
        """Return whether `document` and its local imports contain no modelling code.

        Return False if `document` has a syntax error, so that the analysis reports it.
        """
        pending, visited = [self._scan_document(document)], {document.path}
        has_data = has_statistic = False
        while pending:
            indicators = pending.pop()
            has_data, has_statistic = (
                has_data | indicators.has_data,
                has_statistic | indicators.has_statistic,
            )
            if has_data and has_statistic:
                return False
            pending += (
                self._get_module_indicators(path)
                for path in indicators.imports
                if path not in visited
            )
            visited.update(indicators.imports)
        return all(_has_valid_syntax(cell.code) for cell in document.cells)

    def _get_module_indicators(self, path: str) -> _ModellingIndicators:
        if path not in self._module_cache:
            self._module_cache[path] = _ModellingIndicators(False, False)
            if self._file_system.is_file(path):
                with suppress(UnreadableSourceError):
                    self._module_cache[path] = self._scan_document(
                        self._file_system.get_document(path)
                    )
        return self._module_cache[path]

    def _scan_document(self, document: Document) -> _ModellingIndicators:
        code = "\n".join(
            _STRING_OR_COMMENT.sub(_strip_literal_text, cell.code) for cell in document.cells
        )
        code = code.replace("\\\n", " ")
        words = set(_WORD.findall(code))
        if words & _CODE_LOADERS or (
            words & _PROCESS_STARTERS and _INTERPRETER_NAME.search(document.code)
        ):
            return _ModellingIndicators(True, True)
        has_data = has_statistic = False
        for word in words:
            indicators = self._token_cache.get(word) or self._token_cache.setdefault(
                word, self._classify_token(word)
            )
            has_data, has_statistic = (
                has_data | indicators.has_data,
                has_statistic | indicators.has_statistic,
            )
            if has_data and has_statistic:
                return _ModellingIndicators(True, True)
        imports = tuple(self._find_local_imports(code, words, document.path))
        return _ModellingIndicators(
            has_data, has_statistic or bool(_STATISTIC_OPERATORS.search(code)), imports
        )

    def _classify_token(self, word: str) -> _ModellingIndicators:
        catalogue = self._catalogue
        matches = [entry for *_, entry in catalogue.functions.get(word, ())]
        matches += filter(None, [catalogue.methods.get(word)])
        entries = [] if word in _GENERIC_NAMES else matches
        lowered = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", word).lower()
        if is_modelling_word(lowered) or any(map(_is_scoring_entry, entries)):
            return _ModellingIndicators(True, True)
        is_library = catalogue.has_library(word) and word not in sys.stdlib_module_names
        return _ModellingIndicators(
            is_library
            or word in _DATA_TOKENS
            or any(entry.role == "source" and entry.form != "expression" for entry in entries),
            word in _STATISTIC_TOKENS or any(map(_is_statistic_entry, entries)),
        )

    def _find_local_imports(self, code: str, words: set[str], importer: str) -> Iterator[str]:
        """Yield the paths of local modules that `code` imports, and of submodules in `words`."""
        names = {(name, dots.count(".")) for dots, name in _FROM_IMPORT.findall(code)}
        for import_list in _IMPORT.findall(code):
            for name in re.findall(r"(?:^|,)\s*([\w.]+)", import_list):
                names |= {(name, 0), (name.partition(".")[0], 0)}
        local_names = (
            (name, level) for name, level in names if level or not self._catalogue.has_library(name)
        )
        pending = [
            self._file_system.resolve_module(name, level, importer) for name, level in local_names
        ]
        visited = set()
        while pending:
            if (path := pending.pop()) and (real_path := os.path.realpath(path)) not in visited:
                visited.add(real_path)
                yield path
                members = self._file_system.list_submodule_names(path) & words
                pending += (self._file_system.resolve_module(name, 1, path) for name in members)


def _is_scoring_entry(entry: CatalogueEntry) -> bool:
    return entry.role == "metric" or entry.form == "cross-validate"


def _is_statistic_entry(entry: CatalogueEntry) -> bool:
    return entry.role in ("reduces", "learns", "resamples", "split") or entry.form == "product"


def _strip_literal_text(match: re.Match[str]) -> str:
    """Return a space for the string or comment `match`, retaining f- and t-string fields."""
    prefix = match.string[max(match.start() - 2, 0) : match.start()].lower()
    is_formatted = match[0][0] != "#" and ("f" in prefix or "t" in prefix) and "{" in match[0]
    return f" {match[0][match[0].index('{') :]} " if is_formatted else " "


def _has_valid_syntax(code: str) -> bool:
    """Return whether `code` parses, using `symtable` as the cheapest entry to the parser."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the audited code's invalid escapes
        try:
            symtable(code, "", "exec")
        except SyntaxError, ValueError, RecursionError, MemoryError:
            return False
    return True
