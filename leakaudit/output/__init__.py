"""Render the result of an audit, with one module for each output format."""

from importlib import import_module

from leakaudit.engine.report import AuditResult

OUTPUT_FORMATS = ("text", "json", "html", "sarif", "github")
_MODULE_BY_FORMAT = {"crossed": "crossed_csv"}


def render_report(report: AuditResult, output_format: str) -> str:
    """Return `report` as uncoloured text in `output_format`.

    `output_format` is one of `OUTPUT_FORMATS`, or `crossed` for the CSV of leaked samples.
    """
    module_name = _MODULE_BY_FORMAT.get(output_format, output_format)
    module = import_module(f"{__name__}.{module_name}")  # jinja2 is slow to import
    text: str = getattr(module, f"render_{module_name}")(report)
    return text
