"""Implement the `leakaudit run` command."""

import os
from typing import Any

import click

from leakaudit.cli.console import EXIT_INCOMPLETE
from leakaudit.cli.report_options import ReportOptions, add_report_options
from leakaudit.cli.target_options import add_target_options
from leakaudit.measure import DEFAULT_MAX_FOLDS
from leakaudit.records import Target


@click.command(
    "run",
    short_help="Run an analysis, and audit which rows touched each fit.",
    context_settings={"allow_interspersed_args": False},
)
@add_report_options
@add_target_options
@click.option("-m", "is_module", is_flag=True, help="SCRIPT is a module, as with `python -m`.")
@click.option(
    "--measure",
    is_flag=True,
    help="Run the analysis again without each leak, and give the corrected score.",
)
@click.option(
    "--measure-folds",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"Measure on a sample of N folds where there are more.  [default: {DEFAULT_MAX_FOLDS}]",
)
@click.argument("script")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[ARG]...")
def run_trace_command(
    script: str,
    arguments: tuple[str, ...],
    is_module: bool,
    measure: bool,
    measure_folds: int | None,
    target: Target,
    **options: Any,
) -> int:
    """Run an analysis, and audit which rows touched each fit.

    SCRIPT is a .py or .ipynb file, and all that follows it is its own. It runs as it would without
    leakaudit, with all its effects, so run only code that you trust.

    The exit code is 0 with no finding at the --fail-on level, 1 with findings, and 2 if the
    analysis did not run to its end. What was found until then is still reported.
    """
    from leakaudit.runtime import runner

    report_options = ReportOptions(**options)
    include_data = report_options.include_data
    if measure_folds and not measure:
        raise click.UsageError("--measure-folds needs --measure.")
    if measure:
        from leakaudit.measure import driver
        from leakaudit.measure.messages import AnalysisCommand

        analysis = AnalysisCommand(script, arguments, is_module, target)
        result = driver.measure_analysis(
            analysis, include_data=include_data, max_folds=measure_folds or DEFAULT_MAX_FOLDS
        )
    else:
        result = runner.trace_analysis(
            script, arguments, is_module=is_module, include_data=include_data, target=target
        )
    exit_code = report_options.emit_report(result.report)
    os.chdir(result.working_directory)
    return exit_code if result.is_complete else EXIT_INCOMPLETE
