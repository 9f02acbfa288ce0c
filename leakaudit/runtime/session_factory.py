"""Create trace sessions from the user's configuration."""

from leakaudit.config.settings import Config
from leakaudit.redaction.path_names import PathFormatter, make_absolute_path
from leakaudit.runtime.tracking.session import TraceSession
from leakaudit.scanning.config_lookup import ConfigResolver, validate_catalogues


def load_path_config(path: str) -> Config:
    directory = make_absolute_path(path)
    return ConfigResolver(PathFormatter([path])).resolve_config(
        directory if directory.is_dir() else directory.parent
    )


def create_session(path: str, *, is_instrumented: bool) -> TraceSession:
    """Return a session with the libraries and target configured for the file or
    directory `path`.
    """
    config = load_path_config(path)
    validate_catalogues([config])
    session = TraceSession(config.libraries, is_instrumented=is_instrumented)
    session.update_target(config.target)
    return session
