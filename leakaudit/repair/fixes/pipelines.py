"""Moves steps into a Pipeline, which cross-validation and searches refit in each fold."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import libcst as cst

from leakaudit.catalogue.estimator_methods import SKLEARN_FIT_METHODS
from leakaudit.repair.analysis.dataflow import VariableUse
from leakaudit.repair.analysis.estimators import require_pipeline_compatible_scorer
from leakaudit.repair.analysis.external_reads import find_external_reads, make_external_read_error
from leakaudit.repair.analysis.invariants import require_invariants
from leakaudit.repair.analysis.library_calls import AnalyzedProgram
from leakaudit.repair.analysis.program import Statement, UnsafeRepairError, memoize_query
from leakaudit.repair.analysis.repair_context import RepairContext, find_path_statements
from leakaudit.repair.analysis.statement_chain import TransformChain, build_chain, flows_to_table
from leakaudit.repair.analysis.syntax import (
    Expression,
    evaluate_literal,
    find_argument,
    get_identifier,
    get_keyword_arguments,
    get_method_name,
    get_receiver,
    has_starred_argument,
    is_same_expression,
)
from leakaudit.repair.editing.patch import PatchFactory, SourcePatch
from leakaudit.repair.fixes.pipeline_steps import PipelineStepBuilder
from leakaudit.repair.fixes.samplers import guard_folds
from leakaudit.repair.fixes.searches import (
    MODEL_STEP_NAME,
    rename_grid_parameters,
    rename_result_lookups,
)

_MODEL_DEPENDENT_KEYWORDS = {"fit_params", "params", "return_estimator", "param_name"}


class CrossValidationCall(NamedTuple):
    """A call that creates its folds internally, such as `cross_val_score` or a search's `fit`."""

    call: cst.Call
    estimator: Expression
    table: Expression
    outcome: Expression | None
    search: cst.Call | None
    """The constructor call of the estimator if it is a hyperparameter search, or else None."""

    @property
    def is_fit(self) -> bool:
        return get_method_name(self.call) == "fit"


@memoize_query
def list_validation_calls(code: AnalyzedProgram) -> Sequence[CrossValidationCall]:
    return list(_iterate_validation_calls(code))


def _iterate_validation_calls(code: AnalyzedProgram) -> Iterator[CrossValidationCall]:
    for call in (call for statement in code.statements for call in statement.calls):
        is_fit = get_method_name(call) == "fit"
        if not is_fit and not (
            code.has_role_or_form(call, "cross-validate") and code.get_callee_name(call, "sklearn")
        ):
            continue
        estimator = get_receiver(call) if is_fit else find_argument(call, 0, "estimator")
        table, outcome = find_argument(call, 1 - is_fit, "X"), find_argument(call, 2 - is_fit, "y")
        constructor = code.find_constructor(estimator)
        search = (
            constructor
            if code.has_role_or_form(constructor, "search")
            and code.get_callee_name(constructor, "sklearn")
            else None
        )
        if estimator and table and (search or not is_fit):
            yield CrossValidationCall(call, estimator, table, outcome, search)


def propose_pipeline_patches(context: RepairContext) -> Iterator[PatchFactory]:
    """Yield one patch factory for each table that the step in `context` passes to cross-validation.

    One patch covers all calls that receive the same table.
    """
    calls_by_table: dict[tuple[str, tuple[Statement, ...]], list[CrossValidationCall]] = {}
    for item in list_validation_calls(context.code):
        if item.table is context.step_node and get_method_name(item.table) == "fit_transform":
            yield partial(_build_inline_patch, context, item)
        elif get_identifier(item.table) and flows_to_table(context, item.table):
            path_statements = tuple(
                find_path_statements(context.code, [context.statement], [item.table])
            )
            calls_by_table.setdefault((get_identifier(item.table), path_statements), []).append(
                item
            )
    for calls in calls_by_table.values():
        yield partial(_build_pipeline_patch, context, calls)


