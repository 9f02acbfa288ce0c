"""The shared input of all data checks."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakaudit.data.feature_matrix import FeatureMatrix
from leakaudit.data.fold_overlap import FoldCollection
from leakaudit.data.outcomes import OutcomeColumn
from leakaudit.data.study import Study
from leakaudit.records import CheckLimitation, Target


@dataclass(frozen=True, eq=False)
class CheckContext:
    """A study with its parsed splits, features and outcomes, and the recorded limitations."""

    study: Study
    target: Target
    splits: FoldCollection
    features: FeatureMatrix | None
    outcomes: list[OutcomeColumn]
    limitations: list[CheckLimitation] = field(default_factory=list)

    def record_limitation(self, step: int, message: str, *, is_gap: bool = False) -> None:
        if CheckLimitation(step, message, is_gap) not in self.limitations:
            self.limitations.append(CheckLimitation(step, message, is_gap))

    def get_column(self, name: str) -> tuple[NDArray[Any], bool] | None:
        """Return the values of column `name` and whether they cover every row.

        Return None if there is no such column.
        """
        if name in self.study.columns:
            return np.asarray(self.study.columns[name]), True
        if self.features is None or name not in self.features.names:
            return None
        position = self.features.names.index(name)
        is_complete = position in self.features.exact_columns or not self.is_sampled
        return self.features.get_column(position), is_complete

    def get_declared_column(
        self, name: str, role: str, step: int
    ) -> tuple[NDArray[Any], bool] | None:
        """Return `get_column(name)`, and record a coverage gap if the column is missing."""
        column = self.get_column(name)
        if column is None:
            self.record_limitation(
                step, f"The declared {role} column `{name}` was not found", is_gap=True
            )
        return column

    @property
    def is_sampled(self) -> bool:
        """Whether some rows with features are outside the sample in `features.values`."""
        if self.features is None:
            return False
        has_record = self.features.record_codes >= 0
        return bool(has_record.sum() > has_record[self.features.rows].sum())
