"""Gives a file new content and keeps all else about it: mode, owner, attributes and hard links."""

import os
import stat
from contextlib import suppress
from typing import BinaryIO


def save(folder: int, name: str, data: bytes, current: BinaryIO | None) -> None:
    """`current` is the file as it stands, open for writing, or None if there is none yet."""
    temporary = f".agent-tui-{os.urandom(6).hex()}.tmp"
    try:
        mode = 0o600 if current else 0o666
        descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)
    except PermissionError:
        if current is None:
            raise
        _write(current, data)
        return
    try:
        with open(descriptor, "wb") as copy:
            _write(copy, data)
            if current and not _take_over(current.fileno(), descriptor):
                # The copy has shown that there is room, and holds the content should this be cut short.
                _write(current, data)
                return
        os.rename(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary, dir_fd=folder)


def _write(file: BinaryIO, data: bytes) -> None:
    file.seek(0)
    file.write(data)
    file.truncate()
    file.flush()
    os.fsync(file.fileno())


def _take_over(original: int, copy: int) -> bool:
    """Makes the copy like the original. False if it cannot stand in for it."""
    wanted, made = os.fstat(original), os.fstat(copy)
    if wanted.st_nlink > 1:
        return False
    try:
        if (wanted.st_uid, wanted.st_gid) != (made.st_uid, made.st_gid):
            os.fchown(copy, wanted.st_uid, wanted.st_gid)
        os.fchmod(copy, stat.S_IMODE(wanted.st_mode))
    except OSError:
        return False
    if hasattr(os, "listxattr"):
        with suppress(OSError):
            for attribute in os.listxattr(original):
                os.setxattr(copy, attribute, os.getxattr(original, attribute))
    return True
