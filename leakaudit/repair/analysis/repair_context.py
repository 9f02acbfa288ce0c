"""Relates a finding to the nodes of its file, and to the statements that depend on its step."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import libcst as cst

from leakaudit.engine.findings import Finding
from leakaudit.repair.analysis.dataflow import VariableUse
from leakaudit.repair.analysis.library_calls import AnalyzedProgram
from leakaudit.repair.analysis.program import Statement, UnsafeRepairError


@dataclass(frozen=True)
class RepairContext:
    """A finding, with the analyzed program and the nodes to which it refers."""

    code: AnalyzedProgram
    finding: Finding
    step_node: cst.CSTNode
    """The node at which the leaking step is fitted."""
    model_nodes: Sequence[cst.CSTNode]
    """The nodes at which models are trained."""

    @property
    def statement(self) -> Statement:
        return self.code.statement_by_node[self.step_node]

    @cached_property
    def forward_slice(self) -> set[Statement]:
        return self.code.compute_forward_slice([self.statement])

    @cached_property
    def split_statement(self) -> Statement | None:
        """Return the statement of the split to which the finding refers, or None."""
        node = self.find_related_node("split")
        return self.code.statement_by_node[node] if node else None

    def find_related_node(self, label: str) -> cst.CSTNode | None:
        """Return the node at the finding's related location whose label contains `label`."""
        path = self.finding.location.path
        locations = (p.location for p in self.finding.related if label in p.label)
        return next((self.code.find_node(item) for item in locations if item.path == path), None)

    def require_step_call(self) -> cst.Call:
        """Return the call that fits the step. Raise `UnsafeRepairError` if it is conditional."""
        if not isinstance(self.step_node, cst.Call) or not self.code.is_evaluated_unconditionally(
            self.step_node
        ):
            raise UnsafeRepairError("the step is not a plain call")
        return self.step_node


def iterate_output_reads(code: AnalyzedProgram, statement: Statement) -> Iterator[VariableUse]:
    for name in sorted(code.get_written_names(statement)):
        yield from code.find_readers(name, statement)


def find_path_statements(
    code: AnalyzedProgram, sources: Collection[Statement], sinks: Collection[cst.CSTNode]
) -> list[Statement]:
    """Return the statements on the dataflow paths from `sources` to `sinks`, in source order."""
    stop_index = max((code.statement_by_node[node].index for node in sinks), default=0)
    visited, pending = set(sources), list(sources)
    while pending:
        statement = pending.pop()
        for use in iterate_output_reads(code, statement):
            reader = use.statement
            is_on_path = (
                reader.scope is statement.scope and statement.index < reader.index < stop_index
            )
            if is_on_path and reader not in visited:
                visited.add(reader)
                pending.append(reader)
    sink_reads = {name for node in sinks for name in code.find_read_names(node)}
    path_statements: list[Statement] = []
    for statement in sorted(visited, key=lambda item: -item.index):
        if any(
            use.node in sink_reads or use.statement in path_statements
            for use in iterate_output_reads(code, statement)
        ):
            path_statements.insert(0, statement)
    return path_statements
