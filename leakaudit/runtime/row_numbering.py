"""Number the rows of one study and align value snapshots with that numbering."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakaudit.records import Block, Rows
from leakaudit.records.masks import convert_bitset_to_mask, convert_mask_to_bitset
from leakaudit.runtime.tracking.axes import IndexArray, TrackedAxis
from leakaudit.runtime.tracking.bitsets import RowBitsets, merge_bitsets


class RowNumbering:
    """A consecutive numbering of the rows of a study, from 0, in source order."""

    def __init__(self, bitsets: Sequence[RowBitsets]) -> None:
        bits = merge_bitsets(bitsets)
        self._source_masks = {
            source: convert_bitset_to_mask(source_rows, source_rows.bit_length())
            for source, source_rows in bits.items()
        }
        self.source_positions = {
            source: np.flatnonzero(mask) for source, mask in self._source_masks.items()
        }
        self.size = sum(map(len, self.source_positions.values()))
        self.aliases: list[tuple[TrackedAxis, IndexArray]] = []
        """The aligned axes of other sources, each with the study row numbers of its positions."""

    def build_mask(self, bitset: RowBitsets) -> NDArray[np.bool_]:
        return np.concatenate(
            [
                convert_bitset_to_mask(bitset.get(source, 0), len(mask))[mask]
                for source, mask in self._source_masks.items()
            ]
        )

    def resolve_source_rows(self, bits: int) -> Rows:
        """Convert the bitset `bits` of study row numbers to rows of their sources."""
        chosen, blocks, start = convert_bitset_to_mask(bits, self.size), [], 0
        for source, positions in self.source_positions.items():
            source_rows = self._source_masks[source].copy()
            source_rows[positions] = chosen[start : start + len(positions)]
            blocks.append(Block(source, positions=convert_mask_to_bitset(source_rows)))
            start += len(positions)
        return Rows(tuple(block for block in blocks if block.positions))

    def get_row_numbers(self, rows: TrackedAxis) -> IndexArray:
        """Return the study row number of each position of `rows`, or -1 if it has none."""
        result = np.full(rows.size, -1)
        has_study_source = any(source.key in self.source_positions for source in rows.sources)
        for axis, indexes in () if has_study_source else self.aliases:
            if axis.digest == rows.digest:  # also valid for repeated rows
                return indexes
        for axis in (rows, *rows.layers):
            numbers = np.concatenate([*map(self._get_source_row_numbers, axis.sources), [-1]])
            result = np.where(result < 0, numbers[axis.ids], result)
        return result

    def _get_source_row_numbers(self, source: Any) -> IndexArray:
        numbers, start = np.full(source.size, -1), 0
        for key, positions in self.source_positions.items():
            if key == source.key:
                numbers[positions] = start + np.arange(len(positions))
                return numbers
            start += len(positions)
        for axis, indexes in self.aliases:
            if axis.sources == (source,) and axis.find_repeated_rows() is None:
                is_known = (axis.ids >= 0) & (indexes >= 0)
                numbers[axis.ids[is_known]] = indexes[is_known]
        return numbers

    def assemble_column(self, chunks: Sequence[tuple[TrackedAxis, Any]]) -> NDArray[Any] | None:
        """Return the values of `chunks` in study order, or None if any row has no value."""
        indexed = [
            (indexes, values)
            for rows, values in chunks
            if (indexes := self.get_row_numbers(rows)).max(initial=-1) >= 0
        ]
        indexed = [(indexes, np.asarray(values)) for indexes, values in indexed]
        if not indexed or len({values.shape[1:] for _, values in indexed}) > 1:
            return None
        types = {values.dtype for _, values in indexed}
        is_compatible = len(types) == 1 or all(each.kind in "biuf" for each in types)
        column = np.zeros(
            (self.size, *indexed[0][1].shape[1:]),
            np.result_type(*types) if is_compatible else object,
        )
        is_filled = np.zeros(self.size, dtype=bool)
        for indexes, values in indexed:
            column[indexes[indexes >= 0]], is_filled[indexes[indexes >= 0]] = (
                values[indexes >= 0],
                True,
            )
        return column if is_filled.all() else None
