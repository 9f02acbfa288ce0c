"""The node classes of the intermediate representation (IR) to which source code is lowered."""

import re
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from leakaudit.records import Location


@dataclass(frozen=True, eq=False)
class CompilationUnit:
    """The source code of one script or one notebook cell."""

    path: str
    cell: int | None
    code: str

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.code))]

    def get_line_and_column(self, offset: int) -> tuple[int, int]:
        """Return the 1-based line and column of the character at `offset` in `code`."""
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1


class SourceSpan(NamedTuple):
    """A range of character offsets in a compilation unit.

    Line numbers are computed only for the spans that are reported.
    """

    unit: CompilationUnit
    start: int
    end: int

    def get_location(self) -> Location:
        unit = self.unit
        return Location(
            unit.path,
            unit.cell,
            *unit.get_line_and_column(self.start),
            *unit.get_line_and_column(self.end),
        )


class ExpressionNode:
    __slots__ = ()


class StatementNode:
    __slots__ = ()


Body = tuple[StatementNode, ...]


@dataclass(slots=True)
class Literal(ExpressionNode):
    value: object


@dataclass(slots=True)
class Name(ExpressionNode):
    name: str


@dataclass(slots=True)
class Attribute(ExpressionNode):
    owner: ExpressionNode
    name: str
    span: SourceSpan


@dataclass(slots=True)
class Subscript(ExpressionNode):
    owner: ExpressionNode
    key: ExpressionNode
    span: SourceSpan


@dataclass(slots=True)
class Slice(ExpressionNode):
    lower: ExpressionNode
    upper: ExpressionNode
    step: ExpressionNode


@dataclass(slots=True)
class Starred(ExpressionNode):
    value: ExpressionNode


@dataclass(slots=True)
class CallExpression(ExpressionNode):
    callee: ExpressionNode
    args: tuple[ExpressionNode, ...]
    keywords: tuple[tuple[str | None, ExpressionNode], ...]
    """The keyword arguments as (name, value) pairs. A name of None represents `**value`."""
    span: SourceSpan


@dataclass(slots=True)
class BinaryOperation(ExpressionNode):
    """An arithmetic, comparison, `and` or `or` expression."""

    op: str
    left: ExpressionNode
    right: ExpressionNode
    span: SourceSpan


@dataclass(slots=True)
class UnaryOperation(ExpressionNode):
    op: str
    value: ExpressionNode


@dataclass(slots=True)
class ConditionalExpression(ExpressionNode):
    test: ExpressionNode
    then_value: ExpressionNode
    else_value: ExpressionNode


@dataclass(slots=True)
class SequenceLiteral(ExpressionNode):
    """A list, tuple or set literal."""

    items: tuple[ExpressionNode, ...]
    is_tuple: bool = False


@dataclass(slots=True)
class DictLiteral(ExpressionNode):
    """A dict literal. In `items`, a key of None represents `**value`."""

    items: tuple[tuple[ExpressionNode | None, ExpressionNode], ...]


@dataclass(slots=True)
class FormattedString(ExpressionNode):
    """An f-string, a t-string or an implicit concatenation of string literals."""

    parts: tuple[ExpressionNode, ...]


@dataclass(slots=True)
class AssignmentExpression(ExpressionNode):
    name: str
    value: ExpressionNode


@dataclass(slots=True)
class Yield(ExpressionNode):
    """An expression that appends `value` to the result of a generator or a comprehension.

    `key` is set only in a dict comprehension.
    """

    value: ExpressionNode
    key: ExpressionNode | None = None


@dataclass(slots=True)
class Comprehension(ExpressionNode):
    """A comprehension, represented as nested loops and conditions around one `Yield`."""

    body: Body
    is_dict: bool


class Parameter(NamedTuple):
    name: str
    default: ExpressionNode | None
    kind: str


