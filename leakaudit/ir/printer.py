"""Prints the intermediate representation, one statement on each line."""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass

from leakaudit.ir import nodes


def format_body(body: nodes.Body, depth: int = 0) -> Iterator[str]:
    """Yield the lines for `body`, indented by `depth`, each after its source line number."""
    for statement in body:
        blocks: list[tuple[str, nodes.Body]] = []
        spans: list[nodes.SourceSpan] = []
        text = _format_node(statement, blocks, spans)
        line_number = min((span.get_location().line for span in spans), default="")
        yield f"{line_number:>4}  {'  ' * depth}{text}"
        for label, block in blocks:
            yield f"{'':4}  {'  ' * (depth + 1)}{label}:"
            yield from format_body(block, depth + 2)


def _format_node(
    node: object,
    blocks: list[tuple[str, nodes.Body]],
    spans: list[nodes.SourceSpan],
    label: str = "",
) -> str:
    """Return `node` on one line, and append its nested bodies to `blocks` and spans to `spans`."""
    if isinstance(node, nodes.Name):
        return node.name
    if isinstance(node, nodes.Literal):
        return repr(node.value)
    if isinstance(node, nodes.Parameter):
        default = f"={_format_node(node.default, blocks, spans)}" if node.default else ""
        return f"{node.kind}{node.name}{default}"
    if isinstance(node, nodes.FunctionBody):
        return _format_node(node.body, blocks, spans, "body")
    if isinstance(node, tuple) and node and isinstance(node[0], nodes.StatementNode):
        blocks.append((label, node))
        return f"<{label}>"
    if isinstance(node, (tuple, frozenset)):
        items = sorted(node) if isinstance(node, frozenset) else node
        return f"[{', '.join(_format_node(item, blocks, spans, label) for item in items)}]"
    if not is_dataclass(node):
        return repr(node)
    operands = []
    for field in fields(node):
        value = getattr(node, field.name)
        if isinstance(value, nodes.SourceSpan):
            spans.append(value)
        else:
            operands.append(_format_node(value, blocks, spans, field.name))
    return f"{type(node).__name__}({', '.join(operands)})"
