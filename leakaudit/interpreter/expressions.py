"""Evaluates IR expressions and interprets calls to user-defined functions."""

import builtins
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence

from leakaudit.catalogue.entries import Catalogue
from leakaudit.domain.branch_join import join_alternatives
from leakaudit.domain.concatenation import merge_lineages
from leakaudit.domain.interpreter_state import KeywordArguments
from leakaudit.domain.lineage import EMPTY_LINEAGE
from leakaudit.domain.pooling import note_filling, note_slice
from leakaudit.domain.symbolic_strings import get_concrete_string
from leakaudit.domain.table_conversion import get_lineage
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    Closure,
    ConstantValue,
    DataValue,
    DictState,
    DictValue,
    InstanceValue,
    LibraryReference,
    Scope,
    SequenceState,
    SequenceValue,
    SliceValue,
    SuperProxy,
    UserClass,
    get_alternatives,
    is_none,
    is_table,
    make_tuple,
)
from leakaudit.interpreter.first_iteration import is_running_best
from leakaudit.interpreter.iteration import get_known_items
from leakaudit.interpreter.mappings import set_dict_item, update_dict
from leakaudit.interpreter.objects import ObjectInterpreter
from leakaudit.interpreter.operators import (
    evaluate_binary_operator,
    evaluate_unary_operator,
    get_truth_value,
)
from leakaudit.interpreter.sequences import extend_sequence
from leakaudit.interpreter.strings import join_strings
from leakaudit.ir import nodes
from leakaudit.ir.dispatch import get_dispatch_table
from leakaudit.ir.nodes import SourceSpan
from leakaudit.transfer.opaque_calls import evaluate_opaque_call

RESULT_VARIABLE = "<result>"
"""The variable name under which a frame stores its returned or yielded value."""
MAX_CALL_VISITS = 40
"""The maximum number of times that one call site is interpreted.

It prevents the work from growing exponentially with the call depth.
"""
_MAX_CALL_DEPTH = 40
_CONVENTIONAL_ALIASES = {
    "np": "numpy",
    "pd": "pandas",
    "plt": "matplotlib",
    "sns": "seaborn",
    "os": "os",
}


