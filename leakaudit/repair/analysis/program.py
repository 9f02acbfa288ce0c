"""Represents a document as libcst trees, with its statement order and node positions."""

import warnings
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, wraps
from itertools import accumulate
from typing import Any, NamedTuple

import libcst as cst
from libcst.metadata import CodeRange, MetadataWrapper, PositionProvider

from leakaudit.debug import ModuleLogger
from leakaudit.ir.size_limits import find_nesting_violation
from leakaudit.records import Location
from leakaudit.repair.analysis.syntax import get_elements, get_identifier
from leakaudit.source import Cell, Document

_logger = ModuleLogger(__name__)

_FORMATTING_NODES = (
    cst.BaseParenthesizableWhitespace,
    cst.EmptyLine,
    cst.TrailingWhitespace,
    cst.Comma,
)


class UnsafeRepairError(Exception):
    """Raised if a repair is not proven safe. The message gives the reason as a clause."""


class TextRange(NamedTuple):
    """A half-open range of character offsets in the text of one cell."""

    cell: int | None
    start: int
    end: int


@dataclass(eq=False)
class Statement:
    """A simple statement, or the header of a compound statement."""

    node: cst.CSTNode
    cell: Cell
    parent: Statement | None
    conditional_blocks: tuple[cst.CSTNode, ...]
    """The enclosing blocks that may run any number of times, which excludes `with` blocks."""
    index: int
    nodes: list[cst.CSTNode] = field(default_factory=list)
    """All descendant nodes of the statement, excluding those of its nested blocks."""

    @cached_property
    def ancestors(self) -> tuple[Statement, ...]:
        return (self.parent, *self.parent.ancestors) if self.parent else ()

    @cached_property
    def scope(self) -> Statement | None:
        scopes = (s for s in self.ancestors if isinstance(s.node, cst.FunctionDef | cst.ClassDef))
        return next(scopes, None)

    @cached_property
    def enclosing_loops(self) -> frozenset[Statement]:
        loops = (s for s in self.ancestors if isinstance(s.node, cst.For | cst.While))
        return frozenset(loop for loop in loops if loop.scope is self.scope)

    @property
    def controlling_loops(self) -> frozenset[Statement]:
        """Return the enclosing loops, plus this statement if it is a loop."""
        return (
            self.enclosing_loops | {self}
            if isinstance(self.node, cst.For | cst.While)
            else self.enclosing_loops
        )

    @property
    def calls(self) -> list[cst.Call]:
        return [node for node in self.nodes if isinstance(node, cst.Call)]

    @property
    def assignment(self) -> tuple[cst.BaseExpression, cst.BaseExpression] | tuple[None, None]:
        """Return the single target and the value of an assignment, or else `(None, None)`."""
        match self.node:
            case cst.Assign(targets=[assign_target], value=value):
                return assign_target.target, value
            case cst.AnnAssign(target=target, value=cst.BaseExpression() as value):
                return target, value
        return None, None

    @property
    def assigned_values(self) -> list[tuple[str, cst.BaseExpression]]:
        """Return a `(name, value)` pair for each name that is assigned, as in `a, b = c, d`."""
        target, value = self.assignment
        targets, values = get_elements(target), get_elements(value)
        if not targets or len(targets) != len(values):
            targets, values = ([target], [value]) if target and value else ([], [])
        return [
            (get_identifier(a), b)
            for a, b in zip(targets, values, strict=True)
            if get_identifier(a)
        ]

    def get_assigned_value(self, name: str) -> cst.BaseExpression | None:
        return dict(self.assigned_values).get(name)

    def dominates_statement(self, other: Statement) -> bool:
        """Return whether this statement is executed on every control-flow path to `other`."""
        if isinstance(self.node, cst.For):
            return self in other.ancestors
        return (
            self.index < other.index
            and other.conditional_blocks[: len(self.conditional_blocks)] == self.conditional_blocks
        )


def find_outermost_loop(loops: Iterable[Statement]) -> Statement | None:
    return min(loops, key=lambda loop: loop.index, default=None)


