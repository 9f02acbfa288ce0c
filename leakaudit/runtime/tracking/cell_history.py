"""Record the cells that an IPython shell has executed, in execution order."""

import ast
import sys
from collections.abc import Hashable
from functools import lru_cache
from typing import Any

from leakaudit.source import Cell, Document
from leakaudit.source.magics import mask_cell
from leakaudit.source.source_map import NodeSpan, SourceMap, build_source_map, parse_cell

NOTEBOOK_PATH = "<notebook>"
_SHELL_ATTRIBUTE = "_leakaudit_cells"


class CellHistory:
    """The cell executions of one shell, keyed by execution count."""

    def __init__(self, shell: Any) -> None:
        self.shell = shell
        earlier = enumerate(shell.history_manager.input_hist_raw)
        self.texts: dict[int, str] = {number: text for number, text in earlier if number}
        self.execution_count = max(self.texts, default=0)
        self.cell_ids: dict[int, str | None] = {}
        """The front end's ID of each execution. IPython's history does not store it."""
        self.deleted_executions: set[int] = set()
        """The execution counts of cells that were later deleted."""
        self.reported_leaks: set[Hashable] = set()
        """The keys of the unresolved leaks that the extension has already printed."""
        self._previous_deleted_ids: set[str] = set()
        self._is_interactive = True
        """False under a batch executor such as nbclient, which runs each cell once."""
        self._source_maps: dict[int, SourceMap] = {}
        self._read_request_metadata()
        shell.events.register("pre_run_cell", self._handle_pre_run_cell)
        shell.ast_transformers.append(self)

    def _handle_pre_run_cell(self, info: Any) -> None:
        if info.store_history:
            self.execution_count += 1
            self.texts[self.execution_count] = info.raw_cell
            self._read_request_metadata(getattr(info, "cell_id", None))

    def _read_request_metadata(self, cell_id: str | None = None) -> None:
        """Record `cellId` and `deletedCells` from the `execute_request` that is being handled."""
        request = getattr(self.shell, "parent_header", None) or {}
        metadata = request.get("metadata") or {}
        self._is_interactive = request.get("content", {}).get("allow_stdin", True)
        deleted_ids = set(metadata.get("deletedCells") or ())
        # JupyterLab repeats the list in every request of a Run All, even if a deletion was undone.
        new_ids, self._previous_deleted_ids = deleted_ids - self._previous_deleted_ids, deleted_ids
        self.deleted_executions.update(
            number for number, each in self.cell_ids.items() if each in new_ids
        )
        self.cell_ids[self.execution_count] = cell_id or metadata.get("cellId")

    def visit(self, tree: ast.AST) -> ast.AST:
        """As an IPython AST transformer, record the source map of `tree` and return `tree`."""
        source_map = build_source_map(tree, self.texts.get(self.execution_count, ""))
        self._source_maps.setdefault(self.execution_count, {}).update(source_map)
        return tree

    def get_location(self, filename: str, span: NodeSpan) -> tuple[str, int, *NodeSpan] | None:
        """Return the path, cell and source span for compiled code, or None outside the cells."""
        number = self.shell.compile._filename_map.get(filename)
        if number is None and not filename.startswith("<"):
            return None
        if number not in self.texts:
            number = self.execution_count
        return NOTEBOOK_PATH, number, *self._source_maps.get(number, {}).get(span, span)

    def build_document(self) -> Document:
        cells = (Cell(number, text, mask_cell(text)) for number, text in self.texts.items())
        return Document(NOTEBOOK_PATH, tuple(cells), is_notebook=True, out_of_order=False)

    def find_replaced_executions(self) -> frozenset[int]:
        """Return the execution counts of the cells that were deleted or executed again."""
        replaced = set(self.deleted_executions)
        later_ids: set[str | None] = set()
        later_signatures: set[Hashable] = set()
        for number, text in reversed(self.texts.items()):
            cell_id, signature = self.cell_ids.get(number), _compute_cell_signature(text.strip())
            if cell_id in later_ids if cell_id else signature in later_signatures:
                replaced.add(number)
            later_ids.add(cell_id)
            if self._is_interactive:
                later_signatures.add(signature)
        return frozenset(replaced)


@lru_cache(maxsize=1024)
def _compute_cell_signature(text: str) -> Hashable:
    """Return a key that identifies the cell `text` by the names that it binds, or else reads.

    The key is used when the front end provides no cell IDs.
    """
    tree = parse_cell(text)
    if tree is None:
        return text
    nodes = list(ast.walk(tree))
    names = frozenset(
        n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
    )
    return names or ("reads", frozenset(n.id for n in nodes if isinstance(n, ast.Name)))


def get_cell_history() -> CellHistory | None:
    """Return the `CellHistory` of the current IPython shell, or None outside IPython."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if shell is None:
        return None
    if not hasattr(shell, _SHELL_ATTRIBUTE):
        setattr(shell, _SHELL_ATTRIBUTE, CellHistory(shell))
    cells: CellHistory = getattr(shell, _SHELL_ATTRIBUTE)
    return cells
