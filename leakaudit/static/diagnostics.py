"""Prints what the analyzer recorded for one file, for `leakaudit debug`. Nothing is masked."""

from collections.abc import Hashable, Iterable, Iterator

from leakaudit.domain.lineage import Dependency
from leakaudit.domain.recorder import Recorder
from leakaudit.output.layout import format_location
from leakaudit.records import (
    AnalysisRecords,
    Block,
    Partition,
    PartitionKind,
    Rows,
    StepApplication,
)
from leakaudit.records.ordering import sort_reproducibly


class RecordPrinter:
    """Formats the events in `recorder`, and the dependency graph in `records`."""

    def __init__(self, recorder: Recorder, records: AnalysisRecords) -> None:
        self._recorder, self._records = recorder, records
        self._labels: dict[str, dict[Hashable, str]] = {}
        """For each prefix, the short label of each source or split."""

    def format_events(self) -> Iterator[str]:
        """Yield each split, operation, evaluation and gap that the interpreter recorded."""
        for key, split in self._recorder.splits.items():
            label = self._get_label("split", key)
            yield f"split {label} `{split.name}` at {format_location(split.location)}"
        for number, operation in self._recorder.pending_operations.items():
            location = format_location(operation.span.get_location())
            yield f"operation #{number} `{operation.name}` at {location}"
            yield f"    rows: {self._format_rows(operation.rows)}"
            yield from _format_dependencies(operation.dependencies)
            if step := self._records.steps.get(number):
                yield f"    learned step: role {step.role}, saw outcome: {step.uses_outcome}"
            else:
                yield "    not a learned step of any evaluation"
        for evaluation in self._recorder.evaluations:
            prediction = evaluation.prediction
            location = format_location(evaluation.span.get_location())
            yield f"evaluation `{evaluation.metric}` at {location} ({evaluation.purpose})"
            yield f"    rows: {self._format_rows(prediction.rows)}"
            yield f"    models: {', '.join(f'#{model}' for model in prediction.models) or 'none'}"
            yield from _format_dependencies(prediction.dependencies)
        yield from self._format_gaps()

    def format_graph(self) -> Iterator[str]:
        """Yield, for each evaluation, the tree of learned steps that it depends on."""
        if not self._records.evaluations:
            yield "no evaluation was recorded"
        for evaluation in self._records.evaluations:
            location = format_location(evaluation.location)
            yield f"evaluation `{evaluation.metric}` at {location} ({evaluation.purpose})"
            yield f"    rows: {self._format_rows(evaluation.rows)}"
            edges = [
                *((model, "model") for model in evaluation.models),
                *_list_edges(evaluation.applications),
            ]
            yield from self._format_steps(edges, evaluation.rows)
        yield from self._format_gaps()

    def _format_steps(self, edges: list[tuple[int, str]], scored_rows: Rows) -> Iterator[str]:
        """Yield the steps upstream of `edges`, and their overlap with `scored_rows`."""
        stack = [(1, *edge) for edge in reversed(edges)]
        visited: set[int] = set()
        while stack:
            depth, number, effect = stack.pop()
            step, indent = self._records.steps[number], "    " * depth
            heading = f"{indent}<- {effect} #{number} `{step.name}`"
            if number in visited:
                yield f"{heading} (see above)"
                continue
            visited.add(number)
            yield f"{heading} at {format_location(step.location)}"
            overlap = step.rows.compute_overlap(scored_rows).name.lower()
            yield f"{indent}   rows: {self._format_rows(step.rows)}"
            yield f"{indent}   overlaps evaluated rows: {overlap}, saw outcome: {step.uses_outcome}"
            stack += ((depth + 1, *edge) for edge in reversed(_list_edges(step.applications)))

    def _format_gaps(self) -> Iterator[str]:
        for gap in self._records.gaps:
            yield f"gap at {format_location(gap.location)}: {gap.reason}"

    def _get_label(self, prefix: str, key: Hashable) -> str:
        labels = self._labels.setdefault(prefix, {})
        return labels.setdefault(key, f"{prefix}{len(labels) + 1}")

    def _format_rows(self, rows: Rows) -> str:
        return " + ".join(map(self._format_block, rows.blocks)) or "none"

    def _format_block(self, block: Block) -> str:
        source = self._get_label("source", block.source)
        if path := self._records.files.get(block.source[0]):
            source += f"({path})"
        partitions = map(self._format_partition, sort_reproducibly(block.partitions))
        return f"{source}[{' & '.join(partitions) or 'all'}]"

    def _format_partition(self, partition: Partition) -> str:
        side = partition.side
        side = side if isinstance(side, (str, int)) else self._get_label("side", side)
        prefix = "split" if partition.kind is PartitionKind.RANDOM else partition.kind.value
        operator = "!=" if partition.negated else "="
        return f"{self._get_label(prefix, partition.split)}{operator}{side}"


def _list_edges(uses: Iterable[StepApplication]) -> list[tuple[int, str]]:
    return list(dict.fromkeys((use.step, use.effect) for use in uses))


def _format_dependencies(dependencies: Iterable[Dependency]) -> Iterator[str]:
    if edges := sorted({(each.step, each.effect or "value") for each in dependencies}):
        yield f"    depends on: {', '.join(f'#{number} ({effect})' for number, effect in edges)}"
