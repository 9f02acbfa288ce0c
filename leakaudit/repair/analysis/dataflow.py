"""Finds the definitions that reach a name and the reads of a value, conservatively."""

import builtins
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import libcst as cst

from leakaudit.catalogue.estimator_methods import SKLEARN_FIT_METHODS
from leakaudit.repair.analysis.program import Program, Statement, UnsafeRepairError, memoize_query
from leakaudit.repair.analysis.scopes import NameResolver
from leakaudit.repair.analysis.syntax import (
    Expression,
    find_root_name,
    get_identifier,
    get_method_name,
    get_positional_arguments,
    get_receiver,
    is_in_place,
)
from leakaudit.source import Document

_MUTATING_METHODS = (
    *SKLEARN_FIT_METHODS,
    *"add append clear extend fill fit_on_texts insert pop remove resize reverse set_output"  # noqa: SIM905
    " set_params setdefault sort update".split(),
)
_REFLECTION_FUNCTIONS = ("eval", "exec", "globals", "locals", "__run__")
IMPORT_NODES = (cst.Import, cst.ImportFrom, cst.LazyImport, cst.LazyImportFrom)


class VariableUse(NamedTuple):
    """One occurrence of a variable, which either binds or reads it."""

    node: cst.Name
    statement: Statement
    is_binding: bool
    scope: Statement | None
    is_deferred: bool = False
    """Whether the occurrence is inside a lambda, which may be called at any later time."""


