"""Maps the lines of notebook cells to lines of the JSON file, which code hosts display."""

import json
import re
from pathlib import Path

from leakaudit.source.document import Document

_SOURCE = re.compile(r'"(?:source|input)"\s*:\s*(?=["\[])')
_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"')


def map_cell_lines(document: Document) -> dict[int | None, list[int]]:
    """Return the JSON line number of each source line in `document`, keyed by cell number.

    The result is empty if the file cannot be read.
    """
    try:
        text = Path(document.path).read_text("utf-8-sig") if document.is_notebook else ""
    except OSError, UnicodeError:
        return {}
    lines_by_cell: dict[int | None, list[int]] = {}
    pending_cells, decoder, line, position = list(document.cells), json.JSONDecoder(), 1, 0
    for key in _SOURCE.finditer(text):
        source, end = decoder.raw_decode(text, key.end())
        if not pending_cells or not all(isinstance(chunk, str) for chunk in source):
            continue
        if re.sub(r"\r\n?", "\n", "".join(source)) == pending_cells[0].text:
            lines = lines_by_cell[pending_cells.pop(0).number] = []
            for chunk in _STRING.finditer(text, key.end(), end):
                line, position = line + text.count("\n", position, chunk.start()), chunk.start()
                lines += [line] * len(re.findall(r"[^\n]*\n|[^\n]+", json.loads(chunk[0])))
    return lines_by_cell
