"""Serialize an audit result as JSON, with one key for each field of its records."""

import json
import math
from collections.abc import Mapping
from typing import Any

from leakaudit.engine.call_trace import CallTrace, TracedCall
from leakaudit.engine.report import AuditResult
from leakaudit.output.json_schema import KEYS_BY_RECORD_TYPE, SCHEMA_VERSION


def render_json(report: AuditResult) -> str:
    content = {
        "schema": SCHEMA_VERSION,
        **{key: _serialize_value(getattr(report, key)) for key in KEYS_BY_RECORD_TYPE[AuditResult]},
    }
    if report.call_trace is not None:
        content["calls"] = [
            _serialize_call(report, report.call_trace, call) for call in report.call_trace.calls
        ]
    elif report.saved_calls is not None:
        content["calls"] = report.saved_calls
    return (
        "{\n"
        + ",\n".join(f'  "{key}": {_format_json_value(content[key])}' for key in content)
        + "\n}\n"
    )


def _format_json_value(value: object) -> str:
    """Return `value` as JSON, with each item of a list on a separate line.

    `json.dumps` is several times slower if it is called with `indent`.
    """
    if not (isinstance(value, list) and value):
        return json.dumps(value, default=str)
    return "[\n" + ",\n".join(f"    {json.dumps(item, default=str)}" for item in value) + "\n  ]"


def _serialize_call(report: AuditResult, trace: CallTrace, call: TracedCall) -> dict[str, Any]:
    """Return `call` as a JSON object.

    Sample IDs, features and fitted parameters are included only if `report.include_data` is true.
    """
    serialized: dict[str, Any] = _serialize_value(call._replace(features=None, parameters=None))
    serialized["rows"] = call.rows.count_rows()
    if report.include_data:
        parameters = {
            name: _convert_arrays_to_lists(value) for name, value in (call.parameters or {}).items()
        }
        serialized.update(
            ids=_convert_arrays_to_lists(trace.get_row_ids(call.rows)),
            features=_convert_arrays_to_lists(call.features),
            parameters=parameters,
        )
    return serialized


def _convert_arrays_to_lists(value: Any) -> Any:
    """Return `value` with arrays converted to lists, and NaN and infinity to None.

    JSON cannot represent non-finite numbers.
    """
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list):
        return [_convert_arrays_to_lists(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _serialize_value(value: Any) -> Any:
    if value is None or isinstance(value, (str, int, float)):
        return value
    if names := KEYS_BY_RECORD_TYPE.get(type(value)):
        return {name: _serialize_value(getattr(value, name)) for name in names}
    if isinstance(value, tuple):
        return [_serialize_value(item) for item in value]
    return (
        {key: _serialize_value(value[key]) for key in value}
        if isinstance(value, Mapping)
        else value
    )