class FunctionBody(NamedTuple):
    """The lowered statements of a function, and the properties collected during lowering."""

    body: Body
    is_generator: bool = False
    referenced_names: frozenset[str] = frozenset()
    """Every variable name and attribute name that occurs in `body`."""


@dataclass(slots=True, eq=False)
class FunctionDefinition(ExpressionNode):
    name: str
    parameters: tuple[Parameter, ...]
    decorators: tuple[str, ...]
    """The unqualified names of its decorators, which `DecoratedDefinition` applies."""
    span: SourceSpan
    lazy_body: FunctionBody | Callable[[], FunctionBody]
    """The lowered body or, in an imported module, a callable that parses it on first use."""

    @property
    def body(self) -> Body:
        return self._load_body().body

    @property
    def is_generator(self) -> bool:
        return self._load_body().is_generator

    @property
    def referenced_names(self) -> frozenset[str]:
        return self._load_body().referenced_names

    def _load_body(self) -> FunctionBody:
        if not isinstance(self.lazy_body, FunctionBody):
            self.lazy_body = self.lazy_body()
        return self.lazy_body


@dataclass(slots=True, eq=False)
class ClassDefinition(ExpressionNode):
    name: str
    bases: tuple[ExpressionNode, ...]
    body: Body
    fields: tuple[str, ...]
    """The annotated names, which a dataclass or a NamedTuple accepts as constructor arguments."""


@dataclass(slots=True)
class Decorator:
    name: str
    """The unqualified name of the decorator, without its arguments."""
    expression: ExpressionNode
    span: SourceSpan


@dataclass(slots=True)
class DecoratedDefinition(ExpressionNode):
    """A function or class definition with its `decorators`, outermost first."""

    definition: FunctionDefinition | ClassDefinition
    decorators: tuple[Decorator, ...]


@dataclass(slots=True)
class Assignment(StatementNode):
    targets: tuple[ExpressionNode, ...]
    value: ExpressionNode
    span: SourceSpan


@dataclass(slots=True)
class AugmentedAssignment(StatementNode):
    """An augmented assignment, or `total = total + term`, for which `in_place` is False."""

    target: ExpressionNode
    op: str
    value: ExpressionNode
    span: SourceSpan
    in_place: bool = True


@dataclass(slots=True)
class ExpressionStatement(StatementNode):
    value: ExpressionNode


@dataclass(slots=True)
class IfStatement(StatementNode):
    test: ExpressionNode
    then_body: Body
    else_body: Body


@dataclass(slots=True)
class LoopStatement(StatementNode):
    """A `for` loop or, if `target` is None, a `while` loop whose condition is `header`."""

    target: ExpressionNode | None
    header: ExpressionNode
    """The iterable of a `for` loop, or the condition of a `while` loop."""
    body: Body
    assigned_names: frozenset[str]
    span: SourceSpan


@dataclass(slots=True)
class TryStatement(StatementNode):
    body: Body
    handlers: tuple[Body, ...]


@dataclass(slots=True)
class JumpStatement(StatementNode):
    """A `return`, `raise`, `break` or `continue` statement."""

    kind: str
    value: ExpressionNode | None = None


@dataclass(slots=True)
class ImportStatement(StatementNode):
    """An `import module` statement or, if `member` is set, `from module import member`."""

    module: str
    level: int
    member: str | None
    alias: str | None


@dataclass(slots=True)
class ScopeDeclaration(StatementNode):
    """A `global` or `nonlocal` statement."""

    names: tuple[str, ...]
    is_global: bool


@dataclass(slots=True)
class DeleteStatement(StatementNode):
    target: ExpressionNode


NONE = Literal(None)
UNKNOWN_CONDITION = Name("<undecided>")
"""A condition whose truth value is unknown."""


def build_unparsed_placeholder(span: SourceSpan) -> Body:
    """Return an `exec` call that replaces the unparsable code at `span`.

    Like any unresolved `exec`, it makes the interpreter record a gap.
    """
    return (ExpressionStatement(CallExpression(Name("exec"), (NONE,), (), span)),)
