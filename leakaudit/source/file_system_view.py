"""File system queries for local modules, executed scripts and scripts that write data files.

An analysis accesses the file system only through this module. A cached analysis is therefore valid
while each of its queries returns the same result, including results for missing files.
"""

import hashlib
import os
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any, cast

from leakaudit.source.document import Document, UnreadableSourceError, read_document
from leakaudit.source.writer_detection import WriterIndex

QueryResults = dict[tuple[Any, ...], Hashable]
"""The results of file system queries, keyed by query name and arguments."""

_MAX_PARENT_DEPTH = 3
"""The number of parent directories searched for local modules, as scripts add them to `sys.path`.
"""
_MAX_SIBLING_SCRIPTS = 200

_QUERIES: dict[str, Callable[..., Hashable]] = {}


def _register_query[Query: Callable[..., Hashable]](query: Query) -> Query:
    """Wrap `query` to cache its result per scan and record it in `query_results` on every call."""

    @wraps(query)
    def run_query(self: FileSystemView, *arguments: Hashable) -> Hashable:
        key = query.__name__, *arguments
        if key not in self._query_cache:
            self._query_cache[key] = query(self, *arguments)
        self.query_results[key] = self._query_cache[key]
        return self._query_cache[key]

    _QUERIES[query.__name__] = run_query
    return cast(Query, run_query)


class FileSystemView:
    """A cached view of the file system for one scan. Each file is read once."""

    def __init__(self, paths: Sequence[str] = ()) -> None:
        self.query_results: QueryResults = {}
        self._paths = {os.path.abspath(path): path for path in paths}
        self._query_cache: QueryResults = {}
        self._documents: dict[str, Document | UnreadableSourceError] = {}
        self._writer_indexes: dict[str | None, WriterIndex] = {}

    @contextmanager
    def record_queries(self) -> Iterator[QueryResults]:
        """Yield a dict that collects the result of every query made inside the `with` block."""
        outer_results, self.query_results = self.query_results, {}
        try:
            yield self.query_results
        finally:
            self.query_results = outer_results

    def are_results_current(self, query_results: QueryResults) -> bool:
        with self.record_queries():
            return all(
                _QUERIES[key[0]](self, *key[1:]) == query_results[key] for key in query_results
            )

    def get_document(self, path: str) -> Document:
        """Return the document at `path`, or raise `UnreadableSourceError`."""
        self._get_digest(path)
        if isinstance(document := self._load_document(path), UnreadableSourceError):
            raise document
        return document

    def _load_document(self, path: str) -> Document | UnreadableSourceError:
        if path not in self._documents:
            try:
                self._documents[path] = read_document(path)
            except UnreadableSourceError as error:
                # a copy, so that the cause's file contents are not retained
                self._documents[path] = type(error)(str(error))
        return self._documents[path]

    @_register_query
    def _get_digest(self, path: str) -> str:
        document = self._load_document(path)
        return document.digest if isinstance(document, Document) else str(document)

    @_register_query
    def is_file(self, path: str) -> bool:
        """Return whether `path` is a regular file. Reading a pipe or a device might
        block forever.
        """
        return os.path.isfile(path)

    def resolve_module(self, name: str, level: int, importer: str) -> str | None:
        """Return the path of the local module `name` imported by the file `importer`, or None.

        For a package, the result is its `__init__.py`, which need not exist.
        """
        if not level and name.partition(".")[0] in sys.stdlib_module_names:
            return None
        candidates = self._find_module_paths(name, level, os.path.dirname(importer) or ".")
        matches = (
            path for path in candidates if _is_package(path) or not _is_same_path(path, importer)
        )
        return next(matches, None)

    @_register_query
    def _find_module_paths(self, name: str, level: int, directory: str) -> tuple[str, ...]:
        """Return every path to which the module `name` could resolve, nearest to
        `directory` first.
        """
        if level == 1 and not name:
            return (self._normalize_path(os.path.join(directory, "__init__.py")),)
        candidates = []
        for root in (
            [os.path.join(directory, *[".."] * (level - 1))]
            if level
            else _iter_import_roots(directory)
        ):
            stem = os.path.join(root, *name.split("."))
            if name and os.path.isfile(f"{stem}.py"):
                candidates.append(f"{stem}.py")
            if os.path.isdir(stem) and (level or any(Path(stem).glob("*.py"))):
                candidates.append(os.path.join(stem, "__init__.py"))
        return tuple(map(self._normalize_path, candidates))

    @_register_query
    def list_submodule_names(self, module: str) -> frozenset[str]:
        """Return the possible submodule names of the package whose `__init__.py` path
        is `module`.
        """
        names = _list_directory(os.path.dirname(module)) if _is_package(module) else []
        return frozenset(name.removesuffix(".py") for name in names)

    @_register_query
    def resolve_script(self, name: str, caller_path: str) -> str | None:
        """Return the path of the script `name` relative to `caller_path`, or None if it
        is missing.
        """
        path = os.path.join(os.path.dirname(caller_path), name)
        return self._normalize_path(path) if os.path.isfile(path) else None

    @_register_query
    def find_candidate_writers(self, name: str, directory: str) -> tuple[str, ...]:
        """Return the scripts in `directory` or in the scan that may write the data file `name`."""
        return tuple(
            sorted(
                {
                    *self._get_writer_index(None).find_scripts(name),
                    *self._get_writer_index(directory).find_scripts(name),
                }
            )
        )

    @_register_query
    def hash_scripts(self, directory: str) -> str:
        """Return a digest of the scripts that `find_candidate_writers` searches for `directory`."""
        paths = filter(
            os.path.isfile, sorted({*self._paths.values(), *self._list_scripts(directory)})
        )
        digests = [(path, getattr(self._load_document(path), "digest", "")) for path in paths]
        return hashlib.sha256(ascii(digests).encode()).hexdigest()

    def _get_writer_index(self, directory: str | None) -> WriterIndex:
        """Return the index of the scripts in `directory`, or of the scanned scripts if
        it is None.
        """
        if directory not in self._writer_indexes:
            paths = self._paths.values() if directory is None else self._list_scripts(directory)
            unindexed_paths = (
                p for p in paths if directory is None or os.path.abspath(p) not in self._paths
            )
            documents = map(self._load_document, filter(os.path.isfile, unindexed_paths))
            self._writer_indexes[directory] = WriterIndex(
                document for document in documents if isinstance(document, Document)
            )
        return self._writer_indexes[directory]

    def _list_scripts(self, directory: str) -> list[str]:
        names = sorted(
            name for name in _list_directory(directory) if name.endswith((".py", ".ipynb"))
        )
        return [
            self._normalize_path(os.path.join(directory, name))
            for name in names[:_MAX_SIBLING_SCRIPTS]
        ]

    def _normalize_path(self, path: str) -> str:
        """Return `path` in the form that the scan uses, so that findings in that file
        are merged.
        """
        return self._paths.get(os.path.abspath(path), os.path.normpath(path))


def _iter_import_roots(directory: str) -> Iterator[str]:
    for depth in range(_MAX_PARENT_DEPTH + 1):
        ancestor = os.path.join(directory, *[".."] * depth)
        yield from (ancestor, os.path.join(ancestor, "src"))
        if os.path.exists(os.path.join(ancestor, ".git")):
            return


def _list_directory(directory: str) -> list[str]:
    try:
        return os.listdir(directory or ".")
    except OSError:
        return []


def _is_package(path: str) -> bool:
    return os.path.basename(path) == "__init__.py"


def _is_same_path(path: str, other_path: str) -> bool:
    return os.path.abspath(path) == os.path.abspath(other_path)
