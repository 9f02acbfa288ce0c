"""Correct the inputs of models and splitters, including those inside cross-validation."""

from collections.abc import Callable, Hashable, Iterator
from functools import wraps
from typing import Any

import numpy as np

from leakaudit.catalogue.estimator_methods import ESTIMATOR_METHODS
from leakaudit.measure import row_indexing
from leakaudit.measure.interventions import column_removal, grouped_folds
from leakaudit.measure.interventions.resampled_rows import ResampledRowTracker
from leakaudit.measure.messages import Intervention, NotMeasuredError, SplitGrouping
from leakaudit.measure.sandbox.process_exit import abort_rerun, exit_with_result
from leakaudit.measure.source_names import StableKeySession
from leakaudit.runtime.hooks.wrappers import get_split_arguments, wrap_split_method
from leakaudit.runtime.tracking.abstraction import get_tag_lineage, resolve_tag
from leakaudit.runtime.tracking.axes import TrackedAxis
from leakaudit.runtime.tracking.estimators import get_estimator_entry
from leakaudit.runtime.tracking.row_fingerprints import compute_row_fingerprints
from leakaudit.runtime.tracking.table_types import get_table_kind, get_table_shape
from leakaudit.runtime.tracking.thread_state import override_thread_state, thread_state

AnyCallable = Callable[..., Any]


class EstimatorInputInterceptor:
    def __init__(
        self, session: StableKeySession, intervention: Intervention, copies: ResampledRowTracker
    ) -> None:
        self._session, self._state, self._intervention, self._resampled_rows = (
            session,
            session.stable_interpreter,
            intervention,
            copies,
        )
        self.training_orders: dict[Hashable, TrackedAxis] = {}
        """Maps each set of training rows to the order in which a model received it."""
        self.ablated_training_sets: set[Hashable] = set()
        """The sets of training rows on which a model was fitted without the leaking columns."""
        self.applied_groupings: set[SplitGrouping] = set()
        self._is_in_estimator_call = False

    def wrap_patch(self, name: str, patch: AnyCallable) -> AnyCallable:
        if name == "split":
            handler = self._intercept_split
        elif name == "_score" or name in ESTIMATOR_METHODS:
            handler = self._intercept_estimator_call
        else:
            return patch

        @wraps(patch)
        def call_intercepted_method(*args: Any, **keywords: Any) -> Any:
            if (
                thread_state.suppression_depth
                or self._is_in_estimator_call
                or thread_state.session is not self._session
            ):
                return patch(*args, **keywords)
            return handler(name, patch, list(args), keywords)

        return call_intercepted_method

    def _intercept_estimator_call(
        self, name: str, patch: AnyCallable, args: list[Any], keywords: dict[str, Any]
    ) -> Any:
        model = args[0]
        is_search = get_estimator_entry(self._state, type(model)).form == "search" and name == "fit"
        if is_search or not hasattr(model, "predict"):
            return patch(*args, **keywords)
        for key in [key for key in ("X", "y")[len(args) - 1 :] if key in keywords]:
            args.append(keywords.pop(key))
        arguments = [*args[1:], *keywords.values()]
        if arguments and get_table_shape(arguments[0]):
            arguments = _call_or_abort_rerun(
                lambda: self._correct_arguments(name, model, arguments)
            )
        # A scorer calls the model next, and the columns are removed in that call.
        self._is_in_estimator_call = name != "_score"
        try:
            remaining = dict(zip(keywords, arguments[len(args) - 1 :], strict=True))
            return patch(model, *arguments[: len(args) - 1], **remaining)
        finally:
            self._is_in_estimator_call = False

    def _correct_arguments(self, name: str, model: Any, arguments: list[Any]) -> list[Any]:
        span = self._state.span = self._session.get_current_span()
        if name == "fit":
            arguments = self._resampled_rows.filter_fit_arguments(arguments, span)
        elif name in ("score", "_score"):
            arguments = self._resampled_rows.filter_score_arguments(arguments, span)
        tag = self._state.side_table.get_tag(table := arguments[0])
        key = (
            frozenset(row_indexing.get_axis_bitsets(tag.axes[0]).items())
            if tag and tag.axes
            else None
        )
        if tag and key and name == "fit":
            self.training_orders[key] = tag.axes[0]
        leaking = self._intervention.removed_columns
        names = (
            column_removal.get_column_names(self._state, table)
            if leaking and name != "_score"
            else []
        )
        removed, is_complete = column_removal.find_derived_columns(self._state, names, leaking)
        if not (tag and removed):
            return arguments
        with override_thread_state(suppression_depth=1):
            reduced_table = column_removal.remove_columns(model, table, names, removed)
        width = TrackedAxis(tag.axes[1].sources).build_unknown_subset(reduced_table.shape[1], span)
        self._state.attach_tag(
            reduced_table,
            get_tag_lineage(tag).drop_columns(removed)._replace(schema=None),
            (tag.axes[0], width),
        )
        if name == "fit" and is_complete:
            self.ablated_training_sets.add(key)
        return [reduced_table, *arguments[1:]]

    def _intercept_split(
        self, name: str, patch: AnyCallable, args: list[Any], keywords: dict[str, Any]
    ) -> Any:
        if thread_state.in_search != thread_state.in_meta_estimator or not (
            self._intervention.regrouped_splits or self._intervention.resampling_calls
        ):
            return patch(*args, **keywords)
        splitter, arguments = args[0], get_split_arguments(args, keywords)
        location = self._session.get_current_span().get_location()
        grouping = next(
            (each for each in self._intervention.regrouped_splits if each.split == location), None
        )

        def compute_corrected_folds() -> Iterator[grouped_folds.TrainTestIndices]:
            folds = self._resampled_rows.recompute_folds(splitter, arguments) or list(
                patch(*args, **keywords)
            )
            if grouping is not None:
                row_groups = self._resolve_split_groups(grouping, arguments[:2], arguments[2])
                seed = vars(splitter).get("random_state")
                folds = grouped_folds.build_grouped_folds(
                    type(splitter).__name__, folds, arguments[1], row_groups, seed
                )
                self.applied_groupings.add(grouping)
            return iter(folds)

        return wrap_split_method(
            name, lambda *_, **__: _call_or_abort_rerun(compute_corrected_folds)
        )(*args, **keywords)

    def _resolve_split_groups(
        self, grouping: SplitGrouping, tables: list[Any], passed_groups: Any
    ) -> Any:
        if grouping.key is None:
            return np.asarray(compute_row_fingerprints(tables[0]))
        if passed_groups is not None and grouping.key.column not in (
            "",
            *self._state.snapshots.columns,
        ):
            return grouped_folds.apply_group_key(grouping.key, np.asarray(passed_groups))
        # `train_test_split` passes only its first table to its splitter.
        tables += thread_state.open_operations[-1][3:] if thread_state.open_operations else []
        tags = [resolve_tag(self._state, each) for each in tables if get_table_kind(each)]
        size = (get_table_shape(tables[0]) or (0,))[0]
        axes = [tag.axes[0] for tag in tags if tag and tag.axes and tag.axes[0].size == size]
        return grouped_folds.resolve_row_groups(self._state, grouping.key, axes)


def _call_or_abort_rerun(function: Callable[[], Any]) -> Any:
    """Return the result of `function`, or abort the rerun if it raises.

    Cross-validation would otherwise catch the exception and continue with the other folds.
    """
    try:
        return function()
    except NotMeasuredError as failure:
        exit_with_result(failure)
    except Exception as error:
        abort_rerun(
            f"the rows or columns of the model could not be changed ({type(error).__name__})"
        )
