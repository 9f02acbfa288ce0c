"""Serializes edited cells into the bytes of their file, and replaces the file atomically."""

import io
import json
import os
import re
import shutil
import tempfile
import tokenize
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher

from leakaudit.repair.analysis.program import UnsafeRepairError
from leakaudit.source import Document, UnreadableSourceError, decode_document

_LINE_PATTERN = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_SEPARATOR_PATTERN = re.compile(r"[\s,:]*")
_JSON_DECODER = json.JSONDecoder()


def split_lines(text: str) -> list[str]:
    """Return the lines of `text` with their terminators. A form feed does not end a line."""
    return _LINE_PATTERN.findall(text)


def detect_encoding(data: bytes, *, notebook: bool) -> str:
    """Return the encoding of `data`, in a variant that decodes a byte order mark as a character."""
    if notebook:
        return json.detect_encoding(data).removesuffix("-sig")
    return tokenize.detect_encoding(io.BytesIO(data).readline)[0].removesuffix("-sig")


def encode_edited_file(data: bytes, old: Document, new: Document) -> bytes:
    """Return the file content `data` with the cells of `old` replaced by those of `new`."""
    encoding = detect_encoding(data, notebook=old.is_notebook)
    try:
        text = data.decode(encoding)
        body = text.removeprefix("\ufeff")
        edited = (
            _replace_cell_sources(body, old, new)
            if old.is_notebook
            else _restore_line_endings(body, new.cells[0].text)
        )
        result = (text[: len(text) - len(body)] + edited).encode(encoding)
        is_round_trip = (
            decode_document(old.path, result, notebook=old.is_notebook).cells == new.cells
        )
        if is_round_trip and text.encode(encoding) == data:
            return result
    except UnicodeError, UnreadableSourceError:
        pass
    raise UnsafeRepairError("the file could not be written back as it is encoded")


def _restore_line_endings(old: str, new: str) -> str:
    """Return `new`, whose lines end in line feeds, with the line endings of `old`."""
    old_lines, new_lines = split_lines(old), split_lines(new)
    old_texts = [line.rstrip("\r\n") for line in old_lines]
    endings = [line[len(text) :] for line, text in zip(old_lines, old_texts, strict=True)]
    default_ending = max(("\n", "\r\n", "\r"), key=endings.count)
    texts = [line.rstrip("\n") for line in new_lines]
    blocks = SequenceMatcher(None, old_texts, texts, autojunk=False).get_matching_blocks()
    retained_endings = {b + n: endings[a + n] for a, b, size in blocks for n in range(size)}
    return "".join(
        text + ((retained_endings.get(n) or default_ending) if new_lines[n] != text else "")
        for n, text in enumerate(texts)
    )


def _iterate_json_members(text: str, start: int) -> Iterator[tuple[str | None, int, int]]:
    """Yield the key, start and end of each value of the JSON container at `start` in `text`."""

    def skip_separators(position: int) -> int:
        space = _SEPARATOR_PATTERN.match(text, position)
        return space.end() if space else position

    start = skip_separators(start)
    position = skip_separators(start + 1)
    while text[position] not in "]}":
        key = None
        if text[start] == "{":
            key, position = _JSON_DECODER.raw_decode(text, position)
            position = skip_separators(position)
        _, end = _JSON_DECODER.raw_decode(text, position)
        yield key, position, end
        position = skip_separators(end)


def _iterate_cell_offsets(text: str, start: int = 0) -> Iterator[int]:
    members = {key: offset for key, offset, _ in _iterate_json_members(text, start)}
    if "worksheets" in members:  # nbformat 3
        for _, worksheet_offset, _ in _iterate_json_members(text, members["worksheets"]):
            yield from _iterate_cell_offsets(text, worksheet_offset)
    else:
        yield from (cell for _, cell, _ in _iterate_json_members(text, members["cells"]))


def _replace_cell_sources(text: str, old: Document, new: Document) -> str:
    starts, is_ascii = list(_iterate_cell_offsets(text)), text.isascii()
    for old_cell, cell in reversed(list(zip(old.cells, new.cells, strict=True))):
        if old_cell != cell and cell.number:
            members = {
                key: text_range
                for key, *text_range in _iterate_json_members(text, starts[cell.number - 1])
            }
            start, end = members.get("source") or members["input"]
            text = (
                text[:start]
                + _format_cell_source(text[start:end], cell.text, is_ascii)
                + text[end:]
            )
    return text


def _format_cell_source(old: str, new: str, is_ascii: bool) -> str:
    """Return the cell source `new` as JSON in the layout of `old`: a string or a list of lines."""
    value = json.loads(old)
    new = _restore_line_endings("".join(value), new)
    if isinstance(value, str):
        return json.dumps(new, ensure_ascii=is_ascii)
    text_ranges = [(start, end) for _, start, end in _iterate_json_members(old, 0)]
    encoded_lines = {
        line: old[start:end] for line, (start, end) in zip(value, text_ranges, strict=True)
    }
    opening, closing = old[: text_ranges[0][0]], old[text_ranges[-1][1] :]
    comma = (
        old[text_ranges[0][1] : text_ranges[1][0]]
        if len(text_ranges) > 1
        else f",{opening[1:] or ' '}"
    )
    items = [
        encoded_lines.get(line) or json.dumps(line, ensure_ascii=is_ascii)
        for line in split_lines(new)
    ]
    return opening + comma.join(items) + closing if items else "[]"


def replace_file(path: str, old: bytes, new: bytes) -> None:
    """Atomically replace the content of `path` with `new`, if that content is still `old`.

    Raise `OSError` if the file has changed or cannot be written.
    """
    real_path = os.path.realpath(path)
    status = os.stat(real_path)
    # `os.replace` would bypass the file's permissions.
    if not os.access(real_path, os.W_OK):
        raise OSError(None, "it is read-only")
    descriptor, temporary_path = tempfile.mkstemp(
        dir=os.path.dirname(real_path), prefix=".leakaudit-"
    )
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(new)
            file.flush()
            os.fsync(file.fileno())
        if hasattr(os, "chown"):
            with suppress(PermissionError):
                os.chown(temporary_path, status.st_uid, status.st_gid)
        shutil.copymode(real_path, temporary_path)
        with open(real_path, "rb") as file:
            if file.read() != old:
                raise OSError(None, "it changed while it was being repaired")
        os.replace(temporary_path, real_path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary_path)
