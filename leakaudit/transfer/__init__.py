"""Transfer functions for each catalogue role and form. Importing the package registers them."""

from leakaudit.transfer import (  # noqa: F401
    batched_datasets,
    column_expressions,
    cross_validation,
    data_frames,
    data_sources,
    elementwise,
    estimators,
    fit_transform_functions,
    groupby,
    metrics,
    opaque_entries,
    random_generators,
    reshaping,
    sampling,
    splits,
    stacking,
    statistics,
    subsetting,
    table_joins,
    time_series,
)
