"""Formats a suggested repair for a leak that cannot be repaired automatically."""

import re
from collections.abc import Mapping

import libcst as cst

from leakaudit.catalogue.estimator_methods import RESAMPLE_METHODS, SKLEARN_FIT_METHODS
from leakaudit.repair.analysis.repair_context import RepairContext
from leakaudit.repair.analysis.row_alignment import infer_container_type
from leakaudit.repair.analysis.syntax import (
    Expression,
    find_argument,
    get_identifier,
    get_method_name,
    get_receiver,
)
from leakaudit.repair.fixes.fit_arguments import is_setting
from leakaudit.repair.fixes.grouped_splits import get_group_column
from leakaudit.repair.fixes.pipelines import CrossValidationCall, list_validation_calls
from leakaudit.source.tokens import find_strings_and_comments


def format_suggestion(context: RepairContext) -> list[str]:
    return (
        _SuggestionBuilder(context, context.step_node).format_lines()
        if isinstance(context.step_node, cst.Call)
        else []
    )


class _SuggestionBuilder:
    """Builds the lines of a suggested repair, using the variable names of the user's code."""

    def __init__(self, context: RepairContext, call: cst.Call) -> None:
        self._context, self._code, self._call = context, context.code, call
        code = context.code
        related_nodes = [
            context.find_related_node("split"),
            context.find_related_node("scored"),
            call,
        ]
        self._validation = next(
            (item for item in list_validation_calls(code) if item.call in related_nodes), None
        )
        self._holdout = next(
            (item for item in code.holdout_splits if item.call in related_nodes), None
        )
        split = context.split_statement
        bound_names = (
            [use.node.value for use in code.uses[split] if use.is_binding] if split else []
        )
        self._training_index_name = (
            bound_names[-2] if code.find_splitter_call(split) and len(bound_names) > 1 else ""
        )

    def format_lines(self) -> list[str]:
        call, rule = self._call, self._context.finding.rule
        table = find_argument(call, 0, "X")
        if rule == "group-split":
            return self._format_grouped_split(table)
        entry = self._code.find_entry(self._code.find_constructor(get_receiver(call)))
        is_model = get_method_name(call) == "fit" and (entry is None or entry.step == "model")
        if get_method_name(call) not in SKLEARN_FIT_METHODS or is_model or table is None:
            return self._format_training_call()
        if rule == "refit-on-held-out":
            step, _ = self._format_step_name()
            heading = f"# With {step} as it was fitted on the training rows:"
            return [
                heading,
                f"{self._format_assignment_prefix()}{step}.transform({self._format_node(table)})",
            ]
        return (
            self._format_pipeline(self._validation, table)
            if self._validation
            else self._format_fit_after_split(table)
        )

    def _format_node(
        self, node: cst.CSTNode, replacements: Mapping[cst.CSTNode, str] | None = None
    ) -> str:
        return _join_source_lines(self._code.get_source(node, replacements))

    def _format_assignment_prefix(self) -> str:
        target, value = self._context.statement.assignment
        return f"{self._format_node(target)} = " if target and value is self._call else ""

    def _format_step_name(self) -> tuple[str, list[str]]:
        """Return the step's variable name, and its assignment line if the step is anonymous."""
        step = get_receiver(self._call)
        if not isinstance(step, cst.Call):
            return self._format_node(step), []
        name = self._code.suggest_step_name(step)
        return name, [f"{name} = {self._format_node(step)}"]

    def _format_pipeline(self, validation: CrossValidationCall, table: Expression) -> list[str]:
        library = "imblearn" if get_method_name(self._call) in RESAMPLE_METHODS else "sklearn"
        model = (
            find_argument(validation.search, 0, "estimator") if validation.search else None
        ) or validation.estimator
        step = self._format_node(get_receiver(self._call))
        steps = f'("step", {step}), ("model", {self._format_node(model)})'
        lines = [f"from {library}.pipeline import Pipeline", f"pipeline = Pipeline([{steps}])"]
        replacements: dict[cst.CSTNode, str] = {
            validation.table: self._format_node(table),
            model: "pipeline",
        }
        if validation.outcome and (outcome := find_argument(self._call, 1, "y")):
            replacements[validation.outcome] = self._format_node(outcome)
        if validation.search and get_identifier(validation.estimator):
            constructor = self._format_node(validation.search, replacements)
            search = f"{get_identifier(validation.estimator)} = {constructor}"
            lines += ['# The keys of the grid then start with "model__".', search]
        call = self._format_node(validation.call, replacements)
        return [*lines, f"{call}  # on the table as it is before the step"]

    def _get_partition_names(self, table: Expression, position: int) -> tuple[str, str]:
        """Return the training and held-out names of `table`, the split argument at `position`."""
        pairs = list(self._holdout.partitions.values()) if self._holdout else []
        name = get_identifier(table) or "Xy"[position]
        return pairs[position] if position < len(pairs) else (f"{name}_train", f"{name}_test")

    def _format_fit_after_split(self, table: Expression) -> list[str]:
        call = self._call
        (step, lines), (train, test) = self._format_step_name(), self._get_partition_names(table, 0)
        outcome = find_argument(call, 1, "y")
        arguments = f"{train}, {self._get_partition_names(outcome, 1)[0]}" if outcome else train
        scope_label = "In each fold" if self._training_index_name else "Then"
        table_name = get_identifier(table) or "the table"
        lines.insert(0, f"# Split {table_name} as it is before the step. {scope_label}:")
        if get_method_name(call) in RESAMPLE_METHODS:
            return [*lines, f"{arguments} = {step}.{get_method_name(call)}({arguments})"]
        fit = f"{train} = {step}.fit_transform({arguments})"
        return [*lines, fit, f"{test} = {step}.transform({test})"]

    def _format_training_call(self) -> list[str]:
        """Return the lines of the step's original call, restricted to the training rows."""
        code, call, rows = self._code, self._call, self._training_index_name or "train_rows"
        arguments = [
            item.value for item in call.args if get_identifier(item.keyword) in ("", "X", "y")
        ]
        if get_method_name(call) not in ("", *SKLEARN_FIT_METHODS) and not code.get_qualified_name(
            call
        ):
            arguments.append(get_receiver(call))
        if self._context.finding.rule == "refit-on-held-out":
            return ["# Learn this from the training rows, and use that value for both parts."]
        replacements: dict[cst.CSTNode, str] = {
            name: f"{name.value}{'.iloc' * (infer_container_type(code, name) == 'frame')}[{rows}]"
            for node in arguments
            for name in code.find_read_names(node)
            if not is_setting(code, name)
            and not isinstance(code.parents[name], (cst.Index, cst.Call))
        }
        scope_label = (
            "In each fold" if self._validation or self._training_index_name else "After the split"
        )
        heading = (
            f"# {scope_label}, learn from the training rows, and apply the result to both parts:"
        )
        return (
            [heading, self._format_assignment_prefix() + self._format_node(call, replacements)]
            if replacements
            else []
        )

    def _format_grouped_split(self, first_argument: Expression | None) -> list[str]:
        table = self._validation.table if self._validation else first_argument
        if table is None:
            return []
        group, text = get_group_column(self._context) or "group", self._format_node(table)
        return [
            "from sklearn.model_selection import GroupKFold",
            f"# groups holds the {group} of each row",
            f"for train_rows, test_rows in GroupKFold(n_splits=5).split({text}, groups=groups):",
            "    ...",
        ]


def _join_source_lines(text: str) -> str:
    """Return `text` on one line, without its comments, which would hide the code after them."""
    for token in reversed(list(find_strings_and_comments(text))):
        if token[0].startswith("#"):
            text = text[: token.start()] + text[token.end() :]
    return re.sub(r"\s*\n\s*", " ", text)
