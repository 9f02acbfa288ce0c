"""Computes forward slices: the statements that depend transitively on other statements."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import libcst as cst

from leakaudit.repair.analysis.dataflow import DataflowAnalysis, VariableUse
from leakaudit.repair.analysis.program import Statement, UnsafeRepairError, memoize_query
from leakaudit.repair.analysis.syntax import get_method_name, get_receiver


class SliceAnalysis(DataflowAnalysis):
    """A `DataflowAnalysis` that also computes forward slices."""

    def compute_forward_slice(self, statements: Iterable[Statement]) -> set[Statement]:
        """Return `statements` and all statements that may depend on the values that they write."""
        pending = list(visited := set(statements))
        while pending:
            successors = self._find_dependent_statements(pending.pop()) - visited
            visited |= successors
            pending += successors
        return visited

    @memoize_query
    def _find_dependent_statements(self, statement: Statement) -> set[Statement]:
        try:
            return {use.statement for use in self._iterate_dependent_reads(statement)}
        except UnsafeRepairError:  # Opaque code may propagate the value to any statement.
            return set(self.statements)

    def _iterate_dependent_reads(self, statement: Statement) -> Iterator[VariableUse]:
        fitted = {use.node.value for use in self.uses[statement] if use.node in self._fit_receivers}
        for name in self.get_written_names(statement):
            uses = self.find_readers(name, statement)
            is_only_fitted = name in fitted - self.get_bound_names(statement)
            yield from self._filter_reads_before_refit(statement, uses) if is_only_fitted else uses

    def _filter_reads_before_refit(
        self, fit: Statement, uses: list[VariableUse]
    ) -> Iterator[VariableUse]:
        """Yield the `uses` that may read the estimator state from `fit`, before any refit."""
        refits = [
            use.statement
            for use in uses
            if use.node in self._fit_receivers and use.scope is fit.scope
            if use.statement.index > fit.index
        ]
        for use in uses:
            is_in_order = use.scope is fit.scope and not use.is_deferred
            is_later = is_in_order and any(
                item.dominates_statement(use.statement) for item in refits
            )
            if not is_later and use.node not in self._fit_receivers:
                yield use

    @cached_property
    def _fit_receivers(self) -> set[cst.CSTNode]:
        """Return the estimator nodes that their statement unconditionally refits."""
        return {
            get_receiver(call)
            for statement in self.statements
            if isinstance(statement.node, cst.Assign | cst.Expr)
            for call in statement.calls
            if get_method_name(call) in ("fit", "fit_transform", "fit_resample")
            and self.is_evaluated_unconditionally(call)
        }
