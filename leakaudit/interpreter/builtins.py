"""Models Python's built-in functions, and standard library functions for containers and paths."""

import posixpath
import re
from collections.abc import Callable, Hashable
from functools import reduce
from typing import NamedTuple

from leakaudit.domain import row_selectors
from leakaudit.domain.arithmetic import combine_elementwise, make_group_axis, reduce_axes
from leakaudit.domain.branch_join import join_alternatives
from leakaudit.domain.concatenation import merge_lineages
from leakaudit.domain.interpreter_state import InterpreterState, KeywordArguments
from leakaudit.domain.lineage import Dependencies, Lineage, apply_filter_effect
from leakaudit.domain.model_selection import (
    accumulates_across_iterations,
    get_score_steps,
    record_selection,
)
from leakaudit.domain.recorder import SelectionMode
from leakaudit.domain.symbolic_strings import get_concrete_string, may_keys_be_equal
from leakaudit.domain.table_conversion import get_column_names, get_dependencies, get_lineage
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    ConstantValue,
    DataValue,
    DictState,
    DictValue,
    FileHandle,
    InstanceValue,
    LazySequence,
    LibraryReference,
    PartialFunction,
    SequenceState,
    SequenceValue,
    SliceValue,
    get_string,
    is_table,
    make_tuple,
)
from leakaudit.interpreter.descriptors import assign_attribute
from leakaudit.interpreter.iteration import get_known_items, get_symbolic_element
from leakaudit.interpreter.mappings import get_dict_keys, join_overwritten_setting, update_dict
from leakaudit.interpreter.sequences import (
    compute_sort_dependencies,
    is_sorted_by_score,
    mark_per_fold,
    mark_selected_item,
)
from leakaudit.interpreter.strings import call_file_method, join_strings
from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import Block, Rows
from leakaudit.transfer.reshaping import get_axis_labels, get_axis_length
from leakaudit.transfer.subsetting import mark_sorted

_INFINITY_LITERAL = re.compile(r"[+-]?inf(inity)?", re.I | re.A)


class BuiltinCall(NamedTuple):
    state: InterpreterState
    name: str
    args: list[AbstractValue]
    keywords: KeywordArguments
    span: SourceSpan

    @property
    def first_argument(self) -> AbstractValue:
        return self.args[0] if self.args else NONE


BuiltinHandler = Callable[[BuiltinCall], AbstractValue]
BUILTIN_HANDLERS: dict[str, BuiltinHandler] = {}
"""The handler of each function in `STANDARD_MODULES`, keyed by unqualified name."""
STANDARD_MODULES = frozenset(
    [
        "builtins",
        "",
        "os",
        "pathlib",
        "collections",
        "itertools",
        "types",
        "tqdm",
        "heapq",
        "functools",
    ]
)


def register_builtin(names: str) -> Callable[[BuiltinHandler], BuiltinHandler]:
    def register_handler(function: BuiltinHandler) -> BuiltinHandler:
        BUILTIN_HANDLERS.update(dict.fromkeys(names.split(), function))
        return function

    return register_handler


@register_builtin("print display pprint")
def _evaluate_print(call: BuiltinCall) -> AbstractValue:
    for value in call.args:
        call.state.recorder.mark_reported(get_dependencies(call.state, value))
    if isinstance(file := call.keywords.get("file"), FileHandle):
        call_file_method(call.state, file, "write", call.args)
    return NONE


@register_builtin("len")
def _evaluate_len(call: BuiltinCall) -> AbstractValue:
    if (
        isinstance(call.first_argument, SequenceValue)
        and call.first_argument.state.is_exact
        and call.first_argument.state.values
    ):
        return ConstantValue(len(call.first_argument.state.values))
    return get_axis_length(call.state, get_lineage(call.state, call.first_argument))


@register_builtin("range xrange trange")
def _evaluate_range(call: BuiltinCall) -> AbstractValue:
    if call.args == [ConstantValue(1)]:
        return SequenceValue(SequenceState((ConstantValue(0),)))
    return call.state.call_value(LibraryReference("numpy.arange"), call.args, {}, call.span)


