import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from agent_tui_sandboxes.backends.isolation.paths import is_inside
from agent_tui_sandboxes.backends.isolation.toolchains import find_toolchains
from tests.support.sandboxes import BWRAP, DOCKER

isolated = pytest.mark.parametrize("kind", [BWRAP, DOCKER])
PROJECTS = {
    "python/calc.py": "def add(a, b):\n    return a + b\n",
    "python/test_calc.py": "import calc, unittest\nclass Sum(unittest.TestCase):\n"
    "    def test_adds(self):\n        self.assertEqual(calc.add(2, 3), 5)\n",
    "node/package.json": '{"name": "calc", "version": "1.0.0", "scripts": {"test": "node check.js"}}',
    "node/check.js": "console.log('node says', 2 + 3, require('os').userInfo().uid)\n",
    "c/main.c": '#include <stdio.h>\nint main(void) { printf("c says %d\\n", 2 + 3); }\n',
    "c/Makefile": "test: main\n\t./main\n",
}


@pytest.fixture
def user_home(tmp_path, monkeypatch):
    folder = tmp_path / "home"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    for name in ("PYENV_ROOT", "RUSTUP_HOME", "VIRTUAL_ENV", "UV_PYTHON_INSTALL_DIR"):
        monkeypatch.delenv(name, raising=False)
    return folder


def program(path, text="echo ran"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def python_install(prefix):
    program(prefix / "lib/python3.12/os.py")
    return program(prefix / "bin/python3.12")


def put_on_path(monkeypatch, *folders):
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, folders), "/usr/bin", "/bin"]))


def places_in(folder, workspace):
    places = find_toolchains(workspace).places
    return {str(place.relative_to(folder)) for place in places if place.is_relative_to(folder)}


def test_path_leads_to_each_toolchain_and_to_nothing_around_it(repo, user_home, monkeypatch):
    pythons = user_home / ".local/share/uv/python"
    tool = user_home / ".local/share/pipx/venvs/black"
    for name in (".pyenv/shims/python", ".cargo/bin/rustup", ".rustup/settings.toml", "bin/script", "lib/x"):
        program(user_home / name)
    for name in ("bin/node", "lib/node_modules/npm"):
        program(user_home / ".nvm/versions/node/v22" / name)
    program(tool / "pyvenv.cfg")
    link(user_home / ".local/bin/black", program(tool / "bin/black"))
    link(user_home / ".local/bin/download", program(user_home / "Downloads/tool"))
    link(tool / "bin/python", python_install(user_home / "pythons/3.12"))
    link(repo.path / ".venv/bin/python", python_install(user_home / "pythons/3.13"))
    program(user_home / ".local/bin/uv")
    python_install(pythons / "3.14")
    on_path = (".pyenv/shims", ".cargo/bin", ".nvm/versions/node/v22/bin", ".local/bin", "bin", "absent")
    too_wide = ("", "..", ".config", ".local/share")
    (user_home / ".config").mkdir()
    put_on_path(monkeypatch, *(user_home / name for name in (*on_path, *too_wide)), "relative")

    assert places_in(user_home, repo.workspace) == {
        *(".pyenv", ".cargo/bin", ".rustup", ".nvm/versions/node/v22", ".local/bin", "bin", "lib"),
        *(".local/share/pipx/venvs/black", ".local/share/uv/python", "pythons/3.12", "pythons/3.13"),
        "Downloads/tool",
    }
    found = find_toolchains(repo.workspace)
    assert not is_inside(user_home, found.places)
    assert found.variables["PYENV_ROOT"] == str(user_home / ".pyenv")
    assert found.variables["RUSTUP_HOME"] == str(user_home / ".rustup")
    assert found.variables["PATH"].split(":")[:-2] == [str(user_home / name) for name in on_path[:-1]]


def test_links_that_a_command_can_plant_bring_nothing_in(repo, user_home, monkeypatch):
    private = program(user_home / "private/bin/python")
    program(user_home / "private/lib/diary")
    link(repo.path / ".venv/bin/python", private)
    link(repo.path / ".venv/bin/other", private)
    link(repo.path / "tools", private.parent)
    put_on_path(monkeypatch, repo.path / ".venv/bin", repo.path / "tools")
    monkeypatch.setenv("VIRTUAL_ENV", str(repo.path / "tools"))
    assert places_in(user_home, repo.workspace) == set()


