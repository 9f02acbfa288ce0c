"""The implementation of `leakaudit check`, which builds a report from sample tables."""

import hashlib
from dataclasses import replace
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from leakaudit.data.run_checks import run_data_checks
from leakaudit.data.sample_sheets import SheetError, read_study
from leakaudit.data.study import Study
from leakaudit.engine.call_trace import CallTrace
from leakaudit.engine.fact_derivation import derive_facts
from leakaudit.engine.findings import build_finding
from leakaudit.engine.report import AuditedFile
from leakaudit.errors import AuditError
from leakaudit.heuristics.column_names import is_identifier_name
from leakaudit.output.report import Report
from leakaudit.records import (
    AnalysisRecords,
    Block,
    DataCheckRecord,
    Evaluation,
    Location,
    Predictor,
    Rows,
    Step,
    Target,
)
from leakaudit.redaction.path_names import PathFormatter, make_absolute_path
from leakaudit.redaction.sensitive_text import mask_sensitive_text
from leakaudit.scanning.auditor import FileAuditor
from leakaudit.scanning.baseline import apply_configured_baselines
from leakaudit.scanning.config_lookup import ConfigResolver
from leakaudit.scanning.discovery import AuditJob
from leakaudit.scanning.report_builder import FileAudit, build_report, collect_protected_paths
from leakaudit.source import Document
from leakaudit.static import StaticAnalysis

_TABLE_SOURCE = ("table",)


def check_tables(
    *paths: str, split: str | None, outcome: str | None, target: Target, include_data: bool
) -> Report:
    """Return the report for the tables at `paths`. Raise `AuditError` if one is unreadable."""
    path_formatter = PathFormatter(list(paths))
    config = ConfigResolver(path_formatter).resolve_config(make_absolute_path(paths[0]).parent)
    target = config.target.apply_overrides(target)
    try:
        study = read_study(paths, split=split, outcome=outcome, target=target)
    except SheetError as error:
        raise AuditError(mask_sensitive_text(str(error))) from None
    records = _build_analysis_records(study, paths, target)
    derived = derive_facts(records, target)
    findings = [replace(build_finding(fact, "table"), related=()) for fact in derived.facts]
    job = AuditJob(paths[-1], replace(config, target=target))
    document = Document(job.path, (), is_notebook=False, out_of_order=False)
    summary = replace(derived, operations=(), scores=(), evaluation_sets=(), model_count=0)
    audit = FileAuditor(
        [], path_formatter, include_data, trace=_build_row_label_trace(study, paths)
    ).build_file_audit(job, document, StaticAnalysis(records, {}, ()), findings, summary)
    files = [
        AuditedFile(
            path_formatter.format_path(path), "analysed", is_table=True, digest=_hash_file(path)
        )
        for path in paths
    ]
    audits = [FileAudit(file, input_paths=paths, target=audit.target) for file in files[:-1]]
    audits.append(replace(audit, file=files[-1], digests=frozenset(f.digest or "" for f in files)))
    report = build_report(
        audits, include_data=include_data, protected=collect_protected_paths([job], audits)
    )
    return apply_configured_baselines(report, [config])


def _build_analysis_records(
    study: Study, paths: tuple[str, ...], target: Target
) -> AnalysisRecords:
    """Run the data checks, and represent `study` as one trained and evaluated model."""
    header, features = Location(paths[-1], None, 1, 1, 1, 1), study.features
    result, offset = run_data_checks(study, target), _get_test_table_offset(study, paths)
    check_record = DataCheckRecord(
        result,
        header,
        header,
        header,
        int(_compute_held_out_mask(study).sum()),
        features is not None,
        tuple(
            Rows((Block(_TABLE_SOURCE, positions=each.affected_bitset >> offset),))
            for each in result.measurements
        ),
    )
    columns = (features.names or ()) if features else ()
    model = Step(
        "model",
        "model",
        header,
        Rows.from_source("training"),
        predictors=tuple(map(Predictor, columns)),
        has_other_predictors=features is None,
    )
    score = Evaluation(header, Rows.from_source("held out"), (0,), (), "score")
    return AnalysisRecords({0: model}, evaluations=(score,), data_checks=(check_record,))


def _compute_held_out_mask(study: Study) -> NDArray[np.bool_]:
    return reduce(np.logical_or, (fold.held_out for fold in study.folds))


def _get_test_table_offset(study: Study, paths: tuple[str, ...]) -> int:
    """Return the index in `study` of the first row of the table with the held-out rows."""
    return int(_compute_held_out_mask(study).argmax()) if len(paths) > 1 else 0


def _build_row_label_trace(study: Study, paths: tuple[str, ...]) -> CallTrace:
    columns = (values for name, values in study.columns.items() if is_identifier_name(name))
    names = next(columns, None) if study.labels is None else study.labels
    return CallTrace(
        (), {} if names is None else {_TABLE_SOURCE: names[_get_test_table_offset(study, paths) :]}
    )


def _hash_file(path: str) -> str:
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
