"""The keys of audit JSON, schema 1. A key may be added here, but never renamed or removed.

Each key is also the name of the record's attribute, which the Python API documents. Renaming the
attribute therefore fails in the writer, and cannot change the schema.
"""

from collections.abc import Mapping

from leakaudit.engine import facts, findings, report
from leakaudit.engine.call_trace import TracedCall
from leakaudit.records import Association, Crosstab, Location, Target

SCHEMA_VERSION = 1

_KEYS: Mapping[type, str] = {
    report.AuditResult: "version verdict findings suppressed allowed target claim files checklist"
    " operations scores sets inputs rules include_data associations digest versions was_run impact",
    report.AuditedFile: "path status reason out_of_order models scores is_table digest",
    report.ChecklistStep: "step question status summary gaps questions remarks",
    report.VerificationGap: "reason path location",
    report.RuleExplanation: "title why_it_matters when_it_is_fine taxonomy reforms scenario",
    findings.Finding: "rule kind level step evidence message repair location label excerpt related"
    " assumption doubt rows suppression detail table allowance positions ids origin file_line"
    " fingerprint impact not_measured snippet subject",
    findings.QuotedLine: "line text start end",
    findings.LabelledLocation: "label location excerpt file_line",
    findings.LeakedRows: "leaked held_out",
    findings.Impact: "metric reported honest method spread folds of_folds removed not_removed",
    findings.LeakReference: "rule location",
    facts.LearnedOperation: "name role location saw_outcome saw_held_out learned_from "
    "in_folds size",
    facts.HeldOutScore: "metric location purpose",
    facts.EvaluationSet: "split size scores looks may_be_more is_followed earlier_looks optimism"
    " sources operations row_map",
    facts.RowMap: "rows folds strips",
    facts.RowMapStrip: "name line fold cells",
    TracedCall: "step method location rows saw_outcome fold features parameters",
    Location: "path cell line column end_line end_column",
    Crosstab: "batches outcomes sides counts",
    Target: "unit group time batch prediction_time setting external unavailable blocks",
    Association: "name measure training held_out",
}
KEYS_BY_RECORD_TYPE = {record_type: tuple(keys.split()) for record_type, keys in _KEYS.items()}
