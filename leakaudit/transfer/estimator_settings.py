"""Settings and `fit` arguments that change what an estimator learns or mutates."""

from leakaudit.catalogue.entries import CatalogueEntry
from leakaudit.domain.interpreter_state import InterpreterState, KeywordArguments
from leakaudit.domain.values import (
    AbstractValue,
    ConstantValue,
    Estimator,
    get_alternatives,
    get_string,
    is_none,
    is_true,
)


def get_keywords(entry: CatalogueEntry, *parameters: str) -> list[str]:
    """Return the keywords under which `entry` accepts the catalogue `parameters`."""
    selectors = (selector for name in parameters for selector in entry.args.get(name, ()))
    return [selector for selector in selectors if isinstance(selector, str)]


def get_keyword_argument(
    entry: CatalogueEntry, parameter: str, keywords: KeywordArguments
) -> AbstractValue | None:
    """Return the value in `keywords` for the catalogue `parameter` of `entry`, or None."""
    values = (keywords.get(keyword) for keyword in get_keywords(entry, parameter))
    return next((value for value in values if not is_none(value)), None)


def update_settings(estimator: Estimator, settings: KeywordArguments) -> None:
    """Store those `settings` that the catalogue entry of `estimator` gives a meaning."""
    entry = estimator.entry
    names = [*get_keywords(entry, "warm_start", "copy", "stopping"), *entry.stateless_when]
    if changes := {name: settings[name] for name in names if name in settings}:
        estimator.settings = {**estimator.settings, **changes}


def is_stateless(entry: CatalogueEntry, settings: KeywordArguments) -> bool:
    """Return whether `settings` make the output of `entry` independent of its training rows."""
    return bool(entry.stateless_when) and all(
        settings.get(name) == ConstantValue(value) for name, value in entry.stateless_when.items()
    )


def is_warm_started(estimator: Estimator) -> bool:
    """Return whether `estimator` retains the result of its previous `fit` in the next."""
    return is_true(get_keyword_argument(estimator.entry, "warm_start", estimator.settings))


def get_initial_models(
    state: InterpreterState, estimator: Estimator, keywords: KeywordArguments
) -> list[Estimator]:
    """Return the models, or saved models, that a `fit` call with `keywords` may continue."""
    argument = get_keyword_argument(estimator.entry, "initial_model", keywords)
    models = (
        state.read_file(option) if get_string(option) else option
        for option in (get_alternatives(argument) if argument else ())
    )
    return [model for model in models if isinstance(model, Estimator)]
