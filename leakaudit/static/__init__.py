"""The static front end, which builds `AnalysisRecords` from source code without running it.

The layers are `ir`, `domain`, `transfer`, `interpreter` and `static.project`. Each imports only
from the earlier ones.
"""

from leakaudit.static.project import Project, StaticAnalysis

__all__ = ["Project", "StaticAnalysis"]
