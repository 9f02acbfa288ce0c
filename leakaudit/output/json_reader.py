"""Deserialize a JSON audit into a `Report`, using the type annotations of its records."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from leakaudit.engine.report import AuditResult
from leakaudit.errors import AuditError
from leakaudit.output.json_schema import KEYS_BY_RECORD_TYPE, SCHEMA_VERSION
from leakaudit.output.report import Report


def load_report(path: Path) -> Report:
    """Return the report in the JSON file at `path`, or raise `AuditError`.

    Unknown keys are ignored, and missing fields get their default values.
    """
    try:
        content = json.loads(path.read_bytes())
        if content["schema"] > SCHEMA_VERSION:
            raise AuditError(f"{path.name}: this audit is from a later version of leakaudit")
        report = Report(**vars(_deserialize_value(AuditResult, content)))
        rule_ids = {
            finding.rule for finding in (*report.findings, *report.suppressed, *report.allowed)
        }
        if len(report.checklist) != 6 or not rule_ids <= set(report.rules):
            raise ValueError("incomplete")
    except OSError as error:
        raise AuditError(f"{path.name}: {(error.strerror or 'cannot be read').lower()}") from error
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise AuditError(f"{path.name}: not an audit that `--format json` saved") from error
    return replace(report, saved_calls=content.get("calls"))


@cache
def _get_field_types(record_type: Any) -> dict[str, Any]:
    hints = get_type_hints(record_type)
    return {key: hints[key] for key in KEYS_BY_RECORD_TYPE[record_type]}


def _deserialize_value(hint: Any, value: Any) -> Any:
    origin, type_arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return (
            None
            if value is None and NoneType in type_arguments
            else _deserialize_value(type_arguments[0], value)
        )
    if hint in KEYS_BY_RECORD_TYPE:
        field_types = _get_field_types(hint).items()
        return hint(
            **{
                name: _deserialize_value(field_type, value[name])
                for name, field_type in field_types
                if name in value
            }
        )
    if origin is Mapping:
        return {key: _deserialize_value(type_arguments[1], item) for key, item in value.items()}
    if origin is Literal and value in type_arguments:
        return value
    if origin not in (None, Literal) and isinstance(value, list):
        return tuple(_deserialize_value(type_arguments[0], item) for item in value)
    if origin is None and isinstance(value, (int, float) if hint is float else hint):
        return value
    raise TypeError(hint)
