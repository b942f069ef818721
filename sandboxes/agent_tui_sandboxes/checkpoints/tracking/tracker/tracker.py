"""The write tracker, for Python 3.7 and later. tracker.pl is the same program.

Usage: tracker.py CONFIG RUNNER [ARGUMENT...]
The log's format is in write_log.py.
"""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import select
import signal
import stat
import struct
import sys
import time

RECEIVE, SEND, SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104  # SECCOMP_IOCTL_NOTIF_*
NEW_LISTENER, WAIT_KILLABLE, RESTART_BEFORE_RECV = 8, 32, 64  # SECCOMP_FILTER_FLAG_*
AT_FDCWD = -100
CLOCK_SLACK = 2e9  # nanoseconds by which a file's times may lag behind our clock
MAX_COPIED, MAX_COPIED_IN_ALL = 4 << 20, 64 << 20  # bytes of others' files, between two checkpoints
MAX_KNOWN = 200_000
LONGEST_CALL = 2.0  # seconds after which a thread that is still running has left its call

libc = ctypes.CDLL(None)


def read(path: str | bytes) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


def look(path: bytes) -> tuple[str, int, os.stat_result | None]:
    """The path's stamp, the time of its last change, and its status."""
    try:
        found = os.lstat(path)
    except OSError:
        return "-", 0, None
    if stat.S_ISDIR(found.st_mode):
        return f"{found.st_mode:o}", found.st_ctime_ns, found
    stamp = f"{found.st_mode & 0o171777:o}:{found.st_size}:{found.st_mtime_ns}:{found.st_ino}"
    return stamp, found.st_ctime_ns, found


def listing(folder: bytes) -> list[bytes]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def open_inodes() -> set[int]:
    """The inodes of files that some process has open for writing. Two passes, as a descriptor can move."""
    inodes: set[int] = set()
    for is_last_pass in (False, True):
        for process in listing(b"/proc"):
            if process.isdigit() and process != b"1":
                inodes.update(descriptors_of(process), mappings_of(process) if is_last_pass else ())
    return inodes


def descriptors_of(process: bytes) -> list[int]:
    inodes = []
    for name in listing(b"/proc/%s/fd" % process):
        link = b"/proc/%s/fd/%s" % (process, name)
        try:
            if os.lstat(link).st_mode & stat.S_IWUSR and stat.S_ISREG(os.stat(link).st_mode):
                inodes.append(os.stat(link).st_ino)
        except OSError:
            continue
    return inodes


def mappings_of(process: bytes) -> list[int]:
    try:
        pieces = read(b"/proc/%s/maps" % process).split(b" rw-s ")
    except OSError:
        return []
    return [int(piece.split(None, 3)[2]) for piece in pieces[1:]]


def signed(argument: int) -> int:
    return ctypes.c_int32(argument).value


def memory(thread: int, address: int, size: int) -> bytes:
    descriptor = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
    try:
        return os.pread(descriptor, size, address & (1 << 56) - 1)  # arm64 keeps tags in the top byte
    finally:
        os.close(descriptor)


def named_path(thread: int, arguments: list[int], places: str) -> bytes:
    """The path that a system call names, rewritten so that it is valid in this process."""
    folder, name = places.split(",")
    address = 0 if name == "-" else arguments[int(name)]
    path = memory(thread, address, 4096).partition(b"\0")[0] if address else b""
    if path.startswith(b"/"):
        return path
    descriptor = AT_FDCWD if folder == "-" else signed(arguments[int(folder)])
    base = b"/proc/%d/%s" % (thread, b"cwd" if descriptor == AT_FDCWD else b"fd/%d" % descriptor)
    return base + b"/" + path if path else base


def resolved(thread: int, path: bytes) -> bytes:
    """Resolves links in all but the last name. Empty if the folder is missing, as the call then fails."""
    for alias, place in ((b"/dev/fd/", b"fd/"), (b"/proc/self/", b""), (b"/proc/thread-self/", b"")):
        if path.startswith(alias):
            path = b"/proc/%d/%s%s" % (thread, place, path[len(alias) :])
    folder, _, name = path.rstrip(b"/").rpartition(b"/")
    try:
        os.chdir(path if name in (b".", b"..") else folder + b"/")
        return os.getcwdb() if name in (b".", b"..") else os.path.join(os.getcwdb(), name)
    except OSError:
        return b""


