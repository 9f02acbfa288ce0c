"""Builds one repair as edits to statements and imports that preserve comments and formatting."""

import keyword
import re
import sys
from collections.abc import Callable, Sequence
from itertools import count, takewhile
from typing import NamedTuple

import libcst as cst

from leakaudit.repair.analysis.dataflow import IMPORT_NODES
from leakaudit.repair.analysis.library_calls import AnalyzedProgram
from leakaudit.repair.analysis.program import Statement, TextRange, UnsafeRepairError
from leakaudit.repair.analysis.syntax import get_identifier
from leakaudit.repair.editing.text_edits import EditSet, TextEdit
from leakaudit.source.tokens import find_strings_and_comments

_POSITIONAL_COMMENT = re.compile(r"#!|#.*coding[:=]|\s*#\s*(?:%%|In\[)")
"""Matches a comment that must not be moved: a shebang, an encoding or a cell delimiter."""


class _StatementLines(NamedTuple):
    """The complete lines of a statement, excluding the final line terminator."""

    text_range: TextRange
    indent: str
    comment: str


class SourcePatch:
    """Accumulates the text edits and imports of one repair."""

    def __init__(self, code: AnalyzedProgram, summary: str) -> None:
        self.code, self.summary = code, summary
        self._edits: list[TextEdit] = []
        self.import_edits: list[TextEdit] = []
        self._imported_names: dict[str, str] = {}
        self.affected_statements: set[Statement] = set()
        """The statements that the patch edits, inserts code next to, or reads a learned value from.
        """
        self.new_names: set[str] = set()
        """The names that the patch introduces."""

    def _is_name_used(self, name: str) -> bool:
        return (
            name in self.code.identifiers
            or name in self.code.reserved_names
            or name in self.new_names
        )

    def allocate_name(self, name: str) -> str:
        """Return and reserve a variant of `name` that the file does not use."""
        candidates = (f"{name}_{n}" if n > 1 else name for n in count(1))
        unique_name = next(
            n for n in candidates if not self._is_name_used(n) and not keyword.iskeyword(n)
        )
        self.new_names.add(unique_name)
        return unique_name

    def quote_string(self, text: str) -> str:
        """Return `text` as a string literal, with the quote character that the file mostly uses."""
        if not re.fullmatch(r"[^\"'\\\n]*", text):
            return repr(text)
        return self.code.quote_character + text + self.code.quote_character

    def replace_node(self, node: cst.CSTNode, text: str) -> None:
        self.affected_statements.add(self.code.statement_by_node[node])
        if text != self.code.get_source(node):
            self._edits.append(TextEdit(self.code.get_text_range(node), text))

    def wrap_node(self, node: cst.CSTNode, prefix: str = "", suffix: str = "") -> None:
        self.affected_statements.add(self.code.statement_by_node[node])
        cell, start, end = self.code.get_text_range(node)
        self._edits += [
            TextEdit(TextRange(cell, start, start), prefix),
            TextEdit(TextRange(cell, end, end), suffix),
        ]

    def add_argument(self, call: cst.Call, text: str) -> None:
        self.wrap_node(call.args[-1].value, suffix=f", {text}")

    def insert_before_statement(self, statement: Statement, lines: Sequence[str]) -> None:
        """Insert `lines` before `statement` and its leading comments."""
        self.affected_statements.add(statement)
        (cell, start, _), indent, _ = self._get_statement_lines(statement)
        start -= sum(len(line) + 1 for line in self._get_leading_comments(statement))
        text = "".join(f"{_indent_lines(line, indent)}\n" for line in lines)
        self._edits.append(TextEdit(TextRange(cell, start, start), text))

    def insert_after_statement(self, statement: Statement, lines: Sequence[str]) -> None:
        self.affected_statements.add(statement)
        self._edits.append(self._build_trailing_edit(statement, lines))

    def _build_trailing_edit(self, statement: Statement, lines: Sequence[str]) -> TextEdit:
        (cell, _, end), indent, _ = self._get_statement_lines(statement)
        return TextEdit(
            TextRange(cell, end, end), "".join(f"\n{_indent_lines(s, indent)}" for s in lines)
        )

    def remove_statement(self, statement: Statement) -> None:
        """Delete `statement` and retain its comments."""
        text_range, indent, _ = self._get_statement_lines(statement)
        tokens = find_strings_and_comments(statement.cell.text[text_range.start : text_range.end])
        self._delete_range(
            statement,
            text_range,
            "".join(f"{indent}{t[0]}\n" for t in tokens if t[0].startswith("#")),
        )

    def extract_statement(
        self, statement: Statement, lines: Sequence[str], main_index: int = 0
    ) -> list[str]:
        """Delete `statement`, and return `lines` with its comments attached.

        The leading comments come first, and the trailing comment is appended to the line at
        `main_index`.
        """
        (cell, start, end), indent, comment = self._get_statement_lines(statement)
        leading_comments = self._get_leading_comments(statement)
        self._delete_range(
            statement,
            TextRange(cell, start - sum(len(line) + 1 for line in leading_comments), end),
            "",
        )
        moved = [line.replace(f"\n{indent}", "\n") for line in lines]
        moved[main_index] += comment
        return [line.strip() for line in leading_comments] + moved

    def _get_leading_comments(self, statement: Statement) -> list[str]:
        (_, start, _), indent, _ = self._get_statement_lines(statement)
        lines = reversed(statement.cell.text[:start].split("\n")[:-1])
        comments = takewhile(
            lambda s: s.startswith(f"{indent}#") and not _POSITIONAL_COMMENT.match(s), lines
        )
        return list(comments)[::-1]

    def _delete_range(self, statement: Statement, text_range: TextRange, replacement: str) -> None:
        self.affected_statements.add(statement)
        self._edits.append(TextEdit(text_range._replace(end=text_range.end + 1), replacement))

    def _get_statement_lines(self, statement: Statement) -> _StatementLines:
        cell, start, end = self.code.get_text_range(statement.node)
        text = statement.cell.text
        indent, comment = text[:start].rpartition("\n")[2], text[end:].partition("\n")[0]
        if indent.strip() or comment.strip()[:1] not in ("", "#"):
            raise UnsafeRepairError("a statement shares its line with another, or with a magic")
        return _StatementLines(
            TextRange(cell, start - len(indent), end + len(comment)), indent, comment
        )

    def ensure_import(self, path: str, at_statement: Statement) -> str:
        """Return the expression for `path` in `at_statement`, adding an import if needed."""
        module, _, name = path.rpartition(".")
        available_imports = [
            item for item in self.code.imports if item.statement.dominates_statement(at_statement)
        ]
        for item in available_imports:
            paths = {other.path for other in self.code.imports if other.name == item.name}
            if (
                item.path in (path, module)
                and len(paths) == 1
                and self._is_bound_only_by_imports(item.name, at_statement)
            ):
                return item.name if item.path == path else f"{item.name}.{name}"
        if path not in self._imported_names:
            paths = {item.path for item in self.code.imports if item.name == name}
            is_name_used = self._is_name_used(name) and (
                paths != {path} or not self._is_bound_only_by_imports(name, at_statement)
            )
            alias = self.allocate_name(f"{path.partition('.')[0]}_{name}") if is_name_used else name
            self.new_names.add(alias)
            self._imported_names[path] = alias
            self._add_import(module, f"{name} as {alias}" if is_name_used else name, at_statement)
        return self._imported_names[path]

    def _is_bound_only_by_imports(self, name: str, at_statement: Statement) -> bool:
        bindings = self.code.find_bindings(name, at_statement)
        return all(isinstance(item.node, IMPORT_NODES) for item in bindings)

    def _add_import(self, module: str, imported_name: str, at_statement: Statement) -> None:
        """Import `imported_name` from `module` before `at_statement`.

        It extends an existing import from `module`, or else is inserted in sorted order among the
        imports of its library.
        """
        available_imports = {
            e.statement: e.path
            for e in self.code.imports
            if e.statement.dominates_statement(at_statement)
        }
        for statement, path in available_imports.items():
            node = statement.node
            if isinstance(node, cst.ImportFrom) and path.rpartition(".")[0] == module:
                assert not isinstance(node.names, cst.ImportStar)
                next_alias = next(
                    (a for a in node.names if get_identifier(a.name) > imported_name), None
                )
                cell, start, end = self.code.get_text_range(next_alias or node.names[-1])
                offset, text = (
                    (start, f"{imported_name}, ") if next_alias else (end, f", {imported_name}")
                )
                self.import_edits.append(TextEdit(TextRange(cell, offset, offset), text))
                return
        library = module.partition(".")[0]
        third_party_imports = [
            s
            for s, p in available_imports.items()
            if p.partition(".")[0] not in sys.stdlib_module_names
        ]
        library_imports = [
            s for s in third_party_imports if available_imports[s].partition(".")[0] == library
        ] or third_party_imports
        line = [f"from {module} import {imported_name}"]
        if earlier := [
            statement for statement in library_imports if available_imports[statement] < module
        ]:
            self.import_edits.append(self._build_trailing_edit(earlier[-1], line))
        elif library_imports:
            (cell, start, _), indent, _ = self._get_statement_lines(library_imports[0])
            self.import_edits.append(
                TextEdit(TextRange(cell, start, start), f"{indent}{line[0]}\n")
            )
        else:
            self.insert_before_statement(at_statement, line)

    @property
    def edits(self) -> list[TextEdit]:
        return self.import_edits + self._edits

    def build_edit_set(self) -> EditSet:
        return EditSet(self.code.document, self.edits)


PatchFactory = Callable[[], SourcePatch]
"""Builds one patch for a finding, or raises `UnsafeRepairError` if it is unsafe."""


def append_argument(code: AnalyzedProgram, call: cst.Call, argument: str) -> str:
    """Return the source of `call` with `argument` appended to its arguments."""
    if not call.args:
        return f"{code.get_source(call.func)}({argument})"
    last = call.args[-1].value
    return code.get_source(call, {last: f"{code.get_source(last)}, {argument}"})


def _indent_lines(text: str, indent: str) -> str:
    if "\n" in text and ('"""' in text or "'''" in text):
        raise UnsafeRepairError("a string of several lines would be indented anew")
    return indent + text.replace("\n", f"\n{indent}")
