"""A text-based prefilter that finds the scripts that may write a given data file."""

import re
from collections.abc import Iterable

from leakaudit.source.document import Document

# The patterns are searched separately, because one with a literal prefix is much faster than an
# alternation.
_WRITE_CALL_PATTERNS = tuple(
    map(
        re.compile,
        (
            r"\.to_(?!list|numpy|frame)\w+\(",
            r"save\w{0,40}\(",
            r"dump\w{0,40}\(",
            r"write\w{0,40}\(",
            r'"[wa]b?"',
            r"'[wa]b?'",
        ),
    )
)
_READ_CALL = re.compile(r"(?:read|load)\w{0,40}\(")
_ASSIGNMENT = re.compile(r"\n[ \t]*(?:\w+\.)*(\w+)[ \t]*(?::[^=\n]*)?=[^=\n].*")
_LINE_CONTINUATION = re.compile(r"([(,\\])[ \t]*\n")
_WORD = re.compile(r"\w+")
_MAX_ASSIGNMENT_DEPTH = 2
"""The maximum number of assignments traced between a file name and the call that writes it."""


class WriterIndex:
    """An index of scripts by the words that occur in their file-writing calls."""

    def __init__(self, documents: Iterable[Document]) -> None:
        self._scripts_by_word: dict[str, list[tuple[str, str]]] = {}
        for document in documents:
            lines = _extract_write_lines(document.code)
            for word in set(_WORD.findall(lines.replace("%s", " "))):
                self._scripts_by_word.setdefault(word, []).append((document.path, lines))

    def find_scripts(self, name: str) -> list[str]:
        """Return the paths of the scripts whose write calls contain the file name `name`.

        A name without an extension, such as `train`, is ambiguous, so it must end a string literal.
        """
        word = _WORD.search(name)
        name_pattern = rf"(?:(?<![\w-])|%s){re.escape(name)}" + (
            "" if "." in name else r"""[/\\]*["']"""
        )
        scripts = self._scripts_by_word.get(word[0], ()) if word else ()
        return [path for path, lines in scripts if name in lines and re.search(name_pattern, lines)]


def _extract_write_lines(code: str) -> str:
    """Return the lines of `code` that write files, and the assignments that may define
    their paths.
    """
    if not any(pattern.search(code) for pattern in _WRITE_CALL_PATTERNS):
        return ""
    code = "\n" + _LINE_CONTINUATION.sub(r"\1", code) + "\n"
    starts = {
        code.rfind("\n", 0, match.start()) + 1
        for pattern in _WRITE_CALL_PATTERNS
        for match in pattern.finditer(code)
    }
    lines = frontier = [code[start : code.find("\n", start)] for start in starts]
    assignments = [(match[1], match[0]) for match in _ASSIGNMENT.finditer(code)]
    for _ in range(_MAX_ASSIGNMENT_DEPTH):
        names = set(_WORD.findall("\n".join(frontier)))
        frontier = [
            line for name, line in assignments if name in names and not _READ_CALL.search(line)
        ]
        lines = lines + frontier
    return "\n".join(lines)
