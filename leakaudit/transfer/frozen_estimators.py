"""Prefit estimators, which a later `fit` or `clone` does not modify."""

from leakaudit.domain.values import (
    AbstractValue,
    ConstantValue,
    Estimator,
    get_alternatives,
    get_elements,
    is_true,
)


def is_frozen(value: AbstractValue) -> bool:
    return all(
        isinstance(v, Estimator) and v.entry.form == "frozen" for v in get_alternatives(value)
    )


def _get_members(meta_estimator: Estimator) -> list[AbstractValue]:
    """Return the `estimator` and the non-dropped `estimators` of `meta_estimator`."""
    pairs = (get_elements(pair) for pair in get_elements(meta_estimator.settings.get("estimators")))
    members = [
        *get_elements(meta_estimator.settings.get("estimator")),
        *(pair[-1] for pair in pairs if pair),
    ]
    return [member for member in members if not isinstance(member, ConstantValue)]


def get_prefit_members(meta_estimator: Estimator) -> list[AbstractValue]:
    """Return the members that `meta_estimator` uses without refitting."""
    if "holds-models" not in meta_estimator.entry.traits:
        return []
    is_prefit = is_true(meta_estimator.settings.get("prefit")) or meta_estimator.settings.get(
        "cv"
    ) == ConstantValue("prefit")
    return [member for member in _get_members(meta_estimator) if is_prefit or is_frozen(member)]


def is_fit_noop(estimator: Estimator) -> bool:
    """Return whether calling `fit` on `estimator` has no effect."""
    if "only-fits-members" in estimator.entry.traits:
        return 0 < len(get_prefit_members(estimator)) == len(_get_members(estimator))
    return estimator.entry.form == "frozen"
