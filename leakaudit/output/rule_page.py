"""Render the documentation of rules for a terminal."""

import textwrap
from collections.abc import Iterable

import click

from leakaudit.engine.rules import Rule

_LINE_WIDTH = 88


def render_rule_list(rules: Iterable[Rule]) -> str:
    rows = (
        f"{click.style(f'{rule.id:23}', bold=True)}{rule.kind:15}{rule.title}\n" for rule in rules
    )
    return "".join(rows) + "\nRun `leakaudit explain RULE` for the reasons and an example.\n"


def render_rule(rule: Rule) -> str:
    blocks = [
        click.style(f"{rule.id}: {rule.title}", bold=True)
        + f"\nkind {rule.kind}, checklist step {rule.step}, at most level {rule.level}"
        + f"\nKapoor and Narayanan {rule.taxonomy}, REFORMS {rule.reforms}"
        + (f"\nsee its effect with `leakaudit simulate {rule.scenario}`" if rule.scenario else "")
    ]
    for heading, markdown in {**rule.sections, "Repair": rule.repair}.items():
        if markdown.startswith("```"):
            body = textwrap.indent(rule.get_example_code(heading).rstrip(), "    ")
        else:
            paragraphs = markdown.split("\n\n")
            wrapped = (
                textwrap.fill(paragraph, _LINE_WIDTH, break_on_hyphens=False)
                for paragraph in paragraphs
            )
            body = textwrap.indent("\n\n".join(wrapped), "  ")
        blocks.append(f"{click.style(heading, bold=True)}\n{body}")
    return "\n\n".join(blocks) + "\n"
