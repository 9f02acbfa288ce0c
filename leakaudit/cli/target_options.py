"""Define the options that declare a prediction target, overriding the settings file."""

from collections.abc import Callable
from functools import wraps
from typing import Any, get_args

import click

from leakaudit.records import Target, Unit

_OPTIONS = [
    click.option(
        "--unit", type=click.Choice(get_args(Unit)), help="What is new at prediction time."
    ),
    click.option("--group", metavar="COL", help="The column that identifies that unit."),
    click.option("--time", metavar="COL", help="The column that says when a row was recorded."),
    click.option("--batch", metavar="COL", help="The column that names the batch or the site."),
    click.option("--prediction-time", metavar="TEXT", help="When the prediction is made."),
    click.option(
        "--transductive",
        "setting",
        flag_value="transductive",
        default=None,
        help="Allow steps to see held-out features, but never their outcomes.",
    ),
    click.option(
        "--external",
        metavar="FILE",
        multiple=True,
        help="Reference data that steps may be fitted on.",
    ),
    click.option(
        "--unavailable",
        metavar="PATTERN",
        multiple=True,
        help="Columns that are recorded after the prediction time.",
    ),
]
_TARGET_FIELDS = (
    "unit",
    "group",
    "time",
    "batch",
    "prediction_time",
    "setting",
    "external",
    "unavailable",
)


def add_target_options(command: Callable[..., int]) -> Callable[..., int]:
    """Decorate `command` with the target options, which it receives as one `target` argument."""

    @wraps(command)
    def call_with_target(**options: Any) -> int:
        values = {key: options.pop(key) for key in _TARGET_FIELDS}
        return command(
            target=Target(**{key: value for key, value in values.items() if value}), **options
        )

    decorated: Callable[..., int] = call_with_target
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated
