"""Implement the `leakaudit debug` command."""

import click

from leakaudit.cli.console import write_stdout
from leakaudit.output.layout import sanitize_text


@click.command("debug", short_help="Show what the analyzer saw in one file.")
@click.argument("view", type=click.Choice(["ir", "events", "graph"]))
@click.argument("file")
def show_debug_view(view: str, file: str) -> None:
    """Show what the analyzer saw in FILE, without running it. Nothing is masked.

    `ir` is the lowered code, `events` lists the recorded splits, operations, evaluations and gaps,
    and `graph` shows the learned steps that each evaluation depends on.
    """
    from leakaudit.scanning.inspection import inspect_file

    write_stdout("".join(f"{sanitize_text(line)}\n" for line in inspect_file(view, file)))
