"""Queries libcst nodes by their syntax alone, without name resolution."""

import libcst as cst

Expression = cst.BaseExpression


def get_identifier(node: cst.CSTNode | None) -> str:
    """Return the identifier of `node` if it is a `Name`, or else an empty string."""
    return node.value if isinstance(node, cst.Name) else ""


def get_method_name(node: cst.CSTNode | None) -> str:
    match node:
        case cst.Call(func=cst.Attribute(attr=attribute)):
            return attribute.value
    return ""


def get_receiver(call: cst.Call) -> Expression:
    """Return the object whose method `call` invokes, or the callee of a plain function call."""
    return call.func.value if isinstance(call.func, cst.Attribute) else call.func


def find_root_name(node: cst.CSTNode | None) -> cst.Name | None:
    """Return the name at the root of `node`, such as `df` in `df["a"].fillna(0).values`."""
    while isinstance(node, cst.Attribute | cst.Subscript | cst.Call):
        node = node.func if isinstance(node, cst.Call) else node.value
    return node if isinstance(node, cst.Name) else None


def get_positional_arguments(call: cst.Call) -> list[Expression]:
    return [item.value for item in call.args if not item.keyword and not item.star]


def get_keyword_arguments(call: cst.Call) -> dict[str, Expression]:
    return {item.keyword.value: item.value for item in call.args if item.keyword}


def find_argument(call: cst.Call, position: int | None, *names: str) -> Expression | None:
    arguments = get_positional_arguments(call)
    if position is not None and position < len(arguments):
        return arguments[position]
    return next(
        (value for name, value in get_keyword_arguments(call).items() if name in names), None
    )


def has_starred_argument(call: cst.Call) -> bool:
    return any(item.star for item in call.args)


def evaluate_literal(node: cst.CSTNode | None) -> object:
    """Return the value of `node` if it is a number, string or boolean literal, or else None."""
    match node:
        case cst.Integer() | cst.Float() | cst.SimpleString():
            return node.evaluated_value
        case cst.Name(value="True" | "False"):
            return node.value == "True"
    return None


def get_elements(node: cst.CSTNode | None) -> list[Expression]:
    return [item.value for item in node.elements] if isinstance(node, cst.Tuple | cst.List) else []


def get_subscript_keys(node: cst.Subscript) -> list[cst.CSTNode]:
    """Return the index or slice of the subscript `node` for each axis."""
    return [e.slice.value if isinstance(e.slice, cst.Index) else e.slice for e in node.slice]


def is_full_slice(key: cst.CSTNode) -> bool:
    return isinstance(key, cst.Slice) and not (key.lower or key.upper or key.step)


def split_indexer(node: cst.Subscript) -> tuple[Expression, str]:
    """Return the table that `node` indexes, and its indexer: `.iloc`, `.loc` or `""`."""
    match node.value:
        case cst.Attribute(value=table, attr=cst.Name(value="iloc" | "loc" as indexer)):
            return table, f".{indexer}"
    return node.value, ""


def is_in_place(call: cst.Call) -> bool:
    arguments = get_keyword_arguments(call)
    return "inplace" in arguments and evaluate_literal(arguments["inplace"]) is not False


def normalize_source(node: cst.CSTNode) -> str:
    """Return the source of `node` without whitespace and with uniform quotes, for comparison."""
    return "".join(cst.Module([]).code_for_node(node).replace("'", '"').split())


def is_same_expression(first: cst.CSTNode | None, second: cst.CSTNode | None) -> bool:
    return (
        first is not None
        and second is not None
        and type(first) is type(second)
        and normalize_source(first) == normalize_source(second)
    )
