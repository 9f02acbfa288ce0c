"""Executes IR statements: assignments, branches and loops."""

from collections.abc import Callable, Hashable
from functools import lru_cache, partial

from leakaudit.catalogue.entries import Catalogue
from leakaudit.domain import row_selectors
from leakaudit.domain.arithmetic import reduce_axes
from leakaudit.domain.assignment import replace_contents, store_item
from leakaudit.domain.branch_join import (
    add_control_dependencies,
    join_alternatives,
    merge_branch_changes,
    propagate_comparisons,
    propagate_row_condition,
)
from leakaudit.domain.branch_selection import BranchSelection
from leakaudit.domain.expression_binding import bind_value, evaluate_expression
from leakaudit.domain.interpreter_state import ConditionFrame
from leakaudit.domain.lineage import ColumnSchema, Lineage, apply_filter_effect, get_field_names
from leakaudit.domain.loop_fixpoint import (
    create_checkpoint,
    find_carried_lineage,
    restart_iteration,
)
from leakaudit.domain.recorder import LoopIteration
from leakaudit.domain.table_conversion import drop_columns_by_key, get_dependencies, get_lineage
from leakaudit.domain.values import (
    AbstractValue,
    ConstantValue,
    DataValue,
    DictValue,
    Estimator,
    FileHandle,
    LibraryReference,
    Namespace,
    RowIndexer,
    SequenceState,
    SequenceValue,
    get_alternatives,
    get_elements,
    is_table,
    serial_counter,
)
from leakaudit.heuristics.variable_names import is_fold_index_pair, is_held_out_name
from leakaudit.interpreter.descriptors import assign_attribute
from leakaudit.interpreter.expressions import RESULT_VARIABLE, ExpressionInterpreter
from leakaudit.interpreter.first_iteration import is_first_score
from leakaudit.interpreter.iteration import get_known_items, get_symbolic_element, unpack_value
from leakaudit.interpreter.mappings import set_dict_item
from leakaudit.interpreter.operators import evaluate_binary_operator, get_truth_value, is_infinity
from leakaudit.interpreter.people import person_of
from leakaudit.interpreter.sequences import extend_sequence, set_sequence_item
from leakaudit.ir import nodes
from leakaudit.ir.nodes import SourceSpan
from leakaudit.records.rows import are_partitions_disjoint
from leakaudit.transfer.estimator_settings import update_settings
from leakaudit.transfer.splits import generate_opaque_folds

BASE_STATEMENT_LIMIT = 20_000
STATEMENT_LIMIT_PER_LINE = 10
"""The amount that each source line adds to the statement limit of an analysis.

The statements of a function count once for every interpreted call.
"""
_UNROLL_STATEMENT_LIMIT = 8_000
_MAX_LOOP_PASSES = 3
"""The maximum number of times that the symbolic iteration of a loop is executed."""
_MAX_UNROLLED_ITERATIONS = 40
"""The maximum number of unrolled iterations, multiplied over all enclosing loops.

Above it, one symbolic iteration represents the whole loop.
"""


@lru_cache(maxsize=4096)
class StatementLimitError(Exception):
    """Raised when an analysis has executed more than `max_statements` statements."""