@register_builtin("enumerate")
def _evaluate_enumerate(call: BuiltinCall) -> AbstractValue:
    state, start = (
        call.state,
        call.state.get_value_key(
            call.keywords.get("start", call.args[-1] if call.args[1:] else ConstantValue(0))
        ),
    )
    if (items := get_known_items(state, call.first_argument)) is not None and isinstance(
        start, int
    ):
        return SequenceValue(
            SequenceState(
                tuple(make_tuple(ConstantValue(n), item) for n, item in enumerate(items, start))
            )
        )
    return LazySequence(
        lambda iteration_key: make_tuple(
            state.make_number(iteration_key),
            get_symbolic_element(state, call.first_argument, iteration_key, call.span),
        )
    )


@register_builtin("zip zip_longest")
def _evaluate_zip(call: BuiltinCall) -> AbstractValue:
    state = call.state
    item_lists = [get_known_items(state, value) for value in call.args]
    if all(items is not None for items in item_lists):
        rows = zip(*(items or () for items in item_lists), strict=False)
        return SequenceValue(SequenceState(tuple(make_tuple(*row) for row in rows)))

    def build_tuple(iteration_key: Hashable) -> AbstractValue:
        items = _align_zipped_rows(
            [get_symbolic_element(state, value, iteration_key, call.span) for value in call.args]
        )
        return make_tuple(
            *(
                mark_per_fold(i) if isinstance(v, SequenceValue) else i
                for i, v in zip(items, call.args, strict=True)
            )
        )

    return LazySequence(build_tuple)


def _align_zipped_rows(items: list[AbstractValue]) -> list[AbstractValue]:
    """Return `items` with their row sources joined, because zipped rows are the same samples."""
    row_sets = [
        item.state.cell_rows or item.state.element_rows
        for item in items
        if isinstance(item, DataValue) and item.state.element_rows
    ]
    if len(row_sets) < 2:
        return items
    sources = Rows(tuple(Block(block.source) for rows in row_sets for block in rows.blocks))

    def join_sources(item: AbstractValue) -> AbstractValue:
        if not (isinstance(item, DataValue) and (rows := item.state.element_rows)):
            return item
        joined = row_selectors.add_joined_sources(item.state.cell_rows or rows, sources)
        if item.state.cell_rows:
            return DataValue(item.state._replace(cell_rows=joined), item.parent)
        return DataValue(item.state._replace(element_rows=joined), item.parent)

    return list(map(join_sources, items))


@register_builtin("reduce")
def _evaluate_reduce(call: BuiltinCall) -> AbstractValue:
    state, (function, items, *start) = (
        call.state,
        [*call.args, NONE, NONE][: max(len(call.args), 2)],
    )
    accumulated = list(start)

    def accumulate_item(item: AbstractValue) -> AbstractValue:
        accumulated.append(
            state.call_value(function, [accumulated[-1], item], {}, call.span)
            if accumulated
            else item
        )
        return NONE

    state.map_elements(items, call.span, accumulate_item)
    return accumulated[-1] if accumulated else NONE


@register_builtin("nlargest nsmallest")
def _evaluate_nlargest(call: BuiltinCall) -> AbstractValue:
    return call.state.get_item(
        _evaluate_sorted(call._replace(args=call.args[1:2])),
        SliceValue(upper=call.first_argument),
        call.span,
    )


@register_builtin("heappush heapify heappop")
def _evaluate_heap_operation(call: BuiltinCall) -> AbstractValue:
    """Evaluate a `heapq` function as an operation on a sorted list, since only the root is read."""
    state, heap = call.state, call.first_argument
    if not isinstance(heap, SequenceValue):
        return state.make_unknown_value()
    if call.name == "heappop":
        return state.call_method(heap, "pop", [ConstantValue(0)], {}, call.span)
    if call.name == "heappush":
        state.call_method(heap, "append", call.args[1:], {}, call.span)
    return state.call_method(heap, "sort", [], {}, call.span)


