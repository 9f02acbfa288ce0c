"""Plans repairs on one version of a file, and groups those that can be applied together."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from leakaudit.engine.findings import Finding
from leakaudit.repair.analysis.program import UnsafeRepairError
from leakaudit.repair.analysis.repair_context import RepairContext
from leakaudit.repair.conflicts import AccessSet
from leakaudit.repair.editing.patch import SourcePatch
from leakaudit.repair.fixes.scaling_functions import is_scaling_function
from leakaudit.repair.fixes.strategies import generate_patches, select_primary_reason
from leakaudit.repair.versions import ScannedVersion


class CandidatePatch(NamedTuple):
    """The preferred patch for a leak, before a scan has verified it."""

    leak: Finding
    patch: SourcePatch
    access_set: AccessSet


class RepairBatch:
    """Assigns each leak a candidate patch, or else defers or declines it."""

    def __init__(
        self, version: ScannedVersion, leaks: Iterable[Finding], failed_leaks: Collection[Finding]
    ) -> None:
        """Plan `leaks` on `version`. Each of `failed_leaks` gets an exclusive verification scan."""
        self._version = version
        self.candidates: list[CandidatePatch] = []
        self.deferred: list[Finding] = []
        self.declined: dict[Finding, UnsafeRepairError] = {}
        self._access_sets: list[AccessSet] = []
        """The access sets of candidates and deferred leaks, so conflicting repairs stay ordered."""
        self._is_full = self._has_import = False
        for leak in leaks:
            if self._is_full:
                self.deferred.append(leak)
                continue
            try:
                context = version.build_context(leak)
                self._add_leak(
                    context, is_exclusive=leak in failed_leaks or is_scaling_function(context)
                )
            except UnsafeRepairError as reason:
                self.declined[leak] = reason
        version.code.reserved_names.clear()

    def _add_leak(self, context: RepairContext, *, is_exclusive: bool) -> None:
        access_set = AccessSet(context)
        if not self._has_conflict(access_set) and not (is_exclusive and self.candidates):
            reasons: list[UnsafeRepairError] = []
            if (patch := next(generate_patches(context, reasons), None)) is None:
                raise select_primary_reason(reasons)
            access_set = AccessSet(context, patch)
            # Two patches would each add a line for the same module.
            if not (self._has_conflict(access_set) or (patch.import_edits and self._has_import)):
                self.candidates.append(CandidatePatch(context.finding, patch, access_set))
                self._access_sets.append(access_set)
                self._is_full = is_exclusive
                self._has_import |= bool(patch.import_edits)
                context.code.reserved_names |= patch.new_names
                return
        self.deferred.append(context.finding)
        self._access_sets.append(access_set)

    def _has_conflict(self, access_set: AccessSet) -> bool:
        return any(map(access_set.has_conflict, reversed(self._access_sets)))

    def find_resolving_patch(self, leak: Finding) -> SourcePatch:
        """Return the candidate patch that resolves `leak`.

        A patch may resolve several leaks, for example if it moves two steps.
        """
        step_statement = self._version.build_context(leak).statement
        patches = [
            item.patch
            for item in self.candidates
            if step_statement in item.access_set.forward_slice
        ]
        if len(patches) != 1:
            raise UnsafeRepairError("it is unclear which repair ends a leak")
        return patches[0]
