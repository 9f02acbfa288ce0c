"""Masks IPython syntax and Python 2 `print` statements as Python, preserving positions.

Line numbers never change. Columns change only for the first word of a statement that must start
further left and cannot follow a `;`: in `%time for x in y: f(x)`, only `for` moves.
"""

import json
import re
from collections.abc import Sequence

from leakaudit.source.magic_options import (
    STATEMENT_MAGIC,
    TIME_OPTION,
    parse_foreign_magic,
    parse_run_path,
)
from leakaudit.source.prompts import get_prompt_widths
from leakaudit.source.shell_commands import find_script_commands
from leakaudit.source.tokens import STRING_OR_COMMENT

_OTHER_LANGUAGES = frozenset(
    "! bash bigquery cmd cython file html javascript js julia latex markdown octave perl "  # noqa: SIM905
    "powershell r ruby script sh shell sql svg sx system writefile".split()
)
_SHELLS = frozenset(["!", "bash", "cmd", "powershell", "script", "sh", "shell", "sx", "system"])
_DATA_LANGUAGES = frozenset(["julia", "octave", "perl", "r", "ruby", "sql"])
"""The languages whose cells may write data or train a model."""
_WRITTEN_SCRIPT = re.compile(r"%%(?:write)?file\b.*\.py\b")
_CELL_MAGIC = re.compile(
    r"(?:[ \t]*+(?:#.*|%%(?:capture|debug|prun|time|timeit)\b.*)?\n)*[ \t]*(%%(\w+|!))"
)
"""Matches the innermost cell magic. Magics that run their body as a cell may precede it."""

_COMMANDS = (
    "apt|autoreload|cat|cd|conda|cp|curl|env|git|head|less|ll|load_ext|ls|mamba|matplotlib|mkdir|"
    "more|mv|pip|pip3|pylab|reload_ext|rm|rmdir|run|time|timeit|unzip|wget|who|whos"
)
_OPERATOR_WORD = r"(?:and|else|for|if|in|is|or|not[ \t]+in)\b"
# A command without `%`, distinguished from a variable of that name by the text after it.
_AUTOMAGIC = rf"""(?:{_COMMANDS})[ \t]+(?!{_OPERATOR_WORD})(?:[\w~$"']|[-/][^\s=]|\.[./]|[./]$)"""
_PRINT = rf"""print(?:[ \t]*(?:["']|>>|\\$)|[ \t]+(?!{_OPERATOR_WORD})(?:[\w\[{{]|-\w))"""
_HELP = r"[\w.*\[\]()]+[ \t]?\?\??[ \t]*$"

# The patterns are searched separately, because one with a literal prefix is much faster than an
# alternation.
_NEEDS_MASKING_PATTERNS = tuple(
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        rf"\n[ \t]*(?:[%!?]|{_AUTOMAGIC})",
        r"=[ \t]*[%!]",
        r"\?[ \t]*$",
        _PRINT,
        r"\A(?:[ \t]*(?:#.*)?\n)*[ \t]+[^\s#]",
    )
)

_INDENT = re.compile(r"[ \t]*")
_ESCAPE_START = re.compile(rf"[%!?]|{_AUTOMAGIC}|{_HELP}", re.MULTILINE)
_ESCAPED_LINE = re.compile(r"(?:.*\\\n)*.*")
_SHELL_ESCAPE = re.compile(r"(?:!!?|%s(?:x|ystem)\b)((?:.*\\\n)*.*)")
_TARGET = r"""(?:[\w.,* \t]|\([\w., ]*\)|\[(?:[\w., ]*|'[^'\n]*'|"[^"\n]*")\])+"""
_MAGIC_ASSIGNMENT = re.compile(rf"{_TARGET}=[ \t]*(?=![^=]|%[A-Za-z])")
_COMPOUND_STATEMENT = re.compile(
    r"(?:async|class|def|elif|else|except|finally|for|if|try|while|with)\b|@|(?:match|case)\b.*:"
)
_FIRST_WORD = re.compile(r"""@|[^\W\d]\w*\b(?!["'])|[(\[{]|""")
_PRINT_STATEMENT = re.compile(rf"[ \t]*(?={_PRINT})print([ \t]*>>)?", re.MULTILINE)
_TOKEN = re.compile(STRING_OR_COMMENT + r"|\\\n|[][(){}:;\n]")
_BLANK_OR_COMMENT = re.compile(r"[ \t\f]*(?:#.*)?$", re.MULTILINE)


