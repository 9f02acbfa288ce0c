"""Redirect libraries that open files in native code by rewriting their path arguments."""

import os
import shutil
import sys
from collections.abc import Callable
from functools import reduce, wraps
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

from leakaudit.measure.sandbox import file_redirection
from leakaudit.measure.sandbox.journal import MAX_BACKUP_BYTES
from leakaudit.measure.sandbox.overlay import FileOverlay

_PATH_KEYWORDS = (
    "where", "dest", "sink", "source", "path", "file", "filename", "fname", "name", "f", "database",
    "model_file", "data", "root_path", "base_dir", "input_file", "output_file",
)  # fmt: skip


class _NativeFileApi(NamedTuple):
    module: str
    names: str
    mode: str
    """The `open` mode of the call, or `?` if the argument after the path holds the mode."""
    position: int = 0


_POLARS_FORMATS = "parquet csv ipc ndjson json avro"
_NATIVE_FILE_APIS = (
    _NativeFileApi(
        "pyarrow", "OSFile memory_map", "?"
    ),  # pandas 3 writes Parquet through the first
    _NativeFileApi("pyarrow", "output_stream create_memory_map ipc.new_file ipc.new_stream", "w"),
    _NativeFileApi("pyarrow", "input_stream ipc.open_file ipc.open_stream", "r"),
    _NativeFileApi(
        "pyarrow.parquet", "write_table write_to_dataset ParquetWriter.__init__", "w", 1
    ),
    _NativeFileApi("pyarrow.parquet", "read_table read_pandas read_schema read_metadata", "r"),
    _NativeFileApi("pyarrow.parquet", "ParquetFile.__init__ ParquetDataset.__init__", "r", 1),
    _NativeFileApi("pyarrow.feather", "write_feather", "w", 1),
    _NativeFileApi("pyarrow.feather", "read_table read_feather", "r"),
    _NativeFileApi("pyarrow.csv", "write_csv", "w", 1),
    _NativeFileApi("pyarrow.csv", "read_csv", "r"),
    _NativeFileApi("pyarrow.dataset", "write_dataset", "w", 1),
    _NativeFileApi("pyarrow.dataset", "dataset", "r"),
    _NativeFileApi("pandas", "read_parquet", "r"),
    _NativeFileApi(
        "polars", " ".join(f"DataFrame.write_{each}" for each in _POLARS_FORMATS.split()), "w", 1
    ),
    _NativeFileApi(
        "polars", " ".join(f"LazyFrame.sink_{each}" for each in _POLARS_FORMATS.split()), "w", 1
    ),
    _NativeFileApi(
        "polars", " ".join(f"read_{each} scan_{each}" for each in _POLARS_FORMATS.split()), "r"
    ),
    _NativeFileApi("h5py", "File.__init__", "?", 1),
    _NativeFileApi("tables", "File.__init__", "?", 1),
    _NativeFileApi("xgboost", "Booster.save_model DMatrix.save_binary", "w", 1),
    _NativeFileApi("xgboost", "Booster.load_model", "r", 1),
    _NativeFileApi("lightgbm", "Booster.save_model Dataset.save_binary", "w", 1),
    _NativeFileApi("lightgbm", "Booster.__init__", "r", 3),
    _NativeFileApi("sqlite3", "connect", "database"),
    _NativeFileApi("sqlite3.dbapi2", "connect", "database"),
)
_unpatched_apis = list(_NATIVE_FILE_APIS)
_last_module_count = 0


def patch_native_libraries() -> None:
    """Patch the native file APIs that were imported since the previous call."""
    global _last_module_count
    if len(sys.modules) == _last_module_count:
        return
    _last_module_count = len(sys.modules)
    for target in [each for each in _unpatched_apis if each.module in sys.modules]:
        _unpatched_apis.remove(target)
        for dotted in target.names.split():
            *owners, name = dotted.split(".")
            owner = reduce(lambda o, n: getattr(o, n, None), owners, sys.modules[target.module])  # type: ignore[arg-type,return-value]
            if original := getattr(owner, name, None):
                patch = (
                    _create_redirecting_subclass
                    if isinstance(original, type)
                    else _wrap_native_function
                )(target, original)
                for holder in (owner, sys.modules["__main__"]):  # as after `from … import`
                    for key in [k for k, value in vars(holder).items() if value is original]:
                        setattr(holder, key, patch)


