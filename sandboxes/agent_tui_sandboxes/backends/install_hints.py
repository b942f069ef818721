"""How to install, start or unblock Docker and bubblewrap on this system."""

import os
import platform
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

_INSTALL = {
    "debian": "sudo apt install",
    "ubuntu": "sudo apt install",
    "fedora": "sudo dnf install",
    "rhel": "sudo dnf install",
    "arch": "sudo pacman -S",
    "suse": "sudo zypper install",
    "alpine": "sudo apk add",
}
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_CONTAINER_MARKS = ("/.dockerenv", "/run/.containerenv")


@dataclass(frozen=True)
class System:
    """The facts about this machine that decide which hint applies."""

    is_mac: bool = False
    distributions: tuple[str, ...] = ()  # ID, then ID_LIKE, from os-release
    kernel: str = ""
    engines: tuple[str, ...] = ()  # which of docker, colima and podman are installed
    docker_host: bool = False  # whether DOCKER_HOST is set
    apparmor: bool = False  # whether AppArmor restricts user namespaces
    in_container: bool = False

    @classmethod
    def detect(cls) -> "System":
        return cls(
            is_mac=sys.platform == "darwin",
            distributions=_distributions(),
            kernel=platform.release(),
            engines=tuple(filter(shutil.which, ("docker", "colima", "podman"))),
            docker_host=bool(os.environ.get("DOCKER_HOST")),
            apparmor=_APPARMOR_SWITCH.exists() and _APPARMOR_SWITCH.read_text().strip() == "1",
            in_container=any(map(os.path.exists, _CONTAINER_MARKS)),
        )


def start_engine(system: System) -> str:
    """The hint for when no engine answers."""
    hint = _start_engine_on_mac(system) if system.is_mac else _start_engine_on_linux(system)
    return f"{hint} That address comes from DOCKER_HOST." if system.docker_host else hint


def permit_engine() -> str:
    """The hint for when the user may not open the engine's socket."""
    return "Run `sudo usermod -aG docker $USER` and log in again, or use rootless Docker."


def install_bubblewrap(system: System) -> str:
    command = next((_INSTALL[name] for name in system.distributions if name in _INSTALL), None)
    return f"Run `{command} bubblewrap`." if command else "Install your system's `bubblewrap` package."


def unblock_bubblewrap(system: System) -> str:
    """The hint for when bubblewrap is installed but cannot create namespaces."""
    if system.kernel.endswith("-Microsoft"):
        return "WSL 1 has no namespaces. In Windows, run `wsl --set-version DISTRIBUTION 2`."
    if system.in_container:
        return "Most containers forbid that. If this container is isolation enough, pass --sandbox local."
    if system.apparmor:
        return (
            "AppArmor blocks it. Load its profile:\n"
            "    sudo apt install apparmor-profiles\n"
            "    sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/\n"
            "    sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"
        )
    return (
        "It needs unprivileged user namespaces: the sysctl user.max_user_namespaces must be above 0, "
        "and kernel.unprivileged_userns_clone must be 1 where it exists."
    )


def _start_engine_on_mac(system: System) -> str:
    if "colima" in system.engines:
        return "Run `colima start`."
    if "docker" in system.engines:
        return "Start Docker Desktop (`open -a Docker`), or the app that provides your engine."
    if "podman" in system.engines:
        return "Run `podman machine start`."
    return "Install Docker Desktop (`brew install --cask docker-desktop`) and open it."


def _start_engine_on_linux(system: System) -> str:
    if "microsoft" in system.kernel.lower():
        desktop = "Docker Desktop in Windows, with WSL integration on for this distribution"
        if "docker" in system.engines:
            return f"Start {desktop}, or run `sudo service docker start`."
        return f"Install {desktop}."
    if "podman" in system.engines:  # first, since Podman can provide a `docker` command too
        also = ", or `sudo systemctl start docker`" if "docker" in system.engines else ""
        return f"Run `systemctl --user start podman.socket`{also}."
    if "docker" in system.engines:
        return "Run `sudo systemctl start docker`."
    return "Install Docker or Podman."


def _distributions() -> tuple[str, ...]:
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return ()
    return (release["ID"], *release.get("ID_LIKE", "").split())
