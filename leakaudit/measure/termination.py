"""Run cleanup code when the process receives SIGTERM or SIGHUP."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType


class _CleanupSignalHandler:
    def __init__(self, clean_up: Callable[[], None]) -> None:
        self._clean_up = clean_up

    def __call__(self, signal_number: int, _: FrameType | None) -> None:
        """Run the cleanup, then terminate by `signal_number` without raising a
        catchable exception.
        """
        ignore_termination_signals()
        try:
            self._clean_up()
        finally:
            signal.signal(signal_number, signal.SIG_DFL)
            signal.raise_signal(signal_number)


def _get_termination_signals() -> tuple[signal.Signals, ...]:
    """Return SIGTERM and SIGHUP, or nothing outside the main thread, which cannot set handlers."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    return (signal.SIGTERM, signal.SIGHUP) if is_main_thread else ()


def _remove_handlers() -> None:
    for number in _get_termination_signals():
        if isinstance(signal.getsignal(number), _CleanupSignalHandler):
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def ensure_cleanup(clean_up: Callable[[], None]) -> Iterator[None]:
    """Call `clean_up` when the block ends, or when a termination signal would end the process.

    A signal that is ignored, as under `nohup`, or that has a handler keeps its disposition.
    """
    os.register_at_fork(after_in_child=_remove_handlers)
    for number in _get_termination_signals():
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _CleanupSignalHandler(clean_up))
    try:
        yield
    finally:
        try:
            clean_up()
        finally:
            _remove_handlers()


def ignore_termination_signals() -> Callable[[], None]:
    """Ignore SIGTERM and SIGHUP, and return a function that restores their dispositions."""
    previous = {
        number: signal.signal(number, signal.SIG_IGN) for number in _get_termination_signals()
    }

    def restore_signal_handlers() -> None:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    return restore_signal_handlers
