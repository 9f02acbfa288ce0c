"""Renders a generated analysis as a script, functions, a class or notebook cells."""

import re
from textwrap import indent
from typing import NamedTuple

_LIBRARIES = {
    "imblearn.over_sampling": "RandomOverSampler SMOTE",
    "imblearn.under_sampling": "RandomUnderSampler",
    "scipy.stats": "ttest_ind",
    "sklearn.compose": "ColumnTransformer",
    "sklearn.datasets": "make_classification",
    "sklearn.decomposition": "PCA TruncatedSVD",
    "sklearn.discriminant_analysis": "LinearDiscriminantAnalysis",
    "sklearn.feature_selection": "RFE SelectKBest VarianceThreshold f_classif",
    "sklearn.impute": "KNNImputer SimpleImputer",
    "sklearn.linear_model": "LogisticRegression RidgeClassifier",
    "sklearn.metrics": "accuracy_score f1_score",
    "sklearn.model_selection": "GridSearchCV GroupKFold GroupShuffleSplit KFold StratifiedKFold "
    "TimeSeriesSplit cross_val_predict cross_val_score cross_validate train_test_split",
    "sklearn.naive_bayes": "GaussianNB",
    "sklearn.neighbors": "KNeighborsClassifier",
    "sklearn.pipeline": "Pipeline make_pipeline",
    "sklearn.preprocessing": "MinMaxScaler RobustScaler StandardScaler TargetEncoder",
    "sklearn.svm": "SVC",
    "sklearn.tree": "DecisionTreeClassifier",
    "sklearn.utils": "resample",
}
_MODULES = {name: module for module, names in _LIBRARIES.items() for name in names.split()}
_NAME = re.compile(rf"(?<![\w.-])({'|'.join(_MODULES)})(?![\w-])")
_IMPORT_STYLES = (
    ("from {module} import {name}", "{name}"),
    ("from {module} import {name} as {name}_", "{name}_"),
    ("from {module} import *", "{name}"),
    ("from {package} import {last}", "{last}.{name}"),
    ("import {module}", "{module}.{name}"),
    ("import {module} as {package}_{last}", "{package}_{last}.{name}"),
)


class Outline(NamedTuple):
    load: str
    prepare: str
    split: str
    fit: str
    """Code that computes `score` from the partitions; empty if a cross-validation function is used.
    """
    has_fold_loop: bool


def _render_block(header, *lines):
    return f"{header}\n{indent(_join_lines(*lines), '    ')}"


def _join_lines(*fragments):
    return "\n".join(filter(None, fragments))


def _render_evaluation(outline, fit):
    if not outline.has_fold_loop:
        return _join_lines(outline.split, fit, "print(score)")
    loop_body = indent(_join_lines(fit, "scores.append(score)"), "    ")
    return _join_lines("scores = []", outline.split, loop_body, "print(np.mean(scores))")


def _get_shared_variables(outline):
    return "X, y, groups" if "groups" in outline.load else "X, y"


def _render_sections(outline):
    return [outline.load, outline.prepare, _render_evaluation(outline, outline.fit)]


def _render_flat_script(outline):
    return [_join_lines(*_render_sections(outline))]


def _render_main_function(outline):
    return [
        _join_lines(
            _render_block("def main():", *_render_sections(outline)),
            'if __name__ == "__main__":\n    main()',
        )
    ]


def _render_functions(outline):
    variables = _get_shared_variables(outline)
    call = "fit_and_score(X_train, X_test, y_train, y_test)"
    has_fit_function = outline.fit and not re.search(r"\bX\b", outline.fit)
    code = _join_lines(
        _render_block("def load():", outline.load, f"return {variables}"),
        _render_block(f"def prepare({variables}):", outline.prepare, f"return {variables}"),
        has_fit_function and _render_block(f"def {call}:", outline.fit, "return score"),
        _render_block(
            f"def evaluate({variables}):",
            _render_evaluation(outline, f"score = {call}" if has_fit_function else outline.fit),
        ),
        "evaluate(*prepare(*load()))",
    )
    return [code]


def _render_class(outline):
    load, prepare, evaluate = (
        re.sub(r"(?<![\w.])(X|y|groups)\b(?!=)", r"self.\1", each)
        for each in _render_sections(outline)
    )
    methods = (
        _render_block("def __init__(self):", load),
        _render_block("def prepare(self):", prepare, "return self"),
        _render_block("def evaluate(self):", evaluate),
    )
    return [_join_lines(_render_block("class Study:", *methods), "Study().prepare().evaluate()")]


def _render_notebook(outline):
    return ["", *filter(None, _render_sections(outline))]


def render_outline(rng, outline):
    """Render `outline` in a random layout: one string for a script, or one per notebook cell."""
    fragments = rng.choice(
        [
            _render_flat_script,
            _render_flat_script,
            _render_main_function,
            _render_functions,
            _render_functions,
            _render_class,
            _render_notebook,
        ]
    )(outline)
    statement, reference = rng.choice([_IMPORT_STYLES[0], *_IMPORT_STYLES])
    resamples = "Sampler" in outline.fit + outline.split or "SMOTE" in outline.fit + outline.split
    imports = {"import numpy as np", "import pandas as pd"}

    def qualify_name(match):
        module = _MODULES[match[0]]
        if resamples and module == "sklearn.pipeline":
            module = "imblearn.pipeline"
        package, last = module.split(".")
        names = {"module": module, "package": package, "last": last, "name": match[0]}
        # its `__all__` has experimental names
        is_partial = "*" in statement and last == "model_selection"
        imports.add((_IMPORT_STYLES[0][0] if is_partial else statement).format(**names))
        return reference.format(**names)

    first, *rest = [_NAME.sub(qualify_name, fragment) for fragment in fragments]
    return [_join_lines(*sorted(imports), first), *rest]
