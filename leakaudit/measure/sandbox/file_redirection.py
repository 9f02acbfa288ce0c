"""Redirect Python's file functions to the overlay."""

import builtins
import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial, update_wrapper
from typing import Any

from leakaudit.measure.sandbox.journal import WRITE_FLAGS
from leakaudit.measure.sandbox.overlay import FileOverlay

AnyCallable = Callable[..., Any]
_UNPATCHED_MODULES = ("posix", "_io", __name__)


class _RedirectionState(threading.local):
    is_suspended = False


_redirection_state = _RedirectionState()
active_overlay: FileOverlay | None = None
"""The overlay of the rerun.

Patches are installed before libraries bind the file functions, and have no effect until this is
set.
"""


def is_redirection_active() -> bool:
    return active_overlay is not None and not _redirection_state.is_suspended


@contextmanager
def suspend_redirection() -> Iterator[None]:
    before, _redirection_state.is_suspended = _redirection_state.is_suspended, True
    try:
        yield
    finally:
        _redirection_state.is_suspended = before


def is_path(value: object) -> bool:
    return isinstance(value, str | bytes | os.PathLike) and bool(os.fspath(value))


class _RedirectedFunction:
    """A replacement for a built-in file function that likewise does not bind as a method."""

    def __init__(self, original: AnyCallable, redirected: AnyCallable) -> None:
        update_wrapper(self, original)
        self._original, self._redirected = original, redirected

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        if not args:
            first = next((name for name in ("file", "path", "src") if name in keywords), None)
            args = (
                (keywords.pop(first),)
                if first
                else (os.curdir,) * (self._original in _LISTING_FUNCTIONS)
            )
        is_relative = any(v is not None for name, v in keywords.items() if name.endswith("dir_fd"))
        if not is_redirection_active() or not args or not is_path(args[0]) or is_relative:
            return self._original(*args, **keywords)
        with suspend_redirection():
            return self._redirected(active_overlay, self._original, *args, **keywords)


def _redirect_open(
    file_overlay: FileOverlay,
    original: AnyCallable,
    file: Any,
    mode: str = "r",
    *args: Any,
    **kw: Any,
) -> Any:
    if kw.get("opener"):  # it calls `os.open`, and perhaps on another path
        _redirection_state.is_suspended = False
        return original(file, mode, *args, **kw)
    path = file_overlay.normalize_path(file)
    if set(mode).isdisjoint("wax+"):
        resolved = file_overlay.resolve_read_path(path)
    else:
        resolved = file_overlay.resolve_write_path(
            path,
            preserve_content="w" not in mode and not _is_invalidated_log(file_overlay, path, mode),
        )
    return original(
        file if resolved == path == os.path.realpath(file) else resolved, mode, *args, **kw
    )


def _is_invalidated_log(file_overlay: FileOverlay, path: str, mode: str) -> bool:
    """Return whether `path` is opened append-only and its original content is unknown.

    Other processes may also have appended to it, so the rerun starts it empty and must not read it.
    """
    return "a" in mode and "+" not in mode and file_overlay.invalidate_modified_file(path)


def _redirect_os_open(
    file_overlay: FileOverlay, original: AnyCallable, file: Any, flags: int, *args: Any, **kw: Any
) -> Any:
    path, preserve_content = file_overlay.normalize_path(file), not flags & os.O_TRUNC
    resolved = (
        file_overlay.resolve_write_path(path, preserve_content=preserve_content)
        if flags & WRITE_FLAGS
        else file_overlay.resolve_read_path(path)
    )
    return original(resolved, flags, *args, **kw)


def _redirect_path_query(
    file_overlay: FileOverlay, original: AnyCallable, file: Any, *args: Any, **keywords: Any
) -> Any:
    follow_symlinks = keywords.get(
        "follow_symlinks", original.__name__ not in ("lstat", "readlink")
    )
    return original(
        file_overlay.resolve_path(
            file_overlay.normalize_path(file, follow_symlinks=follow_symlinks)
        ),
        *args,
        **keywords,
    )


def _redirect_listdir(file_overlay: FileOverlay, _: AnyCallable, directory: Any) -> list[Any]:
    names = file_overlay.list_directory(file_overlay.normalize_path(directory))
    return [os.fsencode(name) for name in names] if isinstance(directory, bytes) else names


class _OverlayDirEntry:
    """A substitute for `os.DirEntry`, which cannot be instantiated."""

    def __init__(self, directory: Any, name: Any) -> None:
        self.name, self.path = name, os.path.join(directory, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return os.DirEntry  # for `isinstance`

    def __fspath__(self) -> Any:
        return self.path

    def is_symlink(self) -> bool:
        return os.path.islink(self.path)

    def is_junction(self) -> bool:
        return False

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self.path) and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self.path) and (follow_symlinks or not self.is_symlink())

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self.path, follow_symlinks=follow_symlinks)


