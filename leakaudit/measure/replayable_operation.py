"""Represent an operation of user code so that it can be replayed with other operands."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import Location
from leakaudit.runtime.instrumentation.probes import Probes, RawProbePoint
from leakaudit.runtime.tracking.call_sites import build_source_span, split_call_arguments
from leakaudit.runtime.tracking.thread_state import override_thread_state

BINARY_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
    "//": operator.floordiv, "**": operator.pow, "@": operator.matmul, "<": operator.lt,
    "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne,
}  # fmt: skip


class ReplayableOperation(NamedTuple):
    kind: str
    name: str
    location: Location
    operands: tuple[Any, ...]
    """The function or receiver, then the positional arguments, then the keyword argument values."""
    keywords: tuple[str, ...] = ()

    @staticmethod
    def parse_probe_event(raw_point: RawProbePoint, captured: Sequence[Any]) -> ReplayableOperation:
        """Return the operation for `raw_point` and the operands that its probes `captured`."""
        kind, name, details, location = raw_point
        if kind not in ("method", "function") or len(captured) != len(details) + 1:
            return ReplayableOperation(kind, name, Location(*location), tuple(captured))
        args, keywords = split_call_arguments(details, captured[1:])
        operands = (captured[0], *args, *keywords.values())
        return ReplayableOperation(kind, name, Location(*location), operands, tuple(keywords))

    @property
    def is_call(self) -> bool:
        return self.kind in ("method", "function")

    @property
    def receiver(self) -> Any:
        return self.operands[0]

    @property
    def positional_arguments(self) -> tuple[Any, ...]:
        return self.operands[1 : len(self.operands) - len(self.keywords)]

    @property
    def keyword_arguments(self) -> dict[str, Any]:
        return dict(
            zip(self.keywords, self.operands[1 + len(self.positional_arguments) :], strict=True)
        )

    @property
    def callee_function(self) -> Any:
        return getattr(self.receiver, self.name) if self.kind == "method" else self.receiver

    @property
    def callee_name(self) -> str:
        """The name of the callee, independent of any import alias."""
        return (
            getattr(self.receiver, "__name__", self.name) if self.kind == "function" else self.name
        )

    @property
    def source_span(self) -> SourceSpan:
        return build_source_span(*self.location)

    def replace_operands(self, operands: Sequence[Any]) -> ReplayableOperation:
        return self._replace(operands=tuple(operands))

    def _evaluate_operation(self) -> Any:
        if self.kind == "binary":
            return BINARY_OPERATORS[self.name](*self.operands)
        if self.kind == "attribute":
            return getattr(self.receiver, self.name)
        if self.kind == "item":
            return (getattr(self.receiver, self.name) if self.name else self.receiver)[
                self.operands[1]
            ]
        return self.callee_function(*self.positional_arguments, **self.keyword_arguments)

    def execute_without_tracing(self) -> Any:
        """Execute the operation with tracing suppressed."""
        with override_thread_state(suppression_depth=1):
            return self._evaluate_operation()

    def execute_with_tracing(self) -> Any:
        """Execute the operation through the probes, as instrumented user code would."""
        details = (*[""] * len(self.positional_arguments), *self.keywords) if self.is_call else ()
        raw_point = Probes.begin_operation((self.kind, self.name, details, tuple(self.location)))
        for operand in self.operands:
            Probes.capture_operand(operand)
        return Probes.end_operation(raw_point, self._evaluate_operation())
