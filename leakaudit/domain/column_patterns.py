"""Column selection by a string predicate on names, such as `name.startswith("gene_")`."""

import re
from collections.abc import Callable, Iterable, Iterator

from leakaudit.domain import row_selectors
from leakaudit.domain.lineage import Lineage, RowSelector
from leakaudit.domain.recorder import ColumnCondition
from leakaudit.domain.table_conversion import get_column_names
from leakaudit.domain.values import AbstractValue
from leakaudit.records import Partition

_STRING_PREDICATES: dict[str, Callable[[str, str], bool]] = {
    "startswith": str.startswith,
    "endswith": str.endswith,
    "contains": lambda name, text: text.lstrip("^").rstrip("$") in name,
}
_LITERAL_PATTERN = re.compile(r"\^?[\w -]+\$?")
"""Matches literal text with optional anchors. Any other string may be a regular expression."""


def compute_name_selector(
    test: str, names: Lineage, patterns: AbstractValue | None
) -> RowSelector | None:
    """Return the selector for the `names` that satisfy the predicate `test`.

    The result is None unless `names` are a table's column labels and `patterns` are literals.
    """
    literals = [literal for text in get_column_names(patterns) or () for literal in text.split("|")]
    if (
        literals
        and all(map(_LITERAL_PATTERN.fullmatch, literals))
        and ("labels", 1) in names.fields
    ):
        return row_selectors.make_condition_selector(test, names.fields, tuple(literals))
    return None


def find_rejected_names(partitions: Iterable[Partition], names: Iterable[str]) -> Iterator[str]:
    """Yield the `names` that the string predicates in `partitions` reject."""
    for partition in partitions:
        test = partition.split
        if (
            isinstance(test, ColumnCondition)
            and test.test in _STRING_PREDICATES
            and isinstance(test.bound, tuple)
        ):
            is_approximate = partition.negated and any(
                text != text.strip("^$") for text in test.bound
            )
            for name in () if is_approximate else names:
                if (
                    any(_STRING_PREDICATES[test.test](name, text) for text in test.bound)
                    == partition.negated
                ):
                    yield name
