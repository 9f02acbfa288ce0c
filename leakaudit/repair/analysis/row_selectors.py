"""Finds how the code selects its training rows, so that a step can be fitted on the same rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import libcst as cst

from leakaudit.repair.analysis.library_calls import AnalyzedProgram
from leakaudit.repair.analysis.program import Statement, UnsafeRepairError, memoize_query, walk_tree
from leakaudit.repair.analysis.repair_context import RepairContext
from leakaudit.repair.analysis.row_alignment import (
    infer_container_type,
    is_column_labels,
    reads_only_unmodified_columns,
    trace_row_lineage,
)
from leakaudit.repair.analysis.syntax import (
    Expression,
    evaluate_literal,
    get_identifier,
    get_method_name,
    get_positional_arguments,
    get_subscript_keys,
    is_full_slice,
    is_same_expression,
    normalize_source,
    split_indexer,
)

_MAX_DEPTH = 4
_PURE_FUNCTIONS = ("int", "len", "round", "floor", "ceil")


@dataclass(frozen=True)
class IndexedTable:
    """A table from which the code selects the training rows."""

    table: Expression
    axis: int = 0
    indexer: str | None = None
    """The indexer: `.iloc`, `.loc` or `""`. None if the table is only passed to a splitter."""

    def indexes_variable(self, code: AnalyzedProgram, name: cst.Name) -> bool:
        """Return whether the indexed table is the variable `name`, with the same definition."""
        is_same = is_same_expression(self.table, name) and code.find_node_definition(
            name
        ) is code.find_node_definition(self.table)
        return is_same and self.indexer is not None


@dataclass(frozen=True)
class TrainingRowKey:
    """The source text of a key that selects the training rows, and the tables it indexes."""

    text: str
    indexed_tables: tuple[IndexedTable, ...]
    is_positional: bool
    mask: Expression | None = None

    def find_aligned_table(self, code: AnalyzedProgram, name: cst.Name) -> IndexedTable | None:
        """Return an indexed table with the same rows as `name`, preferably that variable itself."""
        aligned_tables = [
            item
            for item in self.indexed_tables
            if set(trace_row_lineage(code, name, item.axis))
            & set(trace_row_lineage(code, item.table, item.axis))
        ]
        return min(
            aligned_tables,
            key=lambda item: (not item.indexes_variable(code, name), item.indexer is None),
            default=None,
        )

    def format_training_rows(self, code: AnalyzedProgram, name: cst.Name) -> str | None:
        """Return source text for the training rows of `name`, or None if its rows may differ."""
        indexed_table = self.find_aligned_table(code, name)
        if indexed_table is None:
            return None
        indexer = (
            indexed_table.indexer
            if indexed_table.indexes_variable(code, name)
            else self._choose_indexer(code, name, indexed_table)
        )
        return f"{name.value}{indexer}[{':, ' * indexed_table.axis}{self.text}]"

    def _choose_indexer(
        self, code: AnalyzedProgram, name: cst.Name, indexed_table: IndexedTable
    ) -> str:
        """Return the indexer that selects the rows of `indexed_table` from the variable `name`.

        Label-based indexing is never chosen, because labels may select different rows of another
        table.
        """
        container_type = infer_container_type(code, name)
        if container_type == "array" and (
            self.is_positional
            or self.mask
            or infer_container_type(code, indexed_table.table) == "array"
        ):
            return ""
        if container_type == "frame" and not indexed_table.axis:
            if self.is_positional:
                return ".iloc"
            if next(trace_row_lineage(code, name)) in trace_row_lineage(code, self.mask):
                return ""
        raise UnsafeRepairError(f"the code does not show how rows are taken from `{name.value}`")


def find_training_keys(context: RepairContext) -> list[cst.CSTNode]:
    """Return the keys that may select the training rows of a model after the step in `context`.

    Only models in the scope of the step are considered.
    """
    code, step_statement = context.code, context.statement
    keys: dict[object, cst.CSTNode] = {}
    dependent_models = [
        item
        for item in context.model_nodes
        if code.statement_by_node[item] in context.forward_slice
    ]
    for model in sorted(
        dependent_models or context.model_nodes, key=lambda item: code.statement_by_node[item].index
    ):
        if (
            code.statement_by_node[model].scope is step_statement.scope
            and code.statement_by_node[model].index > step_statement.index
        ):
            for key in _iterate_upstream_keys(code, model, _MAX_DEPTH):
                keys.setdefault(_get_key_identity(code, key), key)
    return list(keys.values())


def _get_key_identity(code: AnalyzedProgram, key: cst.CSTNode) -> object:
    return normalize_source(key), tuple(map(code.find_node_definition, code.find_read_names(key)))


def _iterate_upstream_keys(
    code: AnalyzedProgram, node: cst.CSTNode, depth: int
) -> Iterator[cst.CSTNode]:
    for item in walk_tree(node):
        if isinstance(item, cst.Subscript):
            yield from (key for _, key in _iterate_row_keys(code, item))
    for name in code.find_read_names(node) if depth else ():
        if (definition := code.find_node_definition(name)) and (
            value := definition.get_assigned_value(name.value) or definition.assignment[1]
        ):
            yield from _iterate_upstream_keys(code, value, depth - 1)


def _iterate_row_keys(
    code: AnalyzedProgram, node: cst.Subscript
) -> Iterator[tuple[int, cst.CSTNode]]:
    """Yield an `(axis, key)` pair for each key of the subscript `node` that may select rows."""
    keys = get_subscript_keys(node)
    axis = int(len(keys) == 2 and is_full_slice(keys[0]) and not split_indexer(node)[1])
    match keys[axis]:
        case cst.BinaryOperation(left=left, operator=cst.BitAnd(), right=right):
            candidates: list[cst.CSTNode] = [left, right]
        case key:
            candidates = [key]
    for item in candidates:
        match item:
            case cst.Name() | cst.UnaryOperation(operator=cst.BitInvert(), expression=cst.Name()):
                if (
                    not is_column_labels(code, item)
                    and evaluate_literal(code.resolve_value(item)) is None
                ):
                    yield axis, item
            case cst.Slice(lower=None, upper=cst.BaseExpression(), step=None) if not axis:
                yield axis, item


@memoize_query
def _list_subscripts(code: AnalyzedProgram, scope: Statement | None) -> list[cst.Subscript]:
    statements = (item for item in code.statements if item.scope is scope)
    return [node for item in statements for node in item.nodes if isinstance(node, cst.Subscript)]


@memoize_query
def _group_indexed_tables(
    code: AnalyzedProgram, scope: Statement | None
) -> dict[object, list[IndexedTable]]:
    """Return the tables that are indexed in `scope`, grouped by the identity of their row key."""
    tables_by_key: dict[object, list[IndexedTable]] = {}
    for node in _list_subscripts(code, scope):
        table, indexer = split_indexer(node)
        for axis, key in _iterate_row_keys(code, node):
            tables_by_key.setdefault(_get_key_identity(code, key), []).append(
                IndexedTable(table, axis, indexer)
            )
    return tables_by_key


def build_training_row_key(code: AnalyzedProgram, key: cst.CSTNode) -> TrainingRowKey:
    indexed_tables = [
        *_group_indexed_tables(code, code.statement_by_node[key].scope).get(
            _get_key_identity(code, key), ()
        )
    ]
    splitter, indexers = (
        code.find_splitter_call(code.find_node_definition(key)),
        {w.indexer for w in indexed_tables},
    )
    is_integer_index = splitter is not None or isinstance(key, cst.Slice)
    indexed_tables += map(IndexedTable, get_positional_arguments(splitter) if splitter else ())
    is_positional = ".iloc" in indexers or (is_integer_index and ".loc" not in indexers)
    return TrainingRowKey(
        code.get_source(key), tuple(indexed_tables), is_positional, _find_boolean_mask(code, key)
    )


def _find_boolean_mask(code: AnalyzedProgram, key: cst.CSTNode) -> Expression | None:
    name = key.expression if isinstance(key, cst.UnaryOperation) else key
    if not isinstance(name, cst.Name):
        return None
    value = code.resolve_value(name)
    return name if isinstance(value, cst.Comparison) or get_method_name(value) == "isin" else None


def find_partition_uses(
    code: AnalyzedProgram, key: cst.CSTNode, after: Statement
) -> list[cst.CSTNode]:
    """Return the statement nodes after `after` that select a partition of the split of `key`.

    Both the training partition and the held-out partition count.
    """
    names = {name.value for name in code.find_read_names(key)}
    for definition in filter(None, map(code.find_node_definition, code.find_read_names(key))):
        names |= code.get_bound_names(definition)
        names |= {
            name for loop in definition.enclosing_loops for name in code.get_bound_names(loop)
        }

    def selects_partition(other: cst.CSTNode) -> bool:
        if isinstance(key, cst.Slice) and isinstance(other, cst.Slice):
            return is_same_expression(other.lower, key.upper) or is_same_expression(
                other.upper, key.upper
            )
        return any(name.value in names for name in code.find_read_names(other))

    subscripts = (
        node
        for node in _list_subscripts(code, after.scope)
        if any(map(selects_partition, get_subscript_keys(node)))
    )
    statements = dict.fromkeys(code.statement_by_node[node] for node in subscripts)
    return [item.node for item in statements if item.index > after.index]


def format_hoisted_expression(
    code: AnalyzedProgram, node: cst.CSTNode, at_statement: Statement, table: cst.Name
) -> str:
    """Return source text that computes the later `node` at `at_statement`.

    `table` is available there and has the same rows, so it replaces a table whose length is read.
    """
    rows, node_statement = set(trace_row_lineage(code, table)), code.statement_by_node[node]
    replacements: dict[cst.CSTNode, str] = {}
    for name in code.find_read_names(node):
        writers = code.find_writers(name.value, at_statement, node_statement)
        is_known = code.find_definition(name.value, at_statement) or not code.find_bindings(
            name.value, at_statement
        )
        if is_known and (not writers or reads_only_unmodified_columns(code, name, writers)):
            continue
        is_row_count = normalize_source(code.parents[code.parents[name]]) in (
            f"len({name.value})",
            f"{name.value}.shape[0]",
        )
        if is_row_count and rows & set(trace_row_lineage(code, name)):
            replacements[name] = table.value
        else:
            replacements[name] = _inline_definition(code, name, at_statement, table)
    return code.get_source(node, replacements)


def _inline_definition(
    code: AnalyzedProgram, name: cst.Name, at_statement: Statement, table: cst.Name
) -> str:
    """Return the source of the value assigned to `name`, if evaluating it twice is safe."""
    definition = code.find_node_definition(name)
    value = definition.get_assigned_value(name.value) if definition else None
    if not definition or not value or definition.index <= at_statement.index:
        raise UnsafeRepairError(f"`{name.value}` is not yet known where the step learns")
    calls = (item for item in walk_tree(value) if isinstance(item, cst.Call))
    is_pure = all(
        (get_identifier(call.func) or get_method_name(call)) in _PURE_FUNCTIONS for call in calls
    )
    if not is_pure or code.find_writers(name.value, definition, code.statement_by_node[name]) != [
        definition
    ]:
        raise UnsafeRepairError(f"`{name.value}` is not yet known where the step learns")
    text = format_hoisted_expression(code, value, at_statement, table)
    is_atom = isinstance(
        value, cst.Name | cst.Call | cst.Subscript | cst.Attribute | cst.BaseNumber
    )
    is_delimited = isinstance(code.parents[name], cst.Arg | cst.Index | cst.Slice)
    return text if is_atom or is_delimited else f"({text})"
