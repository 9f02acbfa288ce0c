"""Implement the `leakaudit check` command."""

from typing import Any

import click

from leakaudit.cli.report_options import ReportOptions, add_report_options
from leakaudit.cli.target_options import add_target_options
from leakaudit.records import Target


@click.command("check", short_help="Audit a split that lives in a table.")
@click.argument("tables", nargs=-1, required=True, metavar="TABLE [TABLE]")
@click.option("--split", metavar="COL", help="The column that assigns each sample to its part.")
@click.option("--outcome", metavar="COL", help="The column that is predicted.")
@add_report_options
@add_target_options
def run_check_command(
    tables: tuple[str, ...], split: str | None, outcome: str | None, target: Target, **options: Any
) -> int:
    """Audit a split that lives in a table.

    Give a sample sheet with --split, or a training table and a test table. Each is a CSV, TSV,
    Parquet or Excel file with a row for each sample.

    The exit code is 0 with no finding at the --fail-on level, 1 with findings, and 2 if a table
    could not be read.
    """
    from leakaudit.scanning.check import check_tables

    report_options = ReportOptions(**options)
    return report_options.emit_report(
        check_tables(
            *tables,
            split=split,
            outcome=outcome,
            target=target,
            include_data=report_options.include_data,
        )
    )
