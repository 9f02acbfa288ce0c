"""Resolves calls to catalogue entries, and checks which library calls a repair supports."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import libcst as cst

from leakaudit.catalogue.entries import Catalogue, CatalogueEntry
from leakaudit.repair.analysis.forward_slice import SliceAnalysis
from leakaudit.repair.analysis.program import Statement, UnsafeRepairError, walk_tree
from leakaudit.repair.analysis.syntax import (
    Expression,
    evaluate_literal,
    find_argument,
    find_root_name,
    get_elements,
    get_identifier,
    get_keyword_arguments,
    get_method_name,
    get_positional_arguments,
    get_receiver,
    has_starred_argument,
)
from leakaudit.source import Document

_STEP_NAMES: dict[str | None, str] = {
    "scale": "scaler",
    "impute": "imputer",
    "filter": "selector",
    "encode": "encoder",
}


class ImportBinding(NamedTuple):
    """A name that `statement` imports, with the qualified name `path` of its object."""

    name: str
    path: str
    statement: Statement


class HoldoutSplit(NamedTuple):
    """A statement of the form `a_train, a_test, b_train, b_test = train_test_split(a, b)`."""

    statement: Statement
    call: cst.Call
    partitions: dict[Expression, tuple[str, str]]


class AnalyzedProgram(SliceAnalysis):
    """A program with dataflow analysis, whose calls are resolved against the catalogue."""

    def __init__(
        self, document: Document, catalogue: Catalogue, importers: Sequence[str] = ()
    ) -> None:
        super().__init__(document, importers)
        self._catalogue = catalogue
        self.imports = [
            ImportBinding(node.value, self.resolver.import_paths[node], use.statement)
            for node, use in self._use_by_node.items()
            if node in self.resolver.import_paths
        ]
        self.reserved_names: set[str] = set()
        """The names that other patches introduce, while a batch is being planned."""

    @cached_property
    def identifiers(self) -> set[str]:
        """Return every identifier that may occur in this file or in a file that imports it."""
        names = {node.value for node in self.statement_by_node if isinstance(node, cst.Name)}
        return names | self.opaque_identifiers | self.importer_identifiers

    @cached_property
    def quote_character(self) -> str:
        """Return the quote character that most string literals in the file use."""
        quotes = [
            node.quote for node in self.statement_by_node if isinstance(node, cst.SimpleString)
        ]
        return "'" if quotes.count("'") > quotes.count('"') else '"'

    def get_qualified_name(self, node: cst.CSTNode | None) -> str:
        """Return the qualified name of `node` or of its callee if it is imported, or else `""`."""
        node = node.func if isinstance(node, cst.Call) else node
        names: list[str] = []
        while isinstance(node, cst.Attribute):
            names.insert(0, node.attr.value)
            node = node.value
        if not isinstance(node, cst.Name) or not self.is_imported(node):
            return ""
        uses = self.get_variable_uses(node.value, self.statement_by_node[node])
        paths = [self.resolver.import_paths[use.node] for use in uses if use.is_binding]
        library_names = {(path.partition(".")[0], path.rpartition(".")[2]) for path in paths}
        return ".".join([paths[-1], *names]) if len(library_names) == 1 else ""

    def get_callee_name(self, node: cst.CSTNode | None, *libraries: str) -> str:
        """Return the unqualified callee name of `node` if it is in `libraries`, or else `""`."""
        path = self.get_qualified_name(node) if isinstance(node, cst.Call) else ""
        return path.rpartition(".")[2] if path.partition(".")[0] in libraries else ""

    def find_entry(self, node: cst.CSTNode | None) -> CatalogueEntry | None:
        path = self.get_qualified_name(node) if isinstance(node, cst.Call) else ""
        return self._catalogue.get_function(path) if path else None

    def has_trait(self, name: str, trait: str) -> bool:
        """Return whether a function or class called `name`, of any library, has `trait`."""
        entries = self._catalogue.functions.get(name, ())
        return any(trait in entry.traits for *_, entry in entries)

    def has_method_trait(self, node: cst.CSTNode, trait: str) -> bool:
        """Return whether `node` calls a method whose catalogue entry has `trait`."""
        entry = self._catalogue.methods.get(get_method_name(node))
        return entry is not None and trait in entry.traits

    def has_call_trait(self, node: cst.CSTNode, trait: str) -> bool:
        """Return whether the imported function or the method that `node` calls has `trait`."""
        if not self.get_qualified_name(node):
            return self.has_method_trait(node, trait)
        entry = self.find_entry(node)
        return entry is not None and trait in entry.traits

    def has_role_or_form(self, node: cst.CSTNode | None, kind: str) -> bool:
        """Return whether the catalogue entry of the call `node` has `kind` as its role or form."""
        entry = self.find_entry(node)
        return entry is not None and kind in (entry.role, entry.form)

    def find_constructor(self, node: Expression | None) -> cst.Call | None:
        """Return the call that constructs the estimator `node`, or None."""
        value = self.resolve_value(node)
        if isinstance(value, cst.Call) and get_method_name(value) in ("fit", "set_output"):
            return self.find_constructor(get_receiver(value))
        return value if isinstance(value, cst.Call) else None

    def suggest_step_name(self, step: Expression) -> str:
        """Return a variable name for the anonymous transformer `step`."""
        entry = self.find_entry(self.find_constructor(step))
        return _STEP_NAMES.get(entry.step if entry else None, "transformer")

    def find_splitter_call(self, statement: Statement | None) -> cst.Call | None:
        """Return the `folds.split(X, y)` call from which `statement` takes row indices, or None."""
        splits = (
            (call for call in statement.calls if get_method_name(call) == "split")
            if statement
            else ()
        )
        return next(
            (
                c
                for c in splits
                if self.has_role_or_form(self.find_constructor(get_receiver(c)), "folds")
            ),
            None,
        )

    def require_inductive_transformer(self, node: Expression) -> None:
        """Raise `UnsafeRepairError` unless `node` transforms fitted and new rows identically."""
        constructor = self.find_constructor(node)
        entry = self.find_entry(constructor)
        if not (
            constructor
            and entry
            and entry.role == "learns"
            and self.get_callee_name(constructor, "sklearn", "umap")
        ):
            raise UnsafeRepairError(
                "it is not known how the step treats rows that it was not fitted on"
            )
        for call in self._iterate_component_calls(constructor):
            name, arguments = (
                self.get_qualified_name(call).rpartition(".")[2],
                get_keyword_arguments(call),
            )
            component_entry = self.find_entry(call)
            is_user_defined = (
                not component_entry
                and not self.get_qualified_name(call)
                and self.find_node_definition(find_root_name(call))
            )
            if (
                is_user_defined
                or self.has_trait(name, "non-inductive")
                or self.has_call_trait(call, "clusters")
            ):
                raise UnsafeRepairError(
                    "the step cannot be applied to rows that it was not fitted on"
                )
            is_precomputed = any(
                evaluate_literal(value) == "precomputed" for value in arguments.values()
            )
            if (
                has_starred_argument(call)
                or is_precomputed
                or {"prefit", "copy", "warm_start"} & set(arguments)
            ):
                raise UnsafeRepairError("the step has settings that tie it to these very rows")
        self.require_unknown_values_accepted(node)

    def require_unknown_values_accepted(self, step: Expression) -> None:
        """Raise `UnsafeRepairError` if `step` fails on a value absent from its training rows."""
        constructor = self.find_constructor(step)
        for call in self._iterate_component_calls(constructor) if constructor else ():
            name, arguments = (
                self.get_qualified_name(call).rpartition(".")[2],
                get_keyword_arguments(call),
            )
            policy = evaluate_literal(self.resolve_value(arguments.get("handle_unknown")))
            fallback = arguments.get("unknown_value")
            returns_nan = fallback is not None and "nan" in self.get_source(fallback).lower()
            if self.has_trait(name, "fixed-categories") and (
                policy in (None, "error") or returns_nan
            ):
                raise UnsafeRepairError(
                    "held-out rows may have categories that the training rows lack"
                )
            if (
                self.has_trait(name, "no-extrapolation")
                or evaluate_literal(arguments.get("extrapolation")) == "error"
            ):
                raise UnsafeRepairError("the step may reject values that the training rows lack")

    def _iterate_component_calls(self, node: cst.CSTNode, depth: int = 4) -> Iterator[cst.Call]:
        for item in walk_tree(node):
            if isinstance(item, cst.Call) and not (
                get_method_name(item) and not self.get_qualified_name(item)
            ):
                yield item
            elif isinstance(item, cst.Name) and depth:
                value = self.resolve_value(item)
                is_component = isinstance(value, cst.List) or self.get_callee_name(value, "sklearn")
                if value and is_component:
                    yield from self._iterate_component_calls(value, depth - 1)

    def find_statistic_input(self, node: cst.CSTNode | None) -> Expression | None:
        """Return the table that `node` reduces, such as `X` in `X.mean()` or `np.mean(X)`."""
        if not isinstance(node, cst.Call) or not self.has_call_trait(node, "column-statistic"):
            return None
        if self.get_qualified_name(node):
            return find_argument(node, 0) if self.get_callee_name(node, "numpy") else None
        return None if any(map(self._is_window_or_group, walk_tree(node))) else get_receiver(node)

    def _is_window_or_group(self, node: cst.CSTNode) -> bool:
        """Return whether `node` calls a pandas method that makes windows or groups of rows."""
        entry = self._catalogue.methods.get(get_method_name(node))
        return entry is not None and entry.library == "pandas" and entry.form in ("window", "group")

    def find_axis_argument(self, call: cst.Call) -> Expression | None:
        """Return the `axis` argument of the statistic `call`, or None."""
        name = self.get_callee_name(call, "numpy") or get_method_name(call)
        has_extra_argument = name.endswith(("quantile", "percentile", "corr", "corrwith"))
        return find_argument(call, bool(self.get_qualified_name(call)) + has_extra_argument, "axis")

    @cached_property
    def holdout_splits(self) -> list[HoldoutSplit]:
        splits = []
        for statement in self.statements:
            target, call = statement.assignment
            if (
                isinstance(call, cst.Call)
                and self.get_callee_name(call, "sklearn") == "train_test_split"
            ):
                names, tables = (
                    [get_identifier(item) for item in get_elements(target)],
                    get_positional_arguments(call),
                )
                if len(names) == 2 * len(tables) and all(names) and not has_starred_argument(call):
                    pairs = zip(names[::2], names[1::2], strict=True)
                    splits.append(
                        HoldoutSplit(statement, call, dict(zip(tables, pairs, strict=True)))
                    )
        return splits
