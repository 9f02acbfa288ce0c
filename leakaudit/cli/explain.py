"""Implement the `leakaudit explain` command."""

import click

from leakaudit.cli.console import write_stdout
from leakaudit.engine.rules import load_rules
from leakaudit.output.rule_page import render_rule, render_rule_list


@click.command("explain")
@click.argument("rule", required=False)
def run_explain_command(rule: str | None) -> None:
    """Explain a rule, or list them all."""
    rules = load_rules()
    if rule is None:
        write_stdout(render_rule_list(rules.values()))
    elif rule in rules:
        write_stdout(render_rule(rules[rule]))
    else:
        raise click.UsageError(f"There is no rule {rule!r}. The rules are {', '.join(rules)}.")
