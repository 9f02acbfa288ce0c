"""Conversion between row bitsets and numpy masks.

Only traced runs import this module, because a static scan does not require numpy.
"""

import numpy as np
from numpy.typing import NDArray


def convert_bitset_to_mask(bits: int, size: int) -> NDArray[np.bool_]:
    data = (bits & (1 << size) - 1).to_bytes(-(-size // 8), "little")
    return np.unpackbits(np.frombuffer(data, np.uint8), count=size, bitorder="little").view(
        np.bool_
    )


def convert_mask_to_bitset(mask: NDArray[np.bool_]) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")
