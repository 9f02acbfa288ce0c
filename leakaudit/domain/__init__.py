"""Abstract values, and the effects of operations on their rows. It traverses no instructions.

The names below are the interface of the runtime front end, which imports no submodule.
"""

from leakaudit.domain.arithmetic import is_group_source, reduce_axes
from leakaudit.domain.assignment import compute_assigned_lineage
from leakaudit.domain.concatenation import merge_lineages, record_row_copies
from leakaudit.domain.evaluations import record_metric_evaluations, record_score, score_predictions
from leakaudit.domain.expression_binding import bind_value, should_bind_arguments
from leakaudit.domain.groupings import is_sample_level
from leakaudit.domain.indexing import index_table
from leakaudit.domain.interpreter_state import KeywordArguments
from leakaudit.domain.lineage import (
    ColumnLineage,
    ColumnSchema,
    Dependencies,
    Dependency,
    Lineage,
    Prediction,
    apply_filter_effect,
    get_field_names,
    sort_dependencies,
)
from leakaudit.domain.model_selection import (
    add_model_selections,
    get_score_steps,
    record_selection,
    record_sweep,
)
from leakaudit.domain.recorder import (
    EvaluationOrigin,
    PendingEvaluation,
    PendingOperation,
    Recorder,
)
from leakaudit.domain.row_selectors import (
    POSITION_AXIS,
    get_common_partitions,
    get_random_partitions,
    make_selector,
    restrict_axis,
)
from leakaudit.domain.table_conversion import get_dependencies, get_lineage
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    ConstantValue,
    DatasetValue,
    DataValue,
    DictState,
    DictValue,
    Estimator,
    FileHandle,
    FitState,
    LazySequence,
    LibraryMethod,
    LibraryReference,
    Scope,
    SequenceState,
    SequenceValue,
    SliceValue,
    get_string,
)

__all__ = [
    "NONE",
    "POSITION_AXIS",
    "AbstractValue",
    "ColumnLineage",
    "ColumnSchema",
    "ConstantValue",
    "DataValue",
    "DatasetValue",
    "Dependencies",
    "Dependency",
    "DictState",
    "DictValue",
    "Estimator",
    "EvaluationOrigin",
    "FileHandle",
    "FitState",
    "KeywordArguments",
    "LazySequence",
    "LibraryMethod",
    "LibraryReference",
    "Lineage",
    "PendingEvaluation",
    "PendingOperation",
    "Prediction",
    "Recorder",
    "Scope",
    "SequenceState",
    "SequenceValue",
    "SliceValue",
    "add_model_selections",
    "apply_filter_effect",
    "bind_value",
    "compute_assigned_lineage",
    "get_common_partitions",
    "get_dependencies",
    "get_field_names",
    "get_lineage",
    "get_random_partitions",
    "get_score_steps",
    "get_string",
    "index_table",
    "is_group_source",
    "is_sample_level",
    "make_selector",
    "merge_lineages",
    "record_metric_evaluations",
    "record_row_copies",
    "record_score",
    "record_selection",
    "record_sweep",
    "reduce_axes",
    "restrict_axis",
    "score_predictions",
    "should_bind_arguments",
    "sort_dependencies",
]
