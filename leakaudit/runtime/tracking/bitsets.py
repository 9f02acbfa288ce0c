"""Represent concrete rows as integer bitsets that can be sent between processes.

This module does not import numpy.
"""

from collections.abc import Iterable, Mapping
from typing import Any

RowBitsets = Mapping[Any, int]
"""Maps each source to a bitset with one bit per row position."""


def merge_bitsets(bitsets: Iterable[RowBitsets]) -> RowBitsets:
    result: dict[Any, int] = {}
    for bits in bitsets:
        for source, each in bits.items():
            result[source] = result.get(source, 0) | each
    return result


def has_common_rows(a: RowBitsets, b: RowBitsets) -> bool:
    return any(bits & b.get(source, 0) for source, bits in a.items())


def contains_all_rows(superset: RowBitsets, subset: RowBitsets) -> bool:
    return not any(bits & ~superset.get(source, 0) for source, bits in subset.items())
