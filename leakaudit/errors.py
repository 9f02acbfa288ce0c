"""The exceptions of the public API."""


class LeakError(Exception):
    """Raised when an audit finds leaks."""


class AuditError(Exception):
    """Raised when an audit fails or its report cannot be saved. The message states the cause."""
