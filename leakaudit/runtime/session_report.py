"""Build a report from a trace session and a static scan of the executed code."""

import contextlib
import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from leakaudit.debug import ModuleLogger
from leakaudit.engine.call_trace import CallTrace
from leakaudit.engine.fact_derivation import derive_facts
from leakaudit.engine.findings import Finding
from leakaudit.engine.reconciliation import (
    PartiallyTracedCode,
    propagate_held_out_names,
    reconcile_findings,
)
from leakaudit.errors import AuditError
from leakaudit.output.report import Report
from leakaudit.passes.finalization import finalize_records
from leakaudit.records import AnalysisRecords, LineageGap, Location
from leakaudit.redaction.path_names import PathFormatter
from leakaudit.runtime.history import EvaluationHistory
from leakaudit.runtime.hooks import sklearn_internals
from leakaudit.runtime.record_filters import exclude_cells, restrict_to_traced_models
from leakaudit.runtime.session_factory import load_path_config
from leakaudit.runtime.tracking.session import TraceSession
from leakaudit.runtime.tracking.thread_state import override_thread_state
from leakaudit.scanning.auditor import FileAuditor
from leakaudit.scanning.baseline import apply_configured_baselines
from leakaudit.scanning.discovery import AuditJob
from leakaudit.scanning.report_builder import build_report, collect_protected_paths
from leakaudit.source import Document, FileSystemView, UnreadableSourceError, read_document
from leakaudit.static import Project, StaticAnalysis

_logger = ModuleLogger(__name__)

_LIBRARY_DISPLAY_NAMES = {
    "numpy": "numpy",
    "pandas": "pandas",
    "sklearn": "scikit-learn",
    "xgboost": "xgboost",
    "lightgbm": "lightgbm",
    "torch": "PyTorch",
}


def build_session_report(
    session: TraceSession,
    source: Document | str | None,
    *,
    include_data: bool,
    replaced_cells: frozenset[int] = frozenset(),
    stop_reason: str | None = None,
    only_traced_models: bool = False,
) -> Report:
    """Return the report of `session`, ignoring scores from the executions in `replaced_cells`."""
    document = _load_document(source)
    is_file = os.path.isfile(document.path)
    target, config = session.target, load_path_config(document.path if is_file else ".")
    job = AuditJob(document.path, replace(config, target=target))
    names = PathFormatter([document.path] if is_file else [])
    with session.lock, override_thread_state(suppression_depth=1):
        records, trace = _finalize_records(session)
        analysis = _scan_document(session, document)
        if stop_reason is not None:
            records = replace(
                records, gaps=(*records.gaps, _build_document_gap(document, stop_reason))
            )
        scanned = analysis.records
        if only_traced_models:
            scanned = restrict_to_traced_models(scanned, records)
        static_facts = derive_facts(exclude_cells(scanned, replaced_cells), target)
        current_records = _add_data_checks(
            session,
            propagate_held_out_names(static_facts, exclude_cells(records, replaced_cells)),
            records,
        )
        earlier = {}
        if records.evaluations and (replaced_cells or config.history):
            history = EvaluationHistory(
                trace,
                session.shadow_interpreter.source_sizes,
                {c.number: c.text for c in document.cells},
            )
            earlier = _count_earlier_evaluations(history, records, current_records, config.history)
        runtime_facts = derive_facts(current_records, target, earlier)
        findings, derived = reconcile_findings(
            static_facts,
            runtime_facts,
            current_records.data_checks,
            _get_untraced_code(session),
            is_complete=session.is_instrumented,
            has_stopped=stop_reason is not None,
        )
        analysis = replace(
            analysis, documents=_load_finding_documents(findings, analysis.documents)
        )
        masked_names = (
            session.shadow_interpreter.snapshots.masked_column_names
            if session.is_numpy_loaded
            else {}
        )
        named_rows = _add_row_identifiers(session, trace) if include_data else None
        audit = FileAuditor(
            [], names, include_data, trace=named_rows, masked_names=masked_names
        ).build_file_audit(job, document, analysis, findings, derived)
        audit = replace(audit, input_paths=(*audit.input_paths, *records.inputs))
        report = build_report(
            [audit], include_data=include_data, protected=collect_protected_paths([job], [audit])
        )
    versions = {**report.versions, **_get_library_versions()}
    report = replace(
        report, call_trace=_normalize_trace_paths(trace, names), was_run=True, versions=versions
    )
    return apply_configured_baselines(report, [config])


def _get_untraced_code(session: TraceSession) -> PartiallyTracedCode:
    if not session.is_numpy_loaded:
        return PartiallyTracedCode()
    return session.shadow_interpreter.untraced_regions.get_untraced_code(
        session.shadow_interpreter.recorder.pending_operations
    )


