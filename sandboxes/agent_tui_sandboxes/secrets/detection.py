"""Decides whether a file is a secret, by its name or its content. `is_secret_file` checks both."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .values import as_text, is_credentials

MAX_JUDGED_BYTES = 64 << 10  # a larger file is a secret only by its name

# Third-party code, where key files are CA bundles and test data. These folders are also very large.
DEPENDENCY_FOLDERS = frozenset(
    {"node_modules", ".venv", "venv", "site-packages", "dist-packages", ".tox", ".nox", "__pycache__", ".git"}
)

_SECRET = re.compile(
    r"\.(?:env|envrc|flaskenv|dev\.vars|secrets?)(?:[._ -].*)?|.+\.env(?:\.(?:local|dev|prod\w*|staging))?"
    r"|secrets?(?:\.local)?\.(?:json|ya?ml|toml|txt)|\.renviron"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)(?:[_-][^.]*)?|.+\.(?:pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx)"
    r"|\.npmrc|\.yarnrc\.yml|\.pypirc|[._]netrc|\.pgpass|\.my\.cnf|\.git-credentials|\.htpasswd|\.dockercfg"
    r"|\.vault-token|\.s3cfg|kubeconfig|\.?credentials(?:\.(?:json|toml|ya?ml))?"
    r"|(?:client_secret|service[_-]account).*\.json|.+\.tfvars|.+\.tfstate(?:\.backup)?",
    re.IGNORECASE | re.DOTALL,
)
# What editors, file managers and people add to the name of a copy.
_COPY_MARK = re.compile(
    r"(?i)^(?:\.?#|copy of )"
    r"|(?:[#~]|\.~\d+~|[._-](?:bak|bk|backup|old|orig|new|save|tmp|copy|sw[a-p]|\d[\d_-]*))$"
    r"|(?: (?:- )?copy| \(\w[\w ]*\)| \d+)(?=\.\w+$|$)"
)
# A fast pre-filter: every secret file's name contains one of these.
_STEM = re.compile(
    r"env|vars|secret|id_|\.(?:pem|key|p8|p12|pfx|ppk|jks|kdbx|tfstate)"
    r"|(?:npm|yarn|pypi|net)rc|(?:pg|ht)pass|cnf|cfg|credentials|vault-token|kubec|account"
)
_TEMPLATE = re.compile(r"(?i)(?:^|[._-])(?:examples?|sample|template|tmpl|dist|defaults?|schema)(?:\.|$)")
_IN_FOLDER = re.compile(
    r"(?i)(?:^|/)(?:\.docker/config\.json|\.kube/config|\.ssh/(?!known_hosts|config$)[^/.]+|gh/hosts\.yml)$"
)
# Settings that toolchains keep in their own folders, which may hold a registry's password.
TOOLCHAIN_SETTINGS = frozenset(
    {"npmrc", "pip.conf", "settings.xml", "gradle.properties", "auth.json", "config.toml", ".condarc"}
)
_UNREAD_FOLDERS = DEPENDENCY_FOLDERS | {
    "target", "build", "dist", "out", "vendor", "coverage", "htmlcov", ".next", ".nuxt", ".cache",
    ".gradle", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis", "fixtures",
    "testdata", "__snapshots__",
}  # fmt: skip
_UNREAD_ENDINGS = {
    "png", "jpg", "jpeg", "gif", "webp", "ico", "svg", "pdf", "mp3", "mp4", "wav", "woff", "woff2", "ttf",
    "zip", "gz", "tar", "jar", "whl", "o", "a", "so", "dll", "class", "pyc", "wasm", "map", "css", "lock",
    "sum", "db", "sqlite", "sqlite3", "parquet", "npy", "pt", "bin",
}  # fmt: skip
_CODE_ENDINGS = {
    "py", "pyi", "ipynb", "js", "mjs", "cjs", "jsx", "ts", "tsx", "vue", "svelte", "html", "rb", "php",
    "go", "rs", "java", "kt", "kts", "scala", "swift", "c", "h", "cc", "cpp", "hpp", "cs", "ex", "exs",
    "lua", "dart", "r", "sql", "tf", "gradle",
}  # fmt: skip
_KEY_WORD = re.compile(r"key|priv|rsa|dsa|ed25519|ssh|tls|ssl|cert|\.(?:pem|asc)")
_TEST_FILE = re.compile(r"^test_|^conftest\.|[._](?:test|spec)\.\w+$")
_PASSWORD = re.compile(rb"(?i)_auth|password|token|oauth|://[^\s/@:]*:[^\s/@]+@")


def is_secret_file(relative: str, path: Path) -> bool:
    """Whether a file is a secret by name or content, tracked or not. Reads only small settings files."""
    if is_secret_path(relative):
        return holds_secret(path)
    return _may_be_credentials(relative) and is_secret_content(relative, read_small(path))


def is_secret_content(relative: str, content: bytes) -> bool:
    """Whether a file of this name is a secret by what it holds."""
    if len(content) > MAX_JUDGED_BYTES or not _may_be_credentials(relative):
        return False
    return is_credentials(as_text(content))


def is_worth_reading(relative: str) -> bool:
    """Whether to scan a file for secrets. Media, binaries, test data and generated files are skipped."""
    *folders, name = relative.lower().split("/")
    if not _UNREAD_FOLDERS.isdisjoint(folders) or name.rpartition(".")[2] in _UNREAD_ENDINGS:
        return False
    return not _TEST_FILE.search(name)


def may_be_key(relative: str) -> bool:
    """Whether the name suggests a private key, as `deploy_key` and `tests/rsa.txt` do."""
    return not is_code(relative) and bool(_KEY_WORD.search(relative.rpartition("/")[2].lower()))


def is_code(relative: str) -> bool:
    """Whether it is source code, which is never hidden for its content, since the project would break."""
    return relative.rpartition(".")[2].lower() in _CODE_ENDINGS


def is_plain_code(name: str) -> bool:
    """A quick test for most of a project's names, such as `main.py`. No secret file or key is named so."""
    return name.partition(".")[2] in _CODE_ENDINGS


