"""Converts the elements of a transform chain to scikit-learn Pipeline steps."""

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from leakaudit.catalogue.estimator_methods import RESAMPLE_METHODS
from leakaudit.repair.analysis.estimators import has_unknown_component
from leakaudit.repair.analysis.library_calls import AnalyzedProgram
from leakaudit.repair.analysis.program import Statement, UnsafeRepairError
from leakaudit.repair.analysis.row_alignment import (
    infer_container_type,
    is_column_labels,
    is_data_frame_call,
)
from leakaudit.repair.analysis.statement_chain import ChainElement, TransformChain
from leakaudit.repair.analysis.syntax import (
    Expression,
    evaluate_literal,
    find_argument,
    get_identifier,
    get_method_name,
    get_receiver,
    get_subscript_keys,
    is_same_expression,
)
from leakaudit.repair.editing.patch import SourcePatch
from leakaudit.repair.fixes.samplers import guard_sampler

_NO_EQUIVALENT_STEP_REASON = "a statement on the way has no equal among the steps of a Pipeline"
_COLUMN_DEPENDENT_IDENTIFIERS = {
    *("ColumnTransformer", "make_column_transformer", "make_column_selector"),
    *("cat_features", "categorical_feature", "categorical_features", "enable_categorical"),
    *("monotonic_cst", "monotone_constraints", "interaction_cst", "interaction_constraints"),
}


class PipelineStep(NamedTuple):
    """The name and the source text of one step of a Pipeline."""

    name: str
    text: str


class PipelineStepBuilder:
    """Builds the Pipeline steps that are equivalent to a `TransformChain`."""

    def __init__(
        self, chain: TransformChain, patch: SourcePatch, at_statement: Statement, model: Expression
    ) -> None:
        self._model = model
        self._chain, self._code, self._patch, self._statement = (
            chain,
            chain.context.code,
            patch,
            at_statement,
        )
        self.user_expressions: list[Expression] = []
        """The user-written transformers and column lists that the Pipeline steps refer to."""
        self.pipeline_steps: list[PipelineStep] = []
        for element in chain.elements:
            self.pipeline_steps += self._convert_element(element)
        if not self.pipeline_steps:
            raise UnsafeRepairError(_NO_EQUIVALENT_STEP_REASON)

    def _convert_element(self, element: ChainElement) -> list[PipelineStep]:
        operations = [node for node in element.operations if node not in element.table_reads]
        pipeline_steps = list(self._convert_operations(operations))
        target, _ = element.statement.assignment
        if not isinstance(target, cst.Subscript):
            return pipeline_steps
        columns, *others = get_subscript_keys(target)
        is_supported = (
            len(operations) == 2
            and is_same_expression(operations[1], target)
            and is_column_labels(self._code, columns)
        )
        is_list = not isinstance(
            self._code.resolve_value(columns) if isinstance(columns, cst.Name) else columns,
            cst.SimpleString,
        )
        if others or self.pipeline_steps or not is_supported or not is_list:
            raise UnsafeRepairError(_NO_EQUIVALENT_STEP_REASON)
        self._require_column_independence()
        self.user_expressions += self._code.find_read_names(columns)
        factory = self._patch.ensure_import(
            "sklearn.compose.make_column_transformer", self._statement
        )
        remainder = f"remainder={self._patch.quote_string('passthrough')}"
        (step,) = pipeline_steps
        return [
            step._replace(
                text=f"{factory}(({step.text}, {self._code.get_source(columns)}), {remainder})"
            )
        ]

    def _convert_operations(self, operations: list[Expression]) -> Iterator[PipelineStep]:
        if not operations:
            return
        node, code = operations[0], self._code
        if get_method_name(node) in ("fit_transform", "transform", *RESAMPLE_METHODS):
            assert isinstance(node, cst.Call)
            yield from self._convert_operations(operations[1:])
            yield self._convert_user_transformer(node)
        elif formula := _match_transformer_formula(code, node):
            path, settings, operation_count = formula
            self._require_column_independence()
            yield from self._convert_operations(operations[operation_count:])
            arguments = ", ".join(f"{k}={self._patch.quote_string(v)}" for k, v in settings.items())
            name = "imputer" if settings else "scaler"
            yield PipelineStep(
                name, f"{self._patch.ensure_import(path, self._statement)}({arguments})"
            )
        elif is_data_frame_call(code, node) or _is_array_conversion(code, node):
            self._require_column_independence()
            yield from self._convert_operations(operations[1:])
        elif (
            not is_same_expression(node, code.statement_by_node[node].assignment[0])
            or len(operations) > 1
        ):
            raise UnsafeRepairError(_NO_EQUIVALENT_STEP_REASON)

    def _convert_user_transformer(self, call: cst.Call) -> PipelineStep:
        code, step = self._code, get_receiver(call)
        if get_method_name(call) == "transform":
            fits = [
                c for s in self._chain.statements for c in s.calls if get_method_name(c) == "fit"
            ]
            matching_fits = [
                fit for fit in fits if code.find_constructor(fit) is code.find_constructor(step)
            ]
            data = find_argument(call, 0, "X")
            if len(matching_fits) != 1 or not is_same_expression(
                find_argument(matching_fits[0], 0, "X"), data
            ):
                raise UnsafeRepairError("the step is applied to another table than it is fitted on")
            step = step if get_identifier(step) else get_receiver(matching_fits[0])
        self.user_expressions.append(step)
        if get_method_name(call) not in RESAMPLE_METHODS:
            return PipelineStep(code.suggest_step_name(step), code.get_source(step))
        labels = self._chain.raw_outcome
        if labels is None or not all(map(self._is_available, code.find_read_names(labels))):
            raise UnsafeRepairError("the outcomes are not yet known where the model is made")
        text = guard_sampler(
            self._patch, step, code.get_source(labels), self._statement, is_in_folds=True
        )
        return PipelineStep("sampler", text)

    def _is_available(self, name: cst.Name) -> bool:
        """Return whether the variable `name` is assigned before the Pipeline is constructed."""
        definition = self._code.find_node_definition(name)
        is_after_step = self._code.statement_by_node[name].index < self._statement.index
        return is_after_step or (
            definition is not None and definition.dominates_statement(self._statement)
        )

    def _require_column_independence(self) -> None:
        if _COLUMN_DEPENDENT_IDENTIFIERS & self._code.identifiers or has_unknown_component(
            self._code, self._model
        ):
            raise UnsafeRepairError(
                "the model may rely on column names or order, which a Pipeline changes"
            )


