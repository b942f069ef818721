"""Which files look like secrets, by name and, where the name is not enough, by content."""

import os
import re
from pathlib import Path

# Other people's code, whose keys are CA bundles and test data. These are also what makes a tree large.
DEPENDENCY_FOLDERS = frozenset(
    {"node_modules", ".venv", "venv", "site-packages", "dist-packages", ".tox", ".nox", "__pycache__", ".git"}
)

_SECRET = re.compile(
    r"\.env(?:[._-].*)?|.+\.env|\.envrc|\.dev\.vars|\.secrets?|secrets?\.(?:json|ya?ml|toml)"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)(?:[_-][^.]*)?|.+\.(?:pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx)"
    r"|\.npmrc|\.yarnrc\.yml|\.pypirc|[._]netrc|\.pgpass|\.my\.cnf|\.git-credentials|\.htpasswd|\.dockercfg"
    r"|\.vault-token|\.s3cfg|kubeconfig|\.?credentials(?:\.(?:json|toml|ya?ml))?"
    r"|(?:client_secret|service[_-]account).*\.json|.+\.tfvars|.+\.tfstate(?:\.backup)?",
    re.IGNORECASE | re.DOTALL,
)
_TEMPLATE = re.compile(r"(?i)(?:^|[._-])(?:example|sample|template|tmpl|dist|defaults?|schema)(?:\.|$)")
_IN_FOLDER = re.compile(
    r"(?i)(?:^|/)(?:\.docker/config\.json|\.kube/config|\.ssh/(?!known_hosts|config$)[^/.]+|gh/hosts\.yml)$"
)
# Settings that toolchains keep in their own folders, which may hold a registry's password.
TOOLCHAIN_SETTINGS = frozenset(
    {"npmrc", "pip.conf", "settings.xml", "gradle.properties", "auth.json", "config.toml", ".condarc"}
)
_PASSWORD = re.compile(rb"(?i)_auth|password|token|oauth|://[^\s/@:]*:[^\s/@]+@")


def _is_secret_file_name(name: str) -> bool:
    return bool(_SECRET.fullmatch(name)) and not _TEMPLATE.search(name)


def is_secret_path(relative: str) -> bool:
    """By name alone, whether or not git tracks it."""
    folder, _, name = relative.rpartition("/")
    if not _is_secret_file_name(name) and not ("." in folder and _IN_FOLDER.search(relative)):
        return False
    return DEPENDENCY_FOLDERS.isdisjoint(folder.split("/"))


def holds_secret(path: Path) -> bool:
    """For a file with a secret's name. Hiding a certificate or a registry's address would break installs."""
    name = path.name.lower()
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
