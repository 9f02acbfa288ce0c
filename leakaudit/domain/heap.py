"""Mutation of abstract objects, with an undo log so all branches start from the same state."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from leakaudit.domain.values import AbstractValue, HeapObject, Namespace, serial_counter

HeapSlot = tuple[HeapObject[Any], None] | tuple[Namespace, str]
HeapChanges = dict[HeapSlot, Any]


class Heap:
    def __init__(self) -> None:
        self._undo_log: HeapChanges = {}
        self._branch_serial = -1  # Objects created in the current branch need no undo entry.

    def set_state[State](self, heap_object: HeapObject[State], state: State) -> None:
        if heap_object.serial < self._branch_serial:
            self._undo_log.setdefault((heap_object, None), heap_object.state)
        heap_object.state = state

    def bind_name(self, namespace: Namespace, name: str, value: AbstractValue) -> None:
        if namespace.serial < self._branch_serial:
            self._undo_log.setdefault((namespace, name), namespace.names.get(name))
        namespace.names[name] = value

    def read_slot(self, slot: HeapSlot) -> Any:
        owner, name = slot
        return owner.state if isinstance(owner, HeapObject) else owner.names.get(str(name))

    def write_slot(self, slot: HeapSlot, content: Any) -> None:
        owner, name = slot
        if isinstance(owner, HeapObject):
            self.set_state(owner, content)
        elif content is None:
            owner.names.pop(str(name), None)
        else:
            self.bind_name(owner, str(name), content)

    @contextmanager
    def track_changes(self) -> Iterator[HeapChanges]:
        """Yield a dict that receives the original content of each slot mutated in the context."""
        outer_log, outer_serial = self._undo_log, self._branch_serial
        originals: HeapChanges = {}
        self._undo_log, self._branch_serial = originals, next(serial_counter)
        try:
            yield originals
        finally:
            self._undo_log, self._branch_serial = outer_log, outer_serial
            for slot, content in originals.items():
                if slot[0].serial < outer_serial:
                    outer_log.setdefault(slot, content)

    def run_with_rollback[Result](self, run: Callable[[], Result]) -> tuple[Result, HeapChanges]:
        """Call `run`, roll back its mutations, and return its result and those mutations."""
        saved = self._undo_log, self._branch_serial
        undo_log: HeapChanges = {}
        self._undo_log, self._branch_serial = undo_log, next(serial_counter)
        try:
            result = run()
            changes = {slot: self.read_slot(slot) for slot in undo_log}
            self._branch_serial = -1
            for slot, content in undo_log.items():
                self.write_slot(slot, content)
        finally:
            self._undo_log, self._branch_serial = saved
        return result, changes
