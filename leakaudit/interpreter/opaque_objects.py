"""Interprets method calls on opaque objects, whose class definition is unavailable."""

from collections.abc import Sequence

from leakaudit.domain.interpreter_state import InterpreterState, KeywordArguments
from leakaudit.domain.lineage import Lineage
from leakaudit.domain.table_conversion import get_lineage
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    Closure,
    DataValue,
    InstanceValue,
    LibraryReference,
    PartialFunction,
    get_elements,
    is_table,
)
from leakaudit.ir.nodes import SourceSpan
from leakaudit.transfer.estimator_protocol import call_estimator_method, is_estimator_method
from leakaudit.transfer.library_call import LibraryCall, dispatch_call
from leakaudit.transfer.metrics import apply_pending_gradients
from leakaudit.transfer.opaque_calls import (
    evaluate_opaque_call,
    infer_estimator,
    is_callback,
    try_update_meter,
)
from leakaudit.transfer.splits import generate_opaque_folds

_POOL_MAP_FUNCTIONS = dict.fromkeys(["map", "imap", "imap_unordered"], "builtins.map") | {
    "starmap": "itertools.starmap"
}


_SELF_RETURNING_METHODS = frozenset(["to", "cuda", "cpu", "train", "eval"])


_NETWORK_METHODS = frozenset(["parameters", "state_dict", "train", "eval"])


_METRIC_UPDATE_METHODS = frozenset(["update", "update_state", "add_batch"])


_RANDOM_FORMS = frozenset(["draw", "permutation", "shuffle", "sample"])


def _create_future(result: AbstractValue) -> InstanceValue:
    future = InstanceValue(None)
    future.names.update(
        dict.fromkeys(["result", "get"], PartialFunction(LibraryReference("copy.copy"), (result,)))
    )
    return future


def _is_member_of_object(names: Lineage, owner: Lineage) -> bool:
    origins = {origin for rows in owner.axes for origin in rows.get_root_sources()}
    return not names.dependencies and all(
        len(block.source) > 1 and block.source[0] in origins for block in names.rows.blocks
    )


def call_opaque_method(
    state: InterpreterState,
    owner: DataValue,
    name: str,
    args: Sequence[AbstractValue],
    keywords: KeywordArguments,
    span: SourceSpan,
) -> AbstractValue | None:
    """Call the method `name` of the opaque object `owner`, inferring its kind from the call.

    Return None if `owner` may be a table.
    """
    owner_lineage, arguments = owner.state, [*args, *keywords.values()]
    first = get_lineage(state, arguments[0] if arguments else None)
    has_row_argument = bool(first.axes) and first.tag != "constants"
    if name in _POOL_MAP_FUNCTIONS and args and is_callback(args[0]):  # a worker pool
        return state.call_value(LibraryReference(_POOL_MAP_FUNCTIONS[name]), args, {}, span)
    if name in ("submit", "apply_async") and args and is_callback(args[0]):
        task_args = get_elements(keywords.get("args") or (args[1] if len(args) > 1 else None))
        result = state.call_value(args[0], args[1:] if name == "submit" else task_args, {}, span)
        return _create_future(result)
    if name == "train" and has_row_argument and len(arguments) > 1:
        name = "fit"
    if (name in _NETWORK_METHODS and not arguments) or (name == "compile" and "loss" in keywords):
        infer_estimator(state, owner_lineage, "incremental")
    if owner_lineage.key in state.inferred_estimators or (
        is_estimator_method(name) and has_row_argument
    ):
        return call_estimator_method(
            state, infer_estimator(state, owner_lineage), name, args, keywords, span
        )
    if name == "split" and has_row_argument and first.kind != "unknown":
        return generate_opaque_folds(state, span, first, owner_lineage.key)
    if name in _METRIC_UPDATE_METHODS and try_update_meter(state, owner, arguments, span):
        return NONE
    if name == "step":  # `optimizer.step()`
        return apply_pending_gradients(state)
    if name in _SELF_RETURNING_METHODS and (
        owner_lineage.key in state.creation_loops or not arguments
    ):
        return owner
    if (entry := state.catalogue.methods.get(name)) and "known-tables" not in entry.traits:
        return None
    if len(arguments) == len(first.axes) == 1 and _is_member_of_object(first, owner_lineage):
        # as in `recording.pick(recording.ch_names)`
        return DataValue(owner_lineage._replace(key=state.create_unique_key()))
    if owner_lineage.element_rows:
        return None
    if (
        random_entry := state.catalogue.get_function(f"numpy.random.{name}")
    ) and random_entry.form in _RANDOM_FORMS:
        return dispatch_call(LibraryCall(state, random_entry, args, keywords, span))
    if any(is_table(value) or isinstance(value, Closure) for value in arguments):
        return evaluate_opaque_call(state, name, args, keywords, span)
    return None