@register_builtin("product")
def _evaluate_product(call: BuiltinCall) -> AbstractValue:
    state = call.state
    return LazySequence(
        lambda iteration_key: make_tuple(
            *(
                get_symbolic_element(state, value, state.intern_key(n, iteration_key), call.span)
                for n, value in enumerate(call.args)
            )
        )
    )


@register_builtin("combinations permutations")
def _evaluate_combinations(call: BuiltinCall) -> AbstractValue:
    return LazySequence(lambda _: call.first_argument)


@register_builtin("chain from_iterable")
def _evaluate_chain(call: BuiltinCall) -> AbstractValue:
    state, result = call.state, SequenceValue(SequenceState(()))

    def extend_result(items: AbstractValue) -> AbstractValue:
        return state.call_method(result, "extend", [items], {}, call.span)

    state.map_elements(
        call.first_argument if call.name == "from_iterable" else make_tuple(*call.args),
        call.span,
        extend_result,
    )
    return result


@register_builtin("list tuple set frozenset reversed deque iter tqdm tqdm_notebook")
def _evaluate_sequence_constructor(call: BuiltinCall) -> AbstractValue:
    state, iterable = call.state, call.first_argument
    if not call.args:
        return SequenceValue(SequenceState(()))
    if isinstance(iterable, DictValue):
        iterable = get_dict_keys(state, iterable)
    if isinstance(iterable, SequenceValue):
        values = iterable.state.values[::-1] if call.name == "reversed" else iterable.state.values
        return SequenceValue(iterable.state._replace(values=values), call.name == "tuple")
    if (
        isinstance(iterable, DataValue)
        and iterable.state.group_fields is None
        and "tqdm" not in call.name
    ):
        table = iterable.state
        if table.kind == "frame" and len(table.axes) > 1:
            return DataValue(
                get_axis_labels(state, table, 1)._replace(
                    key=state.intern_key("columns", table.key)
                )
            )
        return DataValue(table._replace(kind="array" if table.kind == "frame" else table.kind))
    return iterable


@register_builtin("sorted")
def _evaluate_sorted(call: BuiltinCall) -> AbstractValue:
    state, iterable = call.state, _evaluate_sequence_constructor(call)
    dependencies = compute_sort_dependencies(state, iterable, call.keywords.get("key"), call.span)
    if isinstance(iterable, DataValue):
        return DataValue(
            mark_sorted(
                iterable.state.add_dependencies(
                    apply_filter_effect(dependencies, call.span, iterable.state.rows)
                )
            )
        )
    items = (
        iterable
        if isinstance(iterable, SequenceValue)
        else state.map_elements(iterable, call.span, lambda item: item)
    )
    return SequenceValue(
        SequenceState(
            items.state.values, is_exact=False, dependencies=items.state.dependencies | dependencies
        )
    )


@register_builtin("dict OrderedDict")
def _evaluate_dict(call: BuiltinCall) -> AbstractValue:
    if (
        isinstance(call.first_argument, DataValue)
        and call.first_argument.state.group_fields is None
    ):
        return DataValue(call.first_argument.state)
    mapping = DictValue(DictState({}))
    update_dict(call.state, mapping, call.args, call.keywords, call.span)
    if isinstance(call.first_argument, SequenceValue) and is_sorted_by_score(
        call.state, call.first_argument
    ):
        mapping.state = mapping.state._replace(dependencies=call.first_argument.state.dependencies)
        mapping.is_ranked = True
    return mapping


@register_builtin("defaultdict")
def _evaluate_defaultdict(call: BuiltinCall) -> AbstractValue:
    return DictValue(DictState({}), call.first_argument if call.args else None)


