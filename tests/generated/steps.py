"""Preprocessing templates for generated analyses. `{X}` and `{y}` are the input placeholders."""

from typing import NamedTuple


class Step(NamedTuple):
    rule: str | None
    """The ID of the rule that is violated if the step is fitted on held-out rows."""
    input_types: str
    fit_code: str
    """Code that fits the step on its first line, or on the line that ends in `#`."""
    transform_code: str
    output_type: str | None = None
    estimator: str | None = None
    """The equivalent estimator expression for a Pipeline."""


def _build_estimator_step(rule, name, estimator, input_types="array frame"):
    arguments = "{X}, {y}" if rule.startswith("outcome") else "{X}"
    fit_code = f"{name} = {estimator}.fit({arguments})"
    return Step(rule, input_types, fit_code, f"{name}.transform({{X}})", "array", estimator)


def _build_stateless_step(input_types, transform_code):
    return Step(None, input_types, "", transform_code)


_ARRAY_OR_FRAME = "array frame"
_SCALE, _FIT, _FILTER = "global-scaling", "fit-before-split", "unsupervised-filter"
_SELECT, _ENCODE = "outcome-filter", "outcome-encoding"

IMPUTATIONS = (
    _build_estimator_step(_FIT, "imputer", 'SimpleImputer(strategy="median")'),
    _build_estimator_step(_FIT, "imputer", "KNNImputer(n_neighbors=3)"),
    Step(_FIT, "frame", "medians = {X}.median()", "{X}.fillna(medians)"),
    Step(_FIT, "array", "fill = np.nanmean({X}, axis=0)", "np.where(np.isnan({X}), fill, {X})"),
    _build_stateless_step("frame", "{X}.fillna(0)"),
    _build_stateless_step("array", "np.nan_to_num({X})"),
)
ENCODINGS = (
    Step(
        _ENCODE,
        "frame",
        'risk = {y}.groupby({X}["clinic"]).mean()',
        '{X}.assign(clinic={X}["clinic"].map(risk).fillna(0.5))',
    ),
    Step(
        _ENCODE,
        "frame",
        'risk = {X}.assign(outcome={y}).groupby("clinic")["outcome"].mean().to_dict()',
        '{X}.assign(clinic=[risk.get(each, 0.5) for each in {X}["clinic"]])',
    ),
    _build_estimator_step(
        _ENCODE,
        "encoder",
        'ColumnTransformer([("risk", TargetEncoder(cv=2), ["clinic"])], remainder="passthrough")',
        "frame",
    ),
)
PER_SAMPLE = (
    _build_stateless_step(_ARRAY_OR_FRAME, "np.log1p(np.abs({X}))"),
    _build_stateless_step("array", "{X} - {X}.mean(axis=1, keepdims=True)"),
    _build_stateless_step("array", "({X}.T / np.abs({X}).sum(axis=1)).T"),
    _build_stateless_step("frame", "{X}.div({X}.abs().sum(axis=1), axis=0)"),
    _build_stateless_step("genes", "{X} / {X}.sum() * 100"),
    _build_stateless_step("genes", "{X} - {X}.median(axis=0)"),
)
SCALINGS = (
    _build_estimator_step(_SCALE, "scaler", "StandardScaler()"),
    _build_estimator_step(_SCALE, "scaler", "MinMaxScaler()"),
    _build_estimator_step(_SCALE, "scaler", "RobustScaler()"),
    Step(
        _SCALE, _ARRAY_OR_FRAME, "mean, sd = {X}.mean(axis=0), {X}.std(axis=0)", "({X} - mean) / sd"
    ),
    Step(_SCALE, "array", "low, high = {X}.min(0), {X}.max(0)", "({X} - low) / (high - low)"),
    Step(_SCALE, "array", "centre = np.median({X}, axis=0)", "{X} - centre"),
    Step(_SCALE, "frame", "largest = {X}.abs().max()", "{X}.div(largest)"),
    Step(_SCALE, "genes", "centre = {X}.mean(axis=1)", "{X}.sub(centre, axis=0)"),
    Step(_SCALE, "genes", "mean, sd = {X}.T.mean(), {X}.T.std()", "(({X}.T - mean) / sd).T"),
)
VARIANCE_FILTERS = (
    _build_estimator_step(_FILTER, "varied", "VarianceThreshold(1e-9)"),
    Step(_FILTER, "array", "varied = np.argsort({X}.var(axis=0))[-8:]", "{X}[:, varied]"),
    Step(
        _FILTER,
        "array",
        "spread = np.std({X}, axis=0)\nvaried = spread >= np.median(spread)",
        "{X}[:, varied]",
    ),
    Step(_FILTER, "frame", "varied = {X}.var().nlargest(8).index", "{X}[varied]"),
    Step(_FILTER, "frame", "varied = {X}.std() > 1e-9", "{X}.loc[:, varied]"),
    Step(_FILTER, "genes", "varied = {X}.var(axis=1).sort_values().index[-8:]", "{X}.loc[varied]"),
)
OUTCOME_FILTERS = (
    _build_estimator_step(_SELECT, "selector", "SelectKBest(f_classif, k=4)"),
    _build_estimator_step(
        _SELECT, "selector", "RFE(RidgeClassifier(), n_features_to_select=4, step=8)"
    ),
    Step(
        _SELECT,
        "array",
        "_, p = ttest_ind({X}[{y} == 0], {X}[{y} == 1])\nkeep = np.argsort(p)[:4]",
        "{X}[:, keep]",
    ),
    Step(
        _SELECT,
        "array",
        "gap = np.abs({X}[{y} == 1].mean(axis=0) - {X}[{y} == 0].mean(axis=0))\n"
        "keep = gap.argsort()[::-1][:4]",
        "{X}[:, keep]",
    ),
    Step(
        _SELECT,
        "array",
        "r = [abs(np.corrcoef({X}[:, j], {y})[0, 1]) for j in range({X}.shape[1])]\n"
        "keep = np.argsort(r)[-4:]",
        "{X}[:, keep]",
    ),
    Step(
        _SELECT,
        "array",
        "weights = RidgeClassifier().fit({X}, {y}).coef_.ravel()\n"
        "keep = np.argsort(-np.abs(weights))[:4]",
        "{X}[:, keep]",
    ),
    Step(_SELECT, "frame", "keep = {X}.corrwith({y}).abs().nlargest(4).index", "{X}[keep]"),
    Step(
        _SELECT,
        "frame",
        "p = dict()\nfor gene in {X}.columns:\n"
        "    p[gene] = ttest_ind({X}.loc[{y} == 1, gene], {X}.loc[{y} == 0, gene]).pvalue#\n"
        "keep = sorted(p, key=p.get)[:4]",
        "{X}[keep]",
    ),
    Step(
        _SELECT,
        "frame",
        "f, _ = f_classif({X}, {y})\nkeep = {X}.columns[np.argsort(f)[-4:]]",
        "{X}.loc[:, keep]",
    ),
    Step(
        _SELECT,
        "genes",
        "p = ttest_ind({X}.loc[:, {y} == 1], {X}.loc[:, {y} == 0], axis=1).pvalue\n"
        "keep = {X}.index[np.argsort(p)[:4]]",
        "{X}.loc[keep]",
    ),
)
REDUCTIONS = (
    _build_estimator_step(_FIT, "pca", "PCA(n_components=3)"),
    _build_estimator_step(_FIT, "svd", "TruncatedSVD(3, random_state=0)"),
    Step(_FIT, "array", "axes = np.linalg.svd({X}, full_matrices=False)[2][:3]", "{X} @ axes.T"),
    _build_estimator_step(_ENCODE, "lda", "LinearDiscriminantAnalysis()"),
)


def _build_sampler_step(rule, estimator):
    return Step(
        rule,
        _ARRAY_OR_FRAME,
        f"{{X}}, {{y}} = {estimator}.fit_resample({{X}}, {{y}})",
        "",
        None,
        estimator,
    )


_RESAMPLE = "resample-before-split"
RESAMPLINGS = (
    _build_sampler_step(_RESAMPLE, "SMOTE(k_neighbors=1, random_state=0)"),
    _build_sampler_step(_RESAMPLE, "RandomOverSampler(random_state=0)"),
    _build_sampler_step(None, "RandomUnderSampler(random_state=0)"),
    Step(
        _RESAMPLE,
        "array",
        "extra = resample({X}[{y} == 1], n_samples=10, random_state=0)\n"
        "{X}, {y} = np.vstack([{X}, extra]), np.concatenate([{y}, np.ones(10, dtype=int)])",
        "",
    ),
    Step(
        _RESAMPLE,
        "frame",
        "{X}, {y} = (pd.concat([each, each[{y} == 1]], ignore_index=True) for each in ({X}, {y}))",
        "",
    ),
)