class ExpressionInterpreter(ObjectInterpreter):
    """Evaluates expressions. The method `visit_X` evaluates an IR node of class `X`."""

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        self.scope = Scope(None)
        self.call_stack: list[Closure] = []
        self.defined_closures: list[Closure] = []
        self.called_functions: set[nodes.FunctionDefinition] = set()
        self.call_counts: Counter[tuple[SourceSpan, nodes.FunctionDefinition]] = Counter()
        self.read_value_ids: set[int] = set()
        """The `id` of each variable's or attribute's value that the innermost loop has read."""
        self.dispatch_table = get_dispatch_table(type(self))

    @abstractmethod
    def execute_block(self, body: nodes.Body) -> str | None:
        """Execute the statements in `body`, and return the kind of jump that ends them, or None."""

    @abstractmethod
    def execute_branch(self, test: AbstractValue, *arms: Callable[[], str | None]) -> str | None:
        """Execute both `arms` of the undecided condition `test`, and merge their effects."""

    def evaluate_expression(self, expression: nodes.ExpressionNode) -> AbstractValue:
        result: AbstractValue = self.dispatch_table[type(expression)](self, expression)
        return result

    def assign_name(self, name: str, value: AbstractValue) -> None:
        self.heap.bind_name(self.scope.outer_scopes.get(name, self.scope), name, value)

    def execute_in_scope(self, scope: Scope, body: nodes.Body) -> None:
        outer_scope, self.scope = self.scope, scope
        try:
            self.execute_block(body)
        finally:
            self.scope = outer_scope

    def visit_Literal(self, node: nodes.Literal) -> AbstractValue:
        return ConstantValue(node.value)

    def visit_Name(self, node: nodes.Name) -> AbstractValue:
        name = node.name
        scope: Scope | None = self.scope
        while scope is not None:
            if (result := scope.names.get(name)) is not None:
                if self.loops:
                    self.read_value_ids.add(id(result))
                return result
            scope = scope.parent
        if node is nodes.UNKNOWN_CONDITION:
            return self.make_scalar()
        for module in reversed(self.scope.module.star_imports):
            entry = self.catalogue.get_function(f"{module}.{name}")
            if entry is not None and entry.name == name and not hasattr(builtins, name):
                return LibraryReference(f"{module}.{name}")
        return LibraryReference(
            _CONVENTIONAL_ALIASES.get(name)
            or f"{'builtins' if hasattr(builtins, name) else ''}.{name}"
        )

    def evaluate_operand(self, expression: nodes.ExpressionNode) -> AbstractValue:
        """Evaluate `expression` for use as data.

        An unresolved external name becomes an unknown table.
        """
        value = self.evaluate_expression(expression)
        if isinstance(value, LibraryReference) and not self.catalogue.has_library(value.path):
            entry = self.catalogue.get_function(value.path)
            if entry is None:
                return self._create_opaque_object(value)
        return value

    def read_variable(self, name: str) -> AbstractValue:
        return self.evaluate_operand(nodes.Name(name))

    def visit_Attribute(self, node: nodes.Attribute) -> AbstractValue:
        value = self.get_attribute(self.evaluate_expression(node.owner), node.name, node.span)
        if self.loops:
            self.read_value_ids.add(id(value))
        return value

    def visit_Subscript(self, node: nodes.Subscript) -> AbstractValue:
        return self.get_item(
            self.evaluate_expression(node.owner), self.evaluate_operand(node.key), node.span
        )

    def visit_Slice(self, node: nodes.Slice) -> AbstractValue:
        slice_value = SliceValue(*map(self.evaluate_operand, (node.lower, node.upper, node.step)))
        if self.visits and not is_none(slice_value.upper):
            note_slice(self, self.get_value_key(slice_value.lower))
        return slice_value

    def visit_Starred(self, node: nodes.Starred) -> AbstractValue:
        return self.evaluate_expression(node.value)

    def _evaluate_items(self, item_nodes: Sequence[nodes.ExpressionNode]) -> SequenceState:
        values: list[AbstractValue] = []
        is_exact, dependencies = True, EMPTY_LINEAGE.dependencies
        for node in item_nodes:
            value = self.evaluate_operand(node)
            if type(node) is not nodes.Starred:
                values.append(value)
            elif (static_items := get_known_items(self, value)) is not None:
                values += static_items
            else:
                unpacked = self.map_elements(value, self.span, lambda item: item).state
                values += unpacked.values
                is_exact, dependencies = False, dependencies | unpacked.dependencies
        return SequenceState(tuple(values), is_exact, dependencies)

    def visit_SequenceLiteral(self, node: nodes.SequenceLiteral) -> AbstractValue:
        return SequenceValue(self._evaluate_items(node.items), node.is_tuple)

    def visit_DictLiteral(self, node: nodes.DictLiteral) -> AbstractValue:
        mapping = DictValue(DictState({}))
        pairs = {}
        for key, value in node.items:
            if key is None:
                update_dict(self, mapping, [self.evaluate_expression(value)], {}, self.span)
            else:
                name = self.evaluate_operand(key)
                pairs[self.get_value_key(name)] = name, self.evaluate_operand(value)
        mapping.state = mapping.state._replace(pairs={**mapping.state.pairs, **pairs})
        return mapping

    def visit_FormattedString(self, node: nodes.FormattedString) -> AbstractValue:
        return join_strings(self, [self.evaluate_operand(part) for part in node.parts])

    def visit_AssignmentExpression(self, node: nodes.AssignmentExpression) -> AbstractValue:
        self.assign_name(node.name, value := self.evaluate_expression(node.value))
        return value

    def visit_UnaryOperation(self, node: nodes.UnaryOperation) -> AbstractValue:
        return evaluate_unary_operator(self, node.op, self.evaluate_operand(node.value))

    def visit_BinaryOperation(self, node: nodes.BinaryOperation) -> AbstractValue:
        left = self.evaluate_operand(node.left)
        if node.op not in ("and", "or"):
            right = self.evaluate_operand(node.right)
            return evaluate_binary_operator(self, node.op, left, right, node.span)
        if (truth_value := get_truth_value(left)) is not None:
            return self.evaluate_operand(node.right) if truth_value == (node.op == "and") else left
        right = self.evaluate_operand(node.right)
        if right == ConstantValue(node.op == "or") and _is_condition_value(right):
            return right
        if _is_condition_value(left) and _is_condition_value(right):
            return evaluate_binary_operator(self, node.op, left, right, node.span)
        return join_alternatives(self, [left, right])  # as in `model or default`

    def visit_ConditionalExpression(self, node: nodes.ConditionalExpression) -> AbstractValue:
        test = (
            self.make_scalar()
            if self.loops and is_running_best(node)
            else self.evaluate_operand(node.test)
        )
        if (truth_value := get_truth_value(test)) is not None:
            return self.evaluate_expression(node.then_value if truth_value else node.else_value)
        result_scope = Scope(None)

        def build_arm(expression: nodes.ExpressionNode) -> Callable[[], None]:
            return lambda: self.heap.bind_name(
                result_scope, RESULT_VARIABLE, self.evaluate_expression(expression)
            )

        self.execute_branch(test, build_arm(node.then_value), build_arm(node.else_value))
        result, condition = result_scope.names.get(RESULT_VARIABLE, NONE), get_lineage(self, test)
        is_scalar = all(
            isinstance(v, (ConstantValue, DataValue)) and not is_table(v)
            for v in get_alternatives(result)
        )
        if not (condition.element_rows and not condition.axes and is_scalar):
            return result
        # `1 if p > 0.5 else 0` keeps the row and the predictions of its condition.
        selected = get_lineage(self, result)
        merged = merge_lineages([condition, selected])
        if selected.cell_rows:
            merged = merged._replace(
                element_rows=selected.element_rows, cell_rows=selected.cell_rows
            )
        return DataValue(merged.clear_value_tags()._replace(key=self.create_unique_key()))

    def visit_Comprehension(self, node: nodes.Comprehension) -> AbstractValue:
        scope = Scope(self.scope)
        result = scope.names[RESULT_VARIABLE] = (
            DictValue(DictState({})) if node.is_dict else SequenceValue(SequenceState(()))
        )
        self.execute_in_scope(scope, node.body)
        return result

    def visit_Yield(self, node: nodes.Yield) -> AbstractValue:
        result = self.scope.names.get(RESULT_VARIABLE)
        if isinstance(result, DictValue) and node.key is not None:
            set_dict_item(
                self, result, self.evaluate_operand(node.key), self.evaluate_operand(node.value)
            )
        elif isinstance(result, SequenceValue):
            items = self._evaluate_items([node.value])
            extend_sequence(self, result, items.values, exact=items.is_exact)
            note_filling(self, result, self.span, is_one=items.is_exact)
        return NONE

    def visit_FunctionDefinition(self, node: nodes.FunctionDefinition) -> AbstractValue:
        defaults = {
            p.name: self.evaluate_expression(p.default) for p in node.parameters if p.default
        }
        closure = Closure(node, self.scope, defaults)
        if node.name != "<lambda>":
            self.defined_closures.append(closure)
        return closure

    def visit_ClassDefinition(self, node: nodes.ClassDefinition) -> AbstractValue:
        cls = UserClass(node, tuple(map(self.evaluate_expression, node.bases)))
        scope, closure_count = Scope(self.scope), len(self.defined_closures)
        self.execute_in_scope(scope, node.body)
        cls.names = scope.names
        for member in (*cls.names.values(), *self.defined_closures[closure_count:]):
            if isinstance(member, Closure) and member.scope is scope:
                member.scope, member.owner = self.scope, cls
        return cls

    def visit_CallExpression(self, node: nodes.CallExpression) -> AbstractValue:
        callee = node.callee
        target = self.evaluate_expression(
            callee.owner if isinstance(callee, nodes.Attribute) else callee
        )
        args = self._evaluate_arguments(node, target) if node.args else ()
        keywords: dict[str, AbstractValue] = {}
        for name, expression in node.keywords:
            value = self.evaluate_operand(expression)
            if name is not None:
                keywords[name] = value
            elif isinstance(value, DictValue):
                named_values = (
                    (get_concrete_string(key), item) for key, item in value.state.pairs.values()
                )
                keywords.update({key: item for key, item in named_values if key})
            elif self.recorder.get_selections(get_lineage(self, value).dependencies):
                keywords["**"] = value
        if isinstance(callee, nodes.Attribute):
            return self.call_method(target, callee.name, args, keywords, node.span)
        if isinstance(target, LibraryReference) and target.path == "builtins.super":
            return self._resolve_super()
        return self.call_value(target, args, keywords, node.span)

    def _evaluate_arguments(
        self, node: nodes.CallExpression, target: AbstractValue
    ) -> Sequence[AbstractValue]:
        """Return the values of the positional arguments of the call `node`.

        `table.select(*names)` is evaluated as `table.select(names)`, which preserves the
        dependencies of `names`.
        """
        if type(node.args[-1]) is nodes.Starred and isinstance(target, DataValue):
            name = node.callee.name if isinstance(node.callee, nodes.Attribute) else ""
            if (entry := self.catalogue.methods.get(name)) and "spreads" in entry.traits:
                if len(node.args) == 1:
                    return [self.evaluate_operand(node.args[0])]
                return [SequenceValue(self._evaluate_items(node.args))]
        return self._evaluate_items(node.args).values

    def _resolve_super(self) -> AbstractValue:
        closure = self.call_stack[-1] if self.call_stack else None
        if closure and closure.owner and closure.function.parameters:
            instance = self.scope.names.get(closure.function.parameters[0].name)
            if isinstance(instance, InstanceValue):
                return SuperProxy(instance, closure.owner)
        return self.make_unknown_value()

    def invoke_closure(
        self,
        closure: Closure,
        args: Sequence[AbstractValue],
        keywords: KeywordArguments,
        span: SourceSpan,
    ) -> AbstractValue:
        function = closure.function
        self.called_functions.add(function)
        self.call_counts[span, function] += 1
        is_over_limit = (
            len(self.call_stack) > _MAX_CALL_DEPTH
            or self.call_counts[span, function] > MAX_CALL_VISITS
        )
        # One wrapper may decorate several functions, with a different enclosing scope for each.
        if is_over_limit or any(
            c.function is function and c.scope is closure.scope for c in self.call_stack
        ):
            if is_over_limit:
                self.recorder.gaps[span] = (
                    "this call is made too often, or too deep, to follow each time"
                )
            data = [value for value in args if not isinstance(value, Closure)]
            return evaluate_opaque_call(self, function.name, data, {}, span)
        frame = Scope(closure.scope)
        frame.names = self._bind_parameters(closure, list(args), dict(keywords))
        if function.is_generator:
            frame.names[RESULT_VARIABLE] = SequenceValue(SequenceState(()))
        self.call_stack.append(closure)
        try:
            self.execute_in_scope(frame, function.body)
        finally:
            self.call_stack.pop()
        return frame.names.get(RESULT_VARIABLE, NONE)

    def _bind_parameters(
        self, closure: Closure, args: list[AbstractValue], keywords: dict[str, AbstractValue]
    ) -> dict[str, AbstractValue]:
        """Return the value of each parameter of `closure`.

        A missing argument without a default is unknown.
        """
        names: dict[str, AbstractValue] = {}
        for name, _, kind in closure.function.parameters:
            if kind == "*":
                names[name], args = make_tuple(*args), []
            elif kind == "**":
                names[name] = DictValue(
                    DictState({("is", k): (ConstantValue(k), v) for k, v in keywords.items()})
                )
            elif args and not kind:
                names[name] = args.pop(0)
            else:
                names[name] = (
                    keywords.pop(name)
                    if name in keywords
                    else closure.defaults.get(name) or self.make_unknown_value()
                )
        return names


def _is_condition_value(value: AbstractValue) -> bool:
    if isinstance(value, ConstantValue):
        return isinstance(value.value, bool)
    return isinstance(value, DataValue) and (
        value.state.kind != "unknown" or value.state.selector is not None
    )