def _add_data_checks(
    session: TraceSession, current_records: AnalysisRecords, all_records: AnalysisRecords
) -> AnalysisRecords:
    if not all_records.evaluations:
        return current_records
    from leakaudit.runtime.data_checks import run_data_checks  # it imports numpy

    return replace(
        current_records,
        data_checks=run_data_checks(session.shadow_interpreter, current_records, session.target),
    )


def _normalize_trace_paths(trace: CallTrace, names: PathFormatter) -> CallTrace:
    """Return `trace` with each path in the format that the report uses."""
    report_paths = {
        path: names.format_path(path) for path in {call.location.path for call in trace.calls}
    }
    calls = (
        c._replace(location=c.location._replace(path=report_paths[c.location.path]))
        for c in trace.calls
    )
    return trace._replace(calls=tuple(calls))


def _get_library_versions() -> dict[str, str]:
    loaded = {name: sys.modules.get(module) for module, name in _LIBRARY_DISPLAY_NAMES.items()}
    return {name: str(getattr(each, "__version__", "")) for name, each in loaded.items() if each}


def _add_row_identifiers(session: TraceSession, trace: CallTrace) -> CallTrace:
    """Return `trace` with the rows of unlabelled sources named by their identifier column."""
    if not session.is_numpy_loaded:
        return trace
    from leakaudit.runtime.tracking.metadata_columns import (
        get_source_identifiers,
    )  # it imports numpy

    return trace._replace(
        row_ids_by_source={
            **get_source_identifiers(session.shadow_interpreter),
            **trace.row_ids_by_source,
        }
    )


def _count_earlier_evaluations(
    history: EvaluationHistory,
    all_records: AnalysisRecords,
    current_records: AnalysisRecords,
    file: Path | None,
) -> dict[int, int]:
    try:
        return history.count_earlier_evaluations(all_records, current_records, file)
    except OSError as error:
        name = file.name if file else ""
        raise AuditError(f"{name}: cannot keep the history ({error.strerror})") from error


def _load_document(source: Document | str | None) -> Document:
    """Return the document of `source`, or an empty one for an interactive prompt."""
    if isinstance(source, Document):
        return source
    with contextlib.suppress(UnreadableSourceError):
        return read_document(os.path.abspath(source or ""))
    return Document(source or "<prompt>", (), is_notebook=False, out_of_order=False)


def _scan_document(session: TraceSession, document: Document) -> StaticAnalysis:
    """Analyse `document` statically, reporting a failure as a gap so that the trace is retained."""
    try:
        paths = [document.path] if os.path.isfile(document.path) else []
        return Project(session.catalogue, FileSystemView(paths)).analyse_document(document)
    except Exception as error:
        _logger.debug("the scan of %s failed", document.path, exc_info=True)
        cause = str(error) if isinstance(error, UnreadableSourceError) else type(error).__name__
        gap = _build_document_gap(document, f"the code could not be read ({cause})")
        return StaticAnalysis(AnalysisRecords(gaps=(gap,)), {document.path: document}, ())


def _build_document_gap(document: Document, reason: str) -> LineageGap:
    first = document.cells[0].number if document.cells else None
    return LineageGap(Location(document.path, first, 1, 1, 1, 1), reason)


def _finalize_records(session: TraceSession) -> tuple[AnalysisRecords, CallTrace]:
    if not session.is_numpy_loaded:
        return AnalysisRecords(), CallTrace((), {})
    from leakaudit.runtime.tracking.column_sources import add_column_sources  # it imports numpy

    state = session.shadow_interpreter
    if (
        state.call_log
        and state.declared_ids is not None
        and not (state.has_used_declared_ids or session.is_instrumented)
    ):
        raise AuditError("`ids` is neither a column of the table nor one ID for each of its rows")
    for name in sklearn_internals.find_missing_functions() if state.call_log else ():
        state.recorder.gaps[state.span] = (
            f"this version of scikit-learn has no `{name}` to trace folds by"
        )
    records = add_column_sources(finalize_records(state.recorder), state.snapshots.column_sources)
    return records, CallTrace(tuple(state.call_log), dict(state.row_labels))


def _load_finding_documents(
    findings: list[Finding], documents: Mapping[str, Document]
) -> dict[str, Document]:
    """Return `documents` and the files in `findings` that only the traced run reached."""
    paths = {entry.location.path for finding in findings for entry in finding.data_flow_path}
    return {**{path: _load_document(path) for path in paths - set(documents)}, **documents}
