"""Give each row source a key that is stable across reruns, regardless of interventions."""

from collections import Counter
from collections.abc import Hashable

from leakaudit.records import Rows
from leakaudit.runtime.tracking.axes import RowSource, TrackedAxis
from leakaudit.runtime.tracking.session import TraceSession
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter


class _StableKeyInterpreter(ShadowInterpreter):
    def __init__(self, session: TraceSession) -> None:
        super().__init__(session.catalogue, session.target, is_instrumented=True)
        self._source_counts = Counter[Hashable]()

    def create_source_axis(self, size: int, template: Rows | None = None) -> TrackedAxis:
        *prefix, _ = super().create_source_axis(size, template).sources[0].key
        kind = self.span.unit.path, self.span.unit.cell, self.span.start, self.span.end, size
        self._source_counts[kind] += 1
        return TrackedAxis((RowSource((*prefix, f"{kind}{self._source_counts[kind]}"), size),))

    def has_opaque_source(self, axis: TrackedAxis) -> bool:
        """Return whether the table of `axis` came from untraced code."""
        return all(source.key in self._opaque_sources for source in axis.sources)


class StableKeySession(TraceSession):
    def __init__(self, template: TraceSession) -> None:
        super().__init__(template.libraries, is_instrumented=True)
        self.update_target(template.target)
        self._interpreter = self.stable_interpreter = _StableKeyInterpreter(self)
