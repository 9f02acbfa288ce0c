"""Detects conflicts between repairs from the statements and variables that they access.

Each patch is proven safe for the unmodified code. A scan cannot verify that it remains safe
together with another patch, so this module decides that, conservatively.
"""

import re
from functools import cached_property

from leakaudit.repair.analysis.dataflow import VariableUse
from leakaudit.repair.analysis.program import Statement
from leakaudit.repair.analysis.repair_context import RepairContext
from leakaudit.repair.editing.patch import SourcePatch


class AccessSet:
    """The statements and variables that a patch accesses, or its step if there is no patch yet."""

    def __init__(self, context: RepairContext, patch: SourcePatch | None = None) -> None:
        self._code, self._step_statement = context.code, context.statement
        self.statements = {context.statement, *(patch.affected_statements if patch else ())}
        edits = patch.edits if patch else ()
        self._new_identifiers = {word for edit in edits for word in re.findall(r"\w+", edit.text)}
        self._split_statement = context.split_statement

    @cached_property
    def forward_slice(self) -> set[Statement]:
        """Return the accessed statements and all statements that depend on them."""
        return self._code.compute_forward_slice(self.statements)

    def has_conflict(self, other: AccessSet) -> bool:
        return self._affects_repair(other) or other._affects_repair(self)

    def _affects_repair(self, other: AccessSet) -> bool:
        is_upstream = not self.forward_slice.isdisjoint(other.statements)
        if is_upstream or self._written_variables & other._newly_read_variables:
            return True
        # Steps before the same split may share the row indices that the first repair computes.
        if (
            self._split_statement is other._split_statement
            and self._split_statement in self.forward_slice
            and self._split_statement in other.forward_slice
        ):
            return True
        return not self._written_variables.isdisjoint(
            other._accessed_variables
        ) and not self._has_disjoint_range(other)

    def _has_disjoint_range(self, other: AccessSet) -> bool:
        """Return whether this repair and `other` execute in sequence, so they may reuse names."""
        statements = self.statements | other.statements
        if (
            any(item.scope is not self._step_statement.scope for item in statements)
            or self._controlling_loops & other._controlling_loops
        ):
            return False
        indices, other_indices = (
            [item.index for item in access_set.statements] for access_set in (self, other)
        )
        return max(indices) < min(other_indices) or max(other_indices) < min(indices)

    @cached_property
    def _controlling_loops(self) -> set[Statement]:
        return {loop for item in self.statements for loop in item.controlling_loops}

    @cached_property
    def _written_variables(self) -> set[VariableUse]:
        return {
            v
            for item in self.statements
            for v in self._resolve_variables(self._code.get_written_names(item), item)
        }

    @cached_property
    def _accessed_variables(self) -> set[VariableUse]:
        uses = (use for item in self.statements for use in self._code.uses[item])
        return self._written_variables.union(
            *(self._resolve_variables({use.node.value}, use.statement) for use in uses)
        )

    @cached_property
    def _newly_read_variables(self) -> set[VariableUse]:
        """Return the variables that the patched code reads and the original code did not."""
        return (
            self._resolve_variables(self._new_identifiers, self._step_statement)
            - self._accessed_variables
        )

    def _resolve_variables(self, names: set[str], at_statement: Statement) -> set[VariableUse]:
        """Return the first use of each variable in `names`, as resolved in `at_statement`."""
        return {
            use for name in names for use in self._code.get_variable_uses(name, at_statement)[:1]
        }
