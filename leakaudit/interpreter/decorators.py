"""Applies decorators, and records a gap where a score depends on one whose source is missing."""

import sys
from collections.abc import Sequence

from leakaudit.domain.concatenation import union_rows
from leakaudit.domain.interpreter_state import KeywordArguments
from leakaudit.domain.lineage import Dependency
from leakaudit.domain.recorder import PendingOperation
from leakaudit.domain.values import (
    AbstractValue,
    Closure,
    DataValue,
    DictValue,
    InstanceValue,
    LibraryMethod,
    LibraryReference,
    PartialFunction,
    UserClass,
    get_alternatives,
    get_elements,
)
from leakaudit.heuristics.function_names import is_transparent_decorator_name
from leakaudit.interpreter.descriptors import DESCRIPTOR_TYPES, Descriptor
from leakaudit.interpreter.statements import StatementInterpreter
from leakaudit.ir import nodes
from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import Rows

_TRANSPARENT_LIBRARIES = frozenset(
    "absl attr attrs backoff beartype cachetools click cython deprecated diskcache fire gin hydra "  # noqa: SIM905
    "jaxtyping line_profiler loguru memory_profiler mock numba parameterized pydantic pytest "
    "retry retrying tenacity typeguard typer typing_extensions".split()
)
"""The uncatalogued libraries whose decorators leave tables and results unchanged."""
_DISPATCHERS = frozenset(["functools.singledispatch", "functools.singledispatchmethod"])
"""The standard decorators that may call a function other than the decorated one."""
_CALLABLE_TYPES = (Closure, PartialFunction, InstanceValue, UserClass, Descriptor)


class DecoratorInterpreter(StatementInterpreter):
    def visit_DecoratedDefinition(self, node: nodes.DecoratedDefinition) -> AbstractValue:
        value = self.evaluate_expression(node.definition)
        for decorator in reversed(node.decorators):
            value = self._apply_decorator(decorator, value)
        return value

    def _apply_decorator(self, decorator: nodes.Decorator, target: AbstractValue) -> AbstractValue:
        """Return `target` decorated, or `target` itself if `decorator` cannot be followed."""
        expression = decorator.expression
        is_factory = isinstance(expression, nodes.CallExpression)
        function = self.evaluate_expression(
            expression.callee if isinstance(expression, nodes.CallExpression) else expression
        )
        if _has_known_semantics(function):
            if (
                result := self._call_decorator(decorator, function, target, is_factory)
            ) is not None:
                return result
        elif decorator.name == "cached_property":  # many libraries define an equivalent
            return Descriptor(decorator.name, target)
        elif self._is_transparent(function, decorator.name):
            return target
        for closure in _get_closures(target):
            closure.opaque_decorator = decorator
        return target

    def _call_decorator(
        self,
        decorator: nodes.Decorator,
        function: AbstractValue,
        target: AbstractValue,
        is_factory: bool,
    ) -> AbstractValue | None:
        """Return the result of `function` for `target`, or None if it is not a known callable.

        Gaps inside the decorator are discarded, because they matter only if `target` is called.
        """
        outer_gaps, self.recorder.gaps = self.recorder.gaps, {}
        closure_count = len(self.defined_closures)
        try:
            if is_factory:
                function = self.evaluate_expression(decorator.expression)
            if not all(map(_has_known_semantics, get_alternatives(function))):
                return None
            result = self.call_value(function, [target], {}, decorator.span)
        finally:
            inner_gaps, self.recorder.gaps = self.recorder.gaps, outer_gaps
            # A variadic wrapper is no entry point: the parameters of `target` define the inputs.
            self.defined_closures[closure_count:] = [
                closure
                for closure in self.defined_closures[closure_count:]
                if not any(parameter.kind == "*" for parameter in closure.function.parameters)
            ]
        is_callable = all(isinstance(v, _CALLABLE_TYPES) for v in get_alternatives(result))
        return result if result is target or (is_callable and not inner_gaps) else None

    def _is_transparent(self, function: AbstractValue, name: str) -> bool:
        """Return whether the external decorator `function`, spelled `name`, changes no data."""
        if isinstance(function, LibraryReference):
            root = function.path.partition(".")[0]
            if root in sys.stdlib_module_names or self.catalogue.has_library(root):
                return function.path not in _DISPATCHERS
            if root in _TRANSPARENT_LIBRARIES:
                return True
        return is_transparent_decorator_name(name)

    def invoke_closure(
        self,
        closure: Closure,
        args: Sequence[AbstractValue],
        keywords: KeywordArguments,
        span: SourceSpan,
    ) -> AbstractValue:
        if (decorator := closure.opaque_decorator) is None:
            return super().invoke_closure(closure, args, keywords, span)
        inputs = {table: table.state for table in _get_tables([*args, *keywords.values()])}
        evaluation_count = len(self.recorder.evaluations)
        result = super().invoke_closure(closure, args, keywords, span)
        if any(each.origin == "metric" for each in self.recorder.evaluations[evaluation_count:]):
            self.recorder.gaps[decorator.span] = (
                f"a score is computed under the decorator `{decorator.name}`, "
                "whose code was not seen"
            )
        mutated = [table for table, lineage in inputs.items() if table.state is not lineage]
        if outputs := [*_get_tables([result]), *mutated]:
            rows = union_rows([table.state.rows for table in [*inputs, *outputs]])
            self._record_opaque_step(decorator, self.apply_path_condition(rows), outputs)
        return result

    def _record_opaque_step(
        self, decorator: nodes.Decorator, rows: Rows, outputs: Sequence[DataValue]
    ) -> None:
        """Make `outputs` depend on a step at `decorator` that may have learned from `rows`."""
        step = self.recorder.record_step(
            PendingOperation(
                decorator.name, decorator.span, rows, frozenset(), frozenset(), "unseen"
            )
        )
        dependency = Dependency(step, None, decorator.span, rows)
        for table in outputs:
            self.heap.set_state(table, table.state.add_dependencies([dependency]))


def _has_known_semantics(function: AbstractValue) -> bool:
    """Return whether `function` is user code, a descriptor type or an accessor of a property."""
    if isinstance(function, PartialFunction):
        return _has_known_semantics(function.callee)
    if isinstance(function, LibraryMethod):
        return isinstance(function.owner, Descriptor)
    if isinstance(function, LibraryReference):
        return function.path in DESCRIPTOR_TYPES
    return isinstance(function, _CALLABLE_TYPES)


def _get_closures(definition: AbstractValue) -> list[Closure]:
    """Return the function `definition`, or the methods of the class `definition`."""
    members = definition.names.values() if isinstance(definition, UserClass) else [definition]
    functions = (each.function if isinstance(each, Descriptor) else each for each in members)
    return [function for function in functions if isinstance(function, Closure)]


def _get_tables(values: Sequence[AbstractValue]) -> list[DataValue]:
    """Return the tables in `values`, including the elements of sequences and dicts."""
    elements: list[AbstractValue] = []
    for value in values:
        if isinstance(value, DictValue):
            elements += (item for _, item in value.state.pairs.values())
        else:
            elements += get_elements(value)
    return [each for each in elements if isinstance(each, DataValue) and each.state.axes]
