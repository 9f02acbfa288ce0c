"""Discovery of the files that a scan reads."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from leakaudit.config.settings import Config
from leakaudit.debug import ModuleLogger
from leakaudit.engine.report import FileStatus
from leakaudit.redaction.path_names import STDIN, make_absolute_path
from leakaudit.scanning.config_lookup import ConfigResolver
from leakaudit.scanning.gitignore import IgnoreRules

_logger = ModuleLogger(__name__)

SOURCE_SUFFIXES = (".py", ".ipynb")

_SKIPPED_DIRECTORIES = frozenset(
    {".git", ".hg", ".ipynb_checkpoints", ".nox", ".tox", ".virtual_documents"}
    | {"__MACOSX", "__pycache__", "node_modules", "site-packages"}
)
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")


class AuditJob(NamedTuple):
    """The path of a file to audit, with the settings that apply to it."""

    path: str
    config: Config
    skip_status: tuple[FileStatus, str] | None = None
    """The status and reason, if discovery already determined that the file will not be read."""


def find_jobs(arguments: Sequence[str], resolver: ConfigResolver) -> list[AuditJob]:
    """Return one job per distinct file that `arguments` name directly or by directory."""
    jobs: dict[str, AuditJob] = {}
    for argument in arguments:
        for job in _expand_argument(argument, resolver):
            jobs.setdefault(os.path.realpath(job.path), job)
    return list(jobs.values())


def _expand_argument(argument: str, resolver: ConfigResolver) -> list[AuditJob]:
    if argument == "-":
        return [AuditJob(STDIN, resolver.resolve_config(Path.cwd()))]
    path = make_absolute_path(argument)
    config = resolver.resolve_config(path.parent)
    is_directory = os.path.isdir(argument)
    excluded = AuditJob(argument, config, ("skipped", "excluded in pyproject.toml"))
    # Exclusion also applies to explicit files, because pre-commit passes every changed file.
    if config.is_excluded(path, directory=is_directory):
        return [excluded]
    if not is_directory:
        return [AuditJob(argument, config)]
    jobs = list(_walk_directory(argument, IgnoreRules.load_rules(path), resolver, set()))
    # `old/**` matches only the contents
    if not jobs and config.is_excluded(path / "*.py"):
        return [excluded]
    return jobs or [AuditJob(argument, config, ("error", "holds no script or notebook to audit"))]


def _walk_directory(
    directory: str, rules: IgnoreRules, resolver: ConfigResolver, visited: set[str]
) -> Iterator[AuditJob]:
    real_path = os.path.realpath(directory)
    if real_path in visited:
        return
    visited.add(real_path)
    absolute_directory = make_absolute_path(directory)
    config = resolver.resolve_config(absolute_directory)
    try:
        # Sort symlinks last, so that a linked file is reported under its real name.
        entries = sorted(os.scandir(directory), key=lambda entry: (entry.is_symlink(), entry.name))
    except OSError as error:
        yield AuditJob(directory, config, ("error", (error.strerror or "cannot be listed").lower()))
        return
    for entry in entries:
        is_directory = os.path.isdir(entry)
        if not (_should_walk_directory(entry) if is_directory else _is_source_file(entry)):
            continue
        path = absolute_directory / entry.name
        if config.is_excluded(path, directory=is_directory) or rules.is_ignored(
            path, is_directory=is_directory
        ):
            _logger.debug("skipping %s: excluded or ignored", entry.path)
            continue
        if is_directory:
            yield from _walk_directory(entry.path, rules.enter_directory(path), resolver, visited)
        else:
            yield AuditJob(os.path.normpath(entry.path), config)


def _should_walk_directory(entry: os.DirEntry[str]) -> bool:
    if entry.name in _SKIPPED_DIRECTORIES:
        return False
    if entry.is_symlink() and Path(entry).parent.resolve().is_relative_to(Path(entry).resolve()):
        return False  # a symlink to an ancestor leads outside the requested directory
    return not any(os.path.exists(os.path.join(entry, marker)) for marker in _ENVIRONMENT_MARKERS)


def _is_source_file(entry: os.DirEntry[str]) -> bool:
    # `._name` is macOS's metadata and `.#name` is Emacs's lock.
    if not entry.name.lower().endswith(SOURCE_SUFFIXES) or entry.name.startswith(("._", ".#")):
        return False
    # A broken symlink is retained so that it is reported. Reading a pipe would block.
    return os.path.isfile(entry) or not os.path.exists(entry)