def with_targets(thread: int, path: bytes) -> list[bytes]:
    paths = [path]
    while len(paths) < 40 and os.path.islink(path):
        path = resolved(thread, os.path.join(os.path.dirname(path), os.readlink(path)))
        paths.append(path)
    return paths


class Tracker:
    """Answers seccomp notifications, and logs each path before and after it is changed."""

    def __init__(self, config: dict[str, list[str]], log: int, runner: int) -> None:
        self.log = log
        self.log_path = os.fsencode(config["log"][0])
        self.runner = runner
        self.folder = os.fsencode(config["folder"][0])
        self.roots = [bytes.fromhex(root) + b"/" for root in config["root"]]
        self.bulk = {os.fsencode(name) for name in config["bulk"]}
        self.calls = {line.split()[0]: line.split()[1:] for line in config["call"]}
        self.copied = 0
        self.unwritten = bytearray(b"\nB - \n")
        self.in_call: dict[int, tuple[int, float, list[bytes]]] = {}  # by thread: number, time, paths
        self.pending: dict[bytes, tuple[str, int]] = {}  # each path's state before it was touched
        self.held: dict[bytes, int] = {}  # the inodes of pending files that were seen open
        self.known: dict[bytes, str] = {}  # each path's stamp after a command's last change
        self.fresh: set[bytes] = set()  # changed since the last checkpoint began
        self.checking: set[bytes] = set()  # changed before that, and since the one before
        self.logged: set[tuple[str, bytes]] = set()
        self.settle_after = 0.0

    def record(self, kind: str, value: str = "-", path: bytes = b"") -> None:
        self.unwritten += f"{kind} {value} {path.hex()}\n".encode()

    def record_once(self, kind: str, path: bytes = b"") -> None:
        if (kind, path) not in self.logged:
            self.logged.add((kind, path))
            self.record(kind, "-", path)

    def flush(self) -> int:
        """Writes out the records. Returns the error number, or 0."""
        try:
            while self.unwritten:
                del self.unwritten[: os.write(self.log, self.unwritten)]
        except OSError as error:
            return error.errno or errno.EIO
        return 0

    def handle(self, thread: int, number: int, architecture: int, arguments: list[int]) -> int:
        """Logs what the call may change. Returns the error that it must fail with, if any."""
        self.in_call.pop(thread, None)
        try:
            call = self.calls[f"{architecture}:{number}"]
            paths = self.paths_of(thread, call, arguments)
        except (FileNotFoundError, ProcessLookupError):
            return 0  # the thread has been killed
        except Exception:
            self.record_once("?")
            paths = []
        if self.log_path in paths:
            return errno.EPERM  # a command must not erase what it did
        if thread == self.runner and paths and os.path.dirname(paths[0]) == self.folder:
            self.synchronize(paths[0].endswith(b"/before"))
        elif time.monotonic() > self.settle_after:
            self.settle()
        if paths and call[0] in ("name", "rename") and any(map(self.would_be_lost, paths)):
            return errno.EBUSY
        inside = [path for path in paths if self.touch(path)]
        self.in_call[thread] = (number, time.monotonic(), inside)
        error = self.flush()
        return error if inside else 0

    def paths_of(self, thread: int, call: list[str], arguments: list[int]) -> list[bytes]:
        kind, *places = call
        if kind == "openat2" and not struct.unpack("Q", memory(thread, arguments[2], 8))[0] & 0x243:
            return []
        paths = [resolved(thread, named_path(thread, arguments, place)) for place in places]
        if kind == "rename":
            ours = paths if any(map(self.tracked_name, paths)) else []
            return paths + [top + below for side in ours for below in self.walk(side) for top in paths]
        return paths if kind == "name" else with_targets(thread, paths[0])

    def walk(self, top: bytes, below: bytes = b"") -> list[bytes]:
        path = top + below
        if self.tracked_name(path) != path or os.path.islink(path) or os.path.basename(path) in self.bulk:
            return []
        children = [below + b"/" + name for name in listing(path)]
        return children + [deeper for child in children for deeper in self.walk(top, child)]

    def tracked_name(self, path: bytes) -> bytes:
        """The path to log for a write: its own, or that of a folder such as `node_modules` that holds it.

        Empty outside the workspace.
        """
        for root in self.roots:
            if path.startswith(root):
                names = path[len(root) :].split(b"/")
                end = next((place + 1 for place, name in enumerate(names) if name in self.bulk), None)
                return root + b"/".join(names[:end])
        return b""

    def would_be_lost(self, path: bytes) -> bool:
        """Whether a write would destroy someone else's change: one in no checkpoint, and too big to copy."""
        if path in self.pending or self.tracked_name(path) != path:
            return False
        stamp, changed_at, found = look(path)
        if found is None or not stat.S_ISREG(found.st_mode) or found.st_nlink > 1 or self.fits(found):
            return False
        return changed_at > self.last_checkpoint() and self.known.get(path) != stamp

    def last_checkpoint(self) -> int:
        """When the last checkpoint that missed nothing began. The host gives that time to this file."""
        found = look(self.folder + b"/checkpoint")[2]
        return found.st_mtime_ns if found else 0

    def fits(self, found: os.stat_result) -> bool:
        return found.st_size <= min(MAX_COPIED, MAX_COPIED_IN_ALL - self.copied)

    def touch(self, path: bytes) -> bool:
        name = self.tracked_name(path)
        if os.path.basename(name) in self.bulk:
            self.record_once("T", name)
        elif name and path not in self.pending:
            stamp, changed_at, found = look(path)
            self.pending[path] = (stamp, changed_at)
            is_recent = found is None or changed_at > self.last_checkpoint() - CLOCK_SLACK
            is_anothers = is_recent and self.known.get(path) != stamp
            self.record("W", self.copy(path, found) if is_anothers else "=", path)
        self.held.pop(path, None)
        return bool(name)

    def copy(self, path: bytes, found: os.stat_result | None) -> str:
        """The file's mode and content, encoded for the log, since the last checkpoint may not have them."""
        if found is None:
            return "-"
        try:
            if stat.S_ISDIR(found.st_mode):
                return f"{found.st_mode:o}:"
            if stat.S_ISLNK(found.st_mode):
                return f"{found.st_mode:o}:{os.readlink(path).hex()}"
            if stat.S_ISREG(found.st_mode) and self.fits(found):
                self.copied += found.st_size
                return f"{found.st_mode:o}:{read(path).hex()}"
        except OSError:
            pass
        return "?"

    def busy_paths(self) -> set[bytes]:
        """The paths of calls that were allowed but may not have finished yet."""
        for thread, (number, began, paths) in list(self.in_call.items()):
            try:
                state = read(f"/proc/{thread}/syscall").split()[0] if paths else b""
            except (FileNotFoundError, ProcessLookupError):
                state = b""
            except (OSError, IndexError):
                state = b"running"
            if state != b"%d" % number and (state != b"running" or time.monotonic() > began + LONGEST_CALL):
                del self.in_call[thread]
        return {path for _, _, paths in self.in_call.values() for path in paths}

    def settle(self) -> None:
        """Logs the final state of each file that has been closed. Later changes to it are someone else's."""
        began = time.monotonic()
        busy = self.busy_paths()
        idle = [path for path in self.pending if path not in busy]
        inodes = open_inodes() if idle else set()
        # Looking at every process takes no more than a tenth of the time.
        self.settle_after = began + 10 * (time.monotonic() - began)
        for path in idle:
            stamp, changed_at, found = look(path)
            if found and found.st_ino in inodes:
                self.held[path] = found.st_ino
                continue
            before = self.pending.pop(path)
            inode = self.held.pop(path, None)
            if inode and (found is None or found.st_ino != inode):
                self.record("C", "?", path)
                self.record("X", "-", path)
            elif before[0] == stamp and (before[1] == changed_at or ":" not in stamp):
                self.record("U", "-", path)
            else:
                self.record("C", stamp, path)
                self.known[path] = stamp
                self.fresh.add(path)

    def synchronize(self, is_before: bool) -> None:
        """Brings the log up to date. The host asks for this before and after it takes a checkpoint."""
        self.settle()
        if is_before:
            self.copied = 0
            self.checking, self.fresh, self.logged = self.fresh, set(), set()
            if len(self.known) > MAX_KNOWN:
                self.known = {path: self.known[path] for path in self.checking}
        else:
            for path in (self.checking | self.fresh) - self.pending.keys():
                if look(path)[0] != self.known[path]:
                    self.record("X", "-", path)
        self.record("S")

    def serve(self, listener: int) -> None:
        timeout = 1.0
        while True:
            if select.select([listener], [], [], timeout)[0]:
                self.answer(listener)
                timeout = 0.001
            else:
                self.settle()
                self.flush()
                timeout = min(2 * timeout, 0.5) if self.pending else 1.0

    def answer(self, listener: int) -> None:
        request = bytearray(80)
        try:
            fcntl.ioctl(listener, RECEIVE, request)
        except OSError:
            return  # the call was interrupted
        key, thread, _, number, architecture, _, *arguments = struct.unpack("QIIiIQ6Q", request)
        error = self.handle(thread, number, architecture, arguments)
        while True:
            try:
                fcntl.ioctl(listener, SEND, struct.pack("QqiI", key, 0, -error, not error))
            except InterruptedError:
                continue
            except OSError:
                pass
            return


