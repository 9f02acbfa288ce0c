"""Dispatches calls, attribute accesses and subscripts on the type of the abstract value."""

from abc import abstractmethod
from collections.abc import Sequence

from leakaudit.catalogue.entries import CatalogueEntry
from leakaudit.catalogue.estimator_methods import FIT_AND_APPLY_METHODS
from leakaudit.domain.branch_join import MAX_ALTERNATIVES, join_alternatives
from leakaudit.domain.column_schema import initialize_schema
from leakaudit.domain.concatenation import concatenate_columns, concatenate_rows
from leakaudit.domain.expression_binding import (
    bind_value,
    evaluate_expression,
    is_expression,
    should_bind_arguments,
)
from leakaudit.domain.index_keys import include_upper_bound
from leakaudit.domain.indexing import get_opaque_member, index_table, read_column
from leakaudit.domain.interpreter_state import InterpreterState, KeywordArguments
from leakaudit.domain.lineage import Lineage
from leakaudit.domain.table_conversion import get_lineage
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    Closure,
    ConstantValue,
    DatasetValue,
    DataValue,
    DictValue,
    Estimator,
    FileHandle,
    InstanceValue,
    LazySequence,
    LibraryMethod,
    LibraryReference,
    PartialFunction,
    RandomGenerator,
    RowIndexer,
    Scope,
    SequenceValue,
    Splitter,
    SuperProxy,
    UnionValue,
    UserClass,
    get_alternatives,
    get_string,
    is_table,
)
from leakaudit.interpreter.builtins import BUILTIN_HANDLERS, STANDARD_MODULES, BuiltinCall
from leakaudit.interpreter.descriptors import (
    DESCRIPTOR_TYPES,
    Descriptor,
    add_accessor,
    bind_to_class,
    bind_to_instance,
    create_descriptor,
    find_class_attribute,
)
from leakaudit.interpreter.mappings import call_dict_method, get_dict_item
from leakaudit.interpreter.opaque_objects import call_opaque_method
from leakaudit.interpreter.sequences import call_sequence_method, get_sequence_item
from leakaudit.interpreter.strings import (
    call_file_method,
    call_string_method,
    get_path_attribute,
    join_strings,
)
from leakaudit.interpreter.subscripts import get_stream_item, get_table_item
from leakaudit.ir.nodes import SourceSpan
from leakaudit.transfer.batched_datasets import call_dataset_method
from leakaudit.transfer.data_sources import read_source
from leakaudit.transfer.estimator_protocol import call_estimator_method, is_estimator_method
from leakaudit.transfer.estimators import (
    get_estimator_attribute,
    get_estimator_item,
    make_unfitted_state,
)
from leakaudit.transfer.library_call import LibraryCall, dispatch_call
from leakaudit.transfer.opaque_calls import evaluate_opaque_call, infer_estimator
from leakaudit.transfer.random_generators import call_generator_method
from leakaudit.transfer.splits import generate_folds, map_tables
from leakaudit.transfer.user_models import call_user_model_method


