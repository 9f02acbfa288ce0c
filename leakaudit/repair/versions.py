"""Scans versions of a file under repair, and checks a version for regressions."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import libcst as cst

from leakaudit.catalogue.entries import load_catalogue
from leakaudit.engine.fact_derivation import derive_facts
from leakaudit.engine.findings import Finding, build_finding, merge_findings
from leakaudit.records import LineageGap, Location, Target
from leakaudit.redaction.allowlist import Allowlist, build_allowlist
from leakaudit.redaction.path_names import PathFormatter
from leakaudit.repair.analysis.library_calls import AnalyzedProgram
from leakaudit.repair.analysis.program import UnsafeRepairError, compute_line_offsets
from leakaudit.repair.analysis.repair_context import RepairContext
from leakaudit.repair.editing.text_edits import EditSet
from leakaudit.scanning.auditor import FileAuditor
from leakaudit.scanning.discovery import AuditJob
from leakaudit.source import Document, UnreadableSourceError
from leakaudit.source.syntax_tree import parse_ast
from leakaudit.static import Project


class VersionScanner:
    """Scans the versions of one file in memory."""

    def __init__(
        self, job: AuditJob, names: PathFormatter, target: Target | None, importers: Sequence[str]
    ) -> None:
        self._job, self._importers = job, importers
        self._catalogue = load_catalogue(job.config.libraries)
        self._project = Project(self._catalogue)
        self._auditor = FileAuditor((), names, include_data=True, target=target)

    def scan_document(self, document: Document) -> ScannedVersion:
        try:
            analysis = self._project.analyse_document(document)
        except UnreadableSourceError as error:
            raise UnsafeRepairError("the repaired code would not parse") from error
        derived = derive_facts(
            analysis.records, self._job.config.target.apply_overrides(self._auditor.target)
        )
        findings = [build_finding(fact, "static") for fact in derived.facts]
        audit = self._auditor.build_file_audit(self._job, document, analysis, findings, derived)
        steps = analysis.records.steps.values()
        return ScannedVersion(
            AnalyzedProgram(document, self._catalogue, self._importers),
            audit.file.path,
            merge_findings(audit.findings),
            [s.location for s in steps if s.role == "model" and s.location.path == document.path],
            [gap for gaps in derived.gaps.values() for gap in gaps],
            {score.location for score in derived.scores},
            build_allowlist(analysis.known_literals, (f.subject for f in findings), derived.inputs),
        )


class _AuditCounts(NamedTuple):
    """The counts of the gaps, scores and findings of an audit, excluding its leaks."""

    gaps: Counter[Hashable]
    scores: Counter[Hashable]
    notes: Counter[Hashable]
    exempt_findings: Counter[Hashable]


@dataclass(frozen=True, eq=False)
class ScannedVersion:
    """One version of a file, with the results of its scan."""

    code: AnalyzedProgram
    name: str
    findings: Sequence[Finding]
    models: Sequence[Location]
    gaps: Sequence[LineageGap]
    scores: set[Location]
    allowlist: Allowlist

    @cached_property
    def leaks(self) -> list[Finding]:
        """Return the errors and warnings that are not suppressed or allowed, in source order."""
        leaks = (item for item in self.findings if _is_active_leak(item))
        return sorted(leaks, key=lambda item: (item.location.cell or 0, *item.location[2:4]))

    def get_position_key(self, location: Location, edit_set: EditSet | None = None) -> Hashable:
        """Return a key for the start of `location` that is comparable across versions.

        If `edit_set` is passed, the key is that of the position after its edits.
        """
        path, cell, line, column, *_ = location
        if path not in (self.name, self.code.document.path) or cell not in self.code.cells:
            return location
        offset = compute_line_offsets(self.code.cells[cell].text)[line - 1] + column - 1
        return cell, edit_set.map_offset(cell, offset) if edit_set else offset

    @cached_property
    def _model_nodes(self) -> list[cst.CSTNode]:
        return list(dict.fromkeys(filter(None, map(self.code.find_node, self.models))))

    def build_context(self, finding: Finding) -> RepairContext:
        step_node = (
            self.code.find_node(finding.location) if finding.location.path == self.name else None
        )
        if step_node is None:
            raise UnsafeRepairError("the step is in another file")
        return RepairContext(
            self.code,
            finding,
            step_node,
            [node for node in self._model_nodes if node is not step_node],
        )

    def require_no_regression(
        self, old: ScannedVersion, batch_edits: EditSet | None = None
    ) -> None:
        """Raise `UnsafeRepairError` if this version regresses from `old` in anything but leaks.

        Leaks are compared individually elsewhere. With `batch_edits`, counts are compared per
        location, so that one repair cannot offset the regression of another.
        """
        cells = zip(old.code.document.cells, self.code.document.cells, strict=True)
        is_broken = any(a != b and parse_ast(a.code) and not parse_ast(b.code) for a, b in cells)
        if is_broken or len(self.code.unparsed_cells) > len(old.code.unparsed_cells):
            raise UnsafeRepairError("the repaired code would not parse")
        if names := self.code.find_undefined_names() - old.code.find_undefined_names():
            raise UnsafeRepairError(f"the repair would leave `{min(names)}` undefined")
        new_counts = self._count_results(self.get_position_key if batch_edits else _ignore_location)
        old_counts = old._count_results(
            partial(old.get_position_key, edit_set=batch_edits) if batch_edits else _ignore_location
        )
        if new_counts.gaps - old_counts.gaps or old_counts.scores - new_counts.scores:
            raise UnsafeRepairError("the repaired code could not be followed as far as this")
        if new_counts.notes - old_counts.notes:
            raise UnsafeRepairError("the repair would raise a new question")
        if new_counts.exempt_findings != old_counts.exempt_findings:
            raise UnsafeRepairError(
                "the repair would touch a finding that is suppressed or allowed"
            )

    def _count_results(self, get_key: Callable[[Location], Hashable]) -> _AuditCounts:
        non_leaks = [item for item in self.findings if not _is_active_leak(item)]
        return _AuditCounts(
            Counter((gap.reason, get_key(gap.location)) for gap in self.gaps),
            Counter(map(get_key, self.scores)),
            Counter(
                (item.rule, get_key(item.location))
                for item in non_leaks
                if not _is_suppressed_or_allowed(item)
            ),
            Counter(
                (item.rule, get_key(item.location))
                for item in non_leaks
                if _is_suppressed_or_allowed(item)
            ),
        )


class RepairState:
    """A version of a file under repair, with the original leaks that remain in it."""

    def __init__(
        self, scanner: VersionScanner, version: ScannedVersion, origins: dict[Finding, Finding]
    ) -> None:
        self._scanner, self.version = scanner, version
        self.original_leaks = origins
        """Maps each remaining leak to its finding in the original version."""

    @cached_property
    def remaining_leaks(self) -> dict[Finding, Finding]:
        """Return the inverse of `original_leaks`: the current finding of each original leak."""
        return {original_leak: leak for leak, original_leak in self.original_leaks.items()}

    def apply_edits(self, edit_set: EditSet) -> RepairState:
        """Return the state after applying `edit_set`, which requires one scan."""
        old, new = self.version, self._scanner.scan_document(edit_set.build_document())
        originals_by_key = {
            (leak.rule, leak.level, old.get_position_key(leak.location, edit_set)): original_leak
            for leak, original_leak in self.original_leaks.items()
        }
        keys = {
            leak: (leak.rule, leak.level, new.get_position_key(leak.location)) for leak in new.leaks
        }
        origins = {
            leak: originals_by_key[key] for leak, key in keys.items() if key in originals_by_key
        }
        return RepairState(self._scanner, new, origins)

    def list_resolved_leaks(self, earlier: RepairState) -> list[Finding]:
        return [
            original_leak
            for original_leak in earlier.remaining_leaks
            if original_leak not in self.remaining_leaks
        ]


def _ignore_location(_: Location) -> None:
    return None


def _is_suppressed_or_allowed(finding: Finding) -> bool:
    return finding.suppression is not None or finding.allowance is not None


def _is_active_leak(finding: Finding) -> bool:
    return finding.level != "note" and not _is_suppressed_or_allowed(finding)
