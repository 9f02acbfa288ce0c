"""The method names that estimators share across libraries, by what they do."""

FIT_METHODS = frozenset(
    [
        "fit",
        "partial_fit",
        "fit_generator",
        "fit_regularized",
        "train_on_batch",
        "fit_on_texts",
        "build_vocab",
        "adapt",
        "deseq2",
    ]
)
TRANSFORM_METHODS = frozenset(
    ["transform", "texts_to_sequences", "texts_to_matrix", "sequences_to_matrix", "infer_vector"]
)
RESAMPLE_METHODS = frozenset(["fit_resample", "fit_sample"])
SCORE_METHODS = frozenset(["score", "evaluate", "evaluate_generator", "test_on_batch"])
FIT_AND_APPLY_METHODS = {"fit_transform": "transform", "fit_predict": "predict"}
"""For each method that fits and applies in one call, the method that only applies."""
PREDICTION_METHODS = frozenset(
    ["predict", "predict_proba", "predict_log_proba", "decision_function"]
)
"""The methods of scikit-learn's protocol that return predictions."""
SKLEARN_FIT_METHODS = frozenset(["fit", "partial_fit", *FIT_AND_APPLY_METHODS, *RESAMPLE_METHODS])
"""The methods of scikit-learn's and imbalanced-learn's protocols that learn from their rows."""
ESTIMATOR_METHODS = frozenset([
    *SKLEARN_FIT_METHODS - {"fit_sample"}, *PREDICTION_METHODS, "transform", "score",
    "predict_survival_function", "predict_cumulative_hazard_function", "predict_partial_hazard",
])  # fmt: skip
"""The methods that the tracer patches on estimator classes."""