def listen(config: dict[str, list[str]]) -> int:
    """Installs the seccomp filter. Returns the descriptor for its notifications, or -1.

    The filter applies to this process too, which must then make no call that it names.
    """
    machines = {line.split()[0]: line.split()[1:] for line in config["machine"]}
    major, minor = os.uname().release.replace("-", ".").split(".")[:2]
    if (int(major), int(minor)) < (5, 5) or os.uname().machine not in machines:
        return -1  # an older kernel cannot let a held call go on
    program = bytes.fromhex(config["filter"][0])
    steps = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(steps))
    call = int(machines[os.uname().machine][0])
    # These keep a signal from failing a paused call: after we receive it (Linux 5.19), and before (7.4).
    for flags in (WAIT_KILLABLE | RESTART_BEFORE_RECV, WAIT_KILLABLE, 0):
        listener: int = libc.syscall(call, 1, NEW_LISTENER | flags, header)
        if listener >= 0:
            break
    libc.ioctl(listener, ctypes.c_ulong(SET_FLAGS), ctypes.c_ulong(1))  # wake on the same CPU, from Linux 6.6
    return listener


def start(arguments: list[str]) -> int:
    # Python has changed these two signals and perhaps the locale, and commands would inherit that.
    variables = dict(item.split(b"=", 1) for item in read("/proc/self/environ").split(b"\0") if b"=" in item)
    runner = os.fork()
    if runner == 0:
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execve(arguments[0], arguments, variables)
    return runner


def reap(runner: int) -> None:
    while True:
        child = os.waitpid(-1, os.WNOHANG)[0]
        if child == runner:
            os._exit(0)
        if child == 0:
            return


def main() -> None:
    config: dict[str, list[str]] = {}
    for line in read(sys.argv[1]).decode().splitlines():
        config.setdefault(line.split()[0], []).append(line.split(None, 1)[1])
    log = os.open(config["log"][0], os.O_WRONLY | os.O_APPEND)
    listener = listen(config)
    runner = start(sys.argv[2:])
    libc.prctl(4, ctypes.c_ulong(0))  # not dumpable, so that commands cannot reach our descriptors
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, lambda *_: reap(runner))
    reap(runner)
    while listener < 0:
        time.sleep(1)
    Tracker(config, log, runner).serve(listener)


if __name__ == "__main__":
    main()
