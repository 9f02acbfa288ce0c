"""Resolves names with libcst's scope analysis, using one global scope for all cells."""

from collections.abc import Iterable

import libcst as cst
from libcst.metadata import (
    ComprehensionScope,
    ExpressionContext,
    ExpressionContextProvider,
    ImportAssignment,
    MetadataWrapper,
    ScopeProvider,
)
from libcst.metadata.scope_provider import AnnotationScope, LocalScope, Scope, ScopeVisitor

from leakaudit.repair.analysis.syntax import find_root_name


class _CompleteScopeVisitor(ScopeVisitor):
    """Extends libcst's visitor with the bindings that it omits or records in the wrong scope."""

    def visit_LazyImport(self, node: cst.LazyImport) -> bool | None:
        return self.visit_Import(cst.Import(node.names))

    def visit_LazyImportFrom(self, node: cst.LazyImportFrom) -> bool | None:
        return self.visit_ImportFrom(cst.ImportFrom(node.module, node.names, node.relative))

    def visit_MatchAs(self, node: cst.MatchAs) -> None:
        if node.name:
            self.scope.record_assignment(node.name.value, node.name)

    def visit_NamedExpr(self, node: cst.NamedExpr) -> bool:
        node.value.visit(self)
        current_scope = self.scope
        while isinstance(self.scope, ComprehensionScope):
            self.scope = self.scope.parent
        node.target.visit(self)
        self.scope = current_scope
        return False

    def visit_Nonlocal(self, node: cst.Nonlocal) -> bool | None:
        # libcst raises an error if no function encloses the scope of the declaration.
        return isinstance(self.scope.parent, LocalScope) and super().visit_Nonlocal(node)


class _CompleteScopeProvider(ScopeProvider):
    """Records scopes and assignments. It skips the inference of accesses, which is quadratic."""

    def visit_Module(self, node: cst.Module) -> None:
        node.visit(_CompleteScopeVisitor(self))


class NameResolver:
    """Resolves the names in `modules`, which are the cells of one document in order."""

    def __init__(self, modules: Iterable[cst.Module]) -> None:
        combined = cst.Module([statement for module in modules for statement in module.body])
        wrapper = MetadataWrapper(combined, unsafe_skip_copy=True)
        self._scopes = {
            node: scope for node, scope in wrapper.resolve(_CompleteScopeProvider).items() if scope
        }
        self._contexts = wrapper.resolve(ExpressionContextProvider)
        self.import_paths: dict[cst.CSTNode, str] = {}
        """Maps each name node that an import binds to the qualified name of the imported object."""
        for scope in set(self._scopes.values()):
            for assignment in scope.assignments:
                if isinstance(assignment, ImportAssignment) and "." not in assignment.name:
                    self._record_import(assignment)

    def _record_import(self, assignment: ImportAssignment) -> None:
        paths = assignment.get_qualified_names_for(assignment.name)
        if name := find_root_name(assignment.as_name):
            self.import_paths[name] = min(path.name for path in paths)

    def is_variable(self, node: cst.Name) -> bool:
        """Return whether `node` names a variable of a module, class or `def` scope."""
        if node not in self._scopes:  # An attribute, a keyword or a part of an import.
            return node in self.import_paths
        scope = self._find_binding_scope(node.value, node)
        is_lambda = isinstance(scope, LocalScope) and isinstance(scope.node, cst.Lambda)
        return not (is_lambda or isinstance(scope, ComprehensionScope | AnnotationScope))

    def is_target(self, node: cst.CSTNode) -> bool:
        """Return whether `node` is assigned, imported or deleted."""
        context = self._contexts.get(node, ExpressionContext.LOAD)
        return context is not ExpressionContext.LOAD or node in self.import_paths

    def find_owner(self, name: str, node: cst.CSTNode) -> cst.CSTNode | None:
        """Return the definition whose scope binds `name` at `node`, or None if it is global."""
        scope = self._find_binding_scope(name, node)
        return scope.node if isinstance(scope, LocalScope) else None

    def _find_binding_scope(self, name: str, node: cst.CSTNode) -> Scope | None:
        return next((assignment.scope for assignment in self._scopes[node][name]), None)
