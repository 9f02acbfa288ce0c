"""A reproducible order for the members of a set, whose iteration order varies between processes."""

import zlib
from collections.abc import Callable, Collection
from enum import Enum
from typing import Any


def sort_reproducibly[Item](
    items: Collection[Item], key: Callable[[Item], Any] = lambda _: 0
) -> list[Item]:
    """Return `items` sorted by `key`, with ties broken independently of `PYTHONHASHSEED`."""
    if len(items) < 2 or len(set(map(key, items))) == len(items):
        return sorted(items, key=key)
    memo: dict[int, int] = {}
    return sorted(items, key=lambda item: (key(item), _compute_stable_hash(item, memo)))


def _compute_stable_hash(value: object, memo: dict[int, int]) -> int:
    """Return a structural hash of `value` that depends on no hash seed or memory address.

    `memo` maps `id(value)` to its hash, so that a shared substructure is visited once.
    """
    if isinstance(value, (tuple, frozenset)):
        if id(value) not in memo:
            hashes = [_compute_stable_hash(item, memo) for item in value]
            memo[id(value)] = hash(tuple(hashes if isinstance(value, tuple) else sorted(hashes)))
        return memo[id(value)]
    if isinstance(value, int):
        return hash(value)
    text = repr(value) if isinstance(value, (str, float, Enum)) else type(value).__name__
    return zlib.crc32(text.encode())