class ObjectInterpreter(InterpreterState):
    @abstractmethod
    def invoke_closure(
        self,
        closure: Closure,
        args: Sequence[AbstractValue],
        keywords: KeywordArguments,
        span: SourceSpan,
    ) -> AbstractValue:
        """Execute the user-defined function `closure` with `args` and `keywords`, and return its
        result.
        """

    @abstractmethod
    def get_module_attribute(self, module: Scope, name: str) -> AbstractValue:
        """Return the global variable or the submodule `name` of the user's `module`."""

    def call_value(
        self,
        callee: AbstractValue,
        args: Sequence[AbstractValue],
        keywords: KeywordArguments,
        span: SourceSpan,
    ) -> AbstractValue:
        if isinstance(callee, LibraryReference):
            return self._call_library_function(callee.path, args, keywords, span)
        if isinstance(callee, Closure):
            return self.invoke_closure(callee, args, keywords, span)
        if isinstance(callee, PartialFunction):
            merged_keywords = {**callee.keywords, **keywords}
            return self.call_value(callee.callee, [*callee.args, *args], merged_keywords, span)
        if isinstance(callee, Descriptor):
            return self.call_value(callee.function, args, keywords, span)
        if isinstance(callee, LibraryMethod):
            return self.call_method(callee.owner, callee.name, args, keywords, span)
        if isinstance(callee, UserClass):
            return self._instantiate_class(callee, args, keywords, span)
        if isinstance(callee, (InstanceValue, Estimator)):
            return self.call_method(callee, "__call__", args, keywords, span)
        if isinstance(callee, UnionValue):
            results = [
                self.call_value(option, args, keywords, span)
                for option in _get_limited_options(callee)
            ]
            return join_alternatives(self, results, callee.key)
        callee_lineage = get_lineage(self, callee)
        is_network = callee_lineage.key in self.inferred_estimators and args and is_table(args[0])
        if is_network or (
            callee_lineage.key in self.creation_loops
            and len(args) == 1
            and _is_feature_batch(get_lineage(self, args[0]))
        ):
            return self.call_value(
                infer_estimator(self, callee_lineage, "incremental"), args, keywords, span
            )
        return evaluate_opaque_call(self, callee_lineage.label or "this call", args, keywords, span)

    def _call_library_function(
        self, path: str, args: Sequence[AbstractValue], keywords: KeywordArguments, span: SourceSpan
    ) -> AbstractValue:
        root, name = path.partition(".")[0], path.rpartition(".")[2]
        if root in STANDARD_MODULES and name in BUILTIN_HANDLERS and (root or path.count(".") == 1):
            return BUILTIN_HANDLERS[name](BuiltinCall(self, name, list(args), keywords, span))
        if path in DESCRIPTOR_TYPES:
            return create_descriptor(name, args, keywords)
        entry = self.catalogue.get_function(path)
        if entry is None:
            return evaluate_opaque_call(self, name, args, keywords, span)
        if entry.name == "*":
            entry = CatalogueEntry(name, entry.role, entry.library)
        return dispatch_call(LibraryCall(self, entry, args, keywords, span))

    def _instantiate_class(
        self,
        cls: UserClass,
        args: Sequence[AbstractValue],
        keywords: KeywordArguments,
        span: SourceSpan,
    ) -> AbstractValue:
        instance = InstanceValue(cls)
        for base in cls.get_mro():
            entry = (
                self.catalogue.get_function(base.path)
                if isinstance(base, LibraryReference)
                else None
            )
            if entry is not None and entry.role == "learns" and not entry.form:
                instance.base = Estimator(entry, make_unfitted_state(self), {})
        if (initialiser := find_class_attribute(cls.get_mro(), "__init__")) is not None:
            self.call_value(initialiser, [instance, *args], keywords, span)
            return instance
        instance.names.update(zip(cls.definition.fields, args, strict=False), **keywords)
        if (post_init := find_class_attribute(cls.get_mro(), "__post_init__")) is not None:
            self.call_value(post_init, [instance], {}, span)
        return instance

    def call_method(
        self,
        owner: AbstractValue,
        name: str,
        args: Sequence[AbstractValue],
        keywords: KeywordArguments,
        span: SourceSpan,
    ) -> AbstractValue:
        if isinstance(owner, DataValue):
            return self._call_table_method(owner, name, args, keywords, span)
        if isinstance(owner, Estimator):
            return call_estimator_method(self, owner, name, args, keywords, span)
        if isinstance(owner, (SequenceValue, DictValue, LazySequence, DatasetValue)):
            return self._call_container_method(owner, name, args, keywords, span)
        if isinstance(owner, (InstanceValue, SuperProxy)):
            return self._call_instance_method(owner, name, args, keywords, span)
        if isinstance(owner, UnionValue):
            results = [
                self.call_method(option, name, args, keywords, span)
                for option in _get_limited_options(owner)
            ]
            return join_alternatives(self, results, owner.key)
        if isinstance(owner, ConstantValue):
            if get_string(owner) is None:
                return self._call_table_method(
                    self.make_unknown_value(), name, args, keywords, span
                )
            if is_estimator_method(name) and args:  # a pipeline's "passthrough"
                return args[0]
            return call_string_method(self, owner, name, args, keywords)
        if isinstance(owner, Descriptor) and name not in ("fget", "fset", "__func__"):
            return add_accessor(owner, name, args[0]) if args else NONE
        if isinstance(owner, FileHandle):
            return call_file_method(self, owner, name, [*args, *keywords.values()])
        if isinstance(owner, RandomGenerator):
            return call_generator_method(self, owner, name, args, keywords, span)
        if isinstance(owner, Splitter):
            argument = get_lineage(self, args[0] if args else keywords.get("X"))
            table = argument if argument.axes and not argument.buffer_depth else None
            groups = args[2] if len(args) > 2 else keywords.get("groups")
            return (
                generate_folds(self, owner, table, span, groups)
                if name == "split"
                else self.make_scalar()
            )
        if (
            isinstance(owner, LibraryReference)
            and is_estimator_method(name)
            and self._is_external_object(owner)
        ):
            return self._call_table_method(
                self._create_opaque_object(owner), name, args, keywords, span
            )
        return self.call_value(self.get_attribute(owner, name, span), args, keywords, span)

    def _is_external_object(self, owner: LibraryReference) -> bool:
        """Return whether `owner` is an object defined elsewhere, and not a catalogued module."""
        return owner.path.startswith(".") or not self.catalogue.has_library(owner.path)

    def _create_opaque_object(self, owner: LibraryReference) -> DataValue:
        return DataValue(
            self.make_unknown_value(owner.path).state._replace(label=owner.path.rpartition(".")[2])
        )

    def _call_table_method(
        self,
        owner: DataValue,
        name: str,
        args: Sequence[AbstractValue],
        keywords: KeywordArguments,
        span: SourceSpan,
    ) -> AbstractValue:
        table, entry = owner.state, self.catalogue.methods.get(name)
        if table.kind == "unknown" or table.is_data_independent:
            if (result := call_opaque_method(self, owner, name, args, keywords, span)) is not None:
                return result
            self._infer_frame_kind(owner, entry)
        if entry is not None and entry.form == "drop":
            initialize_schema(self, owner)
        entry = self.catalogue.get_method(name)
        if self.has_expressions and should_bind_arguments(entry, table):
            args = [bind_value(self, value, table) for value in args]
            keywords = {
                keyword: bind_value(self, value, table) for keyword, value in keywords.items()
            }
        return dispatch_call(
            LibraryCall(self, entry, [owner, *args], keywords, span, is_method=True)
        )

    def _infer_frame_kind(self, owner: DataValue, entry: CatalogueEntry | None) -> None:
        """Mark the unknown value `owner` as a data frame if `entry` exists only on data frames."""
        if owner.state.kind == "unknown" and entry is not None and "frame" in entry.traits:
            self.heap.set_state(owner, owner.state._replace(kind="frame"))

    def _call_container_method(
        self,
        owner: AbstractValue,
        name: str,
        args: Sequence[AbstractValue],
        keywords: KeywordArguments,
        span: SourceSpan,
    ) -> AbstractValue:
        result = None
        if isinstance(owner, SequenceValue):
            result = call_sequence_method(self, owner, name, args, keywords, span)
        elif isinstance(owner, DictValue):
            result = call_dict_method(self, owner, name, args, keywords, span)
        elif isinstance(owner, DatasetValue):
            is_validation_set = name == "create_valid"
            return (
                self.call_value(LibraryReference("lightgbm.Dataset"), args, keywords, span)
                if is_validation_set
                else call_dataset_method(self, owner, name, args, keywords, span)
            )
        if result is not None:
            return result
        return self._call_table_method(
            DataValue(get_lineage(self, owner)), name, args, keywords, span
        )

    def _call_instance_method(
        self,
        owner: InstanceValue | SuperProxy,
        name: str,
        args: Sequence[AbstractValue],
        keywords: KeywordArguments,
        span: SourceSpan,
    ) -> AbstractValue:
        instance = owner.instance if isinstance(owner, SuperProxy) else owner
        base = instance.base
        is_layer = name in ("forward", "call", "__call__") and base is not None
        if (
            not is_layer
            and (attribute_value := self._resolve_instance_member(owner, name, span)) is not None
        ):
            return call_user_model_method(
                self, instance, name, attribute_value, args, keywords, span
            )
        if name == "__init__":
            return NONE
        if base is not None:
            result = call_estimator_method(self, base, name, args, keywords, span)
            return instance if result is base else result
        if name in FIT_AND_APPLY_METHODS:  # from scikit-learn's mixins
            self.call_method(instance, "fit", args, keywords, span)
            return self.call_method(instance, name.removeprefix("fit_"), args[:1], {}, span)
        if name == "score" and len(args) > 1:
            predicted = self.call_method(instance, "predict", args[:1], {}, span)
            return self.call_value(
                LibraryReference("sklearn.accuracy_score"), [args[1], predicted], {}, span
            )
        if name in ("set_params", "set_output", "set_callbacks"):
            return instance
        return self._call_table_method(
            self.make_unknown_value(self.intern_key(instance)), name, args, keywords, span
        )

    def _resolve_instance_member(
        self, owner: InstanceValue | SuperProxy, name: str, span: SourceSpan
    ) -> AbstractValue | None:
        instance = owner.instance if isinstance(owner, SuperProxy) else owner
        classes = instance.cls.get_mro() if instance.cls else []
        if isinstance(owner, SuperProxy):
            classes = (
                classes[classes.index(owner.current_class) + 1 :]
                if owner.current_class in classes
                else []
            )
        elif name in instance.names:
            return instance.names[name]
        member = find_class_attribute(classes, name)
        return member and bind_to_instance(self, member, instance, name, span)

    def get_attribute(self, owner: AbstractValue, name: str, span: SourceSpan) -> AbstractValue:
        if isinstance(owner, LibraryReference):
            if owner.path.startswith(".") and name in self.catalogue.properties:
                return self._get_table_attribute(self._create_opaque_object(owner), name, span)
            return LibraryReference(f"{owner.path}.{name}")
        if isinstance(owner, DataValue):
            return self._get_table_attribute(owner, name, span)
        if isinstance(owner, (InstanceValue, SuperProxy)):
            if (attribute_value := self._resolve_instance_member(owner, name, span)) is not None:
                return attribute_value
            if isinstance(owner, InstanceValue) and owner.base is not None:
                return get_estimator_attribute(self, owner.base, name, span)
            return self.make_unknown_value(self.intern_key(owner, name))
        if isinstance(owner, Scope):
            return self.get_module_attribute(owner, name)
        if isinstance(owner, Estimator):
            if is_estimator_method(name):
                return LibraryMethod(owner, name)
            return get_estimator_attribute(self, owner, name, span)
        if isinstance(owner, UserClass):
            if (member := find_class_attribute(owner.get_mro(), name)) is not None:
                return bind_to_class(member, owner)
            return self.make_unknown_value(self.intern_key(owner, name))
        if isinstance(owner, Descriptor):
            accessors = {"fget": owner.function, "__func__": owner.function, "fset": owner.setter}
            return accessors.get(name) or LibraryMethod(owner, name)
        if isinstance(owner, UnionValue):
            return join_alternatives(
                self,
                [self.get_attribute(o, name, span) for o in _get_limited_options(owner)],
                owner.key,
            )
        if (text := get_string(owner)) is not None:
            return get_path_attribute(self, text, name)
        if isinstance(owner, DictValue):
            has_key = self.get_value_key(ConstantValue(name)) in owner.state.pairs
            return (
                self.get_item(owner, ConstantValue(name), span)
                if has_key
                else LibraryMethod(owner, name)
            )
        if isinstance(owner, DatasetValue) and name == "dataset":
            return owner.dataset or owner
        return self._get_table_attribute(DataValue(get_lineage(self, owner)), name, span)

    def _get_table_attribute(self, owner: DataValue, name: str, span: SourceSpan) -> AbstractValue:
        table = owner.state
        if table.key in self.inferred_estimators:
            return self.get_attribute(self.inferred_estimators[table.key], name, span)
        entry = self.catalogue.properties.get(name)
        if entry is not None and not (table.kind == "unknown" and "known-tables" in entry.traits):
            self._infer_frame_kind(owner, entry)
            return dispatch_call(LibraryCall(self, entry, [owner], {}, span, is_method=True))
        if name == "name" and is_expression(self, owner):  # as in `.name.suffix("_z")`
            return owner
        if table.kind == "unknown":
            return DataValue(get_opaque_member(self, table, name), (owner, ConstantValue(name)))
        if (
            table.is_summary
            and not table.is_pairwise
            and name not in table.columns
            and len(table.axes) < 2
        ):
            return DataValue(
                table._replace(key=self.intern_key(table.key, name))
            )  # such as `.pvalue`
        return DataValue(read_column(self, table, name), (owner, ConstantValue(name)))

    def get_item(self, owner: AbstractValue, key: AbstractValue, span: SourceSpan) -> AbstractValue:
        if isinstance(owner, DataValue):
            return get_table_item(
                self, owner, evaluate_expression(self, key, owner.state, span), span
            )
        if isinstance(owner, FileHandle):  # an HDF5 file
            return read_source(self, join_strings(self, [owner.path, key], "/"))
        if isinstance(owner, RowIndexer):
            key = evaluate_expression(self, key, owner.table.state, span)
            key = include_upper_bound(self, key) if owner.is_by_label else key
            return DataValue(index_table(self, owner.table.state, key, span, rows_first=True))
        if isinstance(owner, SequenceValue):
            return get_sequence_item(self, owner, key, span)
        if isinstance(owner, DictValue):
            return get_dict_item(self, owner, key, span)
        if isinstance(owner, LazySequence):
            return get_stream_item(self, owner, key, span)
        if isinstance(owner, Estimator):
            return get_estimator_item(self, owner, key)
        if isinstance(owner, InstanceValue):
            return self.call_method(owner, "__getitem__", [key], {}, span)
        if isinstance(owner, DatasetValue):
            return map_tables(owner.tables, lambda table: self.get_item(table, key, span))
        if isinstance(owner, UnionValue):
            return join_alternatives(
                self,
                [self.get_item(option, key, span) for option in _get_limited_options(owner)],
                owner.key,
            )
        if isinstance(owner, LibraryReference):
            if owner.path in ("numpy.c_", "numpy.r_"):
                parts = [
                    get_lineage(self, part)
                    for part in (key.state.values if isinstance(key, SequenceValue) else [key])
                ]
                return DataValue(
                    concatenate_columns(self, parts, span)
                    if owner.path == "numpy.c_"
                    else concatenate_rows(self, parts, "r_", span)
                )
            return self.get_item(self._create_opaque_object(owner), key, span)
        return self.make_scalar(
            self.intern_key("item", self.get_value_key(owner), self.get_value_key(key))
        )


def _is_feature_batch(table: Lineage) -> bool:
    return len(table.axes) > 1 and table.kind != "unknown" and not table.predictions


def _get_limited_options(value: UnionValue) -> tuple[AbstractValue, ...]:
    return get_alternatives(value)[:MAX_ALTERNATIVES]
