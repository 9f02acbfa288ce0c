"""Write to standard output and standard error, which may be redirected."""

import io
import os
import sys

import click

from leakaudit.output.layout import sanitize_text

EXIT_INCOMPLETE = 2
"""The exit code of an audit that could not be completed."""


def write_stdout(text: str, *, is_document: bool = False) -> None:
    """Write `text` to standard output.

    If `is_document` is true, write it as UTF-8 bytes, from which no colour codes are stripped.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        click.echo(text.encode() if is_document else text, nl=False, color=_get_colour_override())
    except BrokenPipeError:
        # The reader closed the pipe, as `head` does. Redirect stdout so the flush at exit succeeds.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_error(message: str) -> None:
    """Write `message` to standard error as one line with the prefix `error:`."""
    click.echo(sanitize_text(f"error: {message}"), err=True)


def _get_colour_override() -> bool | None:
    """Return whether the environment forces colour on or off, or None if it does neither.

    With None, click emits colour only on a terminal.
    """
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return False
    return True if os.environ.get("FORCE_COLOR") else None