class _OverlayScandirIterator(Iterator[_OverlayDirEntry]):
    def __init__(self, file_overlay: FileOverlay, original: AnyCallable, directory: Any) -> None:
        self._entries = iter(
            [
                _OverlayDirEntry(directory, name)
                for name in _redirect_listdir(file_overlay, original, directory)
            ]
        )

    def __next__(self) -> _OverlayDirEntry:
        return next(self._entries)

    def __enter__(self) -> _OverlayScandirIterator:
        return self

    def close(self, *_: object) -> None:
        self._entries = iter([])

    __exit__ = close


def _redirect_single_path_call(
    method: AnyCallable, file_overlay: FileOverlay, _: AnyCallable, file: Any, *__: Any, **___: Any
) -> None:
    method(file_overlay, file_overlay.normalize_path(file, follow_symlinks=False))


def _redirect_two_path_call(
    method: AnyCallable, file_overlay: FileOverlay, _: AnyCallable, src: Any, dst: Any, **__: Any
) -> None:
    method(
        file_overlay,
        file_overlay.normalize_path(src, follow_symlinks=False),
        file_overlay.normalize_path(dst, follow_symlinks=False),
    )


def _redirect_rmtree(
    file_overlay: FileOverlay,
    _: AnyCallable,
    directory: Any,
    ignore_errors: bool = False,
    *__: Any,
    **___: Any,
) -> None:
    with suppress(*[OSError] * ignore_errors):
        file_overlay.remove_path(file_overlay.normalize_path(directory, follow_symlinks=False))


def _redirect_truncate(file_overlay: FileOverlay, _: AnyCallable, file: Any, length: int) -> None:
    with open(
        file_overlay.resolve_write_path(file_overlay.normalize_path(file), preserve_content=True),
        "r+b",
    ) as stream:
        stream.truncate(length)


def _redirect_symlink(
    file_overlay: FileOverlay, original: AnyCallable, src: Any, dst: Any, *_: Any, **__: Any
) -> None:
    link_path = file_overlay.normalize_path(dst, follow_symlinks=False)
    source = os.path.join(os.path.dirname(link_path), os.fsdecode(src))
    original(source, file_overlay.resolve_write_path(link_path, preserve_content=False))


def _skip_metadata_change(original: AnyCallable, *args: Any, **keywords: Any) -> None:
    """Call `original` only outside a rerun.

    Modes, owners and times are irrelevant in the scratch directory, and the sandbox forbids
    changing them.
    """
    if active_overlay is None:
        original(*args, **keywords)


_LISTING_FUNCTIONS = (os.listdir, os.scandir)
_REDIRECTIONS: dict[AnyCallable, AnyCallable] = {
    builtins.open: _redirect_open,
    os.open: _redirect_os_open,
    **dict.fromkeys([os.stat, os.lstat, os.access, os.chdir, os.readlink], _redirect_path_query),
    os.listdir: _redirect_listdir,
    os.scandir: _OverlayScandirIterator,
    os.mkdir: partial(_redirect_single_path_call, FileOverlay.create_directory),
    os.rmdir: partial(_redirect_single_path_call, FileOverlay.remove_directory),
    **dict.fromkeys(
        [os.remove, os.unlink], partial(_redirect_single_path_call, FileOverlay.remove_file)
    ),
    **dict.fromkeys(
        [os.rename, os.replace], partial(_redirect_two_path_call, FileOverlay.move_path)
    ),
    os.link: partial(_redirect_two_path_call, FileOverlay.copy_path),
    os.symlink: _redirect_symlink,
    os.truncate: _redirect_truncate,
    shutil.rmtree: _redirect_rmtree,
}
_METADATA_FUNCTIONS = (
    "chmod",
    "fchmod",
    "lchmod",
    "chown",
    "fchown",
    "lchown",
    "utime",
    "setxattr",
    "chflags",
)


def install_redirections() -> None:
    """Replace each file function in every loaded module that references it."""
    patches: dict[int, Any] = {
        id(original): _RedirectedFunction(original, new) for original, new in _REDIRECTIONS.items()
    }
    ignored = (getattr(os, name) for name in _METADATA_FUNCTIONS if hasattr(os, name))
    patches.update({id(original): partial(_skip_metadata_change, original) for original in ignored})
    if hasattr(os, "listxattr"):  # `shutil.copy2` lists the attributes of its source
        patches[id(os.listxattr)] = _RedirectedFunction(os.listxattr, _redirect_path_query)
    modules = [module for name, module in sys.modules.items() if name not in _UNPATCHED_MODULES]
    for holder in modules:
        for name, value in list(getattr(holder, "__dict__", {}).items()):
            if id(value) in patches:
                setattr(holder, name, patches[id(value)])
