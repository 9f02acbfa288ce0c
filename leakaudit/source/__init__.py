"""Reads scripts and notebooks into cells of plain Python. It imports no other subpackage."""

from leakaudit.source.document import (
    Cell,
    Document,
    UnreadableSourceError,
    UnsupportedLanguageError,
    decode_document,
    read_document,
)
from leakaudit.source.file_system_view import FileSystemView, QueryResults

__all__ = [
    "Cell",
    "Document",
    "FileSystemView",
    "QueryResults",
    "UnreadableSourceError",
    "UnsupportedLanguageError",
    "decode_document",
    "read_document",
]
