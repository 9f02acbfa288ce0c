"""Enable and disable the probes, hooks and import finder for a script or notebook."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from leakaudit.runtime.hooks import installation
from leakaudit.runtime.instrumentation import import_hook, probes
from leakaudit.runtime.tracking.session import TraceSession


@contextmanager
def enable_instrumentation(
    session: TraceSession, probe_object: object = probes.Probes
) -> Iterator[None]:
    finder = import_hook.UserModuleFinder()
    probes.install_probes(probe_object)
    installation.acquire_patches()
    # After the finders of built-in and frozen modules, which a local file does not override.
    sys.meta_path.insert(2, finder)
    TraceSession.global_session = session
    try:
        yield
    finally:
        TraceSession.global_session = None
        probes.install_probes()
        if finder in sys.meta_path:
            sys.meta_path.remove(finder)
        installation.release_patches()
