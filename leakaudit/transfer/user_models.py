"""Treats a user-defined class with `fit` and `predict` as a model, even if its methods
are opaque.
"""

from collections.abc import Sequence

from leakaudit.domain.interpreter_state import InterpreterState, KeywordArguments
from leakaudit.domain.lineage import Lineage
from leakaudit.domain.table_conversion import get_lineage
from leakaudit.domain.values import AbstractValue, DataValue, InstanceValue
from leakaudit.ir.nodes import SourceSpan
from leakaudit.transfer.fitting import record_training
from leakaudit.transfer.inference import apply_estimator
from leakaudit.transfer.opaque_calls import infer_estimator


def call_user_model_method(
    state: InterpreterState,
    instance: InstanceValue,
    name: str,
    method: AbstractValue,
    args: Sequence[AbstractValue],
    keywords: KeywordArguments,
    span: SourceSpan,
) -> AbstractValue:
    """Call `method`, and record the result of `predict` as a prediction if it contains none."""
    first_step, key = state.recorder.next_step, state.intern_key(instance)
    result = state.call_value(method, args, keywords, span)
    if not (args and get_lineage(state, args[0]).axes):
        return result
    if (
        name in ("fit", "train")
        and len(args) > 1
        and get_lineage(state, args[1]).axes
        and instance.cls
    ):
        proxy = infer_estimator(state, Lineage(key=key, label=instance.cls.definition.name))
        record_training(
            state, proxy, get_lineage(state, args[0]), get_lineage(state, args[1]).fields, span
        )
    elif name.startswith("predict") and key in state.inferred_estimators:
        output = get_lineage(state, result).flatten_columns()
        if not output.predictions:
            learned_in_call = (
                dependency
                for dependency in output.dependencies
                if dependency.step >= first_step and dependency.effect in ("scale", "impute")
            )
            rows = DataValue(get_lineage(state, args[0]).add_dependencies(list(learned_in_call)))
            return apply_estimator(state, state.inferred_estimators[key], name, rows, span)
    return result
