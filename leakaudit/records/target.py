"""The analyst's declaration of the prediction target, which is checklist step 1."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from fnmatch import fnmatchcase
from typing import Literal, get_args

Unit = Literal["aliquot", "specimen", "person", "cohort"]
"""The unit of prediction, ordered from finest to coarsest."""

Setting = Literal["inductive", "transductive"]


@dataclass(frozen=True, kw_only=True)
class Target:
    """The declared prediction target. Omitted fields take defaults, reported as assumptions."""

    unit: Unit | None = None
    """The unit that is unseen at prediction time. The default is a person."""
    group: str | None = None
    """The column that identifies `unit`."""
    time: str | None = None
    batch: str | None = None
    prediction_time: str | None = None
    """A free-text description of when the prediction is made."""
    setting: Setting | None = None
    """The learning setting. `transductive` allows held-out features, but not their outcomes."""
    external: Sequence[str] = ()
    """Reference files that steps may be fitted on, as paths or globs such as `atlas/*.csv`."""
    unavailable: Sequence[str] = ()
    """Glob patterns for the columns that are recorded after the prediction time."""
    blocks: Mapping[str, str] = field(default_factory=dict)
    """A glob pattern for the columns of each feature block, keyed by block name."""

    def __post_init__(self) -> None:
        for key, allowed in (("unit", get_args(Unit)), ("setting", get_args(Setting))):
            if getattr(self, key) not in (None, *allowed):
                raise ValueError(f"`{key}` must be one of {', '.join(allowed)}")
        for key in ("group", "time", "batch", "prediction_time"):
            if (text := getattr(self, key)) is not None and not (text and isinstance(text, str)):
                raise ValueError(f"`{key}` must be a string that is not empty")
        for key in ("external", "unavailable"):
            values = getattr(self, key)
            if not isinstance(values, (list, tuple)) or not _are_all_strings(values):
                raise ValueError(f"`{key}` must be a list of strings")
            object.__setattr__(self, key, tuple(values))
        if not isinstance(self.blocks, Mapping) or not _are_all_strings([*self.blocks.values()]):
            raise ValueError("`blocks` must give each block's name a pattern for its columns")

    @property
    def is_declared(self) -> bool:
        return self != Target()

    @property
    def has_prediction_fields(self) -> bool:
        """Whether any field other than `batch`, `external` and `blocks` is set."""
        return replace(self, batch=None, external=(), blocks={}).is_declared

    def apply_overrides(self, other: Target | None) -> Target:
        """Return a copy in which each field that `other` sets replaces the current value."""
        overrides = (
            {target_field.name: getattr(other, target_field.name) for target_field in fields(self)}
            if other
            else {}
        )
        return replace(self, **{key: value for key, value in overrides.items() if value})

    def is_unavailable(self, column: str) -> bool:
        return any(matches_pattern(column, pattern) for pattern in self.unavailable)


def matches_pattern(name: str, pattern: str) -> bool:
    """Return whether `name` matches the glob `pattern`, or equals it, as `dose [mg]` may."""
    return name == pattern or fnmatchcase(name, pattern)


def _are_all_strings(values: Sequence[object]) -> bool:
    return all(isinstance(value, str) for value in values)