def _build_pipeline_patch(
    context: RepairContext, validation_calls: Sequence[CrossValidationCall]
) -> SourcePatch:
    chains = [build_chain(context, item.table) for item in validation_calls]
    return _PipelinePatchBuilder(chains[0], validation_calls).build_patch()


def _build_inline_patch(context: RepairContext, validation: CrossValidationCall) -> SourcePatch:
    """Return the patch for a step that is fitted inside the arguments of `validation`.

    An example is `cross_val_score(model, scaler.fit_transform(X), y)`.
    """
    code, call = context.code, context.require_step_call()
    step, table, outcome = (
        get_receiver(call),
        find_argument(call, 0, "X"),
        find_argument(call, 1, "y"),
    )
    code.require_inductive_transformer(step)
    _require_pipeline_compatible_call(code, validation)
    require_invariants(code, call, is_filter=False, is_moved=True)
    is_supported = len(call.args) == 1 or (
        len(call.args) == 2 and is_same_expression(outcome, validation.outcome)
    )
    if table is None or validation.is_fit or not is_supported:
        raise UnsafeRepairError(
            "the step is not fitted on just the table and outcomes that are scored"
        )
    for use in (
        code.find_readers(get_identifier(step), context.statement) if get_identifier(step) else ()
    ):
        parent = code.parents[use.node]
        if not (
            isinstance(parent, cst.Attribute) and parent.attr.value in ("fit", "fit_transform")
        ):
            raise make_external_read_error(use)
    patch = SourcePatch(code, "moved the step into a Pipeline")
    factory = patch.ensure_import("sklearn.pipeline.make_pipeline", context.statement)
    patch.wrap_node(validation.estimator, f"{factory}({code.get_source(step)}, ", ")")
    patch.replace_node(call, code.get_source(table))
    return patch


def _require_pipeline_compatible_call(
    code: AnalyzedProgram, validation: CrossValidationCall
) -> None:
    arguments = set(get_keyword_arguments(validation.call))
    unsupported_keywords = (
        arguments - {"X", "y", "groups"}
        if validation.is_fit
        else arguments & _MODEL_DEPENDENT_KEYWORDS
    )
    is_sweep = code.has_call_trait(validation.call, "sweeps")
    if unsupported_keywords or is_sweep or has_starred_argument(validation.call):
        raise UnsafeRepairError("the call passes settings to the model, or hands the model back")
    if validation.search and "resource" in get_keyword_arguments(validation.search):
        raise UnsafeRepairError("the search names a parameter of the model as its `resource`")
    for call in filter(None, (validation.call, validation.search)):
        require_pipeline_compatible_scorer(code, call)


