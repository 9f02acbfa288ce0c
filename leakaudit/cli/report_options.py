"""Define the report output options, and write reports as they specify."""

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import click

from leakaudit.cli.console import EXIT_INCOMPLETE, print_error, write_stdout
from leakaudit.engine.rules import LEVELS, Level
from leakaudit.errors import AuditError
from leakaudit.output import OUTPUT_FORMATS, render_report
from leakaudit.output.destinations import check_destination, write_output_file
from leakaudit.output.report import Report
from leakaudit.output.text import render_text, render_unreadable_files
from leakaudit.scanning.baseline import apply_baseline, check_baseline_destination, write_baseline

_OPTIONS = [
    click.option(
        "--format",
        "output_format",
        type=click.Choice(OUTPUT_FORMATS),
        default="text",
        show_default=True,
        help="The form of the report.",
    ),
    click.option(
        "--output", metavar="FILE", help="Write the report here, and not to the terminal."
    ),
    click.option("--html", metavar="FILE", help="Write an HTML report here as well."),
    click.option(
        "--fail-on",
        type=click.Choice([*LEVELS, "never"]),
        default="warning",
        show_default=True,
        help="The lowest level of finding that gives exit code 1.",
    ),
    click.option(
        "--include-data",
        is_flag=True,
        help="Keep comments, literals, identifiers and paths in the report.",
    ),
    click.option(
        "--crossed",
        metavar="FILE",
        help="With --include-data, save the samples that crossed as CSV.",
    ),
    click.option(
        "--baseline", metavar="FILE", help="Do not fail on the findings in this baseline."
    ),
    click.option("--write-baseline", metavar="FILE", help="Record the findings as a baseline."),
]


def add_report_options[Command: Callable[..., Any]](command: Command) -> Command:
    """Decorate `command` with the click options that correspond to `ReportOptions` fields."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@dataclass(frozen=True)
class ReportOptions:
    output_format: str
    output: str | None
    html: str | None
    fail_on: Level | Literal["never"]
    include_data: bool
    crossed: str | None = None
    baseline: str | None = None
    write_baseline: str | None = None

    def __post_init__(self) -> None:
        if self.html == "-":
            raise click.UsageError("--html needs a file. For standard output, use --format html.")
        if self.crossed and not self.include_data:
            raise click.UsageError(
                "--crossed saves sample identifiers, so it needs --include-data."
            )
        output_paths = filter(None, (self.output, self.html, self.crossed, self.write_baseline))
        if len(files := list(map(os.path.realpath, output_paths))) > len(set(files)):
            raise click.UsageError(
                "Two of --output, --html, --crossed and --write-baseline name the same file."
            )
        self._check_destinations()  # fail before an analysis that may take hours

    def _list_output_files(self) -> list[tuple[str, str]]:
        """Return the `(format, path)` of each requested report file."""
        output = None if self.output == "-" else self.output
        files = [("html", self.html), ("crossed", self.crossed), (self.output_format, output)]
        return [(output_format, path) for output_format, path in files if path]

    def _check_destinations(self, protected_paths: Collection[str] = ()) -> None:
        for _, path in self._list_output_files():
            check_destination(path, protected_paths)
        if self.write_baseline:
            check_baseline_destination(Path(self.write_baseline))

    def emit_report(self, report: Report) -> int:
        """Print and save `report` in the requested formats, and return the exit code."""
        click.echo(render_unreadable_files(report), err=True, nl=False)
        self._check_destinations(report.protected_paths)
        if self.write_baseline:
            write_baseline(report, Path(self.write_baseline))
        for baseline in filter(None, (self.baseline, self.write_baseline)):
            report = apply_baseline(report, Path(baseline))
        if self.html or self.output_format == "html":
            report = _ensure_fix_snippets(report)
        if self.output in (None, "", "-"):
            if self.output_format == "text":
                write_stdout(render_text(report, colour=True, include_unreadable=False))
            else:
                write_stdout(render_report(report, self.output_format), is_document=True)
        write_results = [_try_write_report(report, *file) for file in self._list_output_files()]
        if report.unreadable_files or not all(write_results):
            return EXIT_INCOMPLETE
        return int(self.fail_on != "never" and bool(report.leaks(self.fail_on)))


def _ensure_fix_snippets(report: Report) -> Report:
    """Return `report` with a code snippet for the fix of each leak, unless it has snippets.

    Only the HTML format requests them, because they are slow to compute.
    """
    is_code_audit = not any(file.is_table for file in report.files)
    leaks = report.leaks()
    if is_code_audit and leaks and not any(leak.snippet for leak in leaks):
        from leakaudit.repair import with_snippets  # lazy import of libcst

        return with_snippets(report)
    return report


def _try_write_report(report: Report, output_format: str, path: str) -> bool:
    try:
        write_output_file(render_report(report, output_format), path, report.protected_paths)
    except AuditError as error:
        print_error(str(error))
        return False
    return True
