"""Models string and path operations, to the extent needed to resolve column and file names."""

import posixpath
import re
from collections.abc import Sequence

from leakaudit.domain.concatenation import merge_lineages
from leakaudit.domain.interpreter_state import InterpreterState, KeywordArguments
from leakaudit.domain.lineage import Lineage
from leakaudit.domain.symbolic_strings import (
    MAX_STRING_LENGTH,
    is_concrete_constant,
    make_placeholder,
)
from leakaudit.domain.table_conversion import get_lineage
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    ConstantValue,
    DataValue,
    FileHandle,
    LazySequence,
    SequenceState,
    SequenceValue,
    get_string,
)
from leakaudit.transfer.data_sources import read_source, snapshot_value

_PLACEHOLDER = re.compile(r"\{(\w*)[^{}]*\}|%(?:\([^)]*\))?[-+ #0-9.]*[a-zA-Z]")
_PURE_STRING_METHODS = frozenset(
    [
        "lower",
        "upper",
        "strip",
        "lstrip",
        "rstrip",
        "title",
        "capitalize",
        "replace",
        "startswith",
        "endswith",
        "split",
    ]
)
_PATH_IDENTITY_METHODS = frozenset(["resolve", "absolute", "expanduser", "as_posix"])


def join_strings(
    state: InterpreterState, fragments: Sequence[AbstractValue], separator: str = ""
) -> AbstractValue:
    """Return `fragments` joined by `separator`. A string built from data keeps only its lineage."""
    lineages = [
        get_lineage(state, fragment).flatten_columns()
        for fragment in fragments
        if not isinstance(fragment, ConstantValue)
    ]
    if any(
        fragment_lineage.dependencies or fragment_lineage.element_rows
        for fragment_lineage in lineages
    ):
        combined = merge_lineages(lineages)
        key = state.intern_key("text", *map(state.get_value_key, fragments))
        current_row = combined.element_rows or (
            combined.rows if separator and combined.axes else None
        )
        return DataValue(
            Lineage(
                key=key,
                dependencies=combined.dependencies,
                element_rows=current_row,
                fields=combined.fields,
                is_summary=combined.is_summary,
            )
        )
    text = separator.join(
        str(fragment.value)
        if isinstance(fragment, ConstantValue)
        else make_placeholder(_get_placeholder_key(state, fragment))
        for fragment in fragments
    )
    return ConstantValue(text) if len(text) <= MAX_STRING_LENGTH else state.make_scalar()


def _get_placeholder_key(state: InterpreterState, value: AbstractValue) -> str:
    return state.intern_key(state.get_value_key(value))


def format_string(
    state: InterpreterState,
    template: str,
    args: Sequence[AbstractValue],
    keywords: KeywordArguments,
) -> AbstractValue:
    """Evaluate `template % args` or `template.format(*args, **keywords)`."""
    fragments: list[AbstractValue] = []
    remaining_args, end = list(args), 0
    for match in _PLACEHOLDER.finditer(template):
        name = match[1] or ""
        if name.isdecimal():
            value = args[int(name)] if len(name) < 3 and int(name) < len(args) else None
        else:
            value = (
                keywords.get(name) if name else remaining_args.pop(0) if remaining_args else None
            )
        fragments += [ConstantValue(template[end : match.start()]), value or state.make_scalar()]
        end = match.end()
    return join_strings(state, [*fragments, ConstantValue(template[end:])])


def get_path_attribute(state: InterpreterState, text: str, name: str) -> AbstractValue:
    """Return the `pathlib` attribute `name` of `text`. Paths are represented as strings."""
    if name == "parent":
        return ConstantValue(posixpath.dirname(text) or ".")
    if name == "parents":
        return LazySequence(
            lambda depth: (
                ConstantValue(text + "/.." * (depth + 1))
                if isinstance(depth, int) and depth < 9
                else state.make_scalar()
            )
        )
    if name in ("name", "stem"):
        base = posixpath.basename(text)
        return ConstantValue(base if name == "name" else posixpath.splitext(base)[0])
    return state.make_scalar(state.intern_key(text, name))


def call_string_method(
    state: InterpreterState,
    owner: ConstantValue,
    name: str,
    args: Sequence[AbstractValue],
    keywords: KeywordArguments,
) -> AbstractValue:
    text, first = str(owner.value), args[0] if args else NONE
    if name == "format":
        return format_string(state, text, args, keywords)
    if name == "join":
        exact = (
            isinstance(first, SequenceValue)
            and first.state.is_exact
            and len(first.state.values) < 100
        )
        if exact and isinstance(first, SequenceValue):
            return join_strings(state, first.state.values, text)
        return join_strings(state, [first, state.make_scalar()], text or " ")
    if name in _PATH_IDENTITY_METHODS:
        return owner
    if name == "joinpath":
        return join_strings(state, [owner, *args], "/")
    if name in ("open", "read_text", "write_text"):
        return call_file_method(state, FileHandle(owner), name.removesuffix("_text"), args)
    if (
        name in _PURE_STRING_METHODS
        and (is_concrete_constant(owner) or name == "replace")
        and all(map(get_string, args))
    ):
        try:
            result = getattr(text, name)(*map(get_string, args))
        except TypeError:
            return state.make_scalar()
        if isinstance(result, list):
            return SequenceValue(SequenceState(tuple(map(ConstantValue, result))))
        return (
            ConstantValue(result) if len(str(result)) <= MAX_STRING_LENGTH else state.make_scalar()
        )
    return state.make_scalar(state.intern_key(text, name, *map(state.get_value_key, args)))


def call_file_method(
    state: InterpreterState, file: FileHandle, name: str, args: Sequence[AbstractValue]
) -> AbstractValue:
    if name == "create_dataset" and len(args) > 1:
        state.write_file(join_strings(state, [file.path, args[0]], "/"), snapshot_value(args[1]))
    if name.startswith("write") and args:
        state.recorder.mark_reported(get_lineage(state, args[0]).flatten_columns().dependencies)
        state.write_file(file.path, args[0], append=True)
        return NONE
    if not name.startswith("read"):
        return file
    return DataValue(
        get_lineage(state, read_source(state, file.path))._replace(label=get_string(file.path))
    )
