"""Moves steps from before a `train_test_split` to after it."""

from collections.abc import Iterator
from functools import partial

import libcst as cst

from leakaudit.catalogue.estimator_methods import SKLEARN_FIT_METHODS
from leakaudit.repair.analysis.dataflow import VariableUse
from leakaudit.repair.analysis.external_reads import (
    find_external_reads,
    get_accessed_attribute,
    is_preview_read,
    make_external_read_error,
)
from leakaudit.repair.analysis.library_calls import HoldoutSplit
from leakaudit.repair.analysis.program import UnsafeRepairError
from leakaudit.repair.analysis.repair_context import RepairContext
from leakaudit.repair.analysis.row_alignment import infer_container_type, is_data_frame_call
from leakaudit.repair.analysis.statement_chain import (
    ChainElement,
    TransformChain,
    build_chain,
    flows_to_table,
)
from leakaudit.repair.analysis.syntax import (
    Expression,
    evaluate_literal,
    find_argument,
    get_identifier,
    get_keyword_arguments,
    get_method_name,
    get_receiver,
    is_same_expression,
)
from leakaudit.repair.editing.patch import PatchFactory, SourcePatch
from leakaudit.repair.fixes.divisors import guard_divisors, guard_statistic
from leakaudit.repair.fixes.empty_columns import guard_imputer
from leakaudit.repair.fixes.samplers import guard_sampler


def move_after_split(context: RepairContext) -> Iterator[PatchFactory]:
    for holdout in context.code.holdout_splits:
        for table in holdout.partitions:
            if flows_to_table(context, table):
                yield partial(_build_holdout_patch, context, holdout, table)


def _build_holdout_patch(
    context: RepairContext, holdout: HoldoutSplit, table: Expression
) -> SourcePatch:
    return _HoldoutPatchBuilder(build_chain(context, table), holdout, table).build_patch()