class StatementInterpreter(ExpressionInterpreter):
    """Executes statements. `visit_X` executes an IR node of class `X` and returns its jump kind."""

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        self.statement_count = 0
        self.max_statements = BASE_STATEMENT_LIMIT
        self._unrolled_iterations = 1
        self._is_next_iteration = False

    def execute_block(self, body: nodes.Body) -> str | None:
        self.statement_count += len(body)
        if self.statement_count > self.max_statements:
            raise StatementLimitError
        for statement in body:
            jump: str | None = self.dispatch_table[type(statement)](self, statement)
            if jump:
                return jump
        return None

    def visit_ExpressionStatement(self, node: nodes.ExpressionStatement) -> None:
        value = self.evaluate_expression(node.value)
        # displayed by a notebook, or by a masked Python 2 `print`
        if isinstance(value, (DataValue, SequenceValue, DictValue)):
            self.recorder.mark_reported(get_dependencies(self, value))

    def visit_Assignment(self, node: nodes.Assignment) -> None:
        self.span = node.span
        value = self.evaluate_expression(node.value)
        for target in node.targets:
            self.assign_target(target, value, node.span)

    def assign_target(
        self, target: nodes.ExpressionNode, value: AbstractValue, span: SourceSpan
    ) -> None:
        if isinstance(target, nodes.Name):
            self.assign_name(target.name, value)
            self._record_held_out_name(target.name, value)
        elif isinstance(target, nodes.SequenceLiteral):
            self._assign_unpacked(target.items, value, span)
        elif isinstance(target, nodes.Subscript):
            key = self.evaluate_operand(target.key)
            for owner in get_alternatives(self.evaluate_expression(target.owner)):
                self._assign_subscript(owner, key, value, span)
        elif isinstance(target, nodes.Attribute):
            self._record_held_out_name(target.name, value)
            for owner in get_alternatives(self.evaluate_expression(target.owner)):
                self._set_attribute(owner, target.name, value, span)

    def _record_held_out_name(self, name: str, value: AbstractValue) -> None:
        """Mark the rows of `value` as held out if the variable `name` indicates a held-out set.

        For a manual split, the name is the only evidence of which partition is held out.
        """
        if isinstance(value, DataValue) and value.state.axes and is_held_out_name(name):
            value_lineage, held_out_rows = value.state, self.recorder.named_held_out
            held_out_rows.add(value_lineage.rows.get_canonical_rows())
            # the name also applies to the rows that it selects
            if value_lineage.index_kind or value_lineage.is_random or value_lineage.selector:
                held_out_rows.update(
                    row_selectors.compute_index_selector(value_lineage, row_selectors.POSITION_AXIS)
                )

    def _assign_unpacked(
        self, targets: tuple[nodes.ExpressionNode, ...], value: AbstractValue, span: SourceSpan
    ) -> None:
        star_index = next((n for n, t in enumerate(targets) if isinstance(t, nodes.Starred)), None)
        items = get_known_items(self, value)
        if star_index is not None and items is not None and len(items) >= len(targets) - 1:
            star_end = len(items) - (len(targets) - star_index - 1)
            values = [
                *items[:star_index],
                SequenceValue(SequenceState(tuple(items[star_index:star_end]))),
                *items[star_end:],
            ]
        elif self._is_opaque_fold(targets, value):
            values = list(
                get_elements(
                    generate_opaque_folds(self, span).element(self.loops[-1].iteration_key)
                )
            )
        else:
            values = unpack_value(self, value, len(targets), span)
        for target, item in zip(targets, values, strict=True):
            self.assign_target(
                target.value if isinstance(target, nodes.Starred) else target, item, span
            )

    def _is_opaque_fold(
        self, targets: tuple[nodes.ExpressionNode, ...], value: AbstractValue
    ) -> bool:
        """Return whether `targets` unpack an unknown `value` into the indices of a fold.

        An example is `for train_idx, test_idx in folds`, where `folds` is defined elsewhere.
        """
        names = [target.name for target in targets if isinstance(target, nodes.Name)]
        if not (self.loops and isinstance(value, DataValue) and len(names) == len(targets) == 2):
            return False
        is_unknown = value.state.kind == "unknown" and value.state.element_rows
        return bool(is_unknown) and is_fold_index_pair(*names)

    def _assign_subscript(
        self, owner: AbstractValue, key: AbstractValue, value: AbstractValue, span: SourceSpan
    ) -> None:
        if (
            isinstance(value, ConstantValue)
            and (key_lineage := get_lineage(self, key)).predictions
            and not key_lineage.selector
        ):
            value = DataValue(key_lineage.clear_value_tags())  # as in `votes[guess] = 1`
        if isinstance(owner, LibraryReference):
            self._record_escaped_value(value)
        elif isinstance(owner, (DataValue, RowIndexer)):
            table = owner if isinstance(owner, DataValue) else owner.table
            key, value = (
                evaluate_expression(self, key, table.state, span),
                bind_value(self, value, table.state),
            )
            store_item(self, table, key, value, span, rows_first=table is not owner)
        elif isinstance(owner, FileHandle):
            self.call_method(owner, "create_dataset", [key, value], {}, span)
        elif isinstance(owner, DictValue):
            set_dict_item(self, owner, key, value)
        elif isinstance(owner, SequenceValue):
            set_sequence_item(self, owner, key, value)

    def _set_attribute(
        self, owner: AbstractValue, name: str, value: AbstractValue, span: SourceSpan
    ) -> None:
        if isinstance(owner, Namespace):
            assign_attribute(self, owner, name, value, span)
        elif isinstance(owner, LibraryReference):
            self._record_escaped_value(value)
        elif isinstance(owner, Estimator) and owner.entry.step == "scale" and name == "scale_":
            steps = (
                dependency.step
                for dependency in get_dependencies(self, value)
                if dependency.effect is None
            )
            self.heap.set_state(owner, owner.state._replace(steps=tuple(sorted(steps))))
        elif isinstance(owner, Estimator):
            update_settings(owner, {name: value})
        elif isinstance(owner, DataValue):
            entry = self.catalogue.properties.get(name)
            if entry is None:
                previous_schema = owner.state.schema
                store_item(self, owner, ConstantValue(name), value, span, rows_first=False)
                # assigning an attribute does not create a column
                if previous_schema and name not in previous_schema.names:
                    self.heap.set_state(owner, owner.state._replace(schema=previous_schema))
            elif entry.form == "array":  # `adata.X = …`
                replace_contents(
                    self, owner, owner.state.add_dependencies(get_dependencies(self, value)), span
                )
            elif entry.form == "labels" and entry.axis == 1:
                renamed = (
                    ColumnSchema(open_sources=frozenset([self.create_unique_key()]))
                    if owner.state.schema
                    else None
                )
                self.heap.set_state(owner, owner.state.flatten_columns()._replace(schema=renamed))

    def _record_escaped_value(self, value: AbstractValue) -> None:
        """Record `value` as reported, because a library such as Streamlit stores it and may display
        it.
        """
        self.recorder.mark_reported(get_dependencies(self, value))

    def visit_AugmentedAssignment(self, node: nodes.AugmentedAssignment) -> None:
        self.span = node.span
        target, value = self.evaluate_operand(node.target), self.evaluate_operand(node.value)
        if (
            isinstance(target, SequenceValue)
            and node.in_place
            and not target.is_tuple
            and node.op in "+|"
        ):
            self.call_method(target, "extend", [value], {}, node.span)
            return
        if isinstance(target, DictValue) and node.op == "|":
            self.call_method(target, "update", [value], {}, node.span)
            return
        if isinstance(target, DataValue) and isinstance(value, DataValue):
            value = DataValue(self._reduce_over_iterations(target.state, value.state, node.span))
        result = evaluate_binary_operator(self, node.op, target, value, node.span)
        if (
            node.in_place
            and isinstance(target, DataValue)
            and isinstance(result, DataValue)
            and is_table(target)
        ):
            replace_contents(self, target, result.state, node.span)
            result = target
        self.assign_target(node.target, result, node.span)

    def _reduce_over_iterations(self, total: Lineage, term: Lineage, span: SourceSpan) -> Lineage:
        """Return `term` reduced over all iterations if `total` accumulates one term per row.

        Such an accumulator is a statistic of all those rows. Otherwise return `term` unchanged.
        """
        if not (term.element_rows and 0 < total.buffer_depth <= len(self.loops)):
            return term
        min_serial = self.loops[total.buffer_depth - 1].serial - 1
        rows = row_selectors.widen_over_iterations(self, term.element_rows, Lineage(), min_serial)
        element_rows = None
        if rows == term.element_rows:
            if not term.cell_rows:
                return term
            rows = row_selectors.widen_over_iterations(self, term.cell_rows, Lineage(), min_serial)
            if rows == term.cell_rows:
                return term
            element_rows = term.element_rows
        # The conditions on each row determine which terms are added.
        conditions = [guard.condition for guard in self.conditions if guard.serial > min_serial]
        fields = term.fields.union(*(item.fields for item in conditions if item.may_be_row_scalar))
        terms = term._replace(
            axes=(rows, *term.axes), element_rows=element_rows, cell_rows=None, fields=fields
        )
        return reduce_axes(self, terms, [0], "sum", span)

    def visit_DeleteStatement(self, node: nodes.DeleteStatement) -> None:
        if not isinstance(node.target, nodes.Subscript):
            return
        owner, key = (
            self.evaluate_expression(node.target.owner),
            self.evaluate_operand(node.target.key),
        )
        if isinstance(owner, DataValue) and owner.state.axes:
            dependencies = self.get_control_dependencies(owner) | get_dependencies(self, key)
            selected = apply_filter_effect(dependencies, node.target.span, owner.state.axes[-1])
            self.heap.set_state(
                owner, drop_columns_by_key(owner.state, key).add_dependencies(selected)
            )
        elif isinstance(owner, (SequenceValue, DictValue)):
            self.call_method(owner, "pop", [key], {}, node.target.span)

    def visit_ScopeDeclaration(self, node: nodes.ScopeDeclaration) -> None:
        for name in node.names:
            scope = self.scope.module if node.is_global else self.scope.parent
            while scope and scope.parent and name not in scope.names:
                scope = scope.parent
            self.scope.outer_scopes[name] = scope or self.scope

    def visit_JumpStatement(self, node: nodes.JumpStatement) -> str:
        if node.value is not None:
            value = self.evaluate_expression(node.value)
            if self.call_stack and not self.call_stack[-1].function.is_generator:
                previous_result = self.scope.names.get(RESULT_VARIABLE)
                self.heap.bind_name(
                    self.scope,
                    RESULT_VARIABLE,
                    join_alternatives(self, [previous_result, value]) if previous_result else value,
                )
        return node.kind

    def visit_IfStatement(self, node: nodes.IfStatement) -> str | None:
        test = self.evaluate_operand(node.test)
        arms = (
            partial(self.execute_block, node.then_body),
            partial(self.execute_block, node.else_body),
        )
        if (truth_value := get_truth_value(test)) is None:
            return self.execute_branch(test, *arms)
        jump = self.execute_block(node.then_body if truth_value else node.else_body)
        if self.loops and is_first_score(self, node.test, self.evaluate_operand):
            # In the next iteration a best score exists, and the new score is compared with it.
            test = self.evaluate_operand(node.test)
            if get_truth_value(test) is None:
                previous_flag, self._is_next_iteration = self._is_next_iteration, True
                self.execute_branch(test, *arms)
                self._is_next_iteration = previous_flag
        return jump

    def execute_branch(self, test: AbstractValue, *arms: Callable[[], str | None]) -> str | None:
        condition = get_lineage(self, test)
        key = self.get_value_key(test)
        dependencies = (
            frozenset() if isinstance(test, (SequenceValue, DictValue)) else condition.dependencies
        )
        # for a whole table, only evaluation dependencies control the branch
        if condition.rank > 1:
            dependencies = frozenset(
                dependency
                for dependency in dependencies
                if dependency.step in self.recorder.evaluations_by_score
            )
        if condition.element_rows and not condition.axes:
            self.tested_fields |= get_field_names(condition.fields)
        selector = condition.selector or row_selectors.make_condition_selector(
            "true", frozenset(), key
        )
        self.recorder.mark_selection_inputs(dependencies)
        selection = BranchSelection(self, condition, is_next_iteration=self._is_next_iteration)
        dependencies |= selection.dependencies
        then_arm = self.get_branch_partition(key)
        outer_arms, outcomes = self.branch_conditions, []
        for execute_arm, arm, selected in zip(
            arms,
            (then_arm, then_arm.get_complement()),
            (selector, row_selectors.negate_selector(selector)),
            strict=True,
        ):
            if are_partitions_disjoint([arm], outer_arms):
                continue  # an enclosing branch excludes this arm
            self.branch_conditions = (*outer_arms, arm)
            self.conditions.append(
                ConditionFrame(next(serial_counter), dependencies, selected, condition)
            )
            try:
                outcomes.append((*self.heap.run_with_rollback(execute_arm), arm))
            finally:
                self.branch_conditions = outer_arms
                self.conditions.pop()
        live_outcomes = [outcome for outcome in outcomes if outcome[0] != "raise"] or outcomes
        jumps = {jump for jump, _, _ in live_outcomes}
        changes = [arm_changes for _, arm_changes, _ in live_outcomes]
        selection.resolve(changes, ends_loop="break" in jumps)
        merge_branch_changes(self, changes, [arm for *_, arm in live_outcomes], dependencies)
        propagate_comparisons(self, changes, condition, dependencies)
        propagate_row_condition(self, changes, condition)
        if None in jumps or not jumps:
            return None
        return jumps.pop() if len(jumps) == 1 else "continue"

    def visit_TryStatement(self, node: nodes.TryStatement) -> str | None:
        jump = self.execute_block(node.body)
        if jump == "raise" and node.handlers:
            return self.execute_block(node.handlers[0])
        is_only_imports = all(isinstance(s, nodes.ImportStatement) for s in node.body[:1])
        for handler in () if is_only_imports or jump else node.handlers:
            self.execute_branch(
                self.make_scalar(), partial(self.execute_block, handler), lambda: None
            )
        return jump

    def visit_LoopStatement(self, node: nodes.LoopStatement) -> str | None:
        self.span = node.span
        if node.target is None:
            self._execute_to_fixpoint(partial(self._execute_while_iteration, node))
            return None
        target, iterable = node.target, self.evaluate_operand(node.header)
        person = person_of(node, iterable)

        def execute_iteration(item: AbstractValue) -> str | None:
            self.assign_target(target, item, node.span)
            self.visits.append(LoopIteration(next(serial_counter), person))
            try:
                return self.execute_block(node.body)
            finally:
                self.visits.pop()

        return self._execute_loop(iterable, node.span, execute_iteration, node.assigned_names)

    def _execute_while_iteration(self, node: nodes.LoopStatement, iteration_key: Hashable) -> None:
        """Execute the condition and the body of `node`, then the exit on a comparison of scores."""
        self._invalidate_loop_constants(node.assigned_names, iteration_key)
        evaluations = self.recorder.evaluations
        initial_count = len(evaluations)
        test = self.evaluate_expression(node.header)
        header_count = len(evaluations)
        self.execute_block(node.body)
        # A condition that computes a score itself is not repeated, which would count it twice.
        if initial_count == header_count < len(evaluations):
            test = self.evaluate_expression(node.header)
        if isinstance(test, DataValue) and test.state.comparisons:
            self.execute_branch(test, lambda: None, lambda: "break")

    def _execute_loop(
        self,
        iterable: AbstractValue,
        span: SourceSpan,
        execute_iteration: Callable[[AbstractValue], str | None],
        assigned_names: frozenset[str] = frozenset(),
    ) -> str | None:
        items = get_known_items(self, iterable)
        is_certain = (
            not (self.loops or self.recorder.uncalled_function) and self._unrolled_iterations == 1
        )
        if items == [] and isinstance(iterable, SequenceValue) and is_certain:
            return None
        if items is not None and self._should_unroll_loop(items):
            outer_iterations, self._unrolled_iterations = (
                self._unrolled_iterations,
                self._unrolled_iterations * len(items),
            )
            try:
                for item in items:
                    if (jump := execute_iteration(item)) and jump != "continue":
                        return None if jump == "break" else jump
            finally:
                self._unrolled_iterations = outer_iterations
            return None

        def execute_body(iteration_key: Hashable) -> None:
            self._invalidate_loop_constants(assigned_names, iteration_key)
            execute_iteration(get_symbolic_element(self, iterable, iteration_key, span))

        self._execute_to_fixpoint(execute_body)
        return None

    def _execute_to_fixpoint(self, execute_body: Callable[[Hashable], None]) -> None:
        """Execute a symbolic iteration, again while the values that it carries gain dependencies.

        A superseded pass leaves only its learned steps, so each evaluation is recorded once.
        """
        for remaining_passes in reversed(range(_MAX_LOOP_PASSES)):
            checkpoint, statement_count = create_checkpoint(self), self.statement_count
            outer_reads, self.read_value_ids = self.read_value_ids, set()
            try:
                with self.enter_loop() as iteration_key, self.heap.track_changes() as originals:
                    execute_body(iteration_key)
            finally:
                read_ids, self.read_value_ids = self.read_value_ids, outer_reads
                outer_reads |= read_ids
            if not remaining_passes or 2 * self.statement_count - statement_count > (
                self.max_statements // 2
            ):
                return
            if not (carried := find_carried_lineage(self, checkpoint, originals, read_ids)):
                return
            restart_iteration(self, checkpoint, originals, carried)

    def _should_unroll_loop(self, items: list[AbstractValue]) -> bool:
        """Return whether to execute a loop over `items` one iteration at a time.

        Names, models and tables can change which operations apply to rows, whereas numbers cannot.
        """
        is_numeric = all(
            isinstance(i, ConstantValue) and not isinstance(i.value, (str, bool)) for i in items
        )
        is_within_limits = (
            self._unrolled_iterations * len(items) <= _MAX_UNROLLED_ITERATIONS
            and self.statement_count < _UNROLL_STATEMENT_LIMIT
        )
        return len(items) == 1 or (is_within_limits and not is_numeric)

    def _invalidate_loop_constants(self, names: frozenset[str], iteration_key: Hashable) -> None:
        """Rebind each numeric constant in `names` to an unknown scalar keyed by `iteration_key`."""
        for name in sorted(names):
            value = self.scope.names.get(name)
            is_number = isinstance(value, ConstantValue) and isinstance(value.value, (int, float))
            if is_number or is_infinity(value):
                self.assign_name(
                    name,
                    DataValue(
                        Lineage(
                            key=self.intern_key(name, iteration_key), buffer_depth=len(self.loops)
                        )
                    ),
                )

    def map_elements(
        self,
        iterable: AbstractValue,
        span: SourceSpan,
        callback: Callable[[AbstractValue], AbstractValue],
    ) -> SequenceValue:
        result = SequenceValue(SequenceState(()))
        self._execute_loop(
            iterable, span, lambda item: extend_sequence(self, result, [callback(item)])
        )
        filtered = add_control_dependencies(
            self,
            result,
            iterable.state.dependencies if isinstance(iterable, SequenceValue) else frozenset(),
        )
        return filtered if isinstance(filtered, SequenceValue) else result
