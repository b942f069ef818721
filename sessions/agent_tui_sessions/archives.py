"""The file format of exported sessions and backups: a ZIP file with a manifest of its members' hashes."""

import hashlib
import json
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from .errors import SessionError

MANIFEST = "manifest.json"
MAX_MANIFEST_BYTES = 200 * 2**20
_CHUNK = 2**20
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, KeyError, RuntimeError)


class BadArchive(SessionError):
    """An archive is missing, damaged, too large or of another format."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path} was refused, and nothing was changed: {cause}.")


@dataclass(frozen=True)
class Format:
    """One kind of archive, and the limits that reading it enforces."""

    name: str
    version: int
    command: str  # the command that makes such a file
    members: str  # a pattern that every name must match
    max_members: int
    max_bytes: int  # unpacked


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """Yields a private temporary file, which replaces `path` once the block ends without an error."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".agent-tui-") as folder:
            draft = Path(folder, "draft")
            with _create(draft) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
    except OSError as error:
        raise SessionError(f"{path} cannot be written: {error.strerror}. Give another file name.") from error


def write_archive(
    path: Path, kind: Format, header: Mapping[str, Any], members: Iterable[tuple[str, bytes | Path]]
) -> None:
    hashes = {}
    with (
        atomic_write(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive,
    ):
        for name, content in members:
            if isinstance(content, bytes):
                archive.writestr(name, content)
                hashes[name] = hashlib.sha256(content).hexdigest()
                continue
            try:
                source = content.open("rb")
            except FileNotFoundError:
                continue  # a running session has just removed it
            with source, archive.open(name, "w", force_zip64=True) as target:
                hashes[name] = _copy(source, target)
        manifest = {"format": kind.name, "version": kind.version, **header, "files": hashes}
        archive.writestr(MANIFEST, json.dumps(manifest, indent=1))
        if excess := _excess(archive, kind):
            raise SessionError(f"{path} was not written, as it could not be read back: {excess}.")


def read_archive(path: Path, kind: Format, folder: Path) -> dict[str, Any]:
    """Checks the file and unpacks it into an empty folder. Returns its manifest."""
    if not path.is_file():
        raise BadArchive(path, "there is no such file")
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = _manifest(path, archive, kind)
            _check_members(path, archive, kind, manifest["files"])
            if _unpacked_size(archive) > shutil.disk_usage(folder).free:
                raise BadArchive(path, f"it does not fit on the disk of {folder.parent}. Free some space")
            for name, digest in manifest["files"].items():
                (folder / name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                with archive.open(name) as source, _create(folder / name) as target:
                    if _copy(source, target) != digest:
                        raise BadArchive(path, f"{name} does not match its hash. Get a fresh copy")
    except _DAMAGE as error:
        raise BadArchive(path, f"it is damaged, or was not made by `{kind.command}`") from error
    except OSError as error:
        raise BadArchive(path, f"it cannot be unpacked ({error.strerror})") from error
    return manifest


def _manifest(path: Path, archive: zipfile.ZipFile, kind: Format) -> dict[str, Any]:
    # Only for these two methods does Python limit how much one read decompresses.
    if any(it.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for it in archive.infolist()):
        raise ValueError("unknown compression")
    with archive.open(MANIFEST) as file:
        manifest = json.loads(file.read(MAX_MANIFEST_BYTES))
    if not isinstance(manifest, dict) or manifest.get("format") != kind.name:
        raise BadArchive(path, f"it was not made by `{kind.command}`")
    version = manifest["version"]
    if isinstance(version, int) and version > kind.version:
        cause = f"it has format {version}, and this version reads up to {kind.version}. Upgrade agent-tui"
        raise BadArchive(path, cause)
    if version not in range(1, kind.version + 1) or not isinstance(manifest["files"], dict):
        raise ValueError("malformed manifest")
    return manifest


def _check_members(path: Path, archive: zipfile.ZipFile, kind: Format, listed: Mapping[str, str]) -> None:
    if excess := _excess(archive, kind):
        raise BadArchive(path, excess)
    # Other ZIP tools add entries for folders when they repack an archive.
    names = [name for name in archive.namelist() if not name.endswith("/")]
    if sorted(names) != sorted([MANIFEST, *listed]):
        raise BadArchive(path, "its members are not those that its manifest lists")
    for name in listed:
        if not re.fullmatch(kind.members, name, re.ASCII) or {"", ".", ".."} & set(name.split("/")):
            raise BadArchive(path, f"it has a member that does not belong there, {name[:80]!r}")


def _excess(archive: zipfile.ZipFile, kind: Format) -> str | None:
    if len(archive.infolist()) > kind.max_members:
        return f"it has more than {kind.max_members:,} members"
    if _unpacked_size(archive) > kind.max_bytes:
        return f"it unpacks to more than {kind.max_bytes // 2**20:,} MB"
    return None


def _unpacked_size(archive: zipfile.ZipFile) -> int:
    """The total size of the members once unpacked, as the archive declares it.

    The declared sizes can be trusted: zipfile never reads more of a member than its declared size.
    """
    return sum(member.file_size for member in archive.infolist())


def _create(path: Path) -> IO[bytes]:
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))


def _copy(source: IO[bytes], target: IO[bytes]) -> str:
    digest = hashlib.sha256()
    while chunk := source.read(_CHUNK):
        digest.update(chunk)
        target.write(chunk)
    return digest.hexdigest()
