"""Builds the views of `leakaudit debug` for one file, under that file's settings."""

from collections.abc import Iterator

from leakaudit.catalogue.entries import Catalogue, load_catalogue
from leakaudit.errors import AuditError
from leakaudit.ir.printer import format_body
from leakaudit.redaction.path_names import PathFormatter, make_absolute_path
from leakaudit.scanning.config_lookup import ConfigResolver, validate_catalogues
from leakaudit.scanning.triage import ModellingPrefilter
from leakaudit.source import Document, UnreadableSourceError, read_document
from leakaudit.static import Project
from leakaudit.static.diagnostics import RecordPrinter
from leakaudit.static.project import increase_recursion_limit, lower_document


def inspect_file(view: str, path: str) -> list[str]:
    """Return the lines of the `ir`, `events` or `graph` view of the file at `path`."""
    config = ConfigResolver(PathFormatter([path])).resolve_config(make_absolute_path(path).parent)
    load_catalogue.cache_clear()  # `Catalogue.list_assumed_calls` must cover this file alone
    validate_catalogues([config])
    try:
        document = read_document(path)
        with increase_recursion_limit():
            if view == "ir":
                return list(_format_document(document))
            return list(_format_analysis(view, document, load_catalogue(config.libraries)))
    except UnreadableSourceError as error:
        raise AuditError(f"{path}: {error}") from None


def _format_document(document: Document) -> Iterator[str]:
    lowered = lower_document(document)
    for cell_number, body in lowered.bodies.items():
        if cell_number is not None:
            yield f"cell {cell_number}"
        yield from format_body(body)
    for cell_number, cause in lowered.unparsed_cells:
        yield f"cell {cell_number} was not parsed: {cause}"


def _format_analysis(view: str, document: Document, catalogue: Catalogue) -> Iterator[str]:
    project = Project(catalogue)
    recorder, analysis = project.analyse_with_events(document)
    printer = RecordPrinter(recorder, analysis.records)
    yield from printer.format_events() if view == "events" else printer.format_graph()
    for path, entry in catalogue.list_assumed_calls():
        yield (
            f"not catalogued: `{path}` is assumed to be {entry.role},"
            f" by `otherwise` in {catalogue.file_names[entry.library]}"
        )
    if ModellingPrefilter(catalogue, project.file_system).can_skip_analysis(document):
        yield "a scan skips this file, because it has no modelling vocabulary"
