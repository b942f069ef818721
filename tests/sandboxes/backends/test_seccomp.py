"""The filters, run by a small interpreter, so that every architecture's part is tested on any machine."""

import ctypes.util
import struct

import pytest

from agent_tui_sandboxes.backends import seccomp
from agent_tui_sandboxes.backends.seccomp import (
    ALLOW,
    ARCHITECTURES,
    NOTIFY,
    denial_filter,
    fail_with,
    syscall_number,
)
from agent_tui_sandboxes.checkpoints.tracking import tracker

ARM32 = 0x40000028


def verdict(program, architecture, call, *arguments):
    data = struct.pack("<IIQ6Q", call, architecture, 0, *arguments, *[0] * (6 - len(arguments)))
    steps, place, value = list(struct.iter_unpack("<HBBI", program)), 0, 0
    while (step := steps[place])[0] != 0x06:
        code, if_true, if_false, operand = step
        place += 1
        if code == 0x20:
            (value,) = struct.unpack_from("<I", data, operand)
        else:
            holds = {0x15: value == operand, 0x35: value >= operand, 0x45: value & operand}[code]
            place += if_true if holds else if_false
    return step[3]


@pytest.mark.parametrize("machine", ARCHITECTURES)
def test_each_architecture_gets_the_same_verdicts(machine):
    def of(program, name, *arguments):
        return verdict(program, ARCHITECTURES[machine], syscall_number(name, machine), *arguments)

    denials, writes = denial_filter(), tracker._filter()
    assert (
        of(denials, "keyctl") == of(denials, "clone", 0x10000011) == of(denials, "socket", 40) == fail_with(1)
    )
    assert of(denials, "ioctl", 0, 1 << 32 | 0x5412) == fail_with(1) and of(denials, "clone3") == fail_with(
        38
    )
    assert of(denials, "clone", 0x11) == of(denials, "socket", 2) == of(denials, "ioctl", 0, 0x5401) == ALLOW
    assert of(writes, "openat", 0, 0, 0x241) == of(writes, "unlinkat") == of(writes, "renameat2") == NOTIFY
    assert of(writes, "openat", 0, 0, 0x80000) == of(writes, "statx") == ALLOW


@pytest.mark.parametrize("call", [(ARM32, 5), (ARCHITECTURES["x86_64"], 0x40000002)])
def test_calls_of_other_architectures_do_not_slip_past(call):
    assert (verdict(denial_filter(), *call), verdict(tracker._filter(), *call)) == (fail_with(38), NOTIFY)


@pytest.mark.skipif(not ctypes.util.find_library("seccomp"), reason="libseccomp is not installed")
def test_the_numbers_are_libseccomps():
    resolve = ctypes.CDLL(ctypes.util.find_library("seccomp")).seccomp_syscall_resolve_name_arch
    for machine, architecture in ARCHITECTURES.items():
        theirs = {name: resolve(ctypes.c_uint32(architecture), name.encode()) for name in seccomp._NUMBERS}
        known = {name: call for name, call in theirs.items() if call >= 0}
        assert len(known) > 50 and known == {name: syscall_number(name, machine) for name in known}
