"""The sandbox's own paths, and the parts of the host's system that programs need."""

import os
from collections.abc import Iterable
from glob import glob
from pathlib import Path

HOME = Path("/sandbox/home")
PIPES = Path("/sandbox/pipes")
TMP = Path("/tmp")
HOSTNAME = "sandbox"
_TOP = ("usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32", "nix/store", "gnu/store")
# /etc also holds passwords and host keys, so only these parts of it are shown.
_SETTINGS = (
    *("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "ld-musl-*", "os-release", "localtime"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates/extracted", "crypto-policies"),
    *("pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf", "pki/java"),
    *("protocols", "services", "mime.types", "fonts", "locale.alias", "debian_version"),
    *("python3*", "perl", "php", "java*", "maven/m2.conf", "maven/logging", "R", "mono", "texmf", "clang"),
)


def is_inside(path: Path, folders: Iterable[Path]) -> bool:
    # Comparing text is several times quicker than `is_relative_to`, and this runs before every start.
    text = f"{path}/"
    return any(text.startswith(f"{folder}/") for folder in folders)


def outermost(paths: Iterable[Path]) -> list[Path]:
    every = set(paths)
    return sorted(path for path in every if every.isdisjoint(path.parents))


def system_links() -> dict[str, str]:
    """Links at the top of the file system, such as bin to usr/bin."""
    return {name: os.readlink(f"/{name}") for name in _TOP if os.path.islink(f"/{name}")}


def system_folders() -> list[Path]:
    folders = (Path("/", name) for name in _TOP)
    return [folder for folder in folders if folder.is_dir() and not folder.is_symlink()]


def system_settings() -> list[Path]:
    return [Path(path) for pattern in _SETTINGS for path in glob(f"/etc/{pattern}") if os.path.exists(path)]
