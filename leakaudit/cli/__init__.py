"""Implement the command-line interface, with one module for each command."""

import sys
from collections.abc import Sequence
from typing import NoReturn

_EXIT_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    try:
        from leakaudit.cli.commands import run_command_line  # in `try`, to catch Ctrl-C

        exit_code = run_command_line(arguments)
    except KeyboardInterrupt:
        print("error: interrupted", file=sys.stderr)
        exit_code = _EXIT_INTERRUPTED
    sys.exit(exit_code)