def read_small(path: Path, limit: int = MAX_JUDGED_BYTES) -> bytes:
    """A file's content, or b"" unless it is a readable regular file of at most `limit` bytes."""
    with suppress(OSError):
        found = path.stat()
        if stat.S_ISREG(found.st_mode) and found.st_size <= limit:
            with open(os.open(path, os.O_NONBLOCK), "rb") as file:
                return file.read(limit) or b""
    return b""


def _may_be_credentials(relative: str) -> bool:
    return (
        not is_code(relative)
        and not relative.endswith((".md", ".rst", ".log"))
        and not _TEMPLATE.search(relative.rpartition("/")[2])
        and is_worth_reading(relative)
    )


def _original_names(name: str) -> Iterator[str]:
    """Yields a file's name, then each name that it could be a copy of, as `.env` for `.env.bak`."""
    yield name
    while (shorter := _COPY_MARK.sub("", name, count=1)) != name:
        yield (name := shorter)
    yield name.removesuffix(".txt")


def _is_secret_file_name(name: str) -> bool:
    if not _STEM.search(name.lower()):
        return False
    names = list(_original_names(name))
    if re.search(r"\.sw[a-p]$", name):  # vim also puts a dot in front
        names.append(names[-1].removeprefix("."))
    if name.lower() != "env" and "env" in map(str.lower, names):  # a copy that was made visible: `env.bak`
        return True
    return any(map(_SECRET.fullmatch, names)) and not any(map(_TEMPLATE.search, names))


def is_secret_path(relative: str) -> bool:
    """Whether a path has a secret file's name, whether or not git tracks it."""
    folder, _, name = relative.rpartition("/")
    if not _is_secret_file_name(name) and not ("." in folder and _IN_FOLDER.search(relative)):
        return False
    return DEPENDENCY_FOLDERS.isdisjoint(folder.split("/"))


def holds_secret(path: Path) -> bool:
    """Whether a file with a secret's name really holds one.

    Hiding a mere certificate would break installs.
    """
    name = list(_original_names(path.name.lower()))[-1]
    if not os.path.isfile(path):
        return False
    if not name.endswith((".pem", ".npmrc", ".yarnrc.yml")) and name not in TOOLCHAIN_SETTINGS:
        return True
    try:
        with path.open("rb") as file:
            content = file.read(1_000_000).replace(b"\0", b"")  # PowerShell saves UTF-16
    except OSError:
        return True
    return b"PRIVATE KEY" in content if name.endswith(".pem") else bool(_PASSWORD.search(content))
