"""Transfer functions for random number generators, whose state changes with each use."""

from collections.abc import Sequence

from leakaudit.domain.interpreter_state import InterpreterState, KeywordArguments
from leakaudit.domain.values import AbstractValue, LibraryReference, RandomGenerator
from leakaudit.ir.nodes import SourceSpan
from leakaudit.transfer.library_call import LibraryCall, register_transfer


@register_transfer("source", "generator")
def _transfer_random_generator(call: LibraryCall) -> AbstractValue:
    seed = call.get_argument("seed")
    if isinstance(seed, RandomGenerator):  # `default_rng(rng)` returns `rng`
        return seed
    return RandomGenerator(f"{call.entry.library}.random", seed)


def call_generator_method(
    state: InterpreterState,
    generator: RandomGenerator,
    name: str,
    args: Sequence[AbstractValue],
    keywords: KeywordArguments,
    span: SourceSpan,
) -> AbstractValue:
    """Call the method `name` of `generator`, which either reseeds it or draws from it."""
    path = f"{generator.path}.{name}"
    entry = state.catalogue.get_function(path)
    if entry is not None and "reseeds" in entry.traits:
        generator.seed = LibraryCall(state, entry, args, keywords, span).get_argument("seed")
        generator.use_count = 0
        return generator
    generator.use_count += 1
    return state.call_value(LibraryReference(path), args, keywords, span)
