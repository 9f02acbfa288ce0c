"""Remove the tracer's frames from user tracebacks."""

from types import TracebackType

from leakaudit.runtime.tracking.call_sites import PACKAGE_DIRECTORY


def remove_tracer_frames(error: BaseException | None, seen: set[int]) -> None:
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    user_entries, entry = [], error.__traceback__
    while entry is not None:
        if not entry.tb_frame.f_code.co_filename.startswith(PACKAGE_DIRECTORY):
            user_entries.append(entry)
        entry = entry.tb_next
    rebuilt = None
    for entry in reversed(user_entries):
        rebuilt = TracebackType(rebuilt, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    error.__traceback__ = rebuilt
    for linked in (error.__cause__, error.__context__):
        remove_tracer_frames(linked, seen)
