"""Provide a rerun's file system view: its own changes over the state before the first run."""

import errno
import os
import re
import shutil
import stat
from typing import Any

from leakaudit.measure.sandbox.journal import (
    FileSystemSnapshot,
    is_within_directory,
    iter_path_ancestors,
)
from leakaudit.measure.sandbox.process_exit import abort_rerun
from leakaudit.runtime.tracking.call_sites import is_user_file

_PSEUDO_FILE_SYSTEMS = ("/dev", "/proc", "/sys")
_CACHE_PATH_PATTERN = re.compile(r"/(__pycache__|\.?matplotlib|\.ipython)/")


def _build_os_error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)


class FileOverlay:
    """A copy-on-write file overlay. Its methods take user paths and need redirection suspended."""

    def __init__(self, scratch_directory: str, snapshot: FileSystemSnapshot) -> None:
        self.scratch_directory, self._snapshot = scratch_directory, snapshot
        self._upper_directory = os.path.join(scratch_directory, "files")
        self._removed_paths: set[str] = set()
        self._invalidated_paths: set[str] = set()
        self.opened_paths: set[str] = set()
        """The paths opened through the overlay since user code last began an operation."""

    def normalize_path(self, requested_path: Any, *, follow_symlinks: bool = True) -> str:
        """Return the absolute user path of `requested_path`, even from inside the upper
        directory.
        """
        directory, name = os.path.split(os.path.abspath(os.fsdecode(requested_path)))
        absolute = os.path.join(os.path.realpath(directory), name)
        if is_within_directory(absolute, self._upper_directory):
            absolute = absolute[len(self._upper_directory) :] or os.sep
        if follow_symlinks and os.path.islink(resolved := self.resolve_path(absolute)):
            return self.normalize_path(os.path.realpath(resolved), follow_symlinks=False)
        return absolute

    def is_passthrough_path(self, path: str) -> bool:
        return any(
            is_within_directory(path, directory)
            for directory in (self.scratch_directory, *_PSEUDO_FILE_SYSTEMS)
        )

    def _get_layer_paths(self, path: str) -> list[str]:
        if self.is_passthrough_path(path):
            return [path]
        ancestors = list(iter_path_ancestors(path))
        if not self._removed_paths.isdisjoint(ancestors):
            return [self._upper_directory + path]
        is_new = not self._snapshot.absent_paths.isdisjoint(ancestors)
        return [
            self._upper_directory + path,
            self._snapshot.directory + path,
            *([] if is_new else [path]),
        ]

    def resolve_path(self, path: str) -> str:
        """Return the physical location of `path`, or a nonexistent path if it is absent."""
        layers = self._get_layer_paths(path)
        existing = [each for each in layers if os.path.lexists(each)]
        if existing and os.path.isdir(existing[0]) and existing[-1] == path and os.path.isdir(path):
            return path
        return existing[0] if existing else path if path in layers else layers[0]

    def is_modified_file(self, path: str) -> bool:
        """Return whether the user file `path` was modified after the first run began."""
        if (
            self.is_passthrough_path(path)
            or not is_user_file(path)
            or _CACHE_PATH_PATTERN.search(path)
        ):
            return False
        try:
            status = os.stat(path)
        except OSError:
            return False
        return (
            not stat.S_ISDIR(status.st_mode) and status.st_ctime_ns > self._snapshot.start_time_ns
        )

    def invalidate_modified_file(self, path: str) -> bool:
        """Invalidate `path` if it was modified without a backup, and return whether it
        is invalid.
        """
        if self.resolve_path(path) == path and self.is_modified_file(path):
            self._invalidated_paths.add(path)
        return path in self._invalidated_paths

    def resolve_read_path(self, path: str) -> str:
        self.opened_paths.add(path)
        resolved = self.resolve_path(path)
        if self.invalidate_modified_file(path):
            abort_rerun("a file that the analysis reads has changed since the first run began")
        if not self.is_passthrough_path(path) and os.path.exists(resolved):
            mode = os.stat(resolved).st_mode
            if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
                abort_rerun("the analysis reads from a pipe, which cannot be read again")
        return resolved

    def resolve_write_path(self, path: str, *, preserve_content: bool) -> str:
        """Return the writable location of `path`, copying its content if `preserve_content` is
        true.
        """
        if self.is_passthrough_path(path):
            return path
        self.opened_paths.add(path)
        resolved, upper_path = self.resolve_path(path), self._upper_directory + path
        if resolved == upper_path and os.path.lexists(upper_path):
            return upper_path
        if not os.path.isdir(self.resolve_path(os.path.dirname(path))):
            raise _build_os_error(errno.ENOENT, path)
        os.makedirs(
            upper_path if os.path.isdir(resolved) else os.path.dirname(upper_path), exist_ok=True
        )
        if os.path.isfile(resolved):
            shutil.copyfile(
                self.resolve_read_path(path) if preserve_content else os.devnull, upper_path
            )
        elif os.path.exists(resolved) and not os.path.isdir(resolved):
            abort_rerun("the analysis writes to a pipe or a device before it scores")
        return upper_path

    def list_directory(self, path: str) -> list[str]:
        if not os.path.isdir(resolved := self.resolve_path(path)):
            return os.listdir(resolved)
        listed = (
            os.listdir(each)
            for each in reversed(self._get_layer_paths(path))
            if os.path.isdir(each)
        )
        all_names = dict.fromkeys(name for names in listed for name in names)
        return [
            name
            for name in all_names
            if os.path.lexists(self.resolve_path(os.path.join(path, name)))
        ]

    def create_directory(self, path: str) -> None:
        if os.path.lexists(self.resolve_path(path)):
            raise _build_os_error(errno.EEXIST, path)
        os.mkdir(self.resolve_write_path(path, preserve_content=False))

    def remove_path(self, path: str) -> None:
        """Remove the file or directory tree at `path`."""
        if not os.path.lexists(self.resolve_path(path)):
            raise _build_os_error(errno.ENOENT, path)
        upper_path = self._get_layer_paths(path)[0]
        if os.path.isdir(upper_path) and not os.path.islink(upper_path):
            shutil.rmtree(upper_path)
        elif os.path.lexists(upper_path):
            os.remove(upper_path)
        self._removed_paths.add(path)

    def remove_file(self, path: str) -> None:
        if os.path.isdir(resolved := self.resolve_path(path)) and not os.path.islink(resolved):
            raise _build_os_error(errno.EISDIR, path)
        self.remove_path(path)

    def remove_directory(self, path: str) -> None:
        if self.list_directory(path):
            raise _build_os_error(errno.ENOTEMPTY, path)
        self.remove_path(path)

    def copy_path(self, old: str, new: str) -> None:
        if not os.path.isdir(self.resolve_path(old)):
            os.stat(source := self.resolve_read_path(old))
            shutil.copyfile(source, self.resolve_write_path(new, preserve_content=False))
            return
        if os.path.lexists(self.resolve_path(new)):
            self.remove_directory(new)
        self.create_directory(new)
        for name in self.list_directory(old):
            self.copy_path(os.path.join(old, name), os.path.join(new, name))

    def move_path(self, old: str, new: str) -> None:
        if old != new:
            self.copy_path(old, new)
            self.remove_path(old)
