"""The system calls that bubblewrap's commands may not make: the risky ones that Docker refuses too."""

from .filter import Rule, assemble, fail_with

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
