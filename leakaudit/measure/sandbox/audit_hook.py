"""Abort a rerun before a side effect that cannot be redirected, and report that effect."""

import os
import sys
from types import CodeType, FrameType
from typing import Any

from leakaudit.measure.messages import format_location
from leakaudit.measure.replayable_operation import ReplayableOperation
from leakaudit.measure.sandbox import file_redirection
from leakaudit.measure.sandbox.journal import WRITE_FLAGS
from leakaudit.measure.sandbox.overlay import FileOverlay
from leakaudit.measure.sandbox.process_exit import abort_rerun
from leakaudit.runtime.tracking.call_sites import is_user_file

_PROCESS_MESSAGE = "starts another process"
_NETWORK_MESSAGE = "uses the network or a database server"
_BLOCKED_EVENTS = {
    **dict.fromkeys(
        ["subprocess.Popen", "os.system", "os.exec", "os.fork", "os.forkpty", "os.posix_spawn"],
        _PROCESS_MESSAGE,
    ),
    **dict.fromkeys(["os.kill", "os.killpg"], "sends a signal"),
    **{
        f"socket.{name}": _NETWORK_MESSAGE
        for name in ("connect", "bind", "sendto", "sendmsg", "getaddrinfo", "gethostbyname")
    },
}
_SYSTEM_QUERY_MODULES = (
    "ctypes.util", "platform", "uuid", "joblib.externals.loky.backend.context", "numpy.testing",
    "matplotlib.font_manager", "urllib3.util.connection:_has_ipv6", "cpuinfo",
)  # fmt: skip
"""The callers that only query system information and tolerate a failed query."""


def install_audit_hook(overlay: FileOverlay) -> None:
    def handle_audit_event(event: str, args: tuple[Any, ...]) -> None:
        if event in _BLOCKED_EVENTS:
            if _is_system_query(sys._getframe(1)):
                raise FileNotFoundError(event)
            abort_rerun(
                f"the analysis {_BLOCKED_EVENTS[event]} before it scores, which a rerun "
                "must not repeat"
            )
        elif (
            event == "open"
            and file_redirection.is_redirection_active()
            and file_redirection.is_path(args[0])
        ):
            with file_redirection.suspend_redirection():
                _check_unredirected_open(overlay, args[0], is_writing=bool(args[2] & WRITE_FLAGS))

    sys.addaudithook(handle_audit_event)


def _is_system_query(frame: FrameType | None) -> bool:
    while frame is not None and not is_user_file(frame.f_code.co_filename):
        name = f"{frame.f_globals.get('__name__')}:{frame.f_code.co_name}"
        if any(
            name == each or name.startswith((f"{each}:", f"{each}."))
            for each in _SYSTEM_QUERY_MODULES
        ):
            return True
        frame = frame.f_back
    return False


def _check_unredirected_open(overlay: FileOverlay, path: Any, *, is_writing: bool) -> None:
    """Abort the rerun if an `open` of `path` that bypasses `overlay` writes or reads stale data."""
    real_path = os.path.realpath(os.fsdecode(path))
    if overlay.is_passthrough_path(real_path) or "__pycache__" in real_path:
        return
    if sys._getframe(2).f_globals.get("__name__") == file_redirection.__name__:
        return
    if is_writing or _is_stale_file(overlay, real_path):
        abort_rerun("the analysis opens a file in a way that cannot be redirected")


def _is_stale_file(overlay: FileOverlay, path: str) -> bool:
    return os.path.isfile(path) and (
        overlay.resolve_path(path) != path or overlay.is_modified_file(path)
    )


def check_native_read(overlay: FileOverlay, operation: ReplayableOperation) -> None:
    """Abort the rerun if `operation` passed an unpatched library a file that is stale on disk."""
    paths = [each for each in operation.operands[1:] if file_redirection.is_path(each)]
    if not (paths and operation.is_call and _is_third_party_call(operation)):
        return
    with file_redirection.suspend_redirection():
        for path in map(overlay.normalize_path, filter(os.path.isfile, paths)):
            if path not in overlay.opened_paths and _is_stale_file(overlay, path):
                abort_rerun(
                    f"`{operation.callee_name}` at {format_location(operation.location)} "
                    "is given a file that the "
                    "analysis changes, and cannot be sent to the rerun's own copy"
                )


def _is_third_party_call(operation: ReplayableOperation) -> bool:
    """Return whether `operation` calls `ctypes` or code outside user files and the standard
    library.

    Calls within user code are checked separately, and standard file functions are redirected.
    """
    function = operation.callee_function
    code = getattr(function, "__code__", None)
    if isinstance(code, CodeType) and is_user_file(code.co_filename):
        return False
    module = getattr(function, "__module__", None) or type(operation.receiver).__module__
    return module == "ctypes" or module.partition(".")[0] not in sys.stdlib_module_names
