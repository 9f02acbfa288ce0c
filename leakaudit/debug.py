"""Module loggers. They are silent by default, because their messages hold unmasked text."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_is_enabled = False


class ModuleLogger:
    """Forwards to `logging` only inside `enable_logging`.

    So a traced analysis that configures logging receives no message, and a scan does not spend a
    twentieth of its start-up on importing `logging`.
    """

    def __init__(self, module_name: str) -> None:
        self._module_name = module_name

    def debug(self, message: str, *arguments: object, **options: Any) -> None:
        """Log `message` with `arguments` and `options`, as `logging.Logger.debug` does."""
        if _is_enabled:
            import logging

            logging.getLogger(self._module_name).debug(message, *arguments, **options)


def is_logging_enabled() -> bool:
    """Return whether the caller runs inside `enable_logging`."""
    return _is_enabled


@contextmanager
def enable_logging(sanitize_line: Callable[[str], str]) -> Iterator[None]:
    """Write the messages of all module loggers to standard error, through `sanitize_line`."""
    import logging

    class SanitizingFormatter(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return "\n".join(map(sanitize_line, super().format(record).split("\n")))

    global _is_enabled
    handler = logging.StreamHandler()
    handler.setFormatter(SanitizingFormatter("%(name)s: %(message)s"))
    logger = logging.getLogger("leakaudit")
    logger.propagate = False
    logger.setLevel(logging.DEBUG)
    logger.addHandler(handler)
    _is_enabled = True
    try:
        yield
    finally:
        _is_enabled = False
        logger.removeHandler(handler)
