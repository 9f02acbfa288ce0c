"""Find data leakage in analysis scripts and notebooks.

Public names are imported lazily, so that importing one subpackage does not load the others.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from leakaudit.api.ipython_extension import load_ipython_extension, unload_ipython_extension
    from leakaudit.api.scanning import scan
    from leakaudit.api.tracing import trace
    from leakaudit.api.wrapping import report, unwrap, wrap
    from leakaudit.engine.findings import Finding
    from leakaudit.errors import AuditError, LeakError
    from leakaudit.output.report import Report
    from leakaudit.records import Target
    from leakaudit.version import __version__

__all__ = [
    "AuditError",
    "Finding",
    "LeakError",
    "Report",
    "Target",
    "__version__",
    "load_ipython_extension",
    "report",
    "scan",
    "trace",
    "unload_ipython_extension",
    "unwrap",
    "wrap",
]

_EXPORT_MODULES = {
    "AuditError": "errors",
    "Finding": "engine.findings",
    "LeakError": "errors",
    "Report": "output.report",
    "Target": "records",
    "__version__": "version",
    "load_ipython_extension": "api.ipython_extension",
    "report": "api.wrapping",
    "scan": "api.scanning",
    "trace": "api.tracing",
    "unload_ipython_extension": "api.ipython_extension",
    "unwrap": "api.wrapping",
    "wrap": "api.wrapping",
}

if "IPython" in sys.modules:  # a cell's ID is available only while that cell runs
    import_module(f"{__name__}.runtime.tracking.cell_history").get_cell_history()


def __getattr__(name: str) -> object:
    if name == "scenarios":
        return import_module(f"{__name__}.{name}")
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORT_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