@isolated
async def test_a_toolchain_runs_read_only_through_links_with_its_credentials_hidden(
    boxes, user_home, monkeypatch, kind
):
    install = user_home / "tools/v1"
    program(install / "bin/greet", f"cat {install}/lib/greeting")
    (install / "lib").mkdir()
    (install / "lib/greeting").write_text("hello")
    (install / ".npmrc").write_text("_authToken=private-token")
    link(user_home / "tools/current", install)
    off_path = program(user_home / "elsewhere/extra")
    put_on_path(monkeypatch, user_home / "tools/current/bin")
    box = await boxes.open(kind)

    assert await box.says("greet") == "hello"
    assert "private-token" not in await box.says(f"cat {install}/.npmrc {user_home}/tools/current/.npmrc")
    assert await box.refuses(f"touch {install}/new")
    assert await box.says(f"ls {user_home}") == "tools"
    put_on_path(monkeypatch, off_path.parent)
    assert str(off_path) in box.sandbox.missing_program_hint("extra")


@isolated
async def test_python_node_and_c_projects_build_and_pass_with_the_hosts_toolchains(boxes, repo, kind):
    if lacking := [name for name in ("npm", "make", "cc") if not shutil.which(name)]:
        pytest.skip(f"the host has no {lacking[0]}")
    repo.write(PROJECTS)
    box = await boxes.open(kind)
    python = "cd python && python3 -m venv --without-pip env && env/bin/python -m unittest"
    assert "Ran 1 test" in await box.says(python)
    assert "node says 5" in await box.says("cd node && npm install --offline --no-audit && npm test")
    assert "c says 5" in await box.says("cd c && make test")
    assert repo.has("node/package-lock.json") and repo.has("c/main")


AS_ANOTHER_USER = """
import asyncio, os, sys
from pathlib import Path
from agent_tui_sandboxes.backends.factory import open_sandbox
from agent_tui_sandboxes.protocol import Command, SandboxSpec
from agent_tui_sandboxes.workspace import Workspace

async def run(kind, folder, text):
    root = Path(folder, "project")
    root.mkdir(parents=True)
    sandbox = await open_sandbox(kind, SandboxSpec(Workspace.around(root), Path(folder, "state")))
    await (await sandbox.spawn(Command(text, root), sys.stdout.buffer.write)).wait()
    await sandbox.close()

kind, folder, text = sys.argv[1:]
if os.getuid() == 0:
    # Everything is imported first, as root's Python may be closed to others.
    asyncio.run(run(kind, f"{folder}/warm", "true"))
    if kind == "docker":
        from agent_tui_sandboxes.backends.docker.engine import connect
        os.setgroups([os.stat(connect().address.removeprefix("unix://")).st_gid])
    os.setgid(4321)
    os.setuid(4321)
    os.environ["HOME"] = folder
asyncio.run(run(kind, f"{folder}/user", text))
"""


@isolated
def test_files_belong_to_a_user_who_is_not_root(kind):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        text = "touch made ~/cache /tmp/scratch && whoami >/dev/stdout"
        ran = subprocess.run([sys.executable, "-c", AS_ANOTHER_USER, kind, folder, text], capture_output=True)
        assert ran.stdout in (b"user\n", b"root\n"), ran  # root, where the engine is rootless
        owners = {path.stat().st_uid for path in Path(folder, "user").rglob("*")}
        assert Path(folder, "user/project/made").exists()
        assert owners == {os.getuid() or 4321}


@isolated
async def test_a_venv_that_is_a_link_brings_its_packages_and_nothing_beside_them(
    boxes, repo, user_home, kind
):
    kept = user_home / "environments/calc"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", kept], check=True)
    (next(kept.glob("lib/python*/site-packages")) / "greeting.py").write_text("print('hello')")
    (kept / "diary").write_text("private")
    link(repo.path / ".venv", kept)
    box = await boxes.open(kind)
    assert await box.says(".venv/bin/python -m greeting") == "hello"
    assert await box.refuses("cat .venv/diary") and await box.refuses("touch .venv/lib/new")
