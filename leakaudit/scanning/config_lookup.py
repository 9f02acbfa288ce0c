"""Finds and validates the settings that apply to each directory."""

from collections.abc import Iterable
from pathlib import Path

from leakaudit.catalogue.entries import CatalogueError, load_catalogue
from leakaudit.config.settings import Config, read_config
from leakaudit.errors import AuditError
from leakaudit.redaction.path_names import PathFormatter
from leakaudit.redaction.sensitive_text import mask_quotations, mask_sensitive_text


class ConfigResolver:
    """Resolves the settings of each directory, reading each `pyproject.toml` once."""

    def __init__(self, path_formatter: PathFormatter) -> None:
        self._path_formatter = path_formatter
        self._cache: dict[Path, Config] = {}

    def resolve_config(self, directory: Path) -> Config:
        """Return the settings for the absolute `directory`. Raise `AuditError` if invalid."""
        if directory not in self._cache:
            file = directory / "pyproject.toml"
            try:
                config = read_config(file)
            except ValueError as error:
                cause = mask_sensitive_text(mask_quotations(str(error)))
                raise AuditError(
                    f"{self._path_formatter.format_path(str(file))}: {cause}"
                ) from None
            if config is None:
                config = (
                    Config()
                    if directory == directory.parent
                    else self.resolve_config(directory.parent)
                )
            self._cache[directory] = config
        return self._cache[directory]


def validate_catalogues(configs: Iterable[Config]) -> None:
    """Raise `AuditError` if a user catalogue in `configs` is invalid.

    This reports the error once instead of once per audited file.
    """
    for libraries in sorted({config.libraries for config in configs} - {()}):
        try:
            load_catalogue(libraries)
        except CatalogueError as error:
            raise AuditError(mask_sensitive_text(str(error))) from error
