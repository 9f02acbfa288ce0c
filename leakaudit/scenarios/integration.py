"""Define classifiers for early, intermediate or late integration or selection of blocks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.decomposition import PCA
from sklearn.ensemble import StackingClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from leakaudit.records.target import matches_pattern
from leakaudit.scenarios.datasets import Array
from leakaudit.scenarios.fitting import Estimator, build_logistic_regression, compute_accuracy

BlockSpecification = Mapping[str, str | Sequence[str] | Sequence[int]]
BlockIndices = dict[str, list[int]]


def _build_method_predicate(method: str) -> Callable[[_MultiBlockClassifier], bool]:
    return lambda self: hasattr(self._create_learner(), method)


class _MultiBlockClassifier(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    def __init__(self, learner: Estimator = None, blocks: BlockSpecification | None = None) -> None:
        self.learner = learner
        self.blocks = blocks

    def fit(self, X: Any, y: Any) -> _MultiBlockClassifier:
        values = _convert_to_matrix(X)
        self.n_features_in_ = values.shape[1]
        self.columns_ = _get_column_names(X)
        self.blocks_ = _resolve_blocks(self.blocks, self.columns_, self.n_features_in_)
        self.model_ = self._fit_model(values, np.asarray(y))
        self.classes_ = self.model_.classes_
        return self

    def predict(self, X: Any) -> Array:
        return self._call_model_method("predict", X)

    @available_if(_build_method_predicate("predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        return self._call_model_method("predict_proba", X)

    @available_if(_build_method_predicate("decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Array:
        return self._call_model_method("decision_function", X)

    @abstractmethod
    def _fit_model(self, values: Array, y: Array) -> Estimator:
        """Return a model fitted to `values` and `y`, whose input is the full feature matrix."""

    def _create_learner(self) -> Estimator:
        return build_logistic_regression() if self.learner is None else clone(self.learner)

    def _call_model_method(self, method: str, X: Any) -> Array:
        check_is_fitted(self, "model_")
        values, columns = _convert_to_matrix(X), _get_column_names(X)
        names_differ = columns and self.columns_ and columns != self.columns_
        if names_differ or values.shape[1] != self.n_features_in_:
            raise ValueError("X must have the columns that were fitted, in the same order")
        return np.asarray(getattr(self.model_, method)(values))


class EarlyIntegration(_MultiBlockClassifier):
    """A classifier that fits one learner to the standardised features of all blocks.

    `learner` is any classifier, by default logistic regression. `blocks` maps each block name to a
    pattern such as `"rna_*"`, or to a list of column names or indices. If it is None, columns with
    the same prefix before the first underscore form a block.
    """

    def _fit_model(self, values: Array, y: Array) -> Estimator:
        columns = sorted({column for block in self.blocks_.values() for column in block})
        return _build_block_pipeline(columns, self._create_learner()).fit(values, y)


class IntermediateIntegration(_MultiBlockClassifier):
    """A classifier fitted to the first `components` principal components of each block.

    `learner` and `blocks` are as in `EarlyIntegration`.
    """

    def __init__(
        self,
        learner: Estimator = None,
        blocks: BlockSpecification | None = None,
        components: int = 2,
    ) -> None:
        super().__init__(learner, blocks)
        self.components = components

    def _fit_model(self, values: Array, y: Array) -> Estimator:
        reducers = [
            _build_block_pipeline(columns, PCA(min(self.components, len(columns)), random_state=0))
            for columns in self.blocks_.values()
        ]
        return make_pipeline(make_union(*reducers), self._create_learner()).fit(values, y)


class LateIntegration(_MultiBlockClassifier):
    """A stacking classifier with one base learner per block.

    The final learner is fitted to out-of-fold predictions from `folds` inner folds. `learner` and
    `blocks` are as in `EarlyIntegration`.
    """

    def __init__(
        self, learner: Estimator = None, blocks: BlockSpecification | None = None, folds: int = 3
    ) -> None:
        super().__init__(learner, blocks)
        self.folds = folds

    def _fit_model(self, values: Array, y: Array) -> Estimator:
        base_estimators = [
            (f"block{block_index}", _build_block_pipeline(columns, self._create_learner()))
            for block_index, columns in enumerate(self.blocks_.values())
        ]
        return StackingClassifier(base_estimators, self._create_learner(), cv=self.folds).fit(
            values, y
        )


class BlockSelection(_MultiBlockClassifier):
    """A classifier that fits one learner per block and selects by training accuracy.

    `learner` and `blocks` are as in `EarlyIntegration`. After fitting, `block_` is the name of the
    selected block, and `scores_` maps each block to its training accuracy.
    """

    def _fit_model(self, values: Array, y: Array) -> Estimator:
        models = {
            name: _build_block_pipeline(columns, self._create_learner()).fit(values, y)
            for name, columns in self.blocks_.items()
        }
        self.scores_ = {name: compute_accuracy(model, values, y) for name, model in models.items()}
        self.block_ = max(self.scores_, key=self.scores_.__getitem__)
        return models[self.block_]


def _build_block_pipeline(columns: list[int], step: Estimator) -> Estimator:
    column_selector = FunctionTransformer(np.take, kw_args={"indices": columns, "axis": 1})
    return make_pipeline(column_selector, StandardScaler(), step)


def _convert_to_matrix(X: Any) -> Array:
    values = np.asarray(X, dtype=float)
    if values.ndim != 2:
        raise ValueError("X must be a table of samples by features")
    return values


def _get_column_names(X: Any) -> list[str]:
    """Return the column names of `X`, or an empty list unless all of them are strings."""
    names = list(getattr(X, "columns", ()))
    return names if all(isinstance(name, str) for name in names) else []


def _resolve_blocks(
    blocks: BlockSpecification | None, columns: list[str], column_count: int
) -> BlockIndices:
    if blocks:
        return {
            name: _resolve_block_indices(name, specification, columns, column_count)
            for name, specification in blocks.items()
        }
    if not columns:
        raise ValueError("X has no column names, so `blocks` must give each block's positions")
    by_prefix: BlockIndices = {}
    for index, column in enumerate(columns):
        by_prefix.setdefault(column.partition("_")[0], []).append(index)
    return by_prefix


def _resolve_block_indices(
    name: str, specification: Any, columns: list[str], column_count: int
) -> list[int]:
    if isinstance(specification, str):
        specification = [column for column in columns if matches_pattern(column, specification)]
    index_by_name = {column: index for index, column in enumerate(columns)}
    indices: list[Any] = [index_by_name.get(column, column) for column in specification]
    if not indices or not all(
        isinstance(p, Integral) and 0 <= int(p) < column_count for p in indices
    ):
        raise ValueError(f"block {name!r} must name one or more columns, all of them in X")
    return indices
