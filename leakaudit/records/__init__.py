"""Plain records of the operations on rows, written by a front end and read by the engine.

This package imports nothing else from leakaudit.
"""

from leakaudit.records.analysis import (
    AnalysisRecords,
    CandidateKind,
    DataCheckRecord,
    Effect,
    Evaluation,
    Lag,
    LineageGap,
    Location,
    Predictor,
    Purpose,
    Role,
    RowGrouping,
    Selection,
    Split,
    Step,
    StepApplication,
)
from leakaudit.records.measurements import (
    Association,
    CheckLimitation,
    Crosstab,
    DataCheckResult,
    DisjointIdentifier,
    GroupKey,
    Measurement,
)
from leakaudit.records.rows import Block, Overlap, Partition, PartitionKind, Rows
from leakaudit.records.target import Target, Unit

__all__ = [
    "AnalysisRecords",
    "Association",
    "Block",
    "CandidateKind",
    "CheckLimitation",
    "Crosstab",
    "DataCheckRecord",
    "DataCheckResult",
    "DisjointIdentifier",
    "Effect",
    "Evaluation",
    "GroupKey",
    "Lag",
    "LineageGap",
    "Location",
    "Measurement",
    "Overlap",
    "Partition",
    "PartitionKind",
    "Predictor",
    "Purpose",
    "Role",
    "RowGrouping",
    "Rows",
    "Selection",
    "Split",
    "Step",
    "StepApplication",
    "Target",
    "Unit",
]
