"""Builds the chain of statements from a raw table, through fitted steps, to a split."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import libcst as cst

from leakaudit.catalogue.estimator_methods import RESAMPLE_METHODS, SKLEARN_FIT_METHODS
from leakaudit.repair.analysis.invariants import require_invariants
from leakaudit.repair.analysis.program import Statement, UnsafeRepairError, walk_tree
from leakaudit.repair.analysis.repair_context import RepairContext, find_path_statements
from leakaudit.repair.analysis.row_alignment import (
    find_rowwise_input,
    is_row_independent,
    may_be_aliased,
)
from leakaudit.repair.analysis.syntax import (
    Expression,
    evaluate_literal,
    find_argument,
    find_root_name,
    get_elements,
    get_identifier,
    get_method_name,
    get_receiver,
    is_in_place,
    is_same_expression,
)

_NOT_SIMPLE_CHAIN_REASON = (
    "the code between the step and the split does more than transform one table"
)


class ChainElement(NamedTuple):
    """One statement of a `TransformChain`."""

    statement: Statement
    table_reads: list[Expression]
    """The nodes that read the table which the previous element produces."""
    outcomes: list[Expression]
    operations: list[Expression]
    """The operations that produce the next table, last first. Empty if the statement only fits."""
    is_in_place: bool = False

    @property
    def has_resampling(self) -> bool:
        return any(get_method_name(node) in RESAMPLE_METHODS for node in self.operations)


@dataclass
class TransformChain:
    """The statements that transform one table between a leaking step and a split."""

    context: RepairContext
    source: Expression
    """The table expression before the first element."""
    table: Expression
    """The table expression after the last element."""
    raw_outcome: Expression | None = None
    outcome: Expression | None = None
    elements: list[ChainElement] = field(default_factory=list)
    learned_names: set[str] = field(default_factory=set)
    """The variables that hold statistics and fitted transformers."""

    @property
    def statements(self) -> list[Statement]:
        return [element.statement for element in self.elements]

    @property
    def has_resampling(self) -> bool:
        return any(element.has_resampling for element in self.elements)

    def append_statement(self, statement: Statement) -> None:
        code = self.context.code
        target, value = statement.assignment
        if isinstance(statement.node, cst.Expr):
            value = statement.node.value
        if value is None:
            raise UnsafeRepairError(_NOT_SIMPLE_CHAIN_REASON)
        tables = [
            n
            for n in statement.nodes
            if isinstance(n, cst.BaseExpression) and self._is_current_table(n)
        ]
        fits = [call for call in statement.calls if get_method_name(call) in SKLEARN_FIT_METHODS]
        outcomes = [outcome for call in fits if (outcome := self._record_fit_outcome(call))]
        operations = self._collect_operations(value)
        in_place = isinstance(target, cst.Subscript) or (
            isinstance(value, cst.Call) and is_in_place(value)
        )
        element = ChainElement(statement, tables, outcomes, operations or [], in_place)
        self._require_known_names(element)
        self._require_rowwise_reads(
            element, [value, *map(self._find_operation_input, element.operations)]
        )
        if operations is None:
            is_named = (
                all(map(get_identifier, get_elements(target) or [target or value]))
                or get_method_name(value) == "fit"
            )
            if in_place or not is_named:
                raise UnsafeRepairError(_NOT_SIMPLE_CHAIN_REASON)
            self.learned_names |= code.get_written_names(statement)
        else:
            self.learned_names |= {get_identifier(get_receiver(call)) for call in fits}
            self._update_current_table(element, target)
        self.elements.append(
            element._replace(operations=[] if operations is None else operations or [value])
        )

    def _is_current_table(self, node: cst.BaseExpression) -> bool:
        return is_same_expression(node, self.table) and bool(
            self.context.code.find_read_names(node)
        )

    def _collect_operations(self, node: Expression | None) -> list[Expression] | None:
        operations: list[Expression] = []
        while node is not None and not self._is_current_table(node):
            operations.append(node)
            node = self._find_operation_input(node)
        return None if node is None else operations

    def _find_operation_input(self, node: Expression) -> Expression | None:
        if isinstance(node, cst.Call) and get_method_name(node) in RESAMPLE_METHODS:
            return find_argument(node, 0, "X")
        return find_rowwise_input(self.context.code, node)

    def _record_fit_outcome(self, fit: cst.Call) -> Expression | None:
        code, outcome = self.context.code, find_argument(fit, 1, "y")
        if get_method_name(fit) not in RESAMPLE_METHODS:
            code.require_inductive_transformer(get_receiver(fit))
        elif not code.has_role_or_form(code.find_constructor(get_receiver(fit)), "resamples"):
            raise UnsafeRepairError("the sampler is not one that copies rows")
        if len(fit.args) > (2 if outcome else 1):
            raise UnsafeRepairError("the step is fitted with more than a table and its outcomes")
        if outcome and self.outcome and not is_same_expression(outcome, self.outcome):
            raise UnsafeRepairError("the steps are given different outcomes")
        self.raw_outcome, self.outcome = self.raw_outcome or outcome, self.outcome or outcome
        return outcome

    def _require_known_names(self, element: ChainElement) -> None:
        """Raise `UnsafeRepairError` if `element` reads a variable with unsplit row data."""
        code = self.context.code
        steps = [
            get_receiver(c)
            for c in element.statement.calls
            if get_method_name(c) in (*SKLEARN_FIT_METHODS, "transform")
        ]
        known = {
            item for node in (*element.table_reads, *element.outcomes) for item in walk_tree(node)
        }
        known |= {step for step in steps if isinstance(step, cst.Name)}
        known |= {n for step in steps if code.find_entry(step) for n in walk_tree(step)}
        for name in code.find_read_names(element.statement.node):
            parent = code.parents[name]
            is_columns_read = isinstance(parent, cst.Attribute) and parent.attr.value == "columns"
            if is_columns_read and name.value not in self._get_intermediate_names():
                continue
            if (
                name not in known
                and name.value not in self.learned_names
                and not is_row_independent(code, name)
            ):
                raise UnsafeRepairError(_NOT_SIMPLE_CHAIN_REASON)
        for call in element.statement.calls:
            axis = code.find_axis_argument(call) if code.find_statistic_input(call) else None
            if axis is not None and evaluate_literal(axis) != 0:
                raise UnsafeRepairError(_NOT_SIMPLE_CHAIN_REASON)

    def _get_intermediate_names(self) -> set[str]:
        """Return the table variables that earlier elements write, which the repair eliminates."""
        code = self.context.code
        return {
            name for item in self.statements for name in code.get_written_names(item)
        } - self.learned_names

    def _require_rowwise_reads(
        self, element: ChainElement, propagated_nodes: Sequence[Expression | None]
    ) -> None:
        """Raise `UnsafeRepairError` unless `element` only propagates the table or fits on it.

        Any other read, such as its length or a shifted copy, would have a different value for a
        partition.
        """
        code = self.context.code
        fit_calls = [
            c
            for c in element.statement.calls
            if get_method_name(c) == "fit" or code.find_statistic_input(c)
        ]
        target, _ = element.statement.assignment
        for table in element.table_reads:
            parent = code.parents[table]
            is_label = isinstance(parent, cst.Attribute) and (
                parent.attr.value == "columns"
                or (parent.attr.value == "index" and element.operations)
            )
            is_learned = any(item in fit_calls for item in code.iterate_ancestors(table))
            if not (
                is_label
                or is_learned
                or table in propagated_nodes
                or table is find_root_name(target)
            ):
                raise UnsafeRepairError(_NOT_SIMPLE_CHAIN_REASON)

    def _update_current_table(self, element: ChainElement, target: Expression | None) -> None:
        code = self.context.code
        if element.has_resampling:
            pair = get_elements(target)
            if len(pair) != 2 or not all(map(get_identifier, pair)) or len(element.operations) != 1:
                raise UnsafeRepairError(_NOT_SIMPLE_CHAIN_REASON)
            self.table, self.outcome = pair
        elif element.is_in_place:
            name = get_identifier(self.table)
            is_column = target is None or find_rowwise_input(code, target) is not None
            if not name or name not in code.get_mutated_names(element.statement) or not is_column:
                raise UnsafeRepairError(_NOT_SIMPLE_CHAIN_REASON)
            if name not in self._get_intermediate_names() and may_be_aliased(
                code, name, element.statement
            ):
                raise UnsafeRepairError(
                    f"`{name}` is changed in place, and may go by another name too"
                )
        elif isinstance(target, cst.Name):
            self.table = target
        else:
            raise UnsafeRepairError(_NOT_SIMPLE_CHAIN_REASON)

    def find_overwritten_names(self, end: Statement, nodes: Sequence[cst.CSTNode]) -> set[str]:
        """Return the variables in `nodes` that code outside the chain may write before `end`."""
        code = self.context.code
        return {
            name.value
            for node in nodes
            for name in code.find_read_names(node)
            if set(code.find_writers(name.value, code.statement_by_node[node], end))
            - set(self.statements)
        }


def flows_to_table(context: RepairContext, table: Expression) -> bool:
    end = context.code.statement_by_node[table]
    is_dependent_in_scope = end in context.forward_slice and end.scope is context.statement.scope
    return is_dependent_in_scope and context.statement in find_path_statements(
        context.code, [context.statement], [table]
    )


def build_chain(context: RepairContext, table: Expression) -> TransformChain:
    """Return the chain from the step in `context` to the dependent expression `table`."""
    code, end = context.code, context.code.statement_by_node[table]
    statements = find_path_statements(code, [context.statement], [table])
    statements = find_path_statements(
        code, {context.statement, *_find_statistic_definitions(context, statements)}, [table]
    )
    if not all(
        item.dominates_statement(end) and item.enclosing_loops <= end.enclosing_loops
        for item in statements
    ):
        raise UnsafeRepairError("the step runs under a condition or in a loop of its own")
    source = _find_source_table(context, statements)
    chain = TransformChain(context, source, source)
    for statement in statements:
        chain.append_statement(statement)
    if not is_same_expression(chain.table, table):
        raise UnsafeRepairError(_NOT_SIMPLE_CHAIN_REASON)
    for call in (call for item in statements for call in item.calls):
        if get_method_name(call) in SKLEARN_FIT_METHODS or code.find_statistic_input(call):
            require_invariants(code, call, is_filter=False, is_moved=True)
    return chain


def _find_statistic_definitions(
    context: RepairContext, statements: Sequence[Statement]
) -> set[Statement]:
    """Return the definitions of the statistics that `statements` read.

    A z-score has two statistics, and the finding refers to only one.
    """
    code = context.code
    definitions = (
        code.find_node_definition(name)
        for item in statements
        for name in code.find_read_names(item.node)
    )
    return {
        item
        for item in definitions
        if item and item.scope is context.statement.scope
        if code.find_statistic_input(item.assignment[1])
        and isinstance(item.assignment[0], cst.Name)
    }


def _find_source_table(context: RepairContext, statements: Sequence[Statement]) -> Expression:
    code, call = context.code, context.require_step_call()
    if get_method_name(call) in SKLEARN_FIT_METHODS:
        source = find_argument(call, 0, "X")
        is_entire_table = not any(
            isinstance(item.assignment[0], cst.Subscript) for item in statements[:2]
        )
        if source is not None and is_entire_table:
            return source
    else:
        source = code.find_statistic_input(call)
    if (name := find_root_name(source)) is None or code.is_imported(name):
        raise UnsafeRepairError("the step is not a fit or a plain statistic")
    return name