class _HoldoutPatchBuilder:
    """Builds the patch that moves a `TransformChain` after a holdout split."""

    def __init__(self, chain: TransformChain, holdout: HoldoutSplit, table: Expression) -> None:
        self._chain, self._holdout, self._table = chain, holdout, table
        self._code = chain.context.code
        subject = "resampling" if chain.has_resampling else "the step"
        self._patch = SourcePatch(self._code, f"moved {subject} after the split")
        self._train, self._test = holdout.partitions[table]
        self._outcomes = [
            node for node in holdout.statement.nodes if is_same_expression(node, chain.outcome)
        ]
        outcome_partitions = [
            pair for item, pair in holdout.partitions.items() if item in self._outcomes
        ]
        if chain.outcome and not outcome_partitions:
            raise UnsafeRepairError(
                "the outcomes that the step is given are not split with its table"
            )
        self._outcome = outcome_partitions[0][0] if outcome_partitions else ""

    def build_patch(self) -> SourcePatch:
        chain, patch, code = self._chain, self._patch, self._code
        self._require_safe_move()
        patch.replace_node(self._table, code.get_source(chain.source))
        if chain.has_resampling and chain.raw_outcome:
            for node in self._outcomes:
                patch.replace_node(node, code.get_source(chain.raw_outcome))
        patch.insert_after_statement(
            self._holdout.statement,
            [s for element in chain.elements for s in self._move_element(element)],
        )
        return patch

    def _require_safe_move(self) -> None:
        chain, code, split = self._chain, self._code, self._holdout.statement
        names = [name for pair in self._holdout.partitions.values() for name in pair]
        if any(names.count(name) > 1 for name in (self._train, self._test, self._outcome)):
            raise UnsafeRepairError("the split does not keep both of its parts")
        if chain.has_resampling and len(self._holdout.partitions) != 2:
            raise UnsafeRepairError("more than the resampled table and its outcomes is split")
        sizes = (
            get_keyword_arguments(self._holdout.call).get(name)
            for name in ("test_size", "train_size")
        )
        if chain.has_resampling and any(
            isinstance(evaluate_literal(code.resolve_value(item)), int) for item in sizes
        ):
            raise UnsafeRepairError("the size of the split is a count of resampled rows")
        sinks = [self._table, *(self._outcomes if chain.has_resampling else ())]
        for use in find_external_reads(code, chain.statements, sinks):
            is_later = split.dominates_statement(use.statement) and use.scope is split.scope
            is_fitted = use.node.value in chain.learned_names and is_later and not use.is_deferred
            if not is_fitted and not self._is_valid_raw_preview(use):
                raise make_external_read_error(use)
        inputs = {
            name.value for item in chain.statements for name in code.find_read_names(item.node)
        }
        conflicts = chain.find_overwritten_names(split, [item.node for item in chain.statements])
        conflicts |= (inputs | chain.learned_names) & set(names)
        for item in chain.statements:
            for name in chain.learned_names & code.get_written_names(item):
                if set(code.find_writers(name, item, split)) - set(chain.statements):
                    conflicts.add(name)
        if conflicts:
            raise UnsafeRepairError(f"`{min(conflicts)}` changes between the step and the split")

    def _is_valid_raw_preview(self, use: VariableUse) -> bool:
        """Return whether `use` is a preview of the source table that also runs on the raw table."""
        code, source = self._code, self._chain.source
        container_type, attribute = (
            infer_container_type(code, source),
            get_accessed_attribute(code, use),
        )
        has_attribute = container_type == "frame" or (
            container_type == "array" and attribute in ("", "shape")
        )
        return is_same_expression(use.node, source) and has_attribute and is_preview_read(code, use)

    def _move_element(self, element: ChainElement) -> list[str]:
        code, patch, node = self._code, self._patch, element.statement.node
        train = self._build_replacements(element, self._train)
        train.update(dict.fromkeys(element.outcomes, self._outcome))
        for fit in (
            call for call in element.statement.calls if get_method_name(call) in SKLEARN_FIT_METHODS
        ):
            for constructor, text in guard_imputer(code, fit).items():
                if code.statement_by_node[constructor] is element.statement:
                    train[constructor] = text
                else:
                    patch.replace_node(constructor, text)
        target, _ = element.statement.assignment
        if element.has_resampling and target:
            train[target] = f"{self._train}, {self._outcome}"
            (call,) = element.operations
            assert isinstance(call, cst.Call)
            sampler = get_receiver(call)
            train[sampler] = guard_sampler(patch, sampler, self._outcome, self._holdout.statement)
        if element.has_resampling or not element.operations:
            for call in filter(code.find_statistic_input, element.statement.calls):
                train[call] = guard_statistic(code, call, train)
            train |= self._guard_divisors(element, train)
            return patch.extract_statement(element.statement, [code.get_source(node, train)])
        test, lines = self._build_replacements(element, self._test), []
        for call in element.statement.calls:
            if code.find_statistic_input(call) and not any(
                map(code.find_statistic_input, code.iterate_ancestors(call))
            ):
                name = patch.allocate_name(
                    f"train_{code.get_callee_name(call, 'numpy') or get_method_name(call)}"
                )
                lines.append(f"{name} = {guard_statistic(code, call, train, is_assigned=True)}")
                train[call] = test[call] = name
        train |= self._guard_divisors(element, train)
        test |= self._guard_divisors(element, test)
        for step in (item for item in reversed(element.operations) if isinstance(item, cst.Call)):
            if get_method_name(step) in ("fit_transform", "transform"):
                lines += self._transform_both_partitions(step, train, test)
            elif is_data_frame_call(code, step):
                self._preserve_row_index(element, step, train, test)
        statements = [code.get_source(node, train), code.get_source(node, test)]
        return patch.extract_statement(element.statement, [*lines, *statements], len(lines))

    def _guard_divisors(
        self, element: ChainElement, replacements: dict[cst.CSTNode, str]
    ) -> dict[cst.CSTNode, str]:
        """Return the guards for the divisors in `element` that derive from a moved statistic."""
        code = self._code
        calls = (call for item in self._chain.statements for call in item.calls)
        return {
            divisor: text
            for call in filter(code.find_statistic_input, calls)
            for divisor, text in guard_divisors(code, call, replacements).items()
            if code.statement_by_node[divisor] is element.statement
        }

    def _build_replacements(self, element: ChainElement, partition: str) -> dict[cst.CSTNode, str]:
        target, _ = element.statement.assignment
        targets = [target] if isinstance(target, cst.Name) and element.operations else []
        return dict.fromkeys([*element.table_reads, *targets], partition)

    def _transform_both_partitions(
        self, call: cst.Call, train: dict[cst.CSTNode, str], test: dict[cst.CSTNode, str]
    ) -> list[str]:
        code, step, data = self._code, get_receiver(call), find_argument(call, 0, "X")
        assert data
        name, lines = get_identifier(step), []
        if not name:
            name = self._patch.allocate_name(code.suggest_step_name(step))
            lines.append(f"{name} = {code.get_source(step, train)}")
            train[step] = name
        test[call] = f"{name}.transform({code.get_source(data, test)})"
        return lines

    def _preserve_row_index(
        self,
        element: ChainElement,
        call: cst.Call,
        train: dict[cst.CSTNode, str],
        test: dict[cst.CSTNode, str],
    ) -> None:
        """Add an `index` argument to the `DataFrame` constructor `call` in `train` and `test`.

        A partition with a new index would no longer be aligned with its outcomes.
        """
        code = self._code
        if find_argument(call, 1, "index"):
            return
        reads = (
            u
            for name in (self._train, self._test)
            for u in code.find_readers(name, self._holdout.statement)
        )
        parents = (code.parents[use.node] for use in reads)
        is_read = any(isinstance(h, cst.Attribute) and h.attr.value == "index" for h in parents)
        if (
            is_read
            or infer_container_type(code, element.table_reads[0]) != "frame"
            or "data" in get_keyword_arguments(call)
        ):
            raise UnsafeRepairError("the parts would get other row labels than they have now")
        last = call.args[-1].value
        for replacements, partition in ((train, self._train), (test, self._test)):
            replacements[last] = f"{code.get_source(last, replacements)}, index={partition}.index"
