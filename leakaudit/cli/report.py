"""Implement the `leakaudit report` command."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from leakaudit.cli.report_options import ReportOptions, add_report_options
from leakaudit.errors import AuditError


@click.command("report", short_help="Render a saved audit in another format.")
@click.argument("audit", metavar="AUDIT.json", type=click.Path(path_type=Path))
@add_report_options
def run_report_command(audit: Path, **options: Any) -> int:
    """Render an audit that was saved with --format json. It needs none of the audited files.

    The exit code is that of the audit, or 2 if the file cannot be read.
    """
    from leakaudit.output.json_reader import load_report

    report_options, loaded = ReportOptions(**options), load_report(audit)
    if loaded.include_data and not report_options.include_data:
        raise AuditError(f"{audit.name}: it was saved with its data, so it needs --include-data")
    if report_options.crossed and not loaded.include_data:
        raise AuditError(
            f"{audit.name}: it was saved without --include-data, so it names no sample"
        )
    return report_options.emit_report(
        replace(loaded, protected_paths=frozenset([os.path.realpath(audit)]))
    )