def _is_array_conversion(code: AnalyzedProgram, node: Expression) -> bool:
    if isinstance(node, cst.Call):
        is_array = (
            code.get_callee_name(node, "numpy") in ("array", "asarray") and len(node.args) == 1
        )
        return is_array or (get_method_name(node) in ("to_numpy", "copy") and not node.args)
    return isinstance(node, cst.Attribute)


def _match_transformer_formula(
    code: AnalyzedProgram, node: Expression
) -> tuple[str, dict[str, str], int] | None:
    """Return the class path, settings and operation count of the transformer equal to `node`.

    Return None if `node` is not a known formula.
    """
    match node:
        case cst.BinaryOperation(
            left=cst.BinaryOperation(left=table, operator=cst.Subtract(), right=centre),
            operator=cst.Divide(),
            right=spread,
        ):
            if (
                _get_column_statistic_name(code, centre, table),
                _get_column_statistic_name(code, spread, table),
            ) == (
                "mean",
                "std",
            ):
                return "sklearn.preprocessing.StandardScaler", {}, 2
            if isinstance(spread, cst.BinaryOperation) and isinstance(
                spread.operator, cst.Subtract
            ):
                statistics = [
                    _get_column_statistic_name(code, n, table)
                    for n in (centre, spread.left, spread.right)
                ]
                if statistics == ["min", "max", "min"]:
                    return "sklearn.preprocessing.MinMaxScaler", {}, 2
        case cst.Call() if get_method_name(node) == "fillna":
            strategy = _get_column_statistic_name(
                code, find_argument(node, 0, "value"), get_receiver(node)
            )
            if strategy in ("mean", "median"):
                return "sklearn.impute.SimpleImputer", {"strategy": strategy}, 1
    return None


def _get_column_statistic_name(
    code: AnalyzedProgram, node: Expression | None, table: Expression
) -> str:
    """Return the name of the per-column statistic of `table` that `node` computes, or else `""`."""
    call = code.resolve_value(node)
    if not isinstance(call, cst.Call) or not is_same_expression(
        code.find_statistic_input(call), table
    ):
        return ""
    if code.find_writers(
        get_identifier(table), code.statement_by_node[call], code.statement_by_node[table]
    ):
        return ""
    axis = code.find_axis_argument(call)
    is_default = (
        axis is None
        and not code.get_qualified_name(call)
        and infer_container_type(code, table) == "frame"
    )
    if is_default or evaluate_literal(axis) == 0:
        return code.get_callee_name(call, "numpy").removeprefix("nan") or get_method_name(call)
    return ""
