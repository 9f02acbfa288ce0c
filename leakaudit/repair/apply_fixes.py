"""Applies the repairs of a file in batches, and retains those that a new scan verifies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from leakaudit.engine.findings import Finding
from leakaudit.repair.analysis.program import UnsafeRepairError
from leakaudit.repair.batches import RepairBatch
from leakaudit.repair.editing.patch import SourcePatch
from leakaudit.repair.editing.text_edits import EditSet
from leakaudit.repair.fixes.strategies import (
    STRATEGIES_BY_RULE,
    generate_patches,
    select_primary_reason,
)
from leakaudit.repair.versions import RepairState, ScannedVersion, VersionScanner
from leakaudit.source import Document

_MAX_SCANS = 16
"""The maximum number of verification scans for one finding."""
_REMAINING_LEAK_REASON = "a leak would be left after the repair"


class AppliedRepair(NamedTuple):
    """One change to a file, and the findings of the original version that it resolves."""

    findings: Sequence[Finding]
    summary: str
    old_document: Document
    build_new_document: Callable[[], Document]
    """A function that returns the document with only this change applied."""


@dataclass
class RepairResult:
    """The original and final versions of a file, with the applied and declined repairs."""

    original: ScannedVersion
    version: ScannedVersion
    repairs: list[AppliedRepair] = field(default_factory=list)
    reasons: dict[Finding, str] = field(default_factory=dict)
    """Maps each unrepaired finding to the reason why its repair was declined."""


def repair_document(
    scanner: VersionScanner, document: Document, is_requested: Callable[[Finding], bool]
) -> RepairResult:
    """Repair the leaks in `document` that satisfy `is_requested`, verifying with `scanner`.

    This iterates to a fixpoint, so a second run changes nothing.
    """
    original = scanner.scan_document(document)
    requested_leaks = [
        leak for leak in original.leaks if leak.rule in STRATEGIES_BY_RULE and is_requested(leak)
    ]
    scheduler = _RepairScheduler(
        RepairState(scanner, original, {leak: leak for leak in original.leaks})
    )
    while pending_leaks := list(filter(scheduler.is_pending, requested_leaks)):
        groups = [pending_leaks]
        while groups:
            groups += reversed(scheduler.process_batch(groups.pop()))
    state = scheduler.state
    reasons = {
        original_leak: reason
        for original_leak, (reason, _) in scheduler.declined.items()
        if original_leak in state.remaining_leaks
    }
    return RepairResult(original, state.version, scheduler.repairs, reasons)


class _RepairScheduler:
    """Schedules batches of repairs, identifying each leak by its finding in the original file."""

    def __init__(self, start: RepairState) -> None:
        self.state = start
        self.repairs: list[AppliedRepair] = []
        self.declined: dict[Finding, tuple[str, int]] = {}
        """Maps each declined leak to the reason and the repair count then.

        A later repair may unblock it.
        """
        self._failed: set[Finding] = set()

    def is_pending(self, original_leak: Finding) -> bool:
        is_declined = original_leak in self.declined and self.declined[original_leak][1] == len(
            self.repairs
        )
        return original_leak in self.state.remaining_leaks and not is_declined

    def process_batch(self, group: Sequence[Finding]) -> list[list[Finding]]:
        """Apply one batch of the leaks in `group`, and return the groups to process next."""
        origins, remaining = self.state.original_leaks, self.state.remaining_leaks
        failed = {
            remaining[original_leak] for original_leak in self._failed if original_leak in remaining
        }
        batch = RepairBatch(
            self.state.version,
            (remaining[original_leak] for original_leak in group if original_leak in remaining),
            failed,
        )
        for leak, reason in batch.declined.items():
            self._record_declined_leak(origins[leak], reason)
        candidate_leaks = [origins[candidate.leak] for candidate in batch.candidates]
        groups = [[origins[leak] for leak in batch.deferred]]
        if len(candidate_leaks) == 1:
            self._repair_single_leak(*candidate_leaks)
        elif candidate_leaks:
            try:
                self._apply_batch(batch)
            except UnsafeRepairError:
                half = len(candidate_leaks) // 2
                groups[:0] = candidate_leaks[:half], candidate_leaks[half:]
        return list(filter(None, groups))

    def _record_declined_leak(self, original_leak: Finding, reason: UnsafeRepairError) -> None:
        self.declined[original_leak] = str(reason), len(self.repairs)

    def _repair_single_leak(self, original_leak: Finding) -> None:
        start = self.state
        try:
            self.state, summary = _PatchSearch(start, original_leak).resolve_leak(start)
        except UnsafeRepairError as reason:
            self._record_declined_leak(original_leak, reason)
            self._failed.add(original_leak)
            return
        old_document, new_document = start.version.code.document, self.state.version.code.document
        self.repairs.append(
            AppliedRepair(
                self.state.list_resolved_leaks(start), summary, old_document, lambda: new_document
            )
        )

    def _apply_batch(self, batch: RepairBatch) -> None:
        start, old_document = self.state, self.state.version.code.document
        edit_set = EditSet(
            old_document, (edit for candidate in batch.candidates for edit in candidate.patch.edits)
        )
        new_state = start.apply_edits(edit_set)
        has_remaining_leak = any(
            start.original_leaks[candidate.leak] in new_state.remaining_leaks
            for candidate in batch.candidates
        )
        if has_remaining_leak or any(
            leak not in new_state.original_leaks for leak in new_state.version.leaks
        ):
            raise UnsafeRepairError(_REMAINING_LEAK_REASON)
        new_state.version.require_no_regression(start.version, edit_set)
        resolved_leaks: dict[SourcePatch, list[Finding]] = {
            candidate.patch: [] for candidate in batch.candidates
        }
        for original_leak in new_state.list_resolved_leaks(start):
            resolved_leaks[batch.find_resolving_patch(start.remaining_leaks[original_leak])].append(
                original_leak
            )
        self.state = new_state
        self.repairs += (
            AppliedRepair(
                findings, patch.summary, old_document, patch.build_edit_set().build_document
            )
            for patch, findings in resolved_leaks.items()
        )


class _PatchSearch:
    """Searches for patches that resolve one leak and any leak that those patches expose."""

    def __init__(self, start: RepairState, leak: Finding) -> None:
        self._start, self._leak = start, leak
        self._scans = 0

    def resolve_leak(self, state: RepairState, summary: str = "") -> tuple[RepairState, str]:
        remaining = (
            k for k in state.version.leaks if state.original_leaks.get(k, self._leak) is self._leak
        )
        leak = next(remaining, None)
        if leak is None:
            state.version.require_no_regression(self._start.version)
            return state, summary
        reasons: list[UnsafeRepairError] = []
        for patch in generate_patches(state.version.build_context(leak), reasons):
            self._scans += 1
            try:
                if self._scans > _MAX_SCANS:
                    raise UnsafeRepairError(_REMAINING_LEAK_REASON)
                return self.resolve_leak(
                    state.apply_edits(patch.build_edit_set()), summary or patch.summary
                )
            except UnsafeRepairError as reason:
                reasons.append(reason)
        cause = select_primary_reason(reasons)
        is_complete = state is self._start or str(cause).startswith(_REMAINING_LEAK_REASON)
        raise cause if is_complete else UnsafeRepairError(f"{_REMAINING_LEAK_REASON}: {cause}")