def iterate_children(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """Yield the child nodes of `node`, excluding whitespace and commas.

    This is many times faster than `node.children`, which rebuilds the node.
    """
    for name in node.__dataclass_fields__:
        value = getattr(node, name)
        for child in value if isinstance(value, list | tuple) else (value,):
            if isinstance(child, cst.CSTNode) and not isinstance(child, _FORMATTING_NODES):
                yield child


def walk_tree(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    yield node
    for child in iterate_children(node):
        yield from walk_tree(child)


class _ParsedCell(NamedTuple):
    module: cst.Module
    positions: Mapping[cst.CSTNode, CodeRange]


@lru_cache(maxsize=512)
def _parse_cell(cell: Cell) -> _ParsedCell | None:
    if find_nesting_violation(cell.code):
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module = cst.parse_module(cell.code)
    except Exception:  # libcst raises plain exceptions too
        _logger.debug("libcst rejected a cell", exc_info=True)
        return None
    if module.code.rstrip() != cell.code.rstrip():  # positions are those of the printed tree
        return None
    return _ParsedCell(
        module, MetadataWrapper(module, unsafe_skip_copy=True).resolve(PositionProvider)
    )


@lru_cache(maxsize=512)
def compute_line_offsets(text: str) -> list[int]:
    return [0, *accumulate(len(line) + 1 for line in text.split("\n"))]


def memoize_query[P: Program, *Arguments, Result](
    query: Callable[[P, *Arguments], Result],
) -> Callable[[P, *Arguments], Result]:
    """Return a wrapper that caches the results of `query` per program and arguments."""

    @wraps(query)
    def run_cached_query(program: P, *arguments: *Arguments) -> Result:
        key = query, arguments
        if key not in program.query_cache:
            program.query_cache[key] = query(program, *arguments)
        result: Result = program.query_cache[key]
        return result

    return run_cached_query


class Program:
    """The cells of a document, flattened into one sequence of statements in source order."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.cells = {cell.number: cell for cell in document.cells}
        self.statements: list[Statement] = []
        self.parents: dict[cst.CSTNode, cst.CSTNode] = {}
        self.statement_by_node: dict[cst.CSTNode, Statement] = {}
        self.query_cache: dict[Hashable, Any] = {}
        """The cached results of the functions that `memoize_query` decorates."""
        self._trees = {cell.number: _parse_cell(cell) for cell in document.cells}
        self.modules = [tree.module for tree in self._trees.values() if tree]
        self.unparsed_cells = [cell for cell in document.cells if not self._trees[cell.number]]
        for cell in document.cells:
            if tree := self._trees[cell.number]:
                self._add_block(tree.module, cell, None, ())

    def _add_block(
        self,
        block: cst.CSTNode,
        cell: Cell,
        parent: Statement | None,
        conditional_blocks: tuple[cst.CSTNode, ...],
    ) -> None:
        for node in iterate_children(block):
            if isinstance(node, cst.SimpleStatementLine):
                self._add_block(node, cell, parent, conditional_blocks)
                continue
            statement = Statement(node, cell, parent, conditional_blocks, len(self.statements))
            self.statements.append(statement)
            self.parents[node] = block
            self._add_node(node, statement)

    def _add_node(self, node: cst.CSTNode, statement: Statement) -> None:
        if isinstance(node, cst.BaseSuite):
            new_blocks = () if isinstance(statement.node, cst.With) else (node,)
            self._add_block(
                node, statement.cell, statement, statement.conditional_blocks + new_blocks
            )
            return
        statement.nodes.append(node)
        self.statement_by_node[node] = statement
        for child in iterate_children(node):
            self.parents[child] = node
            self._add_node(child, statement)

    def iterate_ancestors(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        """Yield the ancestors of `node`, innermost first, up to and including its statement."""
        while node is not self.statement_by_node[node].node:
            node = self.parents[node]
            yield node

    def is_evaluated_unconditionally(self, node: cst.CSTNode) -> bool:
        """Return whether `node` is evaluated exactly once per execution of its statement."""
        conditional_types = (cst.Lambda, cst.BaseComp, cst.IfExp, cst.BooleanOperation)
        return not any(isinstance(item, conditional_types) for item in self.iterate_ancestors(node))

    def get_text_range(self, node: cst.CSTNode, *, include_parentheses: bool = True) -> TextRange:
        cell = self.statement_by_node[node].cell
        tree = self._trees[cell.number]
        assert tree
        first = last = node
        if include_parentheses and isinstance(node, cst.BaseExpression) and node.lpar:
            first, last = node.lpar[0], node.rpar[-1]
        start, end = tree.positions[first].start, tree.positions[last].end
        starts = compute_line_offsets(cell.text)
        return TextRange(
            cell.number, starts[start.line - 1] + start.column, starts[end.line - 1] + end.column
        )

    def get_source(
        self, node: cst.CSTNode, replacements: Mapping[cst.CSTNode, str] | None = None
    ) -> str:
        """Return the source text of `node`, with `replacements` applied to its descendants."""
        cell, position, end = self.get_text_range(node)
        text, chunks = self.cells[cell].text, []
        text_ranges = ((self.get_text_range(old), new) for old, new in (replacements or {}).items())
        for text_range, new in sorted(text_ranges, key=lambda pair: (pair[0].start, -pair[0].end)):
            if text_range.cell == cell and position <= text_range.start and text_range.end <= end:
                chunks += [text[position : text_range.start], new]
                position = text_range.end
        return "".join(chunks) + text[position:end]

    def find_node(self, location: Location) -> cst.CSTNode | None:
        """Return the smallest expression or statement that covers `location`, or None."""
        tree = self._trees.get(location.cell)
        if tree is None:
            return None
        start = location.line, location.column - 1
        end = location.end_line, location.end_column - 1

        def covers_location(node: cst.CSTNode) -> bool:
            code_range = tree.positions[node]
            first, last = (
                (code_range.start.line, code_range.start.column),
                (code_range.end.line, code_range.end.column),
            )
            return first <= start and end <= last

        started_count = bisect_right(
            self.statements, (location.cell or 0, *start), key=self._get_start_position
        )
        last = self.statements[started_count - 1] if started_count else None
        for statement in (last, *last.ancestors) if last else ():
            if statement.cell.number == location.cell and covers_location(statement.node):
                expressions = (
                    n for n in reversed(statement.nodes) if isinstance(n, cst.BaseExpression)
                )
                return next(filter(covers_location, expressions), statement.node)
        return None

    def _get_start_position(self, statement: Statement) -> tuple[int, int, int]:
        tree = self._trees[statement.cell.number]
        assert tree
        start = tree.positions[statement.node].start
        return statement.cell.number or 0, start.line, start.column
