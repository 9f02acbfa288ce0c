"""Back up the files that the first run changes, so that reruns start from the same state."""

import os
import re
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import PurePath
from typing import Any

WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
MAX_BACKUP_BYTES = 512 << 20
_FILE_NAME_PATTERN = re.compile(r"[^\n]{1,999}\.[A-Za-z]\w{0,9}")
_MUTATING_EVENTS = {
    "os.mkdir": (0,), "os.remove": (0,), "os.rmdir": (0,), "os.rename": (0, 1), "os.truncate": (0,),
    "os.symlink": (1,), "os.link": (1,), "shutil.rmtree": (0,), "sqlite3.connect": (0,),
}  # fmt: skip
"""Maps each audit event that may modify a file to the indexes of its path arguments."""


def is_within_directory(path: str, directory: str) -> bool:
    return path == directory or path.startswith(directory.rstrip(os.sep) + os.sep)


def iter_path_ancestors(path: str) -> Iterator[str]:
    """Yield `path` and each of its parent directories."""
    yield path
    while path != (path := os.path.dirname(path)):
        yield path


@dataclass
class FileSystemSnapshot:
    """The state, at the start of the first run, of the files that may since have changed."""

    directory: str
    """The directory that holds each backup under its absolute path."""
    start_time_ns: int
    """The start time of the first run in nanoseconds, by the file system clock."""
    absent_paths: set[str] = field(default_factory=set)


class FileJournal:
    def __init__(self, snapshot: FileSystemSnapshot) -> None:
        self.snapshot, self.remaining_bytes = snapshot, MAX_BACKUP_BYTES
        self.thread_local, self.process_id = threading.local(), os.getpid()

    def handle_audit_event(self, event: str, args: tuple[Any, ...]) -> None:
        indexes = _MUTATING_EVENTS.get(event) or ((0,) if args[2] & WRITE_FLAGS else ())
        is_relative = event in ("os.remove", "os.rmdir", "os.mkdir") and args[-1] not in (-1, None)
        if (
            getattr(self.thread_local, "is_busy", False)
            or is_relative
            or os.getpid() != self.process_id
        ):
            return
        self.thread_local.is_busy = True
        try:
            for path in (args[n] for n in indexes if not isinstance(args[n], int)):
                # its ctime reveals the change
                with suppress(OSError, TypeError, ValueError):
                    self._back_up_path(os.path.realpath(os.fsdecode(path)), event)
        finally:
            self.thread_local.is_busy = False

    def record_path_operand(self, operand: object) -> None:
        """Record `operand` as absent if it names a file that does not exist.

        A native writer raises no audit event, but user code passes it the file name.
        """
        if isinstance(operand, str | PurePath) and _FILE_NAME_PATTERN.fullmatch(
            name := str(operand)
        ):
            with suppress(OSError, ValueError):
                if not os.path.lexists(name):
                    self._back_up_path(os.path.realpath(name), "open")

    def _back_up_path(self, path: str, event: str) -> None:
        copy = self.snapshot.directory + path
        if is_within_directory(
            path, os.path.dirname(self.snapshot.directory)
        ):  # a signal handler removes scratch
            return
        if (
            not self.snapshot.absent_paths.isdisjoint(iter_path_ancestors(path))
            or "__pycache__" in path
        ):
            return
        if not os.path.lexists(path) and not os.path.lexists(copy):
            self.snapshot.absent_paths.add(path)
        elif os.path.isdir(path) and event in ("os.rename", "os.rmdir", "shutil.rmtree"):
            os.makedirs(copy, exist_ok=True)
            for name in os.listdir(path):
                if not os.path.islink(child := os.path.join(path, name)):
                    self._back_up_path(child, event)
        elif os.path.isfile(path) and not os.path.lexists(copy):
            status = os.stat(path)
            if (
                status.st_ctime_ns <= self.snapshot.start_time_ns
                and status.st_size <= self.remaining_bytes
            ):
                self.remaining_bytes -= status.st_size
                os.makedirs(os.path.dirname(copy), exist_ok=True)
                shutil.copy2(path, temporary := os.path.join(self.snapshot.directory, ".part"))
                os.replace(temporary, copy)


_active_journals: list[FileJournal] = []


@cache
def _install_audit_hook() -> None:
    """Install the audit hook once per process, since hooks are permanent and each slows `id`."""

    def dispatch_audit_event(event: str, args: tuple[Any, ...]) -> None:
        if _active_journals and (event == "open" or event in _MUTATING_EVENTS):
            _active_journals[-1].handle_audit_event(event, args)

    sys.addaudithook(dispatch_audit_event)


@contextmanager
def open_journal(scratch: str) -> Iterator[FileJournal]:
    os.mkdir(directory := os.path.join(scratch, "before"))
    _install_audit_hook()
    _active_journals.append(
        journal := FileJournal(FileSystemSnapshot(directory, os.stat(directory).st_ctime_ns))
    )
    try:
        yield journal
    finally:
        _active_journals.pop()