def _wrap_native_function(
    target: _NativeFileApi, original: Callable[..., Any]
) -> Callable[..., Any]:
    @wraps(original)
    def call_with_overlay_path(*args: Any, **keywords: Any) -> Any:
        arguments: dict[Any, Any] = {**dict(enumerate(args)), **keywords}
        key = next(
            (k for k in (target.position, *_PATH_KEYWORDS) if _is_local_path(arguments.get(k))),
            None,
        )
        if (
            file_redirection.active_overlay is not None
            and file_redirection.is_redirection_active()
            and key is not None
        ):
            mode = target.mode
            if mode == "?":
                mode = arguments.get(target.position + 1) or arguments.get("mode") or "r"
            with file_redirection.suspend_redirection():
                arguments[key] = _resolve_native_path(
                    file_redirection.active_overlay, os.fspath(arguments[key]), mode
                )
        return original(
            *(arguments[n] for n in range(len(args))), **{k: arguments[k] for k in keywords}
        )

    return call_with_overlay_path


def _create_redirecting_subclass(target: _NativeFileApi, original: Any) -> type:
    """Return a subclass of the compiled class `original` that redirects the path in `__new__`.

    The methods of a compiled class cannot be patched.
    """

    class TransparentSubclassMeta(type):
        """A metaclass under which the library's instances of `original` pass as the subclass."""

        def __instancecheck__(cls, value: object) -> bool:
            return type.__instancecheck__(original if cls is subclass else cls, value)

        def __subclasscheck__(cls, other: type) -> bool:
            return type.__subclasscheck__(original if cls is subclass else cls, other)

    members = {
        "__new__": _wrap_native_function(
            target._replace(position=target.position + 1), original.__new__
        ),
        "__module__": original.__module__,
        "__doc__": original.__doc__,
        "__slots__": (),
    }
    subclass: type = TransparentSubclassMeta(original.__name__, (original,), members)
    return subclass


def _is_local_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike) and "://" not in str(value).removeprefix("file:")


def _resolve_native_path(overlay: FileOverlay, requested_path: str, mode: str) -> str:
    if mode == "database":
        return _resolve_database_path(overlay, requested_path)
    path = overlay.normalize_path(requested_path)
    if mode not in ("r", "rb"):
        return overlay.resolve_write_path(path, preserve_content=not mode.startswith("w"))
    return (
        _resolve_dataset_directory(overlay, path)
        if os.path.isdir(overlay.resolve_path(path))
        else overlay.resolve_read_path(path)
    )


def _resolve_dataset_directory(overlay: FileOverlay, path: str) -> str:
    """Return one directory that contains every file of the multi-file dataset at `path`."""
    children = {
        each: _resolve_native_path(overlay, each, "r")
        for each in (f"{path}/{n}" for n in overlay.list_directory(path))
    }
    if overlay.resolve_path(path) == path and children == {
        f"{path}/{n}": f"{path}/{n}" for n in os.listdir(path)
    }:
        return path
    for each, resolved in children.items():
        if not os.path.isdir(resolved):
            overlay.resolve_write_path(each, preserve_content=True)
    return overlay.resolve_write_path(path, preserve_content=True)


def _resolve_database_path(overlay: FileOverlay, requested_path: str) -> str:
    """Return the path of a writable copy of the SQLite database at `requested_path`.

    A database larger than `MAX_BACKUP_BYTES` is not copied and is read-only.
    """
    if requested_path.startswith("file:"):
        address = urlsplit(requested_path)
        return (
            f"file:{quote(_resolve_database_path(overlay, unquote(address.path)))}?{address.query}"
        )
    if requested_path in ("", ":memory:"):
        return requested_path
    readable_path = overlay.resolve_read_path(path := overlay.normalize_path(requested_path))
    if os.path.isfile(readable_path) and os.path.getsize(readable_path) > MAX_BACKUP_BYTES:
        return readable_path
    copy_path = overlay.resolve_write_path(path, preserve_content=True)
    if copy_path != readable_path and os.path.isfile(
        log := overlay.resolve_read_path(f"{path}-wal")
    ):
        shutil.copyfile(log, f"{copy_path}-wal")
    return copy_path