@register_builtin("Counter")
def _evaluate_counter(call: BuiltinCall) -> AbstractValue:
    table = get_lineage(call.state, call.first_argument)
    if not table.axes:
        return DataValue(table._replace(key=call.state.create_unique_key(), is_summary=True))
    counts = reduce_axes(call.state, table, [0, 1, 2], call.name, call.span)
    return DataValue(
        counts._replace(
            axes=(make_group_axis(table.rows, table.fields),), key=call.state.create_unique_key()
        )
    )


@register_builtin("SimpleNamespace")
def _evaluate_simple_namespace(call: BuiltinCall) -> AbstractValue:
    instance = InstanceValue(None)
    instance.names.update(call.keywords)
    return instance


@register_builtin("min max sum any all")
def _evaluate_reduction(call: BuiltinCall) -> AbstractValue:
    state, first = call.state, call.first_argument
    key = state.intern_key(call.name, *map(state.get_value_key, call.args))
    if state.loops and accumulates_across_iterations(first, state.loops[-1]):
        key = state.intern_key(call.name, key, first)  # later iterations may extend `first`

    def record_extremum_selection(value: Lineage, selection_kind: SelectionMode) -> Dependencies:
        scores = get_score_steps(state, value) if call.name in ("min", "max") else frozenset()
        return record_selection(
            state,
            scores,
            call.name,
            selection_kind,
            call.span,
            first if len(call.args) == 1 else None,
        )

    if len(call.args) > 1 and call.name != "sum":
        operands = [get_lineage(state, value) for value in call.args]
        if all(
            isinstance(value, SequenceValue) for value in call.args
        ):  # `max(best, (score, setting))`
            is_first = state.loops and not all(
                get_score_steps(state, operand) for operand in operands
            )
            if choice := record_extremum_selection(
                merge_lineages(operands), "kept" if is_first else "pick"
            ):
                return mark_selected_item(state, join_alternatives(state, call.args), choice)
        result = reduce(
            lambda a, b: combine_elementwise(state, a, b, "encode", call.span), operands
        )
        is_running = NONE in call.args or any(
            operand.buffer_depth for operand in operands
        )  # `max(best, score)`
        choice = record_extremum_selection(result, "kept" if is_running else "value")
        return DataValue(result._replace(key=key).add_dependencies(choice))
    if (key_function := call.keywords.get("key")) is not None:
        dependencies = compute_sort_dependencies(state, first, key_function, call.span)
        dependencies |= record_extremum_selection(Lineage(dependencies=dependencies), "pick")
        with state.enter_loop() as iteration_key:
            return mark_selected_item(
                state, get_symbolic_element(state, first, iteration_key, call.span), dependencies
            )
    if (
        isinstance(first, SequenceValue)
        and call.name != "sum"
        and any(isinstance(v, SequenceValue) for v in first.state.values)
    ):
        dependencies = get_dependencies(state, first) | record_extremum_selection(
            get_lineage(state, first), "pick"
        )
        return mark_selected_item(state, join_alternatives(state, first.state.values), dependencies)
    table = get_lineage(state, first)
    table = table.add_dependencies(record_extremum_selection(table, "value"))
    return DataValue(reduce_axes(state, table, [0], call.name, call.span)._replace(key=key))


@register_builtin("abs round int float bool str repr format pow divmod")
def _evaluate_conversion(call: BuiltinCall) -> AbstractValue:
    state, first = call.state, call.first_argument
    if call.name == "str":
        return join_strings(state, [first])
    if (
        call.name == "int"
        and isinstance(first, ConstantValue)
        and isinstance(first.value, (int, float))
        and abs(first.value) < 1e18
    ):
        return ConstantValue(int(first.value))
    if call.name == "float" and (text := get_string(first)) and _INFINITY_LITERAL.fullmatch(text):
        return ConstantValue(float(text))
    operand = get_lineage(state, first)
    is_parameter = operand.kind == "unknown" and not operand.dependencies and call.name != "abs"
    key = state.intern_key(call.name, *map(state.get_value_key, call.args))
    return (
        state.make_scalar(key)
        if is_parameter and not operand.element_rows
        else DataValue(operand._replace(key=key))
    )


