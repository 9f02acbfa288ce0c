"""Define the `leakaudit` command group, and convert errors to exit codes."""

from collections.abc import Sequence

import click

from leakaudit.cli.check import run_check_command
from leakaudit.cli.console import EXIT_INCOMPLETE, print_error
from leakaudit.cli.debug import show_debug_view
from leakaudit.cli.explain import run_explain_command
from leakaudit.cli.report import run_report_command
from leakaudit.cli.run import run_trace_command
from leakaudit.cli.scan import run_scan_command
from leakaudit.cli.simulate import run_simulate_command
from leakaudit.debug import enable_logging
from leakaudit.errors import AuditError
from leakaudit.output.layout import sanitize_text
from leakaudit.version import __version__


@click.group(
    "leakaudit",
    commands=[
        run_scan_command,
        run_trace_command,
        run_check_command,
        run_report_command,
        run_simulate_command,
        run_explain_command,
        show_debug_view,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, message="leakaudit %(version)s")
@click.option(
    "--debug", is_flag=True, help="Log unmasked details and tracebacks to standard error."
)
@click.pass_context
def dispatch_command(context: click.Context, debug: bool) -> None:
    """Find data leakage in Python analysis scripts and notebooks."""
    if debug:
        context.with_resource(enable_logging(sanitize_text))


def run_command_line(arguments: Sequence[str] | None) -> int:
    """Run the command in `arguments` and return its exit code.

    Errors are handled here because click exits with 1 on some of them, and 1 is reserved for
    findings.
    """
    try:
        exit_code = dispatch_command.main(arguments, prog_name="leakaudit", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        exit_code = EXIT_INCOMPLETE
    except click.Abort:
        raise KeyboardInterrupt from None
    except AuditError as error:
        print_error(str(error))
        exit_code = EXIT_INCOMPLETE
    except OSError as error:
        print_error(error.strerror or type(error).__name__)
        exit_code = EXIT_INCOMPLETE
    return int(exit_code or 0)
