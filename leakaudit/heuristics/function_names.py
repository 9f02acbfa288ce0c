"""Judgements from the name of a function whose code is not available."""

import re

from leakaudit.records import Role

_OUTPUT = re.compile(r"plot|print|show|display|draw|visuali|^log|save|write|report|heatmap", re.I)
_CROSS_VALIDATION = re.compile(r"(^|_)(loo)?cv($|_)|cross_?val|k_?fold|leave_?one", re.I)
_SPLIT = re.compile("split|stratif|partition", re.I)
_EARLY_STOPPING = re.compile("early_?stop|stopper", re.I)
_TRAINING = re.compile("train|fit", re.I)
_MODELLING = re.compile(r"train|fit|eval|classif|model|predict|score|test|regress|learn|^run", re.I)
_MODELLING_WORD = re.compile(
    r"predict|classif|regress|accura|centroid|outcome|h[eo]ld_?out|cross_?val|leave_?one|k_?fold"
    r"|(?<![a-z])(?:(?:re)?fit|(?:re|pre)?train|(?:folds?|(?:loo)?cv|preds?|auc)(?![a-z]))"
    r"|^(?:score|evaluate\w*|test_on_batch|decision_function|exec|__run__|get_ipython)$"
)
_TRANSPARENT_DECORATOR = re.compile(
    r"cache|memoi[sz]e|deprecat|(^|_)(n?jit|profiler?|time(it|r|d)|retry|register)($|_)|docstring"
    r"|^(command|group|callback|option|argument|route|get|post|cell|task|flow|step|remote|main"
    r"|wraps|dataclass|contextmanager|abstractmethod|override|no_grad)$",
    re.I,
)
_ROLE_PATTERNS: dict[Role, re.Pattern[str]] = {
    "scale": re.compile(r"standardi[sz]|z_?score|min_?max|combat|quantile_?norm", re.I),
    "impute": re.compile(r"imput", re.I),
    "reduce": re.compile(r"(^|_)pca($|_)", re.I),
    "filter": re.compile(
        r"select.*(feat|gene)|(feat|gene).*select|(remove|drop).*correlat|kruskal|anova|wilcox"
        r"|mann_?whit|boruta|mrmr|relief|mutual_?info|differential|(corr|variance)\w*_filter"
        r"|(^|_)(t_?test|rfe|chi2|fdr|limma|deseq2?)($|_)",
        re.I,
    ),
    "resample": re.compile(r"smote|over_?sampl|up_?sampl", re.I),
}


def is_output_name(name: str) -> bool:
    """Return whether the function `name` probably prints, plots or saves its arguments."""
    return bool(_OUTPUT.search(name))


def is_cross_validation_name(name: str) -> bool:
    """Return whether the function `name` probably cross-validates a model."""
    return bool(_CROSS_VALIDATION.search(name))


def is_split_name(name: str) -> bool:
    """Return whether the function `name` probably splits its arguments."""
    return bool(_SPLIT.search(name))


def is_early_stopping_name(name: str) -> bool:
    """Return whether the function `name` probably decides when training stops."""
    return bool(_EARLY_STOPPING.search(name))


def is_training_name(name: str) -> bool:
    """Return whether the function `name` probably trains a model."""
    return bool(_TRAINING.match(name))


def is_modelling_name(name: str) -> bool:
    """Return whether the function `name` probably trains or evaluates a model."""
    return bool(_MODELLING.search(name))


def is_transparent_decorator_name(name: str) -> bool:
    """Return whether the decorator `name` probably only caches, times or registers a function."""
    return bool(_TRANSPARENT_DECORATOR.search(name))


def guess_role(name: str) -> Role | None:
    """Return what the function `name` probably learns, such as `scale` for `zscore`."""
    return next((role for role, pattern in _ROLE_PATTERNS.items() if pattern.search(name)), None)


def is_modelling_word(word: str) -> bool:
    """Return whether the lower-case `word` in a file suggests that it trains or scores a model."""
    return bool(_MODELLING_WORD.search(word))
