import pytest

from agent_tui_sandboxes.backends import install_hints
from agent_tui_sandboxes.backends.bwrap import Bubblewrap
from agent_tui_sandboxes.backends.docker import engine
from agent_tui_sandboxes.backends.install_hints import System
from agent_tui_sandboxes.backends.profiles import SandboxProfile
from agent_tui_sandboxes.errors import NoBubblewrap, NoEngine

WSL2 = "5.15.153.1-microsoft-standard-WSL2"


@pytest.mark.parametrize(
    ("release", "command"),
    [
        ({"ID": "debian"}, "sudo apt install bubblewrap"),
        ({"ID": "linuxmint", "ID_LIKE": "ubuntu debian"}, "sudo apt install bubblewrap"),
        ({"ID": "fedora"}, "sudo dnf install bubblewrap"),
        ({"ID": "rocky", "ID_LIKE": "rhel centos fedora"}, "sudo dnf install bubblewrap"),
        ({"ID": "manjaro", "ID_LIKE": "arch"}, "sudo pacman -S bubblewrap"),
        ({"ID": "nixos"}, "your system's `bubblewrap` package"),
    ],
)
def test_bubblewrap_is_installed_with_the_distributions_own_tool(release, command, monkeypatch):
    monkeypatch.setattr("platform.freedesktop_os_release", lambda: release)
    assert command in install_hints.install_bubblewrap(System.detect())


@pytest.mark.parametrize(
    ("system", "words"),
    [
        (System(is_mac=True), "brew install --cask docker-desktop"),
        (System(is_mac=True, engines=("docker",)), "open -a Docker"),
        (System(is_mac=True, engines=("docker", "colima")), "colima start"),
        (System(is_mac=True, engines=("podman",)), "podman machine start"),
        (System(), "Install Docker"),
        (System(engines=("docker",)), "sudo systemctl start docker"),
        (System(engines=("podman",)), "podman.socket"),
        (System(kernel=WSL2), "Install Docker Desktop in Windows"),
        (System(kernel=WSL2, engines=("docker",)), "Start Docker Desktop in Windows"),
        (System(docker_host=True), "DOCKER_HOST"),
    ],
)
def test_an_engine_is_started_where_installed_and_installed_where_not(system, words):
    assert words in install_hints.start_engine(system)


@pytest.mark.parametrize(
    ("system", "words"),
    [
        (System(apparmor=True), "apparmor_parser -r"),
        (System(apparmor=True, in_container=True), "containers"),
        (System(kernel="4.4.0-19041-Microsoft"), "wsl --set-version"),
        (System(kernel=WSL2), "user.max_user_namespaces"),
    ],
)
def test_a_blocked_bubblewrap_gets_its_error_and_the_fix(system, words, repo, tmp_path, monkeypatch):
    program = tmp_path / "bwrap"
    program.write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2\nexit 1\n")
    program.chmod(0o755)
    monkeypatch.setattr("agent_tui_sandboxes.backends.bwrap.host_program", lambda *_: str(program))
    monkeypatch.setattr(System, "detect", lambda: system)
    with pytest.raises(NoBubblewrap, match=f"(?s)uid map.*{words}"):
        Bubblewrap(repo.workspace, SandboxProfile())


def test_an_engine_that_refuses_the_user_is_named_before_an_absent_one(monkeypatch):
    errors = {"unix:///absent": FileNotFoundError(), "unix:///closed": OSError(13, "Permission denied")}

    def fail(address, **_):
        raise errors[address]

    monkeypatch.setattr(engine, "candidate_addresses", lambda: list(errors))
    monkeypatch.setattr("docker.APIClient", fail)
    with pytest.raises(NoEngine, match=r"/closed.*usermod -aG docker"):
        engine.connect()
