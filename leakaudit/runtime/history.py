"""Count the evaluations of each evaluation set across cell executions and analysis runs.

The history file has one line per evaluation: the format version, the digest of the set and the
digest of the evaluation. Lines are only appended, in a single write that begins with a newline.
Runs can therefore share the file, and a killed run leaves at most one truncated line, which is
skipped.
"""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path

from leakaudit.engine.call_trace import CallTrace
from leakaudit.engine.evaluation_counts import get_candidate_counts, group_by_evaluation_set
from leakaudit.engine.held_out_evaluations import HeldOutEvaluation, find_held_out_evaluations
from leakaudit.records import AnalysisRecords, Rows

_LINE_PATTERN = re.compile(rb"^1 ([0-9a-f]{32}) ([0-9a-f]{32})\r?$", re.MULTILINE)
EvaluationDigests = dict[str, set[str]]


def _compute_digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:32]


class EvaluationHistory:
    """Identifies evaluation sets and evaluations by digests that are stable across runs."""

    def __init__(
        self, trace: CallTrace, sizes: Mapping[Hashable, int], code: Mapping[int | None, str]
    ) -> None:
        self._trace, self._sizes = trace, sizes
        self._code_digests = {cell: _compute_digest(text) for cell, text in code.items()}

    def count_earlier_evaluations(
        self, all_records: AnalysisRecords, current_records: AnalysisRecords, file: Path | None
    ) -> dict[int, int]:
        """Map the order of each evaluation in `current_records` to its set's earlier evaluation
        count.

        Raise `OSError` if `file` cannot be read or written.
        """
        recorded = self._compute_evaluation_digests(all_records)
        if file is not None:
            _merge_history_file(file, recorded)
        current = self._compute_evaluation_digests(current_records)
        return {
            held_out.evaluation.order: len(recorded.get(name, set()) - current[name])
            for name, splits in self._iter_evaluation_sets(current_records)
            for folds in splits
            for held_out in folds[0]
        }

    def _iter_evaluation_sets(
        self, records: AnalysisRecords
    ) -> Iterator[tuple[str, list[list[list[HeldOutEvaluation]]]]]:
        scored = [
            held_out
            for held_out in find_held_out_evaluations(records)
            if held_out.evaluation.purpose != "predicted"
        ]
        for rows, splits in group_by_evaluation_set(records, scored).items():
            if rows.count_rows():
                yield self._compute_set_digest(records, rows), splits

    def _compute_set_digest(self, records: AnalysisRecords, rows: Rows) -> str:
        """Return a digest of the IDs of `rows`, or of their positions, file name and
        table length.
        """
        sources = [block.source for block in rows.blocks]
        tables = sorted(
            (os.path.basename(records.files.get(source[0], "")), self._sizes.get(source, 0))
            for source in sources
            if source not in self._trace.row_ids_by_source
        )
        return _compute_digest(tables, sorted(map(str, self._trace.get_row_ids(rows) or ())))

    def _compute_evaluation_digests(self, records: AnalysisRecords) -> EvaluationDigests:
        """Return the evaluation digests of each set in `records`.

        Identical code with identical scores has the same digest in every run, so it counts once.
        """
        result: EvaluationDigests = {}
        for name, splits in self._iter_evaluation_sets(records):
            counts = Counter[object]()
            for first, *_ in splits:
                for evaluation, count in get_candidate_counts(records, first):
                    cell, line = evaluation.location.cell, evaluation.location.line
                    identity = (
                        self._code_digests.get(cell),
                        line,
                        evaluation.value and round(evaluation.value, 9),
                    )
                    before = counts[cell, identity]
                    counts[cell, identity] += count
                    digests = (
                        _compute_digest(identity, occurrence)
                        for occurrence in range(before, before + count)
                    )
                    result.setdefault(name, set()).update(digests)
        return result


def _merge_history_file(file: Path, evaluations: EvaluationDigests) -> None:
    """Append the new `evaluations` to `file`, and add those stored in `file` to `evaluations`."""
    if not evaluations:
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    with open(file, "a+b", buffering=0) as stream:
        stream.seek(0)
        content = stream.readall()
        if content.strip() and not _is_history(content):
            raise OSError(0, "it holds something other than a history")
        stored = {
            (name.decode(), evaluation.decode())
            for name, evaluation in _LINE_PATTERN.findall(content)
        }
        new = sorted(
            {(name, evaluation) for name in evaluations for evaluation in evaluations[name]}
            - stored
        )
        if new:
            stream.write(
                "".join(["\n", *(f"1 {name} {evaluation}\n" for name, evaluation in new)]).encode()
            )
    for name, evaluation in stored:
        if name in evaluations:
            evaluations[name].add(evaluation)


def _is_history(content: bytes) -> bool:
    """Return whether `content` is a history, and not, for example, a file of integer labels."""
    is_torn_first_line = re.fullmatch(rb"(\r?\n1[0-9a-f ]*\0*)", content)
    has_only_digests = re.fullmatch(rb"[0-9a-f \r\n\0]*", content)
    return bool(has_only_digests and (is_torn_first_line or _LINE_PATTERN.search(content)))
