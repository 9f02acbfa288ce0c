"""Follows the code that an analysis starts or imports by name, and records gaps for the rest.

Code that was not read is a gap for each score whose rows it may have produced. If the analysis has
no score, it is a gap in itself, because the model may be in it.
"""

from collections.abc import Sequence

from leakaudit.catalogue.entries import Catalogue
from leakaudit.domain.interpreter_state import KeywordArguments
from leakaudit.domain.symbolic_strings import get_concrete_string
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    ConstantValue,
    DataValue,
    DictState,
    DictValue,
    LibraryReference,
    Scope,
    get_elements,
    get_string,
)
from leakaudit.heuristics.function_names import is_modelling_word
from leakaudit.interpreter.databases import find_written_tables, may_read_tables
from leakaudit.interpreter.modules import ModuleInterpreter, ProjectFiles
from leakaudit.ir.nodes import SourceSpan
from leakaudit.source.shell_commands import find_script_commands

_PROCESS_FUNCTIONS = frozenset(
    [".__run_process__", "os.system", "os.popen"]
    + [
        f"subprocess.{name}"
        for name in ("run", "call", "check_call", "check_output", "Popen", "getoutput")
    ]
)
_IMPORT_FUNCTIONS = frozenset(["importlib.import_module", "builtins.__import__"])
_FILE_IMPORT_FUNCTIONS = frozenset(
    ["importlib.util.spec_from_file_location", "importlib.machinery.SourceFileLoader"]
)
_RUNPY_FUNCTIONS = frozenset(["runpy.run_path", "runpy.run_module"])
_SCRIPT_REASON = "the script that is run here was not read"


class ExternalCodeInterpreter(ModuleInterpreter):
    def __init__(
        self, catalogue: Catalogue, files: ProjectFiles, *, trace_writers: bool = True
    ) -> None:
        super().__init__(catalogue, files, trace_writers=trace_writers)
        self._database_tables: set[str] = set()

    def _record_unread_program(self, span: SourceSpan, reason: str) -> None:
        """Record a program at `span` that may write any file which is read later."""
        self.recorder.record_possible_model(span, reason)
        if self.recorder.uncalled_function is None:
            self.recorder.unread_writers[span] = f"{reason}, and may write data that are read later"

    def _record_source_gap(self, value: AbstractValue, span: SourceSpan, reason: str) -> None:
        """Record a gap at `span` for each score whose rows come from `value`."""
        if isinstance(value, DataValue) and value.state.axes:
            for source in value.state.rows.get_root_sources():
                self.recorder.source_gaps.setdefault(source, {})[span] = reason

    def _call_library_function(
        self, path: str, args: Sequence[AbstractValue], keywords: KeywordArguments, span: SourceSpan
    ) -> AbstractValue:
        arguments, name = [*args, *keywords.values()], path.rpartition(".")[2]
        if path == ".__run_process__" and not args:
            self._record_foreign_cell(keywords, span)
            return NONE
        if path in _RUNPY_FUNCTIONS and arguments:
            return self._call_runpy(name, arguments[0], span)
        if path in _IMPORT_FUNCTIONS and arguments:
            return self._import_by_name(arguments, span, is_top_level=name == "__import__")
        if path in _FILE_IMPORT_FUNCTIONS:
            return self._create_unread_module(span)
        if path in _PROCESS_FUNCTIONS and arguments:
            self._run_command(args[0] if args else keywords.get("args", NONE), span)
        elif is_modelling_word(name.lower()) and self.catalogue.get_function(path) is None:
            self.recorder.record_possible_model(
                span, f"`{name}` may train a model, and its code was not seen"
            )
        result = super()._call_library_function(path, args, keywords, span)
        self._track_database_call(name, arguments, [result], span)
        return result

    def _call_table_method(
        self,
        owner: DataValue,
        name: str,
        args: Sequence[AbstractValue],
        keywords: KeywordArguments,
        span: SourceSpan,
    ) -> AbstractValue:
        result = super()._call_table_method(owner, name, args, keywords, span)
        # a cursor returns the rows of its last query from a later call
        self._track_database_call(name, [*args, *keywords.values()], [result, owner], span)
        return result

    def _track_database_call(
        self,
        name: str,
        arguments: Sequence[AbstractValue],
        results: Sequence[AbstractValue],
        span: SourceSpan,
    ) -> None:
        """Record the tables that a call of `name` fills, and a gap if `results` come from one."""
        self._database_tables |= find_written_tables(name, arguments)
        if self._database_tables and may_read_tables(name, arguments, self._database_tables):
            reason = "these rows were stored in a database, and were not followed through it"
            for result in results:
                self._record_source_gap(result, span, reason)

    def _record_foreign_cell(self, keywords: KeywordArguments, span: SourceSpan) -> None:
        if language := get_string(keywords.get("language")):
            self._record_unread_program(span, f"the {language} code here was not read")
        else:
            self.recorder.record_possible_model(
                span, "the code that is written to a file here was not read"
            )

    def _run_command(self, command: AbstractValue, span: SourceSpan) -> None:
        """Execute the local Python scripts in `command`, a shell command or an argument list."""
        words = (
            "python" if word == LibraryReference("sys.executable") else get_string(word) or "\0"
            for word in get_elements(command)
        )
        for script in find_script_commands(" ".join(words)):
            if self._run_local_script(script.path, script.module) is None:
                self._record_unread_program(span, _SCRIPT_REASON)

    def _call_runpy(self, function: str, target: AbstractValue, span: SourceSpan) -> AbstractValue:
        """Execute the script or module `target`, and return its global variables."""
        name = get_concrete_string(target)
        scope = (
            self._run_local_script(name, None)
            if function == "run_path"
            else self._run_local_script(None, name)
        )
        if scope is None:
            self._record_unread_program(span, _SCRIPT_REASON)
            self._record_source_gap(namespace := self.make_unknown_value(), span, _SCRIPT_REASON)
            return namespace
        pairs = ((ConstantValue(key), value) for key, value in scope.names.items())
        return DictValue(DictState({self.get_value_key(k): (k, v) for k, v in pairs}))

    def _run_local_script(self, script: str | None, module: str | None) -> Scope | None:
        """Execute `script` or `module` once, and return its scope, or None if it is unreadable."""
        file_system, caller = self.files.file_system, self.scope.module.path
        path = None
        if script and "\0" not in script:
            path = file_system.resolve_script(script, caller)
        elif module:
            path = file_system.resolve_module(f"{module}.__main__", 0, caller)
            path = path or file_system.resolve_module(module, 0, caller)
        if path is None or not self.files.get_cell_bodies(path):
            return None
        if path in self.visited_scripts:
            return self.modules.get(path)
        self.visited_scripts.add(path)
        return self._run_isolated_file(path, "__main__")

    def _import_by_name(
        self, arguments: Sequence[AbstractValue], span: SourceSpan, *, is_top_level: bool
    ) -> AbstractValue:
        """Return the module that the first of `arguments` names.

        If `is_top_level`, and there is no other argument, return its package, as `__import__` does.
        """
        if (name := get_concrete_string(arguments[0])) is None:
            return self._create_unread_module(span)
        if is_top_level and len(arguments) == 1:
            name = name.partition(".")[0]
        module_name = name.lstrip(".")
        module = self._load_module(
            module_name, len(name) - len(module_name), self.scope.module.path
        )
        return module or LibraryReference(name)

    def _create_unread_module(self, span: SourceSpan) -> AbstractValue:
        module, reason = self.make_unknown_value(), "the module that is imported here was not read"
        self.recorder.record_possible_model(span, reason)
        self._record_source_gap(module, span, reason)
        return module