def mask_cell(text: str) -> str:
    """Return the notebook cell `text` as plain Python.

    The body of an unknown cell magic is retained.
    """
    if prompt_widths := get_prompt_widths(text):
        lines = zip(prompt_widths, text.split("\n"), strict=True)
        text = "\n".join(" " * width + line[width:] for width, line in lines)
    magic = _CELL_MAGIC.match(text)
    if magic and magic[2].lower() in _OTHER_LANGUAGES:
        start = magic.start(1)
        assignment = _build_foreign_call(text, start) or _build_cell_call(magic[2], text[start:])
        return "\n" * text.count("\n", 0, start) + assignment + "\n" * text.count("\n", start)
    return _MagicMasker(text, prompt_widths).mask_text() if prompt_widths else mask_lines(text)


def _build_foreign_call(text: str, position: int, *, is_assigned: bool = False) -> str | None:
    """Return an opaque call for a magic at `position` that passes values from another language."""
    magic = parse_foreign_magic(text, position)
    if magic is None:
        return None
    language, inputs, outputs = magic
    targets = "".join(f"{name} = " for name in outputs)
    arguments = ", ".join([*inputs, f'language="{language}"'])
    return f"{targets}__run__({arguments})" if outputs or is_assigned else None


def _build_cell_call(magic_name: str, cell: str) -> str:
    """Return a call that stands for the analysis code in `cell`, or "" if it has none."""
    if magic_name.lower() in _DATA_LANGUAGES:
        return f'__run_process__(language="{magic_name}")'
    if _WRITTEN_SCRIPT.match(cell):
        return "__run_process__()"
    return _build_process_call(cell) if magic_name.lower() in _SHELLS else ""


def _build_process_call(command_line: str) -> str:
    """Return a call that runs the scripts in `command_line`, or "" if there is none."""
    commands = "\n".join(command.text for command in find_script_commands(command_line))
    return f"__run_process__({json.dumps(commands, ensure_ascii=False)})" if commands else ""


def mask_lines(text: str) -> str:
    """Return `text` with its line magics, shell escapes and `print` statements masked as Python."""
    padded = "\n" + text
    if not any(pattern.search(padded) for pattern in _NEEDS_MASKING_PATTERNS):
        return text
    return _MagicMasker(text).mask_text()


