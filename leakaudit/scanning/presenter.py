"""Prepares results for sharing: adds code excerpts, formats paths and masks private text."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from leakaudit.config.settings import Config
from leakaudit.engine.call_trace import CallTrace
from leakaudit.engine.facts import (
    DerivedResults,
    EvaluationSet,
    HeldOutScore,
    LearnedOperation,
    RowMap,
)
from leakaudit.engine.findings import SETTINGS_REASON, Finding, LabelledLocation
from leakaudit.records import Crosstab, LineageGap, Location, Rows, Target
from leakaudit.records.rows import get_set_bit_indices
from leakaudit.redaction.allowlist import Allowlist
from leakaudit.redaction.excerpts import ExcerptBuilder
from leakaudit.redaction.path_names import PathFormatter
from leakaudit.redaction.sensitive_text import (
    mask_identifiers,
    mask_path,
    mask_quotations,
    mask_sensitive_text,
)
from leakaudit.scanning.suppression import find_suppression_reason
from leakaudit.source import Cell, Document
from leakaudit.source.notebook_lines import map_cell_lines
from leakaudit.source.tokens import find_strings_and_comments

_MAX_LISTED_POSITIONS = 10
"""The maximum number of leaked row positions to report, unless `include_data` is set."""


@dataclass(frozen=True)
class ResultRedactor:
    path_formatter: PathFormatter
    include_data: bool
    trace: CallTrace | None = None
    masked_names: Mapping[str, str] = field(default_factory=dict)
    """The replacement for each name that embeds a data value, such as a dummy column or path."""
    allowlist: Allowlist = field(default_factory=Allowlist)

    def redact_findings(
        self, findings: Sequence[Finding], documents: Mapping[str, Document], config: Config
    ) -> Iterator[Finding]:
        """Yield each of `findings` redacted, with its excerpts and any suppression reason."""
        cells = {(path, c.number): c for path, each in documents.items() for c in each.cells}

        def get_cell(location: Location) -> Cell:
            return cells.get(location[:2]) or Cell(location.cell, "", "")  # typed at a prompt

        allowlist = None if self.include_data else self.allowlist
        get_excerpt_builder = cache(lambda cell: ExcerptBuilder(cell, allowlist))
        get_text_lines = cache(lambda cell: cell.text.split("\n"))
        get_file_lines = cache(
            lambda path: map_cell_lines(documents[path]) if path in documents else {}
        )

        def redact_location(labelled: LabelledLocation) -> LabelledLocation:
            location = labelled.location
            lines = get_file_lines(location.path).get(location.cell, [])[
                location.line - 1 : location.line
            ]
            excerpt = (
                get_excerpt_builder(get_cell(location)).build_excerpt(location)
                if location[:2] in cells
                else ()
            )
            return LabelledLocation(
                self.redact_text(labelled.label),
                self._apply_display_path(location),
                excerpt,
                next(iter(lines), None),
            )

        for finding in findings:
            spans = (labelled.location for labelled in finding.labelled_locations)
            reasons = [
                find_suppression_reason(finding.rule, location, get_cell(location).text)
                for location in spans
            ]
            if finding.rule in config.ignore:
                reasons.append(SETTINGS_REASON)
            first, *related = map(redact_location, finding.labelled_locations)
            yield replace(
                self._attach_row_positions(finding),
                **first._asdict(),
                message=self.redact_text(finding.message),
                related=tuple(related),
                origin=finding.origin and redact_location(finding.origin),
                assumption=finding.assumption and self.redact_text(finding.assumption),
                doubt=finding.doubt and self.redact_text(finding.doubt),
                detail=finding.detail and self.redact_text(finding.detail),
                allowance=finding.allowance and self.redact_text(finding.allowance),
                subject=self.redact_text(finding.subject),
                table=finding.table and self._redact_crosstab(finding.table),
                suppression=next((self._mask_reason(r) for r in reasons if r is not None), None),
                fingerprint=_compute_fingerprint(
                    finding, get_text_lines(get_cell(finding.location))
                ),
            )

    def _attach_row_positions(self, finding: Finding) -> Finding:
        rows = finding.leaked_rows or Rows()
        by_source = (rows.get_bitsets_by_source(layer=0) or {}).values()
        if self.include_data and self.trace and by_source:
            ids = tuple(map(str, self.trace.get_row_ids(rows) or ()))
            return replace(
                finding,
                positions=tuple(p for b in by_source for p in get_set_bit_indices(b)),
                ids=ids,
            )
        first = [
            position
            for bits in by_source
            for position in get_set_bit_indices(bits, _MAX_LISTED_POSITIONS)
        ]
        return replace(finding, positions=tuple(first[:_MAX_LISTED_POSITIONS]))

    def redact_derived_results(self, derived: DerivedResults) -> DerivedResults:
        return DerivedResults(
            operations=self._redact_operations(derived.operations),
            scores=self._redact_scores(derived.scores),
            gaps={
                step: tuple(
                    LineageGap(self._apply_display_path(gap.location), self.redact_text(gap.reason))
                    for gap in gaps
                )
                for step, gaps in derived.gaps.items()
            },
            inputs=tuple(map(self._mask_path, derived.inputs)),
            evaluation_sets=tuple(map(self._redact_evaluation_set, derived.evaluation_sets)),
            associations=tuple(
                a._replace(name=self.redact_text(a.name)) for a in derived.associations
            ),
            coverage=derived.coverage,
        )

    def _redact_evaluation_set(self, evaluation_set: EvaluationSet) -> EvaluationSet:
        return replace(
            evaluation_set,
            split=evaluation_set.split and self._apply_display_path(evaluation_set.split),
            scores=self._redact_scores(evaluation_set.scores),
            sources=tuple(map(self._mask_path, evaluation_set.sources)),
            operations=self._redact_operations(evaluation_set.operations),
            row_map=evaluation_set.row_map and self._mask_row_map(evaluation_set.row_map),
        )

    def _mask_row_map(self, row_map: RowMap) -> RowMap:
        strips = (strip._replace(name=self.redact_text(strip.name)) for strip in row_map.strips)
        return replace(row_map, strips=tuple(strips))

    def _redact_operations(
        self, operations: Sequence[LearnedOperation]
    ) -> tuple[LearnedOperation, ...]:
        return tuple(
            replace(
                each,
                name=self.redact_text(each.name),
                location=self._apply_display_path(each.location),
            )
            for each in operations
        )

    def _redact_scores(self, scores: Sequence[HeldOutScore]) -> tuple[HeldOutScore, ...]:
        return tuple(
            replace(
                each,
                metric=self.redact_text(each.metric),
                location=self._apply_display_path(each.location),
            )
            for each in scores
        )

    def redact_target(self, target: Target) -> Target:
        return replace(target, external=tuple(map(self.redact_text, target.external)))

    def _redact_crosstab(self, table: Crosstab) -> Crosstab:
        """Replace the batch and outcome names in `table`, which are data values, with numbers."""
        if self.include_data:
            return table
        return table._replace(
            batches=tuple(f"batch {n}" for n in range(1, len(table.batches) + 1)),
            outcomes=tuple(f"outcome {n}" for n in range(1, len(table.outcomes) + 1)),
        )

    def _apply_display_path(self, location: Location) -> Location:
        return location._replace(path=self.path_formatter.format_path(location.path))

    def _mask_path(self, path: str) -> str:
        return path if self.include_data else mask_path(path)

    def _mask_reason(self, reason: str) -> str:
        return reason if self.include_data else mask_identifiers(reason)

    def redact_text(self, text: str) -> str:
        if self.include_data:
            return text
        chunks = [self.masked_names.get(chunk, chunk) for chunk in text.split("`")]
        chunks[::2] = map(mask_quotations, chunks[::2])  # the others are names, between backticks
        return mask_sensitive_text("`".join(chunks))


def _compute_fingerprint(finding: Finding, lines: Sequence[str]) -> str:
    """Hash the rule, subject and code of `finding`, ignoring layout, comments and strings."""
    location = finding.location
    code = "\n".join(lines[location.line - 1 : location.end_line])
    for token in reversed(list(find_strings_and_comments(code))):
        code = code[: token.start()] + code[token.end() :]
    omits_subject = finding.rule == "repeated-evaluation"
    parts = finding.rule, "" if omits_subject else finding.subject, re.sub(r"[\s,]", "", code)
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:16]
