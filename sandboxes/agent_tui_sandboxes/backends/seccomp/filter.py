"""Assembles seccomp's BPF programs, and lists the system calls that bubblewrap's commands may not make."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from .syscalls import ARCHITECTURES, syscall_number

ALLOW = 0x7FFF0000
NOTIFY = 0x7FC00000
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER_OFFSET, _ARCHITECTURE_OFFSET, _ARGUMENTS_OFFSET = 0, 4, 16  # offsets in struct seccomp_data
_X32 = 0x40000000  # the same calls again, under x86-64's name but with this bit set
_EPERM, _ENOSYS = 1, 38
_REFUSED = (
    # A new user namespace opens much of the kernel to anyone, and new mounts could undo ours.
    *("unshare", "setns", "mount", "umount", "umount2", "pivot_root", "chroot", "mount_setattr"),
    *("open_tree", "move_mount", "fsopen", "fsconfig", "fsmount", "fspick", "open_by_handle_at"),
    # The user's keyrings are the same inside as outside.
    *("add_key", "request_key", "keyctl"),
    *("bpf", "perf_event_open", "userfaultfd", "syslog", "acct", "quotactl", "quotactl_fd", "uselib"),
    *("kexec_load", "kexec_file_load", "init_module", "finit_module", "delete_module"),
    *("swapon", "swapoff", "reboot", "iopl", "ioperm"),
)
# Their arguments lie where a filter cannot look. Told that they do not exist, programs use older calls.
_ABSENT = ("clone3", "io_uring_setup", "io_uring_enter", "io_uring_register", "socketcall")
_NEW_NAMESPACES = 0x7E020000  # CLONE_NEWNS, NEWCGROUP, NEWUTS, NEWIPC, NEWUSER, NEWPID and NEWNET
_TERMINAL_INPUT = (0x5412, 0x541C)  # TIOCSTI and TIOCLINUX
_SOCKET_FAMILIES = (38, 40)  # AF_ALG; and AF_VSOCK, which leads out of a network namespace


class Rule(NamedTuple):
    """With `argument`, it applies only if that one's low half has any of `bits`, or is `value`."""

    call: str
    action: int
    argument: int | None = None
    bits: int = 0
    value: int = 0


def fail_with(error: int) -> int:
    """`error` is Linux's number, which is not the `errno` module's on a Mac."""
    return 0x00050000 | error


def assemble(rules: Sequence[Rule], unknown: int) -> bytes:
    """Allows what no rule names. `unknown` is the action for calls of any other architecture."""
    program = []
    for machine, architecture in ARCHITECTURES.items():
        body = [_step(_LOAD, _NUMBER_OFFSET), _step(_IF_AT_LEAST, _X32, skip=1), _step(_RETURN, unknown)]
        for rule in rules:
            body += _rule(rule, machine)
        body.append(_step(_RETURN, ALLOW))
        program += [_step(_LOAD, _ARCHITECTURE_OFFSET), _step(_IF_EQUAL, architecture, skip=len(body)), *body]
    return b"".join([*program, _step(_RETURN, unknown)])


def _rule(rule: Rule, machine: str) -> list[bytes]:
    call = syscall_number(rule.call, machine)
    if call is None:
        return []
    steps = [_step(_RETURN, rule.action)]
    if rule.argument is not None:
        test = (_IF_ANY_BIT, rule.bits) if rule.bits else (_IF_EQUAL, rule.value)
        steps = [_step(_LOAD, _ARGUMENTS_OFFSET + 8 * rule.argument), _step(*test, skip=1), *steps]
        steps.append(_step(_LOAD, _NUMBER_OFFSET))
    return [_step(_IF_EQUAL, call, skip=len(steps)), *steps]


def _step(code: int, operand: int, skip: int = 0) -> bytes:
    """One instruction. A test that fails skips that many."""
    return struct.pack("<HBBI", code, 0, skip, operand)


def denial_filter() -> bytes:
    refuse, absent = fail_with(_EPERM), fail_with(_ENOSYS)
    rules = [
        *(Rule(name, refuse) for name in _REFUSED),
        *(Rule(name, absent) for name in _ABSENT),
        Rule("clone", refuse, argument=0, bits=_NEW_NAMESPACES),
        *(Rule("ioctl", refuse, argument=1, value=request) for request in _TERMINAL_INPUT),
        *(Rule("socket", refuse, argument=0, value=family) for family in _SOCKET_FAMILIES),
    ]
    return assemble(rules, unknown=absent)