class _MagicMasker:
    """Masks `text` by logical line, because `%` and `!` are escapes only at the start of one."""

    def __init__(self, text: str, prompt_widths: Sequence[int] = ()) -> None:
        self.text = text
        self.prompt_widths = prompt_widths
        """The number of leading spaces that replace a prompt, for each line."""
        self.prompt_width = 0
        self.position = 0
        self.opens_block = False
        """Whether the previous statement ended in a colon, so that the next one cannot be omitted.
        """
        self.base_indent: str | None = None
        """The indentation of the first statement, which IPython removes from the whole cell."""

    def mask_text(self) -> str:
        lines, line_index = [], 0
        while self.position <= len(self.text):
            self.prompt_width = self.prompt_widths[line_index] if self.prompt_widths else 0
            lines.append(self._mask_logical_line())
            line_index += lines[-1].count("\n") + 1
            self.position += 1
        return "\n".join(lines)

    def _mask_logical_line(self) -> str:
        if comment := self._consume_pattern(_BLANK_OR_COMMENT):
            return comment[0]
        spaces = self._consume_pattern(_INDENT)
        indent = spaces[0][self.prompt_width :] if spaces else ""
        if _ESCAPE_START.match(self.text, self.position):
            return self._mask_escaped_line(indent)
        if target := self._consume_pattern(_MAGIC_ASSIGNMENT):
            if magic_width := self._consume_statement_magics():
                value = " " * magic_width + self._mask_timed_statement()
            else:
                call = _build_foreign_call(self.text, self.position, is_assigned=True)
                value = (call or "None") + self._skip_escaped_line()
            return self._align_statement(indent, target[0] + value)
        return self._align_statement(indent, self._mask_statement())

    def _mask_escaped_line(self, indent: str) -> str:
        if magic_width := self._consume_statement_magics():
            return self._align_statement(indent, self._mask_timed_statement(), padding=magic_width)
        if path := parse_run_path(self.text, self.position):
            script = json.dumps(path, ensure_ascii=False)
            return self._align_statement(indent, f"__run__({script})" + self._skip_escaped_line())
        if call := _build_foreign_call(self.text, self.position):
            return self._align_statement(indent, call + self._skip_escaped_line())
        command = _SHELL_ESCAPE.match(self.text, self.position)
        if command and (call := _build_process_call(command[1])):
            return self._align_statement(indent, call + self._skip_escaped_line())
        if self.opens_block:
            return self._align_statement(indent, "pass" + self._skip_escaped_line())
        return self._skip_escaped_line()

    def _consume_pattern(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(self.text, self.position)
        if match:
            self.position = match.end()
        return match

    def _consume_statement_magics(self) -> int:
        """Advance `position` past magics that run a statement, such as `%time`.

        Return their total width if a Python statement follows, and otherwise 0.
        """
        start = self.position
        while _ESCAPE_START.match(self.text, self.position) and self._consume_pattern(
            STATEMENT_MAGIC
        ):
            pass
        if _ESCAPE_START.match(self.text, self.position) or _BLANK_OR_COMMENT.match(
            self.text, self.position
        ):
            return 0
        return self.position - start

    def _mask_timed_statement(self) -> str:
        return TIME_OPTION.sub(lambda option: " " * len(option[0]), self._mask_statement())

    def _skip_escaped_line(self) -> str:
        """Advance `position` past a magic or a shell command, and return the newlines in it."""
        line = self._consume_pattern(_ESCAPED_LINE)
        self.opens_block = False
        return "\n" * line[0].count("\n") if line else ""

    def _mask_statement(self) -> str:
        """Consume one logical line of Python, and return it with `print` statements masked."""
        chunks = [self._mask_print_keyword()]
        depth = 0
        while token := _TOKEN.search(self.text, self.position):
            token_text = token[0]
            if token_text == "\n" and depth == 0:
                break
            chunks.append(self.text[self.position : token.end()])
            self.position = token.end()
            if token_text in "([{":
                depth += 1
            elif token_text in ")]}":
                depth = max(depth - 1, 0)
            elif token_text in ":;" and depth == 0:
                self.opens_block = bool(_BLANK_OR_COMMENT.match(self.text, self.position))
                self.opens_block &= token_text == ":"
                chunks.append(self._mask_print_keyword())
        end = token.start() if token else len(self.text)
        chunks.append(self.text[self.position : end])
        self.position = end
        return "".join(chunks)

    def _mask_print_keyword(self) -> str:
        """Consume a Python 2 `print` at `position`, and return text that makes its operands a
        tuple.
        """
        if not _BLANK_OR_COMMENT.match(self.text, self.position):
            self.opens_block = False
        statement = self._consume_pattern(_PRINT_STATEMENT)
        return statement[0].replace("print", "None,").replace(">", " ") if statement else ""

    def _align_statement(self, indent: str, statement: str, padding: int = 0) -> str:
        """Return `statement` at its effective indentation, padded to preserve its
        original columns.
        """
        padding += self.prompt_width
        if self.base_indent is None:
            self.base_indent = indent
        elif not indent.startswith(self.base_indent):
            self.base_indent = ""
        if indent == self.base_indent:
            indent, padding = "", padding + len(indent)
        if not padding:
            return indent + statement
        if padding > 1 and not _COMPOUND_STATEMENT.match(statement):
            return indent + "0;".ljust(padding) + statement
        word = _FIRST_WORD.match(statement)
        end = word.end() if word else 0
        return indent + statement[:end] + " " * (padding if end else 0) + statement[end:]
