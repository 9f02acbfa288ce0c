"""Judgements from the name of an estimator class."""

import re

_CLASSIFIER_PATTERN = re.compile(
    r"Classifier(CV)?$|^LogisticRegression|SVC$|NB$|DiscriminantAnalysis$|^Perceptron$|Centroid$"
)
_REGRESSOR_PATTERN = re.compile(
    r"Regressor$|SVR$|Ridge(CV)?$|^Lasso|^ElasticNet|^(Linear|PLS|ARD)Regression$"
)


def is_classifier_name(name: str) -> bool:
    """Return whether the class `name` is named as scikit-learn's classifiers are."""
    return bool(_CLASSIFIER_PATTERN.search(name))


def is_regressor_name(name: str) -> bool:
    """Return whether the class `name` is named as scikit-learn's regressors are."""
    return bool(_REGRESSOR_PATTERN.search(name))
