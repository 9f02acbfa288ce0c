"""Records which constants are options of catalogued calls or column names. Reports may quote these.

Both sets are allow-lists: a constant that is not recorded here is masked.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from leakaudit.catalogue.entries import CatalogueEntry
from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.lineage import Lineage
from leakaudit.domain.recorder import Recorder
from leakaudit.domain.values import (
    AbstractValue,
    ConstantValue,
    DictValue,
    SequenceValue,
    UnionValue,
    get_elements,
    get_string,
)

_OPTION_NAME = re.compile(
    r"""
    # Algorithms and their modes
      (?:\w+_)?(?:strategy|method|mode|metrics?|solver|kernel|loss|activation|criterion|algorithm
                 |initializer|distribution|policy|objective|dtype|init|weights?|axis)
    | scoring|refit|average|multi_class|multioutput|penalty|booster|boosting(?:_type)?|optimizer
    | (?:importance|covariance|loss|task|device)_type|(?:loss|score)_function
    | decision_function_shape|(?:min|max)_(?:samples|child|data)_\w+
    | monitor|direction|padding|reduction|remainder|handle_(?:unknown|missing)|drop|encode|norm
    | affinity|linkage|flavor|kind|how|join|keep|ties|alternative|interpolation|closed|freq|errors
    | orient|layout|device|backend|cv|aggfunc|stop_words|analyzer|threshold
    # File formats
    | sep|delimiter|decimal|thousands|encoding|engine|compression|header|nrows|chunksize
    # Hyperparameters, sizes and seeds
    | (?:n|num|max|min|reg|colsample)_(?:\w+s|iter|depth|bin|df|alpha|lambda|by\w+)
    | (?:test|train|batch|step|leaf|cache)_size|(?:random_)?seed|random_state|learning_rate|lr|eta
    | C|k|alpha|gamma|nu|epsilon|eps|tol|degree|l1_ratio|subsample|frac|q|percentile|momentum
    | epochs|iterations|num_boost_round|units|hidden_layer_sizes|target_sum|validation_split
    """,
    re.VERBOSE,
)
_OPTION_VALUE = re.compile(r"[\w.+*-]{1,40}(?::[a-z]+)?")
_LIST_OPTION_NAME = re.compile(r"scoring|\w*metrics?|hidden_layer_sizes")
"""Under any other keyword, such as `drop` or `weights`, a list may hold data."""
_COLUMN_KEYWORD_FORMS = ("assign", "expressions", "frame", "rename", "select")
"""The forms whose keywords are column names, which may coincide with option names."""
_CALLS_WITH_NAMED_FUNCTIONS = ("agg", "aggregate", "apply", "astype", "select_dtypes", "transform")
_DTYPE = re.compile(
    r"(?:u?int|float|datetime)\d{0,2}|bool|str(?:ing)?|object|category|number", re.I
)


def record_options(
    state: InterpreterState,
    entry: CatalogueEntry,
    args: Sequence[AbstractValue],
    keywords: Mapping[str, AbstractValue],
) -> None:
    """Record the option values in the arguments of a call to `entry`."""
    options = state.recorder.options
    for keyword, value in () if entry.form in _COLUMN_KEYWORD_FORMS else keywords.items():
        is_scalar_option = not isinstance(value, SequenceValue) and _is_option_name(keyword)
        if is_scalar_option or _LIST_OPTION_NAME.fullmatch(keyword):
            options.update(_get_constants(value))
    if entry.role == "learns":
        for value in (*args, *keywords.values()):
            options.update(_find_grid_options(value))
    elif entry.name in _CALLS_WITH_NAMED_FUNCTIONS:
        for value in (*args, *keywords.values()):
            names = _get_constants(value)
            options.update(n for n in names if n in state.catalogue.methods or _DTYPE.fullmatch(n))


def _is_option_name(name: str) -> bool:
    """Return whether `name` is an option, ignoring a pipeline prefix such as `model__`."""
    return bool(_OPTION_NAME.fullmatch(name.rpartition("__")[2]))


def _get_constants(value: AbstractValue) -> Iterator[str]:
    """Yield the one-word constants in `value`, including its alternatives and elements."""
    for item in value.options if isinstance(value, UnionValue) else get_elements(value):
        if isinstance(item, ConstantValue) and _OPTION_VALUE.fullmatch(text := str(item.value)):
            yield text


def _find_grid_options(value: AbstractValue) -> Iterator[str]:
    """Yield the option names and values in a parameter dict, or in a list of them."""
    for grid in (item for item in get_elements(value) if isinstance(item, DictValue)):
        for key, candidates in grid.state.pairs.values():
            if _is_option_name(name := get_string(key) or ""):
                yield name
                yield from _get_constants(candidates)


def record_column_names(recorder: Recorder, table: Lineage, names: Collection[str]) -> None:
    """Record `names` as columns of `table`, if it is a data frame and not, say, a dict."""
    if table.kind == "frame" and len(table.axes) == 2:
        for block in table.rows.blocks:
            recorder.column_names.setdefault(block.source, set()).update(names)
