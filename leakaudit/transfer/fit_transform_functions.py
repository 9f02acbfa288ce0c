"""Transfer functions for library functions that fit and transform in one call."""

from leakaudit.domain.assignment import replace_contents
from leakaudit.domain.lineage import (
    FEATURE_MATRIX,
    ColumnLineage,
    Dependencies,
    Dependency,
    Lineage,
    apply_effect,
)
from leakaudit.domain.recorder import PendingOperation
from leakaudit.domain.symbolic_strings import get_concrete_string
from leakaudit.domain.table_conversion import ensure_axis_count
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    ConstantValue,
    DataValue,
    is_false,
    is_true,
    make_tuple,
)
from leakaudit.records import Effect, Role
from leakaudit.transfer.groupby import resolve_key_fields
from leakaudit.transfer.library_call import LibraryCall, register_transfer


def get_role_effect(role: Role | None) -> Effect:
    if role == "subsample":
        return "resample"
    return "encode" if role is None or role in ("model", "unseen") else role


def _record_learned_step(call: LibraryCall, table: Lineage, axis: int) -> Dependencies:
    state, entry = call.state, call.entry
    axis = min(axis, len(table.axes) - 1)
    covariates = resolve_key_fields(
        state, table, call.get_argument("y") if "y" in entry.args else None, call.span
    )
    pending = PendingOperation(
        entry.name,
        call.span,
        state.apply_path_condition(table.axes[axis]),
        table.dependencies,
        table.fields | covariates,
        entry.step,
        "by-design" if covariates else "never",
        target=covariates if entry.supervised else None,
        is_repeated=bool(state.loops),
    )
    step = state.recorder.record_step(pending)
    if table.group_fields is not None:
        step = state.recorder.record_grouped_step(step, table.group_fields)
    effect = get_role_effect(entry.step)
    applied_axis = (
        ensure_axis_count(state, table, 2).axes[1 - min(axis, 1)]
        if effect == "filter"
        else table.axes[axis]
    )
    return frozenset([Dependency(step, effect, call.span, applied_axis)])


@register_transfer("learns", "at-once")
def _transfer_fit_transform(call: LibraryCall) -> AbstractValue:
    table = call.get_lineage()
    if not table.axes or table.tag == "window":
        return DataValue(table)
    # explicit bin edges
    if "bins" in call.entry.args and not isinstance(call.get_argument("bins"), ConstantValue):
        return DataValue(
            table.add_dependencies(
                apply_effect(call.get_lineage("bins").dependencies, "encode", call.span, table.rows)
            ).clear_value_tags()
        )
    if call.get_axis(table) >= len(table.axes):
        return DataValue(table.clear_value_tags())
    result = table.add_dependencies(
        _record_learned_step(call, table, call.get_axis(table))
    )._replace(group_fields=None)
    if call.has_trait("names"):
        dependencies = frozenset(
            dependency for dependency in result.dependencies if dependency.effect == "filter"
        )
        return DataValue(
            Lineage(
                ensure_axis_count(call.state, table, 2).axes[1:2],
                "array",
                dependencies=dependencies,
                index_kind="labels",
            )
        )
    if call.has_trait("archive"):
        result = result._replace(kind="unknown")
    value = call.make_result(result.clear_value_tags()._replace(key=call.state.create_unique_key()))
    if is_true(call.get_argument("retbins")) or (
        call.has_trait("with-parameter") and len(call.get_all_arguments()) == 1
    ):
        return make_tuple(value, DataValue(result._replace(axes=(), is_summary=True)))
    return value


@register_transfer("learns", "in-place")
def _transfer_in_place(call: LibraryCall) -> AbstractValue:
    """Evaluate a scanpy-style function that mutates its argument or stores a named result in it."""
    target, table = call.get_argument("data"), ensure_axis_count(call.state, call.get_lineage(), 2)
    dependencies = _record_learned_step(call, table, 0)
    name = get_concrete_string(call.get_argument("key_added")) or call.entry.writes
    is_copy = is_true(call.get_argument("copy")) or is_false(call.get_argument("inplace"))
    layer = get_concrete_string(call.get_argument("layer"))
    if table.kind == "array":  # an array cannot store a result, so the result is returned
        table = table.add_dependencies(dependencies)
        if name is None and not is_copy and isinstance(target, DataValue):
            replace_contents(call.state, target, table, call.span)
        return DataValue(table)
    if name is None and call.entry.step == "scale":
        table = _transform_layer(table, layer, dependencies)
    elif name is None or is_true(call.get_argument("subset")):
        table = table.add_dependencies(dependencies)
    else:
        if layer and layer in table.columns:
            dependencies |= table.columns[layer].dependencies
        result_column = ColumnLineage(dependencies, frozenset(), frozenset(), None, is_new=True)
        table = table._replace(columns={**table.columns, name: result_column})
    if is_copy or not isinstance(target, DataValue):
        return DataValue(table)
    replace_contents(call.state, target, table, call.span)
    return NONE


def _transform_layer(table: Lineage, layer: str | None, dependencies: Dependencies) -> Lineage:
    """Return the annotated `table` with `dependencies` on `layer`, or else on its feature matrix.

    A layer that was assigned the feature matrix without a copy changes with it.
    """
    aliases = [name for name, column in table.columns.items() if column.is_alias]
    names = [layer] if layer else [FEATURE_MATRIX, *aliases]
    columns = dict(table.columns)
    for name in names:
        column = columns.get(name) or ColumnLineage(
            frozenset(), frozenset(), frozenset(), None, is_new=False
        )
        columns[name] = column._replace(dependencies=column.dependencies | dependencies)
    return table._replace(columns=columns).add_dependencies(() if layer else dependencies)
