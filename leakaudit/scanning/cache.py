"""An on-disk cache of file audits, valid while their file system lookups are unchanged.

An entry consists of a checksum and pickled records. The checksum also covers the installed tool, so
a corrupt entry and an entry from another version are both cache misses.
"""

import hashlib
import io
import os
import pickle
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import is_dataclass, replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from platformdirs import user_cache_path

from leakaudit.redaction.path_names import STDIN
from leakaudit.scanning.discovery import AuditJob
from leakaudit.scanning.report_builder import FileAudit
from leakaudit.source import FileSystemView

_MAX_CACHE_BYTES = 100_000_000
_DISK_BLOCK_BYTES = 4096
"""The minimum disk space that an entry occupies."""
_CHECKSUM_BYTES = 32
_PACKAGES = ("leakaudit", "leakaudit.rules")
_RECORD_MODULE_PREFIXES = ("leakaudit.engine.", "leakaudit.records.", FileAudit.__module__)


class AuditCache:
    """A cache with one entry per file and settings; a new audit replaces the entry."""

    def __init__(self, file_system: FileSystemView, settings: object) -> None:
        """Include `repr(settings)` in each key, to separate scans whose output would differ."""
        self._directory = user_cache_path("leakaudit", appauthor=False)
        self._file_system = file_system
        self._settings = repr((os.getcwd(), settings))
        self._installation_hash = hashlib.sha256(
            ascii((sys.version, *map(_read_file_signature, _list_installation_files()))).encode()
        )

    def load_audit(self, job: AuditJob) -> FileAudit | None:
        if job.skip_status or job.path == STDIN:
            return None
        try:
            entry = self._get_entry_path(job).read_bytes()
            if entry[:_CHECKSUM_BYTES] != self._compute_checksum(entry[_CHECKSUM_BYTES:]):
                return None
            audit: FileAudit = _RestrictedUnpickler(io.BytesIO(entry[_CHECKSUM_BYTES:])).load()
        except OSError, pickle.UnpicklingError:
            return None
        return audit if self._file_system.are_results_current(audit.file_system_lookups) else None

    def store_audits(self, jobs: Sequence[AuditJob], audits: Sequence[FileAudit]) -> None:
        """Store the cacheable `audits` of `jobs`. Write errors are ignored: they only cost time."""
        pairs = zip(jobs, audits, strict=True)
        cacheable = [
            (job, audit) for job, audit in pairs if audit.file_system_lookups and job.path != STDIN
        ]
        if not cacheable or not self._directory.is_absolute():
            return
        with suppress(OSError):
            self._directory.mkdir(0o700, parents=True, exist_ok=True)
            (self._directory / ".gitignore").write_text("*\n")
            for job, audit in cacheable:
                # The other paths are string literals, such as queries and URLs with passwords.
                existing = tuple(filter(os.path.isfile, audit.input_paths))
                content = pickle.dumps(replace(audit, input_paths=existing))
                # mode 0o600
                handle, pending = tempfile.mkstemp(".audit", dir=self._directory)
                with open(handle, "wb") as file:
                    file.write(self._compute_checksum(content) + content)
                os.replace(pending, self._get_entry_path(job))
            self._evict_oldest_entries()

    def _get_entry_path(self, job: AuditJob) -> Path:
        config = job.config
        libraries = [Path(library).read_bytes() for library in config.libraries]
        key = ascii((self._settings, job.path, config.ignore, config.target, libraries))
        return self._directory / f"{hashlib.sha256(key.encode()).hexdigest()}.audit"

    def _compute_checksum(self, content: bytes) -> bytes:
        checksum = self._installation_hash.copy()
        checksum.update(content)
        return checksum.digest()

    def _evict_oldest_entries(self) -> None:
        entries = {path: path.stat() for path in self._directory.glob("*.audit")}
        remaining_bytes = _MAX_CACHE_BYTES
        for path in sorted(entries, key=lambda path: -entries[path].st_mtime_ns):
            remaining_bytes -= max(entries[path].st_size, _DISK_BLOCK_BYTES)
            if remaining_bytes < 0:
                path.unlink(missing_ok=True)


class _RestrictedUnpickler(pickle.Unpickler):
    """An unpickler that loads only leakaudit's record classes, and no functions."""

    def find_class(self, module: str, name: str) -> type:
        candidate = getattr(sys.modules.get(module), name, None)
        is_record = is_dataclass(candidate) or hasattr(candidate, "_fields")
        if (
            isinstance(candidate, type)
            and is_record
            and candidate.__module__.startswith(_RECORD_MODULE_PREFIXES)
        ):
            return candidate
        raise pickle.UnpicklingError(f"{module}.{name} is not a record")


def _list_installation_files() -> Iterator[str]:
    """Yield the file paths of the package, its rules and its parser.

    The version number alone would not detect an edited checkout.
    """
    libcst = find_spec("libcst")
    yield str(libcst and libcst.origin)
    roots = (root for name in _PACKAGES for root in import_module(name).__path__)
    for root in roots:
        for directory, subdirectories, names in os.walk(root):
            subdirectories[:] = sorted(set(subdirectories) - {"__pycache__"})
            yield from (os.path.join(directory, name) for name in sorted(names))


def _read_file_signature(path: str) -> tuple[str, int, int, int] | None:
    """Return `path` with its size and timestamps, or None if it no longer exists.

    An editor's temporary file may be deleted at any time.
    """
    with suppress(OSError):
        status = os.stat(path)
        return path, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None
