"""Declare, validate, parse and format the parameters of scenarios."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

_MAX_MAGNITUDE = 1_000_000


class ScenarioError(ValueError):
    """An invalid scenario request. The message states the cause on one line."""


@dataclass(frozen=True)
class NumberConstraint:
    low: float = -_MAX_MAGNITUDE
    high: float = _MAX_MAGNITUDE
    is_integer: bool = False
    is_exclusive: bool = False
    """Whether `low` and `high` are excluded from the range."""

    def __str__(self) -> str:
        range_template = "above {:,} and below {:,}" if self.is_exclusive else "from {:,} to {:,}"
        return f"a {'whole ' * self.is_integer}number {range_template.format(self.low, self.high)}"

    def parse_value(self, value: Any) -> float:
        """Return `value` as a number, parsing it if it is a string.

        Raise `ValueError` if it has the wrong type or is out of range.
        """
        number_type: Any = int if self.is_integer else float
        parsed = number_type(value) if isinstance(value, str) else value
        if isinstance(parsed, bool) or not isinstance(
            parsed, Integral if self.is_integer else Real
        ):
            raise ValueError
        number: float = number_type(parsed)
        if not self.low <= number <= self.high or (
            self.is_exclusive and number in (self.low, self.high)
        ):
            raise ValueError
        return number


@dataclass(frozen=True)
class PairConstraint:
    item_constraint: NumberConstraint

    def __str__(self) -> str:
        return "a pair of feature numbers such as 1:2"

    def parse_value(self, value: Any) -> tuple[float, float]:
        first, second = _split_items(value, ":")
        return self.item_constraint.parse_value(first), self.item_constraint.parse_value(second)


@dataclass(frozen=True)
class ListConstraint:
    item_constraint: NumberConstraint | PairConstraint

    def __str__(self) -> str:
        return f"a list, each item {self.item_constraint}"

    def parse_value(self, value: Any) -> tuple[object, ...]:
        return tuple(self.item_constraint.parse_value(item) for item in _split_items(value, ","))


ParameterConstraint = NumberConstraint | ListConstraint

PROBABILITY = NumberConstraint(0, 1)
NON_NEGATIVE = NumberConstraint(0)


def build_count_range(minimum: int) -> NumberConstraint:
    return NumberConstraint(minimum, is_integer=True)


def define_parameter[Value](
    default: Value, constraint: ParameterConstraint, description: str
) -> Value:
    """Return a dataclass field with `default`, and `constraint` and `description` as metadata."""
    return field(default=default, metadata={"allowed": constraint, "about": description})


def validate_parameter(name: str, value: object, constraint: ParameterConstraint) -> Any:
    with suppress(ValueError, OverflowError):
        return constraint.parse_value(value)
    raise ScenarioError(f"{name} must be {constraint}, not {' '.join(repr(value).split())}")


def require_condition(condition: bool, message: str) -> None:
    if not condition:
        raise ScenarioError(message)


def describe_parameters(scenario: Any) -> list[tuple[str, str, str]]:
    """Return the name, value in `--set` syntax, and description of each field of `scenario`."""
    return [
        (spec.name, _format_parameter_value(getattr(scenario, spec.name)), spec.metadata["about"])
        for spec in fields(scenario)
    ]


def _format_parameter_value(value: object, separator: str = ",") -> str:
    if isinstance(value, tuple):
        return separator.join(_format_parameter_value(item, ":") for item in value)
    return str(value).removesuffix(".0")


def _split_items(value: object, separator: str) -> list[object]:
    if isinstance(value, str):
        return [*value.split(separator)] if value else []
    return list(value) if isinstance(value, Iterable) else [value]
