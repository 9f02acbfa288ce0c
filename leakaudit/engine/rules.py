"""Loads the rule pages, and finds the rule that matches a fact."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any, Literal

from leakaudit.engine.facts import Fact

Level = Literal["error", "warning", "note"]

LEVELS: tuple[Level, ...] = ("error", "warning", "note")
"""The finding levels, in decreasing order of certainty."""

SECTION_HEADINGS = ("What it finds", "Why it matters", "Leaky", "Honest", "When it is fine")


@dataclass(frozen=True)
class Rule:
    """A rule, parsed from one Markdown page in `rules/`."""

    id: str
    title: str
    kind: str
    level: Level
    """The highest level that a finding of this rule can have."""
    step: int
    harm: int
    """The typical effect of the leak on a score, from 1 (negligible) to 10 (entirely spurious)."""
    message: str
    """The message template. `{subject}` is replaced by `Fact.subject`."""
    repair: str
    fact: str
    attributes: Mapping[str, str | bool]
    sections: Mapping[str, str]
    """The Markdown text under each heading in `SECTION_HEADINGS`."""
    taxonomy: str
    """The closest leakage type in Kapoor and Narayanan's taxonomy."""
    reforms: str
    """The item of the REFORMS checklist for which the rule provides evidence."""
    scenario: str | None = None
    """The name of the simulation that demonstrates the effect of the leak."""
    examples: Mapping[str, Any] = field(default_factory=dict)
    """The requirements for the examples to trigger the rule: a `target`, or a run if `need_values`.
    """

    def matches_fact(self, fact: Fact) -> bool:
        return fact.name == self.fact and self.attributes.items() <= fact.attributes.items()

    def get_example_code(self, heading: str) -> str:
        """Return the Python code block in the section `heading`, which is `Leaky` or `Honest`."""
        return self.sections[heading].partition("```python\n")[2].partition("```")[0]


@cache
def load_rules() -> Mapping[str, Rule]:
    """Return all rules keyed by id, in decreasing order of `harm`."""
    rules = [
        _parse_rule_page(page.name.removesuffix(".md"), page.read_text(encoding="utf-8"))
        for page in files("leakaudit.rules").iterdir()
        if page.name.endswith(".md")
    ]
    return {rule.id: rule for rule in sorted(rules, key=lambda rule: (-rule.harm, rule.id))}


def find_matching_rule(fact: Fact) -> Rule:
    """Return the rule that matches `fact` on the most attributes."""
    matching = (rule for rule in load_rules().values() if rule.matches_fact(fact))
    return max(matching, key=lambda rule: len(rule.attributes))


def _parse_rule_page(rule_id: str, page: str) -> Rule:
    _, front_matter, body = page.split("+++\n", 2)
    fields = tomllib.loads(front_matter)
    attributes = fields.pop("match")
    title, *heading_chunks = re.split(r"^## (.+)\n", body, flags=re.MULTILINE)
    return Rule(
        id=rule_id,
        title=title.strip().removeprefix("# "),
        fact=attributes.pop("fact"),
        attributes=attributes,
        sections=dict(zip(heading_chunks[::2], map(str.strip, heading_chunks[1::2]), strict=True)),
        **fields,
    )