class DataflowAnalysis(Program):
    """A `Program` with an index of the bindings and reads of its variables."""

    def __init__(self, document: Document, importers: Sequence[str] = ()) -> None:
        """Index `document`. `importers` holds the source of files that may read its variables."""
        super().__init__(document)
        self.importer_identifiers = set(re.findall(r"\w+", "\n".join(importers)))
        self.resolver = NameResolver(self.modules)
        self.uses = {
            statement: list(self._iterate_uses(statement)) for statement in self.statements
        }
        self._use_by_node = {use.node: use for uses in self.uses.values() for use in uses}
        self._variables: dict[tuple[Statement | None, str], list[VariableUse]] = defaultdict(list)
        for use in self._use_by_node.values():
            self._variables[self._get_use_owner(use), use.node.value].append(use)
        self._mutation_cache: dict[Statement, set[str]] = {}

    def _iterate_uses(self, statement: Statement) -> Iterator[VariableUse]:
        for node in (item for item in statement.nodes if isinstance(item, cst.Name)):
            parent = self.parents[node]
            # The name in a `global` or `nonlocal` declaration counts as a read.
            if self.resolver.is_variable(node) or isinstance(parent, cst.NameItem):
                is_parameter = isinstance(parent, cst.Param) and parent.name is node
                is_deferred = any(
                    isinstance(item, cst.Lambda) for item in self.iterate_ancestors(node)
                )
                scope = statement if is_parameter else statement.scope
                yield VariableUse(
                    node, statement, self._is_binding_target(node), scope, is_deferred
                )

    def _is_binding_target(self, node: cst.CSTNode) -> bool:
        """Return whether `node` is a target that does not also read its value, as `+=` does."""
        parent = self.parents[node]
        if isinstance(parent, cst.MatchAs):
            return parent.name is node
        return self.resolver.is_target(node) and not isinstance(parent, cst.AugAssign)

    def _find_owner_scope(self, name: str, at_statement: Statement) -> Statement | None:
        owner = self.resolver.find_owner(name, at_statement.node)
        return self.statement_by_node[owner] if owner else None

    def _get_use_owner(self, use: VariableUse) -> Statement | None:
        is_parameter = use.scope is use.statement
        return use.scope if is_parameter else self._find_owner_scope(use.node.value, use.statement)

    def get_variable_uses(self, name: str, at_statement: Statement) -> list[VariableUse]:
        return self._variables.get((self._find_owner_scope(name, at_statement), name), [])

    @memoize_query
    def find_read_names(self, node: cst.CSTNode) -> list[cst.Name]:
        """Return the variables that `node` reads, excluding reads in its nested blocks."""
        uses = self.uses[self.statement_by_node[node]]
        return [
            u.node
            for u in uses
            if not u.is_binding and node in (u.node, *self.iterate_ancestors(u.node))
        ]

    def get_bound_names(self, statement: Statement) -> set[str]:
        uses = self.uses[statement]
        return {use.node.value for use in uses if use.is_binding and use.scope is statement.scope}

    def get_mutated_names(self, statement: Statement) -> set[str]:
        """Return the names of the variables that `statement` may mutate in place."""
        if statement not in self._mutation_cache:
            # Terminates the recursion for a recursive function.
            self._mutation_cache[statement] = set()
            nodes = (item for node in statement.nodes for item in self._iterate_mutated_nodes(node))
            self._mutation_cache[statement] = {
                get_identifier(find_root_name(item)) for item in nodes
            } - {""}
        return self._mutation_cache[statement]

    def get_written_names(self, statement: Statement) -> set[str]:
        return self.get_bound_names(statement) | self.get_mutated_names(statement)

    def _iterate_mutated_nodes(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        if isinstance(node, cst.AugAssign):
            yield node.target
        elif isinstance(node, cst.Subscript | cst.Attribute) and self._is_binding_target(node):
            yield node
        elif isinstance(node, cst.Call):
            is_method = get_method_name(node) in _MUTATING_METHODS and not self.is_imported(
                find_root_name(node)
            )
            if is_method or is_in_place(node):
                yield get_receiver(node)
            if get_method_name(node) == "shuffle":
                yield from get_positional_arguments(node)
            if body := self.find_callee_body(node):
                mutated_names = {
                    name for statement in body for name in self.get_mutated_names(statement)
                }
                local_names = {
                    name
                    for name in mutated_names
                    if self._find_owner_scope(name, body[0]) is body[0].scope
                }
                yield from map(cst.Name, mutated_names - local_names)
                if any(
                    self.get_variable_uses(name, body[0])[0].statement not in body
                    for name in local_names
                ):
                    yield from (item.value for item in node.args)

    def find_callee_body(self, call: cst.Call) -> list[Statement]:
        """Return the statements of the user-defined function that `call` invokes, if any."""
        definition = self.find_node_definition(call.func)
        if not definition or not isinstance(definition.node, cst.FunctionDef):
            return []
        return [statement for statement in self.statements if definition in statement.ancestors]

    def is_imported(self, name: cst.Name | None) -> bool:
        bindings = self.find_bindings(name.value, self.statement_by_node[name]) if name else []
        return bool(bindings) and all(isinstance(item.node, IMPORT_NODES) for item in bindings)

    def find_bindings(self, name: str, at_statement: Statement) -> list[Statement]:
        return [
            use.statement for use in self.get_variable_uses(name, at_statement) if use.is_binding
        ]

    @memoize_query
    def find_definition(self, name: str, at_statement: Statement) -> Statement | None:
        """Return the only definition of `name` that reaches `at_statement`, or else None."""
        owner = self._find_owner_scope(name, at_statement)
        bindings = [use for use in self.get_variable_uses(name, at_statement) if use.is_binding]
        if owner is not at_statement.scope or any(use.scope is not owner for use in bindings):
            return bindings[0].statement if len(bindings) == 1 else None
        last = next(
            (u.statement for u in reversed(bindings) if u.statement.index < at_statement.index),
            None,
        )
        if last is None or not last.dominates_statement(at_statement):
            return None
        inner_loops = at_statement.enclosing_loops - last.enclosing_loops - {last}
        return (
            None if any(inner_loops & use.statement.enclosing_loops for use in bindings) else last
        )

    def find_node_definition(self, node: cst.CSTNode | None) -> Statement | None:
        if not isinstance(node, cst.Name) or node not in self._use_by_node:
            return None
        return self.find_definition(node.value, self.statement_by_node[node])

    def resolve_value(self, node: Expression | None) -> Expression | None:
        """Return the expression assigned to `node`, through any aliases, or else `node` itself."""
        visited = set()
        while (definition := self.find_node_definition(node)) and definition not in visited:
            if (value := definition.get_assigned_value(get_identifier(node))) is None:
                break
            visited.add(definition)
            node = value
        return node

    def find_writers(self, name: str, start: Statement, end: Statement) -> list[Statement]:
        """Return the statements that may bind or mutate `name`, between `start` and `end`."""
        inner_loops = end.enclosing_loops - start.enclosing_loops
        nonlocal_writers = [
            use.statement
            for use in self.get_variable_uses(name, start)
            if use.is_binding and use.scope is not self._find_owner_scope(name, start)
        ]
        return nonlocal_writers + [
            item
            for item in (
                self.statements if inner_loops else self.statements[start.index : end.index]
            )
            if item.scope is start.scope
            if start.index <= item.index < end.index or inner_loops & {item, *item.enclosing_loops}
            if name in self.get_written_names(item)
        ]

    @memoize_query
    def find_readers(self, name: str, statement: Statement) -> list[VariableUse]:
        """Return the uses that may read the value that `statement` writes to `name`."""
        self._require_no_opaque_reads(name, statement)
        uses = self.get_variable_uses(name, statement)
        bindings = [
            use.statement for use in uses if use.is_binding and use.scope is statement.scope
        ]
        later_bindings = [item for item in bindings if item.index > statement.index]

        def may_read_value(use: VariableUse) -> bool:
            reader = use.statement
            if use.scope is not statement.scope or use.is_deferred:
                return True
            if reader.index > statement.index:
                return not any(item.dominates_statement(reader) for item in later_bindings)
            return any(
                not any(
                    loop in {b, *b.enclosing_loops} and b.dominates_statement(reader)
                    for b in bindings
                )
                for loop in statement.enclosing_loops
                if loop is reader or loop in reader.enclosing_loops
            )

        return [use for use in uses if not use.is_binding and may_read_value(use)]

    def _require_no_opaque_reads(self, name: str, statement: Statement) -> None:
        is_global = self._find_owner_scope(name, statement) is None
        is_named = name in self.opaque_identifiers or (
            is_global and name in self.importer_identifiers
        )
        if is_named or any(self._variables.get((None, item)) for item in _REFLECTION_FUNCTIONS):
            raise UnsafeRepairError(f"code that cannot be followed may read `{name}`")

    @cached_property
    def opaque_identifiers(self) -> set[str]:
        """Return the identifiers in magics, in unparsable cells and in `query("@name")` strings."""
        identifiers = [cell.text for cell in self.unparsed_cells]
        for cell in self.document.cells:
            identifiers += re.findall(r"(?<=[^\w\n])@(\w+)", cell.text)
            for text, code in zip(cell.text.split("\n"), cell.code.split("\n"), strict=False):
                if text != code:
                    identifiers += set(re.findall(r"\w+", text)) - set(re.findall(r"\w+", code))
        magics = (use.statement for use in self._variables.get((None, "get_ipython"), ()))
        identifiers += (self.get_source(item.node) for item in magics)
        return set(re.findall(r"\w+", "\n".join(identifiers)))

    def find_undefined_names(self) -> set[str]:
        """Return the names that are read before any statement can have bound them."""

        def has_earlier_binding(use: VariableUse) -> bool:
            at_statement, name = use.statement, use.node.value
            is_later = use.is_deferred or self._get_use_owner(use) is not use.scope
            return any(
                is_later or item.index < at_statement.index
                for item in self.find_bindings(name, at_statement)
            )

        reads = (use for use in self._use_by_node.values() if not use.is_binding)
        return {use.node.value for use in reads if not has_earlier_binding(use)} - set(
            dir(builtins)
        )
