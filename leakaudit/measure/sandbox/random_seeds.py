"""Record the system-generated seeds of a run so that its reruns use the same seeds."""

import random
import secrets
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

_NUMPY_SEED_MODULE = "numpy.random.bit_generator"
"""The module that seeds each unseeded generator through its own `secrets.randbits` reference."""
_original_randbits, _original_seed = secrets.randbits, random.Random.seed


@dataclass
class SeedLog:
    """Seeds keyed by the requesting line, so that an extra request elsewhere does not
    shift them.
    """

    python_state: Any = field(default_factory=random.getstate)
    recorded_seeds: dict[tuple[str, int, int], int] = field(default_factory=dict)

    @contextmanager
    def intercept_seeding(self) -> Iterator[None]:
        """Replay recorded seeds inside a `with` block, generating and recording any new ones."""
        request_counts = Counter[tuple[str, int]]()

        def get_recorded_bits(size: int) -> int:
            caller = sys._getframe(1)
            while caller.f_back and caller.f_globals.get("__name__") in (__name__, "random"):
                caller = caller.f_back
            is_cell = caller.f_code.co_filename.startswith("<ipython")
            line = "<cell>" if is_cell else caller.f_code.co_filename, caller.f_lineno
            request_counts[line] += 1
            return self.recorded_seeds.setdefault(
                (*line, request_counts[line]), _original_randbits(size)
            )

        def seed_generator(generator: random.Random, a: Any = None, version: int = 2) -> None:
            _original_seed(generator, get_recorded_bits(256) if a is None else a, version)

        _install_seed_functions(get_recorded_bits, seed_generator)
        try:
            yield
        finally:
            _install_seed_functions(_original_randbits, _original_seed)


def _install_seed_functions(randbits: Any, seed: Any) -> None:
    for module in filter(None, (secrets, sys.modules.get(_NUMPY_SEED_MODULE))):
        vars(module)["randbits"] = randbits
    random.Random.seed = seed  # type: ignore[method-assign]
    vars(random)["seed"] = seed.__get__(vars(random)["_inst"])


def get_random_state() -> tuple[Any, Any]:
    """Return the states of the global random generators of numpy and Python."""
    import numpy as np

    return np.random.get_state(), random.getstate()


def set_random_state(state: tuple[Any, Any]) -> None:
    import numpy as np

    np.random.set_state(state[0])
    random.setstate(state[1])


@contextmanager
def preserve_random_state() -> Iterator[None]:
    before = get_random_state()
    try:
        yield
    finally:
        set_random_state(before)
