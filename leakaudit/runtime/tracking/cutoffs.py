"""Record the loops and functions that ran without probes, and the steps that this affects."""

import sys
from collections.abc import Mapping

from leakaudit.domain import PendingOperation
from leakaudit.engine.reconciliation import PartiallyTracedCode
from leakaudit.records import Location
from leakaudit.runtime.tracking.call_sites import LocationTuple

_UNBOUNDED = sys.maxsize


class UntracedRegions:
    def __init__(self) -> None:
        self._step_ranges: dict[LocationTuple, range] = {}
        """For each region of code, the steps whose inputs or uses may be in untraced iterations."""
        self._approximated_regions: set[LocationTuple] = set()
        self._worker_regions = PartiallyTracedCode()

    def begin_region(self, region: LocationTuple, next_step: int) -> None:
        """Record that `region` runs without probes from step number `next_step` on."""
        earlier = self._step_ranges.get(region)
        self._step_ranges[region] = range(earlier.start if earlier else next_step, _UNBOUNDED)

    def end_region(self, region: LocationTuple, next_step: int, *, has_approximated: bool) -> None:
        """Close the range of `region`, unless it left tables whose lineage is approximated."""
        if has_approximated:
            self._approximated_regions.add(region)
        if region in self._step_ranges and region not in self._approximated_regions:
            self._step_ranges[region] = range(self._step_ranges[region].start, next_step)

    def merge_worker_regions(self, untraced: PartiallyTracedCode) -> None:
        """Add `untraced`, the result of `get_untraced_code` in a worker process."""
        self._worker_regions |= untraced

    def get_untraced_code(
        self, pending_operations: Mapping[int, PendingOperation]
    ) -> PartiallyTracedCode:
        ranges = [steps for steps in self._step_ranges.values() if steps]
        spans = {
            pending.span
            for step, pending in pending_operations.items()
            if any(step in r for r in ranges)
        }
        regions = frozenset(Location(*region) for region in self._step_ranges)
        return self._worker_regions | PartiallyTracedCode(
            regions, frozenset(span.get_location() for span in spans)
        )
