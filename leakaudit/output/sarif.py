"""Render an audit result as SARIF 2.1.0, for code scanning services."""

import json
from collections import Counter
from typing import Any
from urllib.parse import quote

from leakaudit.engine.findings import EXTERNAL_SUPPRESSIONS, Finding, LabelledLocation
from leakaudit.engine.report import AuditResult, RuleExplanation
from leakaudit.output.layout import (
    format_finding_paragraph,
    get_file_span,
    sanitize_text,
    strip_ellipsis_prefix,
)

_SCHEMA_URL = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)


def render_sarif(report: AuditResult) -> str:
    fingerprint_counts = Counter[tuple[str, str]]()
    incomplete_files = (file for file in report.files if file.reason)
    run = {
        "tool": {
            "driver": {
                "name": "leakaudit",
                "version": report.version,
                "rules": [_build_rule_descriptor(*item) for item in report.rules.items()],
            }
        },
        "columnKind": "unicodeCodePoints",
        "results": [_build_sarif_result(item, fingerprint_counts) for item in report.findings],
        # GitHub opens an alert for every entry of `results`, whatever its `suppressions`.
        "properties": {
            "suppressedResults": [
                _build_sarif_result(item, fingerprint_counts) for item in report.suppressed
            ]
        },
        "invocations": [
            {
                "executionSuccessful": not report.unreadable_files,
                "toolExecutionNotifications": [
                    {
                        "level": "error" if file.status == "error" else "warning",
                        "message": _build_sarif_message(f"{file.path}: {file.reason}"),
                    }
                    for file in incomplete_files
                ],
            }
        ],
    }
    return json.dumps({"$schema": _SCHEMA_URL, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _build_sarif_message(text: str) -> dict[str, str]:
    """Return a SARIF message object for `text`, with brackets and braces escaped.

    Even in plain text, SARIF interprets square brackets as a link and braces as a placeholder.
    """
    escapes = {"\\": "\\\\", "[": "\\[", "]": "\\]", "{": "{{", "}": "}}"}
    return {"text": sanitize_text(text).translate(str.maketrans(escapes))}


def _build_rule_descriptor(name: str, rule: RuleExplanation) -> dict[str, Any]:
    return {
        "id": name,
        "shortDescription": {"text": rule.title},
        "fullDescription": {"text": " ".join(rule.why_it_matters.split())},
        "help": {"text": f"When it is fine: {' '.join(rule.when_it_is_fine.split())}"},
        "properties": {"tags": ["data-leakage", rule.taxonomy, f"REFORMS-{rule.reforms}"]},
    }


def _build_sarif_result(
    finding: Finding, fingerprint_counts: Counter[tuple[str, str]]
) -> dict[str, Any]:
    primary, *related = finding.labelled_locations
    fingerprint_counts[key := (finding.location.path, finding.fingerprint)] += 1
    steps = [{"location": _build_sarif_location(labelled)} for labelled in finding.data_flow_path]
    result = {
        "ruleId": finding.rule,
        "level": finding.level,
        "message": _build_sarif_message(format_finding_paragraph(finding)),
        "locations": [_build_sarif_location(primary)],
        "relatedLocations": [
            {"id": n, **_build_sarif_location(labelled)} for n, labelled in enumerate(related, 1)
        ],
        "codeFlows": [{"threadFlows": [{"locations": steps}]}],
        "partialFingerprints": {"leakaudit/v1": f"{finding.fingerprint}:{fingerprint_counts[key]}"},
    }
    if finding.suppression is not None:
        kind = "external" if finding.suppression in EXTERNAL_SUPPRESSIONS else "inSource"
        result["suppressions"] = [{"kind": kind, "justification": finding.suppression}]
        result["level"] = "none"
    return result


def _build_sarif_location(labelled: LabelledLocation) -> dict[str, Any]:
    location, names = labelled.location, ("startLine", "startColumn", "endLine", "endColumn")
    region = {
        name: n for name, n in zip(names, get_file_span(labelled), strict=True) if n is not None
    }
    cell = "" if location.cell is None else f" (cell {location.cell}, line {location.line})"
    return {
        "physicalLocation": {
            "artifactLocation": {
                "uri": quote(strip_ellipsis_prefix(location.path), errors="replace")
            },
            "region": region,
        },
        "message": _build_sarif_message(labelled.label + cell),
    }
