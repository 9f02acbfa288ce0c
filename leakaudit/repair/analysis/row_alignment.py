"""Infers which values have the same rows in the same order, and their container types."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import libcst as cst

from leakaudit.repair.analysis.library_calls import AnalyzedProgram
from leakaudit.repair.analysis.program import Statement, memoize_query, walk_tree
from leakaudit.repair.analysis.syntax import (
    Expression,
    evaluate_literal,
    find_argument,
    find_root_name,
    get_elements,
    get_identifier,
    get_keyword_arguments,
    get_method_name,
    get_positional_arguments,
    get_receiver,
    get_subscript_keys,
    is_full_slice,
    is_in_place,
    split_indexer,
)

ContainerType = Literal["frame", "array"] | None


def _split_names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_UFUNCS = _split_names("abs arcsinh arctanh exp log log10 log1p log2 sqrt tanh")
_ARRAY_CONVERSIONS = _split_names(
    "array asarray nan_to_num float32 float64 to_numpy toarray values"
)
_DATA_FRAME_METHODS = _split_names(
    "assign columns drop dropna fillna filter groupby head iloc isin isna isnull loc map rename"
    " reset_index sample select_dtypes set_index sort_values to_csv to_numpy values"
)
_ARRAY_CONSTRUCTORS = _split_names(
    "arange column_stack concatenate empty hstack outer load loadtxt ones stack vstack where zeros"
)
_RANDOM_SAMPLERS = _split_names(
    "gamma negative_binomial binomial integers lognormal normal poisson"
    " rand randint randn standard_normal uniform"
)
_RANKING_METHODS = _split_names("abs drop dropna head nlargest nsmallest sort_values tail")
_TRANSFORM_METHODS = ("transform", "fit_transform")
_MAX_DEPTH = 40


class TableVersion(NamedTuple):
    """A variable, and the last statement that determined which rows it contains."""

    name: str
    defining_statement: Statement


def find_rowwise_input(code: AnalyzedProgram, node: cst.CSTNode) -> Expression | None:
    """Return the input table of `node` if each output row depends only on the same input row."""
    match node:
        case cst.BinaryOperation(operator=cst.MatrixMultiply()):
            return None
        case cst.BinaryOperation(left=left, right=right):
            return left if evaluate_literal(left) is None else right
        case cst.Attribute(value=table, attr=cst.Name(value="values")):
            return table
        case cst.Subscript():
            first, *others = get_subscript_keys(node)
            table, indexer = split_indexer(node)
            return (
                table
                if (is_full_slice(first) if others or indexer else is_column_labels(code, first))
                else None
            )
        case cst.Call() if code.get_qualified_name(node):
            keeps_rows = code.get_callee_name(node, "numpy") in _UFUNCS | _ARRAY_CONVERSIONS
            return (
                find_argument(node, 0, "data")
                if keeps_rows or is_data_frame_call(code, node)
                else None
            )
        case cst.Call() if get_method_name(node) in _TRANSFORM_METHODS:
            return (
                find_argument(node, 0, "X")
                if code.find_entry(code.find_constructor(get_receiver(node)))
                else None
            )
        case cst.Call() if (
            _is_elementwise_method(code, node)
            or get_method_name(node) in _ARRAY_CONVERSIONS
            or _drops_columns(node)
        ):
            is_rowwise = (
                "method" not in get_keyword_arguments(node)
                and evaluate_literal(find_argument(node, 0)) != "category"
            )
            return get_receiver(node) if is_rowwise else None
    return None


def is_data_frame_call(code: AnalyzedProgram, node: cst.CSTNode) -> bool:
    return code.get_callee_name(node, "pandas") == "DataFrame"


def _drops_columns(call: cst.Call) -> bool:
    on_columns = evaluate_literal(find_argument(call, 1, "axis")) in (1, "columns")
    by_name = "columns" in get_keyword_arguments(call) and "index" not in get_keyword_arguments(
        call
    )
    return get_method_name(call) == "drop" and (on_columns or by_name)


def _is_elementwise_method(code: AnalyzedProgram, call: cst.Call) -> bool:
    """Return whether `call` is an elementwise method. `abs` has no catalogue entry."""
    return get_method_name(call) == "abs" or code.has_method_trait(call, "elementwise")


def _preserves_rows(code: AnalyzedProgram, call: cst.Call) -> bool:
    if get_method_name(call) == "apply":
        return evaluate_literal(find_argument(call, 1, "axis")) == 1
    is_filter = (
        get_method_name(call) in ("filter", "dropna")
        and evaluate_literal(get_keyword_arguments(call).get("axis")) == 1
    )
    by_name = (
        get_method_name(call) == "filter"
        and {"like", "regex", "items"} >= set(get_keyword_arguments(call)) != set()
    )
    return (
        code.has_method_trait(call, "keeps-rows")
        or _is_elementwise_method(code, call)
        or _drops_columns(call)
        or is_filter
        or by_name
    )


def find_row_source(code: AnalyzedProgram, node: cst.CSTNode, axis: int = 0) -> Expression | None:
    """Return the table that has the same rows as `node`, whose samples lie along `axis`."""
    match node:
        case cst.Comparison(left=table) | cst.UnaryOperation(expression=table):
            return table
        case cst.Subscript() if axis:
            keeps_rows = len(get_subscript_keys(node)) == 1 or is_full_slice(
                get_subscript_keys(node)[1]
            )
            return (
                node.value
                if keeps_rows and infer_container_type(code, node.value) == "array"
                else None
            )
        case cst.Call() if axis:
            return (
                find_argument(node, 0) if code.get_callee_name(node, "numpy") in _UFUNCS else None
            )
        case cst.Call() if code.find_statistic_input(node):
            return (
                code.find_statistic_input(node)
                if evaluate_literal(code.find_axis_argument(node)) == 1
                else None
            )
        case cst.Call() if code.get_callee_name(node, "pandas") in (
            "get_dummies",
            "Series",
            "to_numeric",
        ):
            return find_argument(node, 0, "data")
        case cst.Call() if _preserves_rows(code, node) and not code.get_qualified_name(node):
            return get_receiver(node)
        case cst.Attribute(value=table, attr=attribute):
            is_column = attribute.value not in ("T", "columns", "shape", "dtypes", "size")
            if is_column and infer_container_type(code, table) == "frame":
                return table
    return find_rowwise_input(code, node)


def is_column_labels(code: AnalyzedProgram, node: cst.CSTNode) -> bool:
    """Return whether the key `node` consists of column labels, not a mask or row indices."""
    definition = code.find_node_definition(node)
    if (
        definition
        and isinstance(definition.node, cst.For)
        and isinstance(definition.node.target, cst.Name)
    ):
        return is_column_labels(code, definition.node.iter)
    value = code.resolve_value(node) if isinstance(node, cst.Name) else node
    match value:
        case cst.SimpleString() | cst.FormattedString():
            return True
        case cst.Attribute(attr=cst.Name(value="columns")):
            return True
        case cst.Attribute(value=series, attr=cst.Name(value="index")):
            return _is_indexed_by_column(code, series)
        case cst.List() | cst.Tuple():
            return bool(value.elements) and all(
                is_column_labels(code, item) for item in get_elements(value)
            )
        case cst.BinaryOperation(left=operand) | cst.Subscript(value=operand):
            return is_column_labels(code, operand)
        case cst.ListComp(elt=element, for_in=loop):
            return is_column_labels(
                code,
                loop.iter if get_identifier(element) == get_identifier(loop.target) else element,
            )
        case cst.Call() if get_method_name(value) in ("tolist", "to_list", "drop", "difference"):
            return is_column_labels(code, get_receiver(value))
        case cst.Call(func=cst.Name(value="list" | "sorted"), args=[argument]):
            return is_column_labels(code, argument.value)
    return False


def _is_indexed_by_column(code: AnalyzedProgram, node: Expression | None) -> bool:
    """Return whether the series `node` is indexed by column labels, as `df.var()` is."""
    node = code.resolve_value(node)
    if isinstance(node, cst.Subscript):
        return _is_indexed_by_column(code, split_indexer(node)[0])
    if not isinstance(node, cst.Call):
        return False
    if table := code.find_statistic_input(node):
        axis = code.find_axis_argument(node)
        return infer_container_type(code, table) == "frame" and (
            axis is None or evaluate_literal(axis) == 0
        )
    if code.get_callee_name(node, "pandas") == "Series":
        labels = find_argument(node, 1, "index")
        return labels is not None and is_column_labels(code, labels)
    return get_method_name(node) in _RANKING_METHODS and _is_indexed_by_column(
        code, get_receiver(node)
    )


def is_row_independent(code: AnalyzedProgram, node: Expression) -> bool:
    """Return whether `node` is a setting, a function or column labels, and so has no row data."""
    value = code.resolve_value(node)
    if (
        get_identifier(node) in ("None", "float", "int", "len", "abs")
        or evaluate_literal(value) is not None
    ):
        return True
    is_named = isinstance(node, cst.Name | cst.Attribute) and code.is_imported(find_root_name(node))
    return is_named or is_column_labels(code, node)


def _may_change_rows(code: AnalyzedProgram, statement: Statement) -> bool:
    """Return whether an in-place mutation in `statement` may drop or reorder rows."""
    for call in statement.calls:
        if get_method_name(call) in (
            "shuffle",
            "sort",
            "resize",
            "append",
            "extend",
            "remove",
            "reverse",
        ):
            return True
        if is_in_place(call) and not _preserves_rows(code, call):
            return True
        if any(item.calls and code.get_mutated_names(item) for item in code.find_callee_body(call)):
            return True
    return False


def find_table_version(
    code: AnalyzedProgram, name: str, at_statement: Statement
) -> TableVersion | None:
    definition = code.find_definition(name, at_statement)
    if definition is None:
        return None
    if definition.scope is not at_statement.scope:
        has_stable_rows = not any(
            name in code.get_mutated_names(use.statement) and _may_change_rows(code, use.statement)
            for use in code.get_variable_uses(name, at_statement)
        )
        return TableVersion(name, definition) if has_stable_rows else None
    row_changes = [
        s
        for s in code.find_writers(name, definition, at_statement)
        if s is not definition and _may_change_rows(code, s)
    ]
    if row_changes and not (
        row_changes[-1].dominates_statement(at_statement)
        and row_changes[-1].enclosing_loops >= at_statement.enclosing_loops
    ):
        return None
    return TableVersion(name, row_changes[-1] if row_changes else definition)


def trace_row_lineage(
    code: AnalyzedProgram, node: cst.CSTNode | None, axis: int = 0
) -> Iterator[TableVersion]:
    """Yield the table versions from which `node` derives with unchanged rows, nearest first."""
    for _ in range(_MAX_DEPTH):
        if node is None:
            return
        if not isinstance(node, cst.Name):
            node = find_row_source(code, node, axis)
            continue
        value = find_table_version(code, node.value, code.statement_by_node[node])
        if value is None:
            return
        yield value
        node = value.defining_statement.get_assigned_value(value.name)


def infer_container_type(
    code: AnalyzedProgram, node: cst.CSTNode | None, depth: int = _MAX_DEPTH
) -> ContainerType:
    """Return whether `node` is a pandas `"frame"` or a numpy `"array"`, or None if unknown."""
    if node is None or not depth:
        return None
    if isinstance(node, cst.Name):
        return _infer_type_from_uses(code, node) or _infer_type_from_definition(
            code, node, depth - 1
        )
    if isinstance(node, cst.Call):
        return _infer_call_result_type(code, node, depth - 1)
    match node:
        case cst.Attribute(attr=cst.Name(value="values")):
            return "array"
        case cst.Attribute(value=dataset, attr=cst.Name(value="data" | "target")):
            return _infer_dataset_type(code, code.resolve_value(dataset))
        case cst.Attribute(value=table, attr=attribute):
            container_type = infer_container_type(code, table, depth - 1)
            is_column = attribute.value not in ("columns", "index", "shape", "size", "dtypes")
            return (
                container_type
                if attribute.value == "T" or (container_type == "frame" and is_column)
                else None
            )
        case cst.Subscript():
            table, indexer = split_indexer(node)
            return "frame" if indexer else infer_container_type(code, table, depth - 1)
        case cst.BinaryOperation(left=left, right=right):
            operand_types = {
                infer_container_type(code, s, depth - 1)
                for s in (left, right)
                if evaluate_literal(s) is None
            }
            return (
                "frame"
                if "frame" in operand_types
                else "array"
                if operand_types == {"array"}
                else None
            )
        case cst.Comparison(left=table) | cst.UnaryOperation(expression=table):
            return infer_container_type(code, table, depth - 1)
    return None


def _infer_type_from_uses(code: AnalyzedProgram, name: cst.Name) -> ContainerType:
    definition, at_statement = code.find_node_definition(name), code.statement_by_node[name]
    for use in code.get_variable_uses(name.value, at_statement) if definition else ():
        if not (container_type := _infer_type_from_access(code, use.node)):
            continue
        # A use inside a branch is ignored, because the branch may test the container type.
        enclosing_statements = set(use.statement.ancestors) - set(at_statement.ancestors)
        is_branch = any(
            isinstance(item.node, cst.If | cst.Try) for item in enclosing_statements
        ) or any(isinstance(item, cst.IfExp) for item in code.iterate_ancestors(use.node))
        if not (use.is_binding or is_branch) and code.find_node_definition(use.node) is definition:
            return container_type
    return None


@memoize_query
def _infer_type_from_access(code: AnalyzedProgram, name: cst.Name) -> ContainerType:
    match code.parents[name]:
        case cst.Attribute(attr=cst.Name(value="iloc" | "loc" | "columns" | "fillna")):
            return "frame"
        case cst.Subscript(value=table, slice=[_, _, *_]) if table is name:
            return "array"
    return None


def _infer_type_from_definition(code: AnalyzedProgram, name: cst.Name, depth: int) -> ContainerType:
    definition = code.find_node_definition(name)
    if definition and (assigned_value := definition.get_assigned_value(name.value)):
        return infer_container_type(code, assigned_value, depth)
    target, value = definition.assignment if definition else (None, None)
    names = [get_identifier(item) for item in get_elements(target)]
    if name.value not in names:
        return None
    position = names.index(name.value)
    if isinstance(value, cst.Call) and code.get_callee_name(value, "sklearn") == "train_test_split":
        return infer_container_type(code, find_argument(value, position // 2), depth)
    return _infer_dataset_type(code, value)


def _infer_dataset_type(code: AnalyzedProgram, node: cst.CSTNode | None) -> ContainerType:
    if isinstance(node, cst.Call) and code.get_callee_name(node, "sklearn").startswith(
        ("load_", "make_")
    ):
        return "frame" if evaluate_literal(get_keyword_arguments(node).get("as_frame")) else "array"
    return None


def _infer_call_result_type(code: AnalyzedProgram, call: cst.Call, depth: int) -> ContainerType:
    if name := code.get_callee_name(call, "pandas"):
        is_table = name in ("DataFrame", "Series", "concat", "merge", "get_dummies")
        return "frame" if is_table or (name.startswith("read_") and name != "read_pickle") else None
    if table := code.find_statistic_input(call):
        return "array" if infer_container_type(code, table, depth) == "array" else None
    name = code.get_callee_name(call, "numpy") or get_method_name(call)
    if (
        name in _ARRAY_CONVERSIONS
        or name in _RANDOM_SAMPLERS
        or (code.get_qualified_name(call) and name in _ARRAY_CONSTRUCTORS)
    ):
        return "array"
    if code.get_qualified_name(call):
        return (
            infer_container_type(code, next(iter(get_positional_arguments(call)), None), depth)
            if name in _UFUNCS
            else None
        )
    if name in _TRANSFORM_METHODS and code.get_callee_name(
        code.find_constructor(get_receiver(call)), "sklearn"
    ):
        return None if {"set_output", "set_config"} & code.identifiers else "array"
    if name in _DATA_FRAME_METHODS:
        return (
            "frame"
            if name not in ("groupby", "filter", "map", "sample")
            else infer_container_type(code, get_receiver(call), depth)
        )
    if _is_elementwise_method(code, call) or name in (
        "reshape",
        "ravel",
        "drop_duplicates",
        "merge",
    ):
        return infer_container_type(code, get_receiver(call), depth)
    return None


def may_be_aliased(code: AnalyzedProgram, name: str, at_statement: Statement) -> bool:
    """Return whether mutating the table `name` in `at_statement` may affect another variable."""
    definition = code.find_definition(name, at_statement)
    target, value = definition.assignment if definition else (None, None)
    if definition is None or target is None or definition.scope is not at_statement.scope:
        return True
    is_view = isinstance(value, cst.Subscript) and not (
        len(get_subscript_keys(value)) == 1 and is_column_labels(code, get_subscript_keys(value)[0])
    )
    if is_view or isinstance(value, cst.Name | cst.Attribute):
        return True
    parents = (code.parents[use.node] for use in code.find_readers(name, definition))
    return any(isinstance(item, cst.Assign | cst.Element | cst.DictElement) for item in parents)


def _get_selected_columns(code: AnalyzedProgram, node: cst.CSTNode | None) -> set[object]:
    """Return the column labels that the subscript `node` selects, or an empty set if unknown."""
    if not isinstance(node, cst.Subscript) or not get_identifier(node.value) or len(node.slice) > 1:
        return set()
    key = get_subscript_keys(node)[0]
    value = code.resolve_value(key) if isinstance(key, cst.Name) else key
    labels = set(map(evaluate_literal, get_elements(value))) or {evaluate_literal(value)}
    return labels if all(isinstance(label, str) for label in labels) else set()


def reads_only_unmodified_columns(
    code: AnalyzedProgram, name: cst.Name, writers: Iterable[Statement]
) -> bool:
    """Return whether the read `name` selects only columns that `writers` do not modify."""
    read = _get_selected_columns(code, code.parents[name])
    for item in (item for item in writers if name.value in code.get_written_names(item)):
        mutated = (get_receiver(call) for call in item.calls if is_in_place(call))
        written = _get_selected_columns(code, item.assignment[0] or next(mutated, None))
        if not written or written & read or _may_change_rows(code, item):
            return False
    return bool(read)


def contains_literal(node: cst.CSTNode, label: str) -> bool:
    return any(evaluate_literal(item) == label for item in walk_tree(node))
