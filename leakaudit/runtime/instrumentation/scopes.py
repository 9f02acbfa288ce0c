"""Provide the AST queries that instrumentation needs."""

import ast
import builtins
from collections.abc import Iterator, Sequence

_MUTATING_METHODS = frozenset([
    "append", "add", "extend", "remove", "discard", "insert", "pop", "drop", "update",
])  # fmt: skip


def has_suspension_point(node: ast.AST) -> bool:
    return any(isinstance(each, (ast.Yield, ast.YieldFrom, ast.Await)) for each in ast.walk(node))


def iter_scope_nodes(nodes: Sequence[ast.AST], stop: tuple[type, ...] = ()) -> Iterator[ast.AST]:
    """Yield `nodes` and their descendants, without entering nested scopes or the types
    in `stop`.
    """
    queue = list(nodes)
    while queue:
        yield (node := queue.pop())
        if not isinstance(
            node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, *stop)
        ):
            queue += ast.iter_child_nodes(node)


def may_branch(body: Sequence[ast.AST]) -> bool:
    """Return whether `body` has a condition, or calls a plain function that may have one."""
    return any(
        isinstance(node, (ast.If, ast.IfExp, ast.Match, ast.Try))
        or (
            isinstance(node, ast.Call)
            and not isinstance(node.func, ast.Attribute)
            and not hasattr(builtins, get_dotted_name(node.func) or "")
        )
        for node in iter_scope_nodes(body)
    )


def get_dotted_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Attribute):
        return (owner := get_dotted_name(node.value)) and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def find_mutated_names(
    body: Sequence[ast.AST], *, include_rebound: bool = False
) -> tuple[str, ...]:
    """Return the names whose objects `body` mutates, and those it binds if `include_rebound`."""
    names = set()
    for node in iter_scope_nodes(body, () if include_rebound else (ast.For, ast.While)):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            names.add(
                get_dotted_name(node.func.value) if node.func.attr in _MUTATING_METHODS else None
            )
        elif isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load):
            is_flag_or_drop = include_rebound or isinstance(node.ctx, ast.Del)
            names.add(get_dotted_name(node.value) if is_flag_or_drop else None)
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant):
            names.update(
                get_dotted_name(t.value) for t in node.targets if isinstance(t, ast.Subscript)
            )
        elif (
            include_rebound
            and isinstance(node, (ast.Name, ast.Attribute))
            and isinstance(node.ctx, ast.Store)
        ):
            names.add(get_dotted_name(node))
    return tuple(sorted(filter(None, names)))
