"""Applies edits to the text of a document, and preserves all other text."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from leakaudit.repair.analysis.program import TextRange, UnsafeRepairError
from leakaudit.source import Cell, Document
from leakaudit.source.magics import mask_cell, mask_lines


class TextEdit(NamedTuple):
    """The replacement of one text range by `text`."""

    text_range: TextRange
    text: str


class EditSet:
    """The edits of one or more patches, which are applied simultaneously."""

    def __init__(self, document: Document, edits: Iterable[TextEdit]) -> None:
        self.document = document
        self._edits: dict[int | None, list[TextEdit]] = defaultdict(list)
        for edit in sorted(dict.fromkeys(edits), key=lambda edit: edit.text_range[1:]):
            if edit.text or edit.text_range.end > edit.text_range.start:
                self._edits[edit.text_range.cell].append(edit)
        self._shifts = {
            cell: list(
                accumulate(
                    len(text) - (text_range.end - text_range.start)
                    for text_range, text in cell_edits
                )
            )
            for cell, cell_edits in self._edits.items()
        }

    def build_document(self) -> Document:
        mask = mask_cell if self.document.is_notebook else mask_lines
        cells = []
        for cell in self.document.cells:
            text = _apply_edits(cell.text, self._edits[cell.number])
            cells.append(cell if text == cell.text else Cell(cell.number, text, mask(text)))
        return replace(self.document, cells=tuple(cells))

    def map_offset(self, cell: int | None, offset: int) -> int | None:
        """Return the offset after the edits of the character at `offset` in `cell`.

        Return None if that character is replaced.
        """
        edits = self._edits[cell]
        last = bisect_right(edits, offset, key=lambda edit: edit.text_range.start) - 1
        if last < 0:
            return offset
        return None if offset < edits[last].text_range.end else offset + self._shifts[cell][last]


def _apply_edits(text: str, edits: Iterable[TextEdit]) -> str:
    padded, chunks, position = text + "\n", [], 0
    for text_range, new in edits:
        if text_range.start < position:
            raise UnsafeRepairError("two edits fall on the same code")
        chunks += [padded[position : text_range.start], new]
        position = text_range.end
    return ("".join(chunks) + padded[position:]).removesuffix("\n")
