"""Executes whole files, and handles local imports, data files and uncalled functions."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from leakaudit.catalogue.entries import Catalogue
from leakaudit.domain.concatenation import merge_lineages
from leakaudit.domain.interpreter_state import KeywordArguments
from leakaudit.domain.symbolic_strings import DataFile, make_placeholder, normalize_path
from leakaudit.domain.table_conversion import get_dependencies, get_lineage
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    Closure,
    ConstantValue,
    DataValue,
    LibraryReference,
    Scope,
    get_string,
)
from leakaudit.heuristics.variable_names import is_test_set_name
from leakaudit.interpreter.decorators import DecoratorInterpreter
from leakaudit.interpreter.statements import (
    STATEMENT_LIMIT_PER_LINE,
    StatementLimitError,
)
from leakaudit.ir import nodes
from leakaudit.ir.nodes import SourceSpan
from leakaudit.source import FileSystemView
from leakaudit.transfer.data_sources import get_path
from leakaudit.transfer.opaque_calls import evaluate_opaque_call


class ProjectFiles(Protocol):
    """The interface through which the interpreter accesses the user's other files."""

    file_system: FileSystemView

    def get_cell_bodies(self, path: str) -> Mapping[int | None, nodes.Body]:
        """Return the lowered cells of the file `path` by cell number, or {} if it is unreadable."""

    def count_lines(self, path: str) -> int:
        """Return the number of source lines in the file `path`."""

    def find_writer_script(self, data_file: DataFile) -> str | None:
        """Return the path of the nearest other script that writes `data_file`, or None."""


