"""Exit a rerun immediately, so that no user `except`, `finally` or exit handler runs."""

import os
import pickle
import sys
import traceback
from typing import NoReturn

from leakaudit.debug import is_logging_enabled
from leakaudit.measure.messages import NotMeasuredError

_result_descriptor = -1


def open_result_file(path: str) -> None:
    global _result_descriptor
    _result_descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)


def exit_with_result(result: object) -> NoReturn:
    try:
        unwritten = memoryview(pickle.dumps(result))
        while unwritten:
            unwritten = unwritten[os.write(_result_descriptor, unwritten) :]
    finally:
        os._exit(0)


def abort_rerun(reason: str) -> NoReturn:
    error = NotMeasuredError(reason)
    if is_logging_enabled() and sys.exception():  # a rerun has no standard error of its own
        error.add_note(traceback.format_exc())
    exit_with_result(error)
