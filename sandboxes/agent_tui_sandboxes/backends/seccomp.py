"""Builds seccomp system-call filters without libseccomp, which the machine may lack."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

# AUDIT_ARCH_* of linux/audit.h, by the name that `uname -m` gives.
ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7, "i686": 0x40000003}
# In the order of ARCHITECTURES. None: the architecture has no such call.
_NUMBERS: dict[str, tuple[int | None, ...]] = {
    "acct": (163, 89, 51),
    "add_key": (248, 217, 286),
    "bpf": (321, 280, 357),
    "chmod": (90, None, 15),
    "chroot": (161, 51, 61),
    "clock_gettime": (228, 113, 265),
    "clone": (56, 220, 120),
    "clone3": (435, 435, 435),
    "creat": (85, None, 8),
    "delete_module": (176, 106, 129),
    "fchmod": (91, 52, 94),
    "fchmodat": (268, 53, 306),
    "fchmodat2": (452, 452, 452),
    "finit_module": (313, 273, 350),
    "fsconfig": (431, 431, 431),
    "fsetxattr": (190, 7, 228),
    "fsmount": (432, 432, 432),
    "fsopen": (430, 430, 430),
    "fspick": (433, 433, 433),
    "futimesat": (261, None, 299),
    "init_module": (175, 105, 128),
    "io_uring_enter": (426, 426, 426),
    "io_uring_register": (427, 427, 427),
    "io_uring_setup": (425, 425, 425),
    "ioctl": (16, 29, 54),
    "ioperm": (173, None, 101),
    "iopl": (172, None, 110),
    "kexec_file_load": (320, 294, None),
    "kexec_load": (246, 104, 283),
    "keyctl": (250, 219, 288),
    "link": (86, None, 9),
    "linkat": (265, 37, 303),
    "lsetxattr": (189, 6, 227),
    "mkdir": (83, None, 39),
    "mkdirat": (258, 34, 296),
    "mknod": (133, None, 14),
    "mknodat": (259, 33, 297),
    "mount": (165, 40, 21),
    "mount_setattr": (442, 442, 442),
    "move_mount": (429, 429, 429),
    "open": (2, None, 5),
    "open_by_handle_at": (304, 265, 342),
    "open_tree": (428, 428, 428),
    "openat": (257, 56, 295),
    "openat2": (437, 437, 437),
    "perf_event_open": (298, 241, 336),
    "pivot_root": (155, 41, 217),
    "prctl": (157, 167, 172),
    "quotactl": (179, 60, 131),
    "quotactl_fd": (443, 443, 443),
    "reboot": (169, 142, 88),
    "rename": (82, None, 38),
    "renameat": (264, 38, 302),
    "renameat2": (316, 276, 353),
    "request_key": (249, 218, 287),
    "rmdir": (84, None, 40),
    "seccomp": (317, 277, 354),
    "setns": (308, 268, 346),
    "setxattr": (188, 5, 226),
    "socket": (41, 198, 359),
    "socketcall": (None, None, 102),
    "statx": (332, 291, 383),
    "swapoff": (168, 225, 115),
    "swapon": (167, 224, 87),
    "symlink": (88, None, 83),
    "symlinkat": (266, 36, 304),
    "syslog": (103, 116, 103),
    "truncate": (76, 45, 92),
    "truncate64": (None, None, 193),
    "umount": (None, None, 22),
    "umount2": (166, 39, 52),
    "unlink": (87, None, 10),
    "unlinkat": (263, 35, 301),
    "unshare": (272, 97, 310),
    "uselib": (134, None, 86),
    "userfaultfd": (323, 282, 374),
    "utime": (132, None, 30),
    "utimensat": (280, 88, 320),
    "utimensat_time64": (None, None, 412),
    "utimes": (235, None, 271),
}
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
# A filter cannot read their arguments. Programs fall back on older calls when these seem not to exist.
_ABSENT = ("clone3", "io_uring_setup", "io_uring_enter", "io_uring_register", "socketcall")
_NEW_NAMESPACES = 0x7E020000  # CLONE_NEWNS, NEWCGROUP, NEWUTS, NEWIPC, NEWUSER, NEWPID and NEWNET
_TERMINAL_INPUT = (0x5412, 0x541C)  # TIOCSTI and TIOCLINUX
_SOCKET_FAMILIES = (38, 40)  # AF_ALG; and AF_VSOCK, which leads out of a network namespace


def syscall_number(name: str, machine: str) -> int | None:
    return _NUMBERS[name][list(ARCHITECTURES).index(machine)]


class Rule(NamedTuple):
    """An action for a system call.

    With `argument`, it applies only if that argument's low 32 bits have any of `bits` set, or equal `value`.
    """

    call: str
    action: int
    argument: int | None = None
    bits: int = 0
    value: int = 0


def fail_with(error: int) -> int:
    """The seccomp action that makes a call fail. `error` is Linux's number, not `errno`'s on a Mac."""
    return 0x00050000 | error


def assemble(rules: Sequence[Rule], unknown: int) -> bytes:
    """The BPF program.

    It allows calls that no rule names. `unknown` is the action for other architectures.
    """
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
    """One BPF instruction. A test that fails skips `skip` instructions."""
    return struct.pack("<HBBI", code, 0, skip, operand)


def denial_filter() -> bytes:
    """The seccomp filter that denies dangerous system calls to commands under bubblewrap."""
    refuse, absent = fail_with(_EPERM), fail_with(_ENOSYS)
    rules = [
        *(Rule(name, refuse) for name in _REFUSED),
        *(Rule(name, absent) for name in _ABSENT),
        Rule("clone", refuse, argument=0, bits=_NEW_NAMESPACES),
        *(Rule("ioctl", refuse, argument=1, value=request) for request in _TERMINAL_INPUT),
        *(Rule("socket", refuse, argument=0, value=family) for family in _SOCKET_FAMILIES),
    ]
    return assemble(rules, unknown=absent)