@register_builtin(
    "isinstance issubclass hasattr callable type id hash input dir vars locals globals"
)
def _evaluate_opaque_scalar(call: BuiltinCall) -> AbstractValue:
    return call.state.make_scalar(
        call.state.intern_key(call.name, *map(call.state.get_value_key, call.args))
    )


@register_builtin("next")
def _evaluate_next(call: BuiltinCall) -> AbstractValue:
    if isinstance(call.first_argument, SequenceValue) and is_sorted_by_score(
        call.state, call.first_argument
    ):
        return call.state.get_item(call.first_argument, ConstantValue(0), call.span)
    return get_symbolic_element(call.state, call.first_argument, 0, call.span)


@register_builtin("map starmap")
def _evaluate_map(call: BuiltinCall) -> AbstractValue:
    state = call.state
    rows = (
        _evaluate_zip(call._replace(args=call.args[1:]))
        if call.name == "map"
        else (call.args or [NONE])[-1]
    )
    return state.map_elements(
        rows,
        call.span,
        lambda row: state.call_value(
            call.first_argument, get_known_items(state, row) or [], {}, call.span
        ),
    )


@register_builtin("filter compress")
def _evaluate_filter(call: BuiltinCall) -> AbstractValue:
    state, (first, second, *_) = call.state, (*call.args, NONE, NONE)
    items, dependencies = (
        (first, get_dependencies(state, second))
        if call.name == "compress"
        else (second, compute_sort_dependencies(state, second, first, call.span))
    )
    filtered = state.map_elements(items, call.span, lambda item: item).state
    return SequenceValue(
        SequenceState(
            filtered.values, is_exact=False, dependencies=filtered.dependencies | dependencies
        )
    )


@register_builtin("getattr")
def _evaluate_getattr(call: BuiltinCall) -> AbstractValue:
    name = get_concrete_string(call.args[1]) if len(call.args) > 1 else None
    return (
        call.state.get_attribute(call.first_argument, name, call.span)
        if name
        else call.state.make_unknown_value()
    )


@register_builtin("setattr")
def _evaluate_setattr(call: BuiltinCall) -> AbstractValue:
    if len(call.args) == 3 and isinstance(call.first_argument, InstanceValue):
        state, owner, (key, value) = call.state, call.first_argument, call.args[1:]
        for name in (names := get_column_names(key)) or ():
            assign_attribute(state, owner, name, value, call.span)
        for name, previous in () if names else list(owner.names.items()):
            if may_keys_be_equal(key, ConstantValue(name)):
                state.heap.bind_name(owner, name, join_overwritten_setting(state, previous, value))
    return NONE


@register_builtin("wraps lru_cache update_wrapper")
def _evaluate_function_wrapper(call: BuiltinCall) -> AbstractValue:
    """Evaluate a `functools` helper whose result behaves like the function that it wraps."""
    if call.name != "wraps" and not isinstance(call.first_argument, ConstantValue):
        return call.first_argument
    return PartialFunction(LibraryReference("functools.update_wrapper"), ())


@register_builtin("slice")
def _evaluate_slice(call: BuiltinCall) -> AbstractValue:
    return (
        SliceValue(upper=call.first_argument) if len(call.args) < 2 else SliceValue(*call.args[:3])
    )


@register_builtin("open")
def _evaluate_open(call: BuiltinCall) -> AbstractValue:
    return FileHandle(call.first_argument)


@register_builtin("Path PurePath join abspath realpath normpath expanduser")
def _evaluate_path_join(call: BuiltinCall) -> AbstractValue:
    if len(call.args) == 1 and not is_table(call.first_argument):
        return call.first_argument
    return join_strings(call.state, call.args or [ConstantValue(".")], "/")


@register_builtin("dirname")
def _evaluate_dirname(call: BuiltinCall) -> AbstractValue:
    text = get_string(call.first_argument)
    return (
        _evaluate_opaque_scalar(call)
        if text is None
        else ConstantValue(posixpath.dirname(text) or ".")
    )
