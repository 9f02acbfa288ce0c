"""Bind `pandas.col` expressions to the rows of the table that they are applied to.

pandas accepts such an expression wherever it accepts a function of the table: as a key or as an
argument.
"""

from leakaudit.domain import (
    AbstractValue,
    Lineage,
    bind_value,
    should_bind_arguments,
)
from leakaudit.runtime.tracking.observed_call import ObservedCall
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter


def bind_column_expressions(
    state: ShadowInterpreter,
    call: ObservedCall,
    args: list[AbstractValue],
    keywords: dict[str, AbstractValue],
    table: Lineage,
) -> tuple[list[AbstractValue], dict[str, AbstractValue]]:
    """Return `args` and `keywords` of a method call with their expressions bound to `table`."""
    method = state.catalogue.get_method(call.name)
    if not should_bind_arguments(method, table):
        return args, keywords
    bound_keywords = {name: bind_value(state, value, table) for name, value in keywords.items()}
    return [
        args[0],
        *(bind_value(state, value, table) for value in args[1:]),
    ], bound_keywords
