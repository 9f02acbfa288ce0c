"""Write output files, overwriting only files that are earlier outputs of leakaudit."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from leakaudit.errors import AuditError

_SIGNATURE_SEARCH_BYTES = 4096
"""The number of bytes at each end of a file that are searched for a signature."""

_VERDICT = (
    r"Nothing was audited\.|\d+ [a-z\d ]*leaks? found in \d+ files?\."
    r"|No [a-z -]+ was found in \d+ files?[.,]"
)
_TEXT_START = r"[a-z]+\[[a-z-]+\]: |(error|skipped|partial|order): |reported  |1  "

_SIGNATURES = (
    (rf"{_TEXT_START}|::(error|warning|notice) file=|{_VERDICT}", rf"^({_VERDICT}).*"),
    (r"\s*<!DOCTYPE html>", r"Written by leakaudit [\s\S]*</html>"),
    (r'\{\s*"schema": \d+,\s*"version": "[^"]*",\s*"verdict": ', r"\}"),
    (r'\{\s*"\$schema": "[^"]*sarif[^\]]*"driver": \{\s*"name": "leakaudit",', r"\}"),
    (r"\ufeffrule,location,position,sample\r?\n", r"$"),
    (r'\{\s*"scenario": "[a-z-]+",\s*"(results|parameters)": \[\s*\{\s*"name": ', r"\}"),
    (r'\{\s*"scenarios": \[\s*\{\s*"name": "[a-z-]+",\s*"title": ', r"\}"),
    (r"[a-z-]+: ", r"^Related rules: [a-z, -]+"),
    (r"[\w-]+[ =]", r"^(Run|Change) one with `(leakaudit simulate NAME|--set NAME=VALUE)`\."),
)
"""The regular expressions that match the start and the end of each output format."""


def check_destination(path: str | os.PathLike[str], protected_paths: Collection[str] = ()) -> None:
    """Raise `AuditError` unless `path` is new, empty, a device or an earlier report.

    A source file, or a file in `protected_paths`, is always rejected.
    """
    file = Path(path)
    try:
        if file.is_dir():
            raise AuditError(f"{file.name or file}: cannot write the report (Is a directory)")
        is_code = file.suffix.lower() in (".py", ".ipynb")
        if is_code or (
            file.exists() and any(_is_same_file(file, other_path) for other_path in protected_paths)
        ):
            raise AuditError(f"{file.name}: a report may not replace code or an input of the audit")
        if file.is_file() and file.stat().st_size and not _has_report_signature(file):
            raise AuditError(
                f"{file.name}: a report may not replace a file that is not an earlier report"
            )
    except OSError as error:
        raise AuditError(f"{file.name}: cannot write the report ({error.strerror})") from error


def write_output_file(
    text: str, path: str | os.PathLike[str], protected_paths: Collection[str] = ()
) -> None:
    """Write `text` to `path`, or raise `AuditError`.

    See `check_destination` for `protected_paths`.
    """
    check_destination(path, protected_paths)
    file = Path(path)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
    except OSError as error:
        raise AuditError(f"{file.name}: cannot write the report ({error.strerror})") from error


def _has_report_signature(file: Path) -> bool:
    """Return whether the start and end of `file` match one of `_SIGNATURES`."""
    with file.open("rb") as stream:
        head = stream.read(_SIGNATURE_SEARCH_BYTES).decode(errors="replace")
        stream.seek(max(file.stat().st_size - _SIGNATURE_SEARCH_BYTES, 0))
        tail = stream.read().decode(errors="replace")
    return any(
        re.match(start, head) and re.search(rf"(?m){end}\s*\Z", tail) for start, end in _SIGNATURES
    )


def _is_same_file(file: Path, other: str) -> bool:
    return os.path.exists(other) and file.samefile(other)
