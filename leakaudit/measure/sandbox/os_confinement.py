"""Use the operating system to prevent a rerun from writing outside its scratch directory."""

import ctypes
import json
import os
import platform
import struct
import sys
from typing import NamedTuple

from leakaudit.measure.messages import NotMeasuredError

_NO_CONFINEMENT_MESSAGE = (
    "this system cannot keep a rerun from changing your files: that takes macOS, or Linux 5.13 or "
    "newer with Landlock"
)

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_WRITE_FILE, _REFER, _TRUNCATE = 1 << 1, 1 << 13, 1 << 14
_MAKE_AND_REMOVE = 0b1_1111_1111 << 4
_SCOPES = 0b11
_NO_NEW_PRIVILEGES, _SET_SECCOMP, _FILTER = 38, 22, 2

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_ALLOW, _DENY = 0x7FFF0000, 0x00050001
_OTHER_ABI = 0x40000000


class _SyscallTable(NamedTuple):
    architecture: int
    sendto: int
    denied: tuple[int, ...]
    """The system calls that Landlock does not restrict.

    They are connect, bind, listen, sendmsg, exec, truncate, io_uring, and those that change modes,
    owners, times and attributes.
    """


_COMMON_SYSCALLS = (425, 452, 463, 466)
_SYSCALL_TABLES = {
    "x86_64": _SyscallTable(0xC000003E, 44, (
        42, 49, 50, 46, 307, 59, 322, 76, 90, 91, 268, 92, 93, 94, 260, 132, 235, 261, 280,
        188, 189, 190, 197, 198, 199, *_COMMON_SYSCALLS,
    )),
    "aarch64": _SyscallTable(0xC00000B7, 206, (
        203, 200, 201, 211, 269, 221, 281, 45, 52, 53, 54, 55, 88, 5, 6, 7, 14, 15, 16,
        *_COMMON_SYSCALLS,
    )),
}  # fmt: skip


def confine_process(directory: str) -> None:
    """Permanently restrict this process and its later threads to writing inside `directory`.

    The parent of `directory` must be private, because the restriction is tested there.
    """
    try:
        if sys.platform == "darwin":
            _apply_seatbelt_profile(directory)
        else:
            _apply_landlock_rules(directory)
            _apply_seccomp_filter(_SYSCALL_TABLES[platform.machine()])
    except OSError, AttributeError, KeyError:
        raise NotMeasuredError(_NO_CONFINEMENT_MESSAGE) from None
    try:
        os.mkdir(f"{directory}.outside")
    except PermissionError:
        return
    raise NotMeasuredError(_NO_CONFINEMENT_MESSAGE)


def _call_libc(name: str, *args: object) -> int:
    function = getattr(ctypes.CDLL(None, use_errno=True), name)
    result: int = function(*(ctypes.c_long(a) if isinstance(a, int) else a for a in args))
    if result < 0:
        raise OSError(ctypes.get_errno(), name)
    return result


def _apply_seatbelt_profile(directory: str) -> None:
    profile = (
        "(version 1) (allow default) (deny network*) (deny process-exec*) (deny file-write*) "
        f"(allow file-write* (subpath {json.dumps(directory, ensure_ascii=False)}) "
        '(literal "/dev/null"))'
    )
    _call_libc("sandbox_init", profile.encode(), 0, ctypes.byref(ctypes.c_char_p()))


def _apply_landlock_rules(directory: str) -> None:
    if sys.platform != "linux":
        raise OSError
    version = _call_libc("syscall", _CREATE_RULESET, None, 0, 1)
    file_rights = _WRITE_FILE | _TRUNCATE * (version >= 3)
    handled = file_rights | _MAKE_AND_REMOVE | _REFER * (version >= 2)
    attributes = struct.pack("QQQ", handled, 0, _SCOPES * (version >= 6))
    rules = _call_libc("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    for path, allowed in ((directory, handled), (os.devnull, file_rights)):
        path_descriptor = os.open(path, os.O_PATH)
        _call_libc("syscall", _ADD_RULE, rules, 1, struct.pack("=Qi", allowed, path_descriptor), 0)
        os.close(path_descriptor)
    _call_libc("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    _call_libc("syscall", _RESTRICT_SELF, rules, 0)
    os.close(rules)


def _apply_seccomp_filter(calls: _SyscallTable) -> None:
    deny = (_RETURN, 0, 0, _DENY)
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, calls.architecture), deny]
    program += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, _OTHER_ABI), deny]
    for number in calls.denied:
        program += [(_IF_EQUAL, 0, 1, number), deny]
    # asyncio sends to a socket pair of its own, which takes an address of length 0.
    program += [(_IF_EQUAL, 0, 3, calls.sendto), (_LOAD, 0, 0, 56), (_IF_EQUAL, 1, 0, 0), deny]
    program += [(_RETURN, 0, 0, _ALLOW)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    _call_libc(
        "prctl", _SET_SECCOMP, _FILTER, struct.pack("HP", len(program), ctypes.addressof(code))
    )