class _PipelinePatchBuilder:
    """Builds the patch that moves a `TransformChain` into a Pipeline."""

    def __init__(
        self, chain: TransformChain, validation_calls: Sequence[CrossValidationCall]
    ) -> None:
        self._chain, self._validation_calls, self._code = (
            chain,
            validation_calls,
            chain.context.code,
        )
        subject = "resampling" if chain.has_resampling else "the step"
        self._patch = SourcePatch(self._code, f"moved {subject} into a Pipeline")
        self._library = "imblearn" if chain.has_resampling else "sklearn"

    def build_patch(self) -> SourcePatch:
        chain, code, patch = self._chain, self._code, self._patch
        outcomes = self._find_resampled_outcome_reads()
        sinks = [*(item.table for item in self._validation_calls), *outcomes]
        external_reads = find_external_reads(code, chain.statements, sinks)
        source = (
            self._retain_statement_chain(external_reads) if external_reads else self._remove_chain()
        )
        for item in self._validation_calls:
            patch.replace_node(item.table, source)
        for node in outcomes:
            assert chain.raw_outcome
            patch.replace_node(node, code.get_source(chain.raw_outcome))
        searches = {item.search for item in self._validation_calls if item.search}
        for item in self._validation_calls:
            _require_pipeline_compatible_call(code, item)
            for call in filter(None, (item.call, item.search)):
                if chain.has_resampling and chain.raw_outcome:
                    guard_folds(patch, call, code.get_source(chain.raw_outcome))
            if not item.search:
                self._wrap_estimator(
                    item.estimator, code.statement_by_node[item.call], is_named=False
                )
        for search in searches:
            self._patch_search(search, retains_steps=bool(external_reads))
        return patch

    def _find_resampled_outcome_reads(self) -> list[Expression]:
        """Return the reads of resampled outcomes that must be replaced by the raw outcomes."""
        chain, code = self._chain, self._code
        if chain.outcome and not all(
            is_same_expression(item.outcome, chain.outcome) for item in self._validation_calls
        ):
            raise UnsafeRepairError("the step is given other outcomes than the model is")
        if not chain.has_resampling:
            return []
        for item in self._validation_calls:
            arguments = get_keyword_arguments(item.search or item.call) | get_keyword_arguments(
                item.call
            )
            folds = code.resolve_value(arguments.get("cv"))
            if "groups" in arguments or not (
                folds is None or evaluate_literal(folds) or code.has_role_or_form(folds, "folds")
            ):
                raise UnsafeRepairError("the folds are made for the resampled rows")
        outcome_reads = [item.outcome for item in self._validation_calls if item.outcome]
        if any(code.has_call_trait(item.call, "predicts") for item in self._validation_calls):
            for use in find_external_reads(
                code, chain.statements, [*outcome_reads, *(s.table for s in self._validation_calls)]
            ):
                call = code.parents[code.parents[use.node]]
                is_scored = is_same_expression(use.node, chain.outcome) and code.has_role_or_form(
                    call, "metric"
                )
                if not is_scored or code.find_node_definition(use.node) not in chain.statements:
                    raise make_external_read_error(use)
                outcome_reads.append(use.node)
        return outcome_reads

    def _require_unmodified_inputs(self, nodes: Sequence[cst.CSTNode]) -> None:
        for item in self._validation_calls:
            if names := self._chain.find_overwritten_names(
                self._code.statement_by_node[item.call], nodes
            ):
                raise UnsafeRepairError(f"`{min(names)}` changes between the step and the folds")

    def _remove_chain(self) -> str:
        """Delete the chain except its transformer constructors, and return the raw table's source.

        This requires that no other code reads the chain's results.
        """
        chain, code = self._chain, self._code
        self._require_unmodified_inputs([n for n in (chain.source, chain.raw_outcome) if n])
        for element in chain.elements:
            target, value = element.statement.assignment
            if (
                isinstance(value, cst.Call)
                and get_method_name(value) == "fit"
                and not is_same_expression(target, get_receiver(value))
            ):
                self._patch.replace_node(value, code.get_source(get_receiver(value)))
            else:
                self._patch.remove_statement(element.statement)
        return code.get_source(chain.source)

    def _retain_statement_chain(self, external_reads: Sequence[VariableUse]) -> str:
        """Retain the chain for `external_reads`, and return the source of the raw table."""
        chain, code = self._chain, self._code
        written = {name for item in chain.statements for name in code.get_written_names(item)}
        raw_names = {
            n.value
            for node in (chain.source, chain.raw_outcome)
            if node
            for n in code.find_read_names(node)
        }
        name = get_identifier(chain.source)
        if not written & raw_names:
            self._require_unmodified_inputs([n for n in (chain.source, chain.raw_outcome) if n])
            return code.get_source(chain.source)
        if written & raw_names != {name} or any(element.is_in_place for element in chain.elements):
            raise make_external_read_error(external_reads[0])
        self._require_unmodified_inputs([chain.raw_outcome] if chain.raw_outcome else [])
        alias = self._patch.allocate_name(f"{name}_raw")
        self._patch.insert_before_statement(chain.statements[0], [f"{alias} = {name}"])
        return alias

    def _patch_search(self, search: cst.Call, *, retains_steps: bool) -> None:
        code, at_statement = self._code, self._code.statement_by_node[search]
        model = find_argument(search, 0, "estimator")
        if model is None:
            raise UnsafeRepairError("the settings of the search are not written out")
        validation_calls = [item for item in self._validation_calls if item.search is search]
        statements = [
            at_statement,
            *(code.statement_by_node[item.call] for item in validation_calls if item.is_fit),
        ]
        uses = [
            use
            for item in dict.fromkeys(statements)
            for name in self._get_search_variables(item, search)
            for use in code.find_readers(name, item)
            if all(use.node is not other.estimator for other in validation_calls)
        ]
        # A column transformer outputs its columns first, which would permute `coef_`.
        is_reordered = any(element.is_in_place for element in self._chain.elements)
        uses = list(dict.fromkeys(uses))
        rename_result_lookups(
            self._patch, uses, keeps_attributes=not (retains_steps or is_reordered)
        )
        rename_grid_parameters(self._patch, search)
        self._wrap_estimator(model, at_statement, is_named=True)

    def _get_search_variables(self, statement: Statement, search: cst.Call) -> list[str]:
        """Return the variable to which `statement` assigns `search`, as a list of 0 or 1."""
        target, value = statement.assignment
        if isinstance(statement.node, cst.Expr):
            value = statement.node.value
        if self._code.find_constructor(value) is not search or (
            target and not get_identifier(target)
        ):
            raise UnsafeRepairError("the search is handed on to other code")
        return [get_identifier(target)] if target else []

    def _wrap_estimator(
        self, model: Expression, at_statement: Statement, *, is_named: bool
    ) -> None:
        patch = self._patch
        builder = PipelineStepBuilder(self._chain, patch, at_statement, model)
        for step in builder.user_expressions:
            self._require_step_available(step, at_statement)
        constructor = self._code.find_constructor(model)
        if constructor and "precomputed" in map(
            evaluate_literal, get_keyword_arguments(constructor).values()
        ):
            raise UnsafeRepairError("the model takes a square matrix")
        if not is_named:
            factory = patch.ensure_import(f"{self._library}.pipeline.make_pipeline", at_statement)
            patch.wrap_node(
                model, f"{factory}({''.join(f'{s.text}, ' for s in builder.pipeline_steps)}", ")"
            )
            return
        names = [step.name for step in builder.pipeline_steps]
        pairs = "".join(
            f"({patch.quote_string(name if names.count(name) == 1 else f'{name}{n}')}, {text}), "
            for n, (name, text) in enumerate(builder.pipeline_steps, 1)
        )
        factory = patch.ensure_import(f"{self._library}.pipeline.Pipeline", at_statement)
        patch.wrap_node(model, f"{factory}([{pairs}({patch.quote_string(MODEL_STEP_NAME)}, ", ")])")

    def _require_step_available(self, step: Expression, at_statement: Statement) -> None:
        """Raise `UnsafeRepairError` if `step` is undefined or modified in `at_statement`."""
        code = self._code
        for name in (
            item
            for item in code.find_read_names(step)
            if code.find_bindings(item.value, code.statement_by_node[item])
        ):
            if code.is_imported(name):
                is_available = any(
                    item.dominates_statement(at_statement)
                    for item in code.find_bindings(name.value, at_statement)
                )
            else:
                definition = code.find_node_definition(name)
                is_available = definition is not None and definition is code.find_definition(
                    name.value, at_statement
                )
            changes = set(code.find_writers(name.value, code.statement_by_node[step], at_statement))
            if not is_available or not all(
                map(_has_fit_call, changes - set(self._chain.statements))
            ):
                raise UnsafeRepairError(f"`{name.value}` is something else where the model is made")
        if self._chain.has_resampling and code.has_role_or_form(
            code.find_constructor(step), "pipeline"
        ):
            raise UnsafeRepairError("a Pipeline that resamples cannot hold another as a step")


def _has_fit_call(statement: Statement) -> bool:
    """Return whether `statement` calls a fit method, which does not affect a cloned step."""
    return any(get_method_name(call) in SKLEARN_FIT_METHODS for call in statement.calls)