class ModuleInterpreter(DecoratorInterpreter):
    def __init__(
        self, catalogue: Catalogue, files: ProjectFiles, *, trace_writers: bool = True
    ) -> None:
        super().__init__(catalogue)
        self.files = files
        self.trace_writers = trace_writers
        self.modules: dict[str, Scope] = {}
        self.script_stack: list[str] = []
        """The scripts in execution: the audited script, followed by any that write its data."""
        self.visited_scripts: set[str] = set()
        self.written_files: dict[DataFile, AbstractValue] = {}

    def analyse_script(self, path: str) -> None:
        try:
            self._run_script(path)
        except RecursionError:
            self.recorder.gaps[self.span] = "reading stopped here, as the code nests too deeply"
        except StatementLimitError:
            reason = f"reading stopped here, at the limit of {self.max_statements:,} statements"
            self.recorder.gaps[self.span] = reason

    def _run_script(self, path: str) -> None:
        self.script_stack.append(path)
        self.visited_scripts.add(path)
        self._run_uncalled_functions(self._run_file(path, "__main__"))
        self.script_stack.pop()

    def _run_file(self, path: str, name: str, scope: Scope | None = None) -> Scope:
        if scope is None:
            scope = self.modules[path] = Scope(None, path)
            scope.serial = -1 if name != "__main__" else scope.serial
            scope.names.update(
                __name__=ConstantValue(name), __file__=ConstantValue(os.path.abspath(path))
            )
        self.max_statements += STATEMENT_LIMIT_PER_LINE * self.files.count_lines(path)
        for cell, body in self.files.get_cell_bodies(path).items():
            if path == self.script_stack[0]:
                self.recorder.executing_cell = cell
            # separately, so that a `raise` does not skip the later statements
            for statement in body:
                self.execute_in_scope(scope, (statement,))
        if path == self.script_stack[0]:
            self.recorder.executing_cell = None
        return scope

    def _run_uncalled_functions(self, module: Scope) -> None:
        """Execute each uncalled function of `module` with unknown arguments, callers first."""
        module_closures = [
            closure for closure in self.defined_closures if closure.scope.module is module
        ]
        referenced_names = {
            name
            for c in module_closures
            for name in c.function.referenced_names
            if name != c.function.name
        }
        instances: dict[AbstractValue, AbstractValue] = {}
        for closure in sorted(
            module_closures, key=lambda closure: closure.function.name in referenced_names
        ):
            function = closure.function
            if function in self.called_functions or (
                closure.owner and function.name.startswith("__")
            ):
                continue
            self.recorder.uncalled_function, self.span = function.name, function.span
            args = []
            if closure.owner and "staticmethod" not in function.decorators:
                if closure.owner not in instances:
                    instances[closure.owner] = self.call_value(closure.owner, [], {}, function.span)
                args.append(instances[closure.owner])
            defaults = {
                **self._create_unknown_arguments(function),
                **_get_non_none_defaults(closure),
            }
            entry_closure = replace(closure, defaults=defaults)
            self.recorder.mark_reported(
                get_dependencies(self, self.invoke_closure(entry_closure, args, {}, function.span))
            )
        self.recorder.uncalled_function = None

    def _create_unknown_arguments(
        self, function: nodes.FunctionDefinition
    ) -> dict[str, AbstractValue]:
        arguments: dict[str, AbstractValue] = {}
        for name, *_ in function.parameters:
            arguments[name] = table = self.make_unknown_value()
            source = table.state.rows.blocks[0].source[0]
            self.recorder.uncalled_parameters[source] = is_test_set_name(name)
        return arguments

    def _load_module(self, name: str, level: int, importer: str) -> Scope | None:
        if level == 0 and self.catalogue.has_library(name):
            return None
        path = self.files.file_system.resolve_module(name, level, importer)
        if path is None or path in self.modules:
            return self.modules.get(path or "")
        return self._run_isolated_file(path, name)

    def _run_isolated_file(self, path: str, name: str) -> Scope:
        """Execute the file `path` as module `name`, outside the caller's branches and loops."""
        saved_state = self.branch_conditions, self.conditions, self.loops, self.call_stack
        self.branch_conditions, self.conditions, self.loops, self.call_stack = (), [], [], []
        try:
            return self._run_file(path, name)
        finally:
            self.branch_conditions, self.conditions, self.loops, self.call_stack = saved_state

    def visit_ImportStatement(self, node: nodes.ImportStatement) -> None:
        importer = self.scope.module.path
        if node.member is None:
            name = node.module if node.alias else node.module.partition(".")[0]
            self.assign_name(
                node.alias or name, self._load_module(name, 0, importer) or LibraryReference(name)
            )
            return
        module = self._load_module(node.module, node.level, importer)
        if node.member != "*":
            member = self.get_module_attribute(module, node.member) if module else None
            path = f"{node.module or 'local'}.{node.member}"
            self.assign_name(node.alias or node.member, member or LibraryReference(path))
        elif module is None:
            self.scope.module.star_imports.append(node.module)
        elif module is not self.scope.module:
            self.scope.module.star_imports += module.star_imports
            for name, value in list(module.names.items()):
                if not name.startswith("_"):
                    self.assign_name(name, value)

    def get_module_attribute(self, module: Scope, name: str) -> AbstractValue:
        return (
            module.names.get(name)
            or self._load_module(name, 1, module.path)
            or LibraryReference(f".{name}")
        )

    def call_value(
        self,
        callee: AbstractValue,
        args: Sequence[AbstractValue],
        keywords: KeywordArguments,
        span: SourceSpan,
    ) -> AbstractValue:
        """Call `callee`, executing the file of a `%run` or an `exec` in the current module scope.

        Examples are `%run helpers.py` and `exec(open("helpers.py").read())`.
        """
        if (
            isinstance(callee, LibraryReference)
            and callee.path == ".__run__"
            and "language" in keywords
        ):
            language = get_string(keywords["language"]) or "foreign"
            self.recorder.gaps[span] = f"the {language} code that returns values here was not read"
            return evaluate_opaque_call(self, f"%{language}", args, {}, span)
        if (
            isinstance(callee, LibraryReference)
            and callee.path in (".__run__", "builtins.exec")
            and args
        ):
            script = args[0]
            name = get_string(get_path(script)) or (
                script.state.label if isinstance(script, DataValue) else None
            )
            path = (
                self.files.file_system.resolve_script(name, self.scope.module.path)
                if name
                else None
            )
            if path is None:
                self.recorder.gaps[span] = "the code that is run here was not found"
            elif path not in self.visited_scripts:
                self.visited_scripts.add(path)
                self._run_file(path, "__main__", self.scope.module)
            return NONE
        return super().call_value(callee, args, keywords, span)

    def write_file(
        self, path: AbstractValue, content: AbstractValue, *, append: bool = False
    ) -> None:
        key = self._resolve_data_file(path)
        if append:
            parts = [get_lineage(self, value) for value in (self.written_files.get(key), content)]
            control_dependencies = frozenset().union(
                *(guard.dependencies for guard in self.conditions)
            )
            content = DataValue(merge_lineages(parts).add_dependencies(control_dependencies))
        self.written_files[key] = content
        self.write_count += not append

    def read_file(self, path: AbstractValue) -> AbstractValue | None:
        data_file = self._resolve_data_file(path)
        if self.trace_writers and self._get_written_content(data_file) is None:
            writer = self.files.find_writer_script(data_file)
            if writer and writer not in self.visited_scripts:
                self._run_writer_script(writer)
        return self._get_written_content(data_file)

    def _resolve_data_file(self, path: AbstractValue) -> DataFile:
        text = get_string(path)
        return DataFile(
            self.script_stack[-1],
            make_placeholder(self.intern_key(self.get_value_key(path)))
            if text is None
            else normalize_path(text),
        )

    def _get_written_content(self, data_file: DataFile) -> AbstractValue | None:
        return next(
            (v for file, v in reversed(self.written_files.items()) if file.is_same_file(data_file)),
            None,
        )

    def _run_writer_script(self, path: str) -> None:
        """Execute the script `path` to obtain the files that it writes.

        Its evaluations are discarded, because they are audited when that script is scanned.
        """
        recorder = self.recorder
        saved_state = (
            self.branch_conditions,
            self.conditions,
            self.loops,
            self.call_stack,
            recorder.evaluations,
            recorder.uncalled_function,
        )
        (
            self.branch_conditions,
            self.conditions,
            self.loops,
            self.call_stack,
            recorder.evaluations,
        ) = (), [], [], [], []
        try:
            self._run_script(path)
        finally:
            (
                self.branch_conditions,
                self.conditions,
                self.loops,
                self.call_stack,
                recorder.evaluations,
                recorder.uncalled_function,
            ) = saved_state


def _get_non_none_defaults(closure: Closure) -> dict[str, AbstractValue]:
    """Return the defaults of `closure` other than None, which a caller is likely to replace with
    data.
    """
    return {
        name: value
        for name, value in closure.defaults.items()
        if not (isinstance(value, ConstantValue) and value.value is None)
    }
