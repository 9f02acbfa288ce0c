"""Implement the `leakaudit scan` command."""

import atexit
import gc
import sys
from contextlib import nullcontext, redirect_stdout
from functools import partial
from typing import TYPE_CHECKING, Any

import click

import leakaudit
from leakaudit.cli.console import EXIT_INCOMPLETE, print_error, write_stdout
from leakaudit.cli.report_options import ReportOptions, add_report_options
from leakaudit.cli.target_options import add_target_options
from leakaudit.output.layout import format_location, sanitize_text
from leakaudit.output.report import Report
from leakaudit.records import Target

if TYPE_CHECKING:
    from leakaudit.repair import FileRepairPlan, RepairPlan


@click.command("scan", short_help="Audit scripts and notebooks without running them.")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@add_report_options
@add_target_options
@click.option("--diff", is_flag=True, help="Show the safe repairs as a diff, and change nothing.")
@click.option("--fix", is_flag=True, help="Make the safe repairs, and report what is left.")
@click.option(
    "--no-cache",
    is_flag=True,
    envvar="LEAKAUDIT_NO_CACHE",
    help="Neither use nor keep the results of earlier scans.",
)
def run_scan_command(
    paths: tuple[str, ...], target: Target, diff: bool, fix: bool, no_cache: bool, **options: Any
) -> int:
    """Audit scripts and notebooks without running them.

    Each PATH is a .py or .ipynb file, a directory, or - for standard input. The default is the
    working directory.

    The exit code is 0 with no finding at the --fail-on level, 1 with findings, and 2 if a file or
    the whole audit could not be done.
    """
    report_options = ReportOptions(**options)
    if diff and fix:
        raise click.UsageError("--diff changes nothing and --fix does: give one of them.")
    if (diff or fix) and "-" in paths:
        raise click.UsageError("--diff and --fix need files, not standard input.")
    atexit.register(gc.freeze)  # garbage collection at exit takes 10% of a small scan
    audit = partial(
        leakaudit.scan,
        *paths,
        target=target,
        include_data=report_options.include_data,
        parallel=True,
        cache=not no_cache,
    )
    report = audit()
    if not (diff or fix):
        return report_options.emit_report(report)

    from leakaudit import repair  # which imports libcst

    plan = partial(repair.plan_repairs, paths=repair.discover_files(paths or ["."]), target=target)
    fix_plan = plan(report)
    for name, cause in fix_plan.failures.items():
        click.echo(sanitize_text(f"{name}: not repaired ({cause})"), err=True)
    if diff:
        _print_declined_fixes(fix_plan, report)
        return _print_diff_and_report(fix_plan, fix_plan.annotate_report(report), report_options)
    write_results = [_try_write_fixed_file(file) for file in fix_plan.changed_files] if fix else []
    if any(write_results):
        report = audit()
        fix_plan = plan(report)
    _print_declined_fixes(fix_plan, report)
    exit_code = report_options.emit_report(fix_plan.annotate_report(report))
    return exit_code if all(write_results) else EXIT_INCOMPLETE


def _print_declined_fixes(plan: RepairPlan, report: Report) -> None:
    for finding, reason in plan.list_declined_leaks(report):
        line = f"not fixed {format_location(finding.location)}: {finding.rule} ({reason})"
        click.echo(sanitize_text(line), err=True)


def _print_diff_and_report(plan: RepairPlan, report: Report, report_options: ReportOptions) -> int:
    """Print the diff of `plan`, emit `report`, and return the exit code.

    The diff goes to standard output and the report to standard error, unless a format other than
    text is requested on standard output, in which case they are swapped.
    """
    report_uses_stdout = report_options.output_format != "text" and report_options.output in (
        None,
        "-",
    )
    with redirect_stdout(sys.stderr) if report_uses_stdout else nullcontext():
        for file in plan.changed_files:
            if sys.stdout.isatty() or file.encoding == "utf-8":
                write_stdout(file.format_diff(), is_document=not sys.stdout.isatty())
            else:  # a patch must match the bytes of its file
                click.echo(file.format_diff().encode(file.encoding, "replace"), nl=False)
    with nullcontext() if report_uses_stdout else redirect_stdout(sys.stderr):
        return report_options.emit_report(report)


def _try_write_fixed_file(file: FileRepairPlan) -> bool:
    try:
        file.write_file()
    except OSError as error:
        print_error(f"{file.name}: not repaired ({error.strerror})")
        return False
    repairs = (
        f"{', '.join(dict.fromkeys(finding.rule for finding in item.findings))} ({item.summary})"
        for item in file.result.repairs
    )
    click.echo(sanitize_text(f"fixed {file.name}: {'; '.join(repairs)}"), err=True)
    return True
