"""Analyses files together with the local modules and the scripts that they depend on."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from leakaudit.catalogue.entries import Catalogue
from leakaudit.debug import ModuleLogger
from leakaudit.domain.recorder import Recorder
from leakaudit.domain.symbolic_strings import DataFile
from leakaudit.interpreter.external_code import ExternalCodeInterpreter
from leakaudit.ir.nodes import Body, CompilationUnit, SourceSpan
from leakaudit.passes.finalization import finalize_records
from leakaudit.passes.quotable_literals import collect_known_literals
from leakaudit.records import AnalysisRecords
from leakaudit.source import Document, FileSystemView, QueryResults, UnreadableSourceError

_logger = ModuleLogger(__name__)

_RECURSION_LIMIT = 12_000


@dataclass(frozen=True)
class StaticAnalysis:
    records: AnalysisRecords
    documents: Mapping[str, Document]
    """Every document that the analysis read, keyed by the path used in its locations."""
    unparsed_cells: tuple[tuple[int, str], ...]
    """The number and the error message of each notebook cell that could not be parsed."""
    known_literals: frozenset[str] = frozenset()
    """The string literals that are used as option values or column names."""


@dataclass(frozen=True)
class _LoweredDocument:
    document: Document
    bodies: Mapping[int | None, Body]
    unparsed_cells: tuple[tuple[int, str], ...]


class Project:
    """The files of one scan. Each file is parsed once, however many other files use it."""

    def __init__(self, catalogue: Catalogue, file_system: FileSystemView | None = None) -> None:
        self.catalogue = catalogue
        self.file_system = file_system or FileSystemView()
        self._lowered_documents: dict[str, _LoweredDocument | None] = {}
        self._written_files_cache: dict[str, tuple[list[DataFile], QueryResults]] = {}
        self._used_documents: dict[str, Document] = {}

    def analyse_document(self, document: Document) -> StaticAnalysis:
        """Return the static analysis of `document`.

        Raise `UnreadableSourceError` if it is a script that does not parse.
        """
        return self.analyse_with_events(document)[1]

    def analyse_with_events(self, document: Document) -> tuple[Recorder, StaticAnalysis]:
        """Return the interpreter's raw events for `document`, and the analysis made from them."""
        path = document.path
        with increase_recursion_limit():
            cached = self._lowered_documents.get(path)
            lowered = cached if cached and cached.document == document else lower_document(document)
            self._lowered_documents[path] = lowered
            self._used_documents = {path: document}
            recorder = self._run_interpreter(path, trace_writers=True).recorder
            records = finalize_records(recorder)
        if path not in self._written_files_cache:
            del self._lowered_documents[path]  # most files are needed once
        known_literals = collect_known_literals(recorder)
        return recorder, StaticAnalysis(
            records, self._used_documents, lowered.unparsed_cells, known_literals
        )

    def _run_interpreter(self, path: str, *, trace_writers: bool) -> ExternalCodeInterpreter:
        interpreter = ExternalCodeInterpreter(self.catalogue, self, trace_writers=trace_writers)
        interpreter.span = SourceSpan(CompilationUnit(path, None, ""), 0, 0)
        _logger.debug(
            "interpreting %s%s", path, "" if trace_writers else " to find its output files"
        )
        interpreter.analyse_script(path)
        return interpreter

    def get_cell_bodies(self, path: str) -> Mapping[int | None, Body]:
        lowered = self._load_lowered_document(path)
        return lowered.bodies if lowered else {}

    def count_lines(self, path: str) -> int:
        lowered = self._load_lowered_document(path)
        return sum(cell.code.count("\n") + 1 for cell in lowered.document.cells) if lowered else 0

    def _load_lowered_document(self, path: str) -> _LoweredDocument | None:
        with suppress(UnreadableSourceError):
            if self.file_system.is_file(path):
                # read on every call, to record the dependency of the current analysis
                document = self.file_system.get_document(path)
                if path not in self._lowered_documents:
                    self._lowered_documents[path] = None
                    self._lowered_documents[path] = lower_document(document, lazily=True)
        if lowered := self._lowered_documents.get(path):
            self._used_documents[path] = lowered.document
        return lowered

    def find_writer_script(self, data_file: DataFile) -> str | None:
        if "\0" in data_file.name or not data_file.name.strip("."):
            return None
        directory = os.path.dirname(data_file.script)
        # Prefer a script in the reader's directory whose name sorts just before the reader's.
        nearest_first = sorted(
            set(self.file_system.find_candidate_writers(data_file.name, directory))
            - {data_file.script},
            key=lambda path: (os.path.dirname(path) == directory, path < data_file.script, path),
            reverse=True,
        )
        return next(
            (
                candidate
                for candidate in nearest_first
                if any(map(data_file.is_same_file, self._get_written_files(candidate)))
            ),
            None,
        )

    def _get_written_files(self, path: str) -> list[DataFile]:
        if path not in self._written_files_cache:
            used_documents, self._used_documents = self._used_documents, {}
            with self.file_system.record_queries() as query_results:
                written_files = self._run_interpreter(path, trace_writers=False).written_files
            self._written_files_cache[path], self._used_documents = (
                (list(written_files), query_results),
                used_documents,
            )
        files, query_results = self._written_files_cache[path]
        self.file_system.query_results.update(query_results)
        return files


def lower_document(document: Document, *, lazily: bool = False) -> _LoweredDocument:
    from leakaudit.ir.lowering import lower_unit  # importing libcst takes a third of a second

    bodies, unparsed_cells = {}, []
    for cell in document.cells:
        try:
            bodies[cell.number] = lower_unit(
                CompilationUnit(document.path, cell.number, cell.code), lazily=lazily
            )
        except UnreadableSourceError as error:
            if cell.number is None:
                raise
            unparsed_cells.append((cell.number, str(error)))
    return _LoweredDocument(document, bodies, tuple(unparsed_cells))


@contextmanager
def increase_recursion_limit() -> Iterator[None]:
    """Increase the recursion limit to `_RECURSION_LIMIT` inside the `with` block.

    Lowering and interpretation use several stack frames per nesting level.
    """
    previous_limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(previous_limit, _RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(previous_limit)
