"""Tells whether a loop goes through people."""

from collections.abc import Iterator

from leakaudit.domain.lineage import Fields
from leakaudit.domain.values import AbstractValue, DataValue
from leakaudit.heuristics.column_names import infer_unit
from leakaudit.heuristics.variable_names import is_person_list_variable, is_person_variable
from leakaudit.ir import nodes


def person_of(loop: nodes.LoopStatement, over: AbstractValue) -> str | None:
    """What its variable, its list or the column that it groups by calls them."""
    columns: Fields = frozenset()
    if isinstance(over, DataValue) and (
        over.state.group_fields or over.state.index_kind == "labels"
    ):
        columns = over.state.group_fields or over.state.fields
    named = (
        *filter(is_person_variable, _names_in(loop.target)),
        *("person" for name in _names_in(loop.header) if is_person_list_variable(name)),
        *(each for each in columns if len(columns) == 1 and infer_unit(str(each)) == "person"),
    )
    return str(named[0]) if named else None


def _names_in(node: nodes.ExpressionNode | None) -> Iterator[str]:
    match node:
        case nodes.Name(name=name) | nodes.Attribute(name=name):
            yield name
        case nodes.SequenceLiteral(items=items):
            for item in items:
                yield from _names_in(item)
        case nodes.CallExpression(
            callee=nodes.Name(name="enumerate" | "sorted" | "tqdm" | "range" | "len")
        ):
            for argument in node.args[:2]:
                yield from _names_in(argument)
