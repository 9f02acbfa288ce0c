"""Decodes a script or a notebook into cells."""

import hashlib
import json
import os
import re
from dataclasses import dataclass, replace
from importlib.util import decode_source
from itertools import pairwise
from pathlib import Path
from typing import Any

from leakaudit.source.magics import mask_cell, mask_lines

# Some files in these formats parse as Python (R's `x <- 1`) and would be reported as audited.
_OTHER_FORMATS = (".r", ".rmd", ".qmd", ".jl", ".m", ".sas", ".do", ".csv", ".tsv", ".json")

_MEGABYTE = 1_000_000
MAX_FILE_BYTES = 500 * _MEGABYTE
"""The maximum size of a file, including the stored outputs of a notebook."""
MAX_CODE_BYTES = 5 * _MEGABYTE
"""The maximum size of the code in a file. libcst needs several hundred times as much memory."""


class UnreadableSourceError(Exception):
    """Raised for a file that cannot be audited. The message states the cause in one line."""


class UnsupportedLanguageError(UnreadableSourceError):
    """Raised for a valid file in a language other than Python."""


@dataclass(frozen=True)
class Cell:
    """A code cell of a notebook, or the entire source of a script."""

    number: int | None
    """The 1-based index of the cell, counting Markdown cells, or None in a script."""
    text: str
    """The original source. LF is the only line terminator; a form feed does not end a line."""
    code: str
    """`text` masked as plain Python, with lines and columns preserved."""


@dataclass(frozen=True)
class Document:
    """A decoded script or notebook."""

    path: str
    cells: tuple[Cell, ...]
    is_notebook: bool
    out_of_order: bool
    """Whether the saved execution counts show that the cells last ran out of order."""
    digest: str = ""
    """The SHA-256 digest of the file's bytes, or "" if the document was not decoded from bytes."""

    @property
    def code(self) -> str:
        return "\n".join(cell.code for cell in self.cells)


def read_document(path: str) -> Document:
    """Read `path` as a notebook if its suffix is `.ipynb`, and otherwise as a script."""
    suffix = Path(path).suffix.lower()
    try:
        with open(path, "rb") as file:
            if suffix in _OTHER_FORMATS:
                raise UnsupportedLanguageError("not a Python script or notebook")
            _check_size_limit(MAX_FILE_BYTES, os.fstat(file.fileno()).st_size, "file")
            data = file.read(-1 if suffix == ".ipynb" else MAX_CODE_BYTES + 1)
    except OSError as error:
        raise UnreadableSourceError((error.strerror or "cannot be read").lower()) from error
    return decode_document(path, data, notebook=suffix == ".ipynb")


def decode_document(path: str, data: bytes, *, notebook: bool) -> Document:
    """Decode `data`, the contents of `path`, as a notebook if `notebook` is true or
    else a script.
    """
    document = _decode_notebook(path, data) if notebook else _decode_script(path, data)
    return replace(document, digest=hashlib.sha256(data).hexdigest())


def _check_size_limit(limit: int, size: int, description: str) -> None:
    if size > limit:
        raise UnreadableSourceError(
            f"the {description} is larger than the limit of {limit // _MEGABYTE} MB"
        )


def _decode_script(path: str, data: bytes) -> Document:
    _check_size_limit(MAX_CODE_BYTES, len(data), "code")
    if b"\0" in data:
        raise UnreadableSourceError(
            "holds null bytes: it is binary, or UTF-16 text to be saved as UTF-8"
        )
    try:
        text = decode_source(data)
    except (SyntaxError, UnicodeError, LookupError) as error:
        cause = error if isinstance(error, UnicodeError) else "invalid or missing coding comment"
        raise UnreadableSourceError(f"cannot be decoded, so save it as UTF-8 ({cause})") from error
    return Document(
        path, (Cell(None, text, mask_lines(text)),), is_notebook=False, out_of_order=False
    )


def _decode_notebook(path: str, data: bytes) -> Document:
    if not data.strip():
        raise UnreadableSourceError("not a notebook: the file is empty")
    try:
        content = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise UnreadableSourceError(f"not a notebook: invalid JSON ({error})") from error
    try:
        _check_notebook_language(content.get("metadata") or {})
        code = [
            (number, cell)
            for number, cell in enumerate(_get_raw_cells(content), 1)
            if _is_code_cell(cell)
        ]
        texts = [(number, _get_cell_source(cell)) for number, cell in code]
    except (AttributeError, KeyError, TypeError) as error:
        raise UnreadableSourceError(
            "not a notebook: the JSON holds no valid list of cells"
        ) from error
    _check_size_limit(MAX_CODE_BYTES, sum(len(text) for _, text in texts), "code")
    saved_counts = (cell.get("execution_count", cell.get("prompt_number")) for _, cell in code)
    counts = [count for count in saved_counts if isinstance(count, int)]
    return Document(
        path,
        tuple(Cell(number, text, mask_cell(text)) for number, text in texts),
        is_notebook=True,
        out_of_order=any(later < earlier for earlier, later in pairwise(counts)),
    )


def _check_notebook_language(metadata: dict[str, Any]) -> None:
    language = (
        (metadata.get("kernelspec") or {}).get("language")
        or (metadata.get("language_info") or {}).get("name")
        or ("R" if (metadata.get("kernelspec") or {}).get("name") == "ir" else "python")
    )
    if "python" not in language.lower():
        raise UnsupportedLanguageError(f"the notebook's language is {language}, not Python")


def _get_raw_cells(content: dict[str, Any]) -> Any:
    if "worksheets" in content:  # nbformat 3
        return [cell for sheet in content["worksheets"] for cell in sheet["cells"]]
    return content["cells"]


def _is_code_cell(cell: dict[str, Any]) -> bool:
    return bool(cell["cell_type"] == "code")


def _get_cell_source(cell: dict[str, Any]) -> str:
    return re.sub(r"\r\n?", "\n", "".join(cell.get("source") or cell.get("input") or ""))
