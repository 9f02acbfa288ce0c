"""Models the descriptor protocol: how the attributes of a class are bound, read and assigned."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from leakaudit.domain.interpreter_state import InterpreterState, KeywordArguments
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    Closure,
    InstanceValue,
    Namespace,
    PartialFunction,
    UnionValue,
    UserClass,
)
from leakaudit.ir.nodes import SourceSpan

DESCRIPTOR_TYPES = frozenset(
    ["builtins.staticmethod", "builtins.classmethod", "builtins.property"]
) | {"functools.cached_property"}


@dataclass(eq=False)
class Descriptor(AbstractValue):
    """An instance of one of `DESCRIPTOR_TYPES`, whose unqualified name is `kind`."""

    kind: str
    function: AbstractValue
    setter: AbstractValue | None = None


def create_descriptor(
    kind: str, args: Sequence[AbstractValue], keywords: KeywordArguments
) -> Descriptor:
    """Return the result of calling the descriptor type `kind` with `args` and `keywords`."""
    arguments = {**dict(zip(("fget", "fset"), args, strict=False)), **keywords}
    return Descriptor(kind, arguments.get("fget", NONE), arguments.get("fset"))


def add_accessor(descriptor: Descriptor, name: str, function: AbstractValue) -> Descriptor:
    """Return `descriptor` with `function` as its `getter`, `setter` or `deleter`, by `name`."""
    if name == "setter":
        return replace(descriptor, setter=function)
    return replace(descriptor, function=function) if name == "getter" else descriptor


def find_class_attribute(classes: Sequence[AbstractValue], name: str) -> AbstractValue | None:
    matches = (
        cls.names[name] for cls in classes if isinstance(cls, UserClass) and name in cls.names
    )
    return next(matches, None)


def bind_to_class(member: AbstractValue, cls: AbstractValue) -> AbstractValue:
    """Return the class attribute `member` as it is read from the class `cls`."""
    if isinstance(member, Descriptor) and member.kind == "staticmethod":
        return member.function
    if isinstance(member, Descriptor) and member.kind == "classmethod":
        return PartialFunction(member.function, (cls,))
    return member


def bind_to_instance(
    state: InterpreterState,
    member: AbstractValue,
    instance: InstanceValue,
    name: str,
    span: SourceSpan,
) -> AbstractValue:
    """Return the class attribute `member` as it is read from `instance` under `name`."""
    cls = instance.cls or NONE
    if isinstance(member, Closure) or _is_function_union(member):
        return PartialFunction(member, (instance,))
    if _has_method(member, "__get__"):
        return state.call_method(member, "__get__", [instance, cls], {}, span)
    if not (isinstance(member, Descriptor) and member.kind.endswith("property")):
        return bind_to_class(member, cls)
    value = state.call_value(member.function, [instance], {}, span)
    if member.kind == "cached_property":
        state.heap.bind_name(instance, name, value)
    return value


def assign_attribute(
    state: InterpreterState, owner: Namespace, name: str, value: AbstractValue, span: SourceSpan
) -> None:
    """Assign `value` to the attribute `name` of `owner`, through its setter if it has one."""
    classes = owner.cls.get_mro() if isinstance(owner, InstanceValue) and owner.cls else []
    member = find_class_attribute(classes, name)
    if isinstance(member, Descriptor) and member.setter is not None:
        state.call_value(member.setter, [owner, value], {}, span)
    elif member is not None and _has_method(member, "__set__"):
        state.call_method(member, "__set__", [owner, value], {}, span)
    else:
        state.heap.bind_name(owner, name, value)


def _is_function_union(value: AbstractValue) -> bool:
    return isinstance(value, UnionValue) and all(isinstance(v, Closure) for v in value.options)


def _has_method(value: AbstractValue, name: str) -> bool:
    if not isinstance(value, InstanceValue) or value.cls is None:
        return False
    return find_class_attribute(value.cls.get_mro(), name) is not None
