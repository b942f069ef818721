"""A model process that outlasts its runs."""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from agent_tui import cli
from agent_tui.cli.doctor import _check_warm
from agent_tui.models import warm
from agent_tui.models.client import ModelProcess
from agent_tui.models.protocol import Message, ModelError, Request
from agent_tui.models.warm import identity
from tests.support import conversations
from tests.support.engines import until
from tests.support.processes import is_alive

STAND_IN = Path(conversations.__file__).with_name("stand_in_litellm.py")
ENDPOINT = "http://scripted.invalid/v1"


async def ask(model, text="Who?", api_base=ENDPOINT):
    request = Request("openai/any", [Message("user", text)], conversations.TOOLS, "low", api_base=api_base)
    return json.loads((await model.complete(request, lambda *_: None)).text)


async def pid_of(model, **options):
    return (await ask(model, **options))["pid"]


def kept():
    return sorted(warm.running().values())


@pytest.fixture
def environment(home, tmp_path, monkeypatch):
    shutil.copy(STAND_IN, tmp_path / "litellm.py")
    monkeypatch.delenv("AGENT_TUI_KEEP_WARM")
    monkeypatch.delenv("CI", raising=False)
    # Whoever edits the code while the tests run would otherwise change the identity under them.
    monkeypatch.setattr("agent_tui.models.warm._installed_files", list)
    return {"AGENT_TUI_HOME": str(home), "PYTHONPATH": str(tmp_path), "OPENAI_API_KEY": "sk-first"}


@pytest.fixture
async def spawn(environment):
    models = []

    def spawn(**variables):
        models.append(ModelProcess.spawn(environment | variables))
        return models[-1]

    yield spawn
    for model in models:
        await model.close()
    for pid in kept():
        os.kill(pid, signal.SIGTERM)
        await until(lambda pid=pid: not is_alive(pid))
    shutil.rmtree(warm.folder(), ignore_errors=True)


async def test_it_outlasts_a_run_and_serves_the_next_ones_at_once_until_stop(spawn, home, capsys):
    first = spawn(PWD="/one", TERM="xterm", OTEL_EXPORTER_OTLP_HEADERS="key=1")
    seen = await ask(first)
    await first.close()
    waiting = asyncio.create_task(ask(spawn(PWD="/other", TMUX_PANE="%3"), "hang"))
    await until((home / "hanging").exists)

    assert await pid_of(spawn()) == seen["pid"]
    assert not {"PWD", "TERM", "OTEL_EXPORTER_OTLP_HEADERS"} & set(seen["environment"])
    assert f"1 warm model process (id {seen['pid']})" in _check_warm().detail
    assert [path.stat().st_mode & 0o077 for path in (warm.folder(), *warm.folder().iterdir())] == [0, 0, 0]

    assert cli.main(["stop"]) == 0
    assert capsys.readouterr().out == "Stopped 1 warm model process.\n"
    with pytest.raises(ModelError, match="ended unexpectedly"):
        await waiting
    assert list(warm.folder().iterdir()) == []
    assert "None now" in _check_warm().detail


async def test_it_ends_when_it_has_had_no_client_for_a_while(spawn):
    model = spawn(STAND_IN_IDLE_SECONDS="0")
    pid = await pid_of(model)
    assert await pid_of(model) == pid
    await model.close()
    await until(lambda: not is_alive(pid))
    assert list(warm.folder().iterdir()) == []


async def test_a_killed_client_cancels_its_request_and_leaves_no_pipe_or_folder_held(
    spawn, environment, home
):
    script = f"""
import asyncio
from agent_tui.models import client, protocol
request = protocol.Request("openai/any", [protocol.Message("user", "hang")], api_base="{ENDPOINT}")
asyncio.run(client.ModelProcess.spawn().complete(request, print))
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([sys.executable, "-c", script], env=environment, cwd=home, **pipes) as client:
        await until((home / "hanging").exists)
        client.kill()
        assert client.communicate(timeout=60)[0] == b""
    await until(lambda: not (home / "hanging").exists())

    [pid] = kept()
    assert sys.platform != "linux" or os.readlink(f"/proc/{pid}/cwd") == "/"


async def test_of_two_that_start_together_one_stays_and_a_dead_one_is_replaced(spawn):
    models = [spawn(), spawn()]
    pids = await asyncio.gather(*map(pid_of, models))
    [stays] = kept()
    model = models.pop(pids.index(stays))
    await models[0].close()
    await until(lambda: all(not is_alive(pid) for pid in pids if pid != stays))

    os.kill(stays, signal.SIGKILL)  # which leaves its socket behind
    await until(lambda: model._link.is_lost)
    assert [await pid_of(model)] == kept() != [stays]
    assert [await pid_of(spawn())] == kept()


async def test_a_silent_one_is_given_up(spawn, monkeypatch):
    pid = await pid_of(spawn())
    monkeypatch.setattr("agent_tui.models.client.READY_SECONDS", 0.01)
    os.kill(pid, signal.SIGSTOP)
    try:
        assert await pid_of(spawn()) != pid
    finally:
        os.kill(pid, signal.SIGCONT)


async def test_each_endpoint_and_each_set_of_stored_keys_has_a_process_of_its_own(spawn, monkeypatch):
    usual = await pid_of(spawn())
    other = await pid_of(spawn(), api_base="http://other.invalid/v1")
    assert await pid_of(spawn(), api_base="http://other.invalid/v1") == other
    assert await pid_of(spawn()) == usual

    monkeypatch.setattr("agent_tui.models.keys.stored_keys", lambda: {"XAI_API_KEY": "stored"})
    seen = await ask(spawn())
    assert seen["environment"]["XAI_API_KEY"] == "stored"
    assert kept() == sorted([usual, other, seen["pid"]])


async def test_an_entered_key_and_a_lesson_stay_with_their_run(spawn):
    typist = spawn()
    typist.set_key("OPENAI_API_KEY", "sk-typed")
    started = typist.pid
    assert await pid_of(typist) == started  # it was alone, so it kept the process and closed it to others
    assert kept() == []

    learner = spawn()
    with pytest.raises(ModelError, match="without a reasoning effort"):
        await ask(learner, "refuse effort")
    assert not (await ask(learner))["effort"]
    bystander = spawn()
    before = await ask(bystander)
    assert (before["pid"], before["effort"]) == (learner.pid, "low")

    learner.set_key("OPENAI_API_KEY", "sk-typed")
    moved = await ask(learner)
    assert (moved["environment"]["OPENAI_API_KEY"], moved["pid"] in kept()) == ("sk-typed", False)
    assert await ask(bystander) == before
    assert before["environment"]["OPENAI_API_KEY"] == "sk-first"


async def test_a_broken_install_is_reported_and_nothing_stays(spawn, tmp_path):
    (tmp_path / "litellm.py").write_text("raise ImportError('half installed')")
    with pytest.raises(ModelError, match="Reinstall"):
        await ask(spawn())
    assert list(warm.folder().iterdir()) == []


@pytest.mark.parametrize("variables", [{"CI": "true"}, {"AGENT_TUI_KEEP_WARM": "0"}])
async def test_it_can_be_turned_off(spawn, variables, monkeypatch):
    model = spawn(**variables)
    await model.close()
    assert not is_alive(model.pid) and not warm.folder().exists()
    monkeypatch.setenv(*next(iter(variables.items())))
    assert f"Off: {next(iter(variables))}" in _check_warm().detail


async def test_a_folder_that_others_can_enter_is_not_used(spawn):
    warm.private_folder().chmod(0o755)
    model = spawn()
    await model.close()
    assert not is_alive(model.pid) and list(warm.folder().iterdir()) == []
    assert _check_warm().ok is None


async def test_a_home_too_long_for_a_socket_still_keeps_one_warm(home, monkeypatch, spawn):
    long_home = str(home / ("long name " * 12))
    monkeypatch.setenv("AGENT_TUI_HOME", long_home)
    assert [await pid_of(spawn(AGENT_TUI_HOME=long_home))] == kept()


@pytest.mark.parametrize(
    "name", ["OPENAI_API_KEY", "OPENAI_API_BASE", "https_proxy", "SSL_CERT_FILE", "AWS_PROFILE", "UNHEARD_OF"]
)
def test_any_variable_that_is_not_known_to_be_harmless_keeps_runs_apart(environment, name):
    assert identity(environment | {name: "another"}) != identity(environment)


def test_a_new_version_an_edited_install_or_a_changed_certificate_keeps_runs_apart(tmp_path, monkeypatch):
    for name in ("litellm/__init__.py", "agent_tui/logs.py", "bundle.pem"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("agent_tui.__path__", [str(tmp_path / "agent_tui")])
    environment = {"SSL_CERT_FILE": str(tmp_path / "bundle.pem")}
    seen = {identity(environment)}
    for name in ("litellm/__init__.py", "agent_tui/logs.py", "bundle.pem"):
        (tmp_path / name).write_text("# changed")
        seen.add(identity(environment))
    monkeypatch.setattr("agent_tui.__version__", "99.0")
    assert len(seen | {identity(environment)}) == 5


def test_a_run_that_may_open_more_files_does_not_join_one_that_may_not(environment, monkeypatch):
    usual = identity(environment)
    monkeypatch.setattr("resource.getrlimit", lambda _: (12_345, 12_345))
    assert identity(environment) != usual


def test_another_user_is_not_trusted(monkeypatch):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        assert warm.is_trusted(ours)
        monkeypatch.setattr(os, "getuid", lambda: os.geteuid() + 1)
        assert not warm.is_trusted(ours)


@pytest.mark.bwrap
async def test_a_sandboxed_command_is_turned_away_even_if_it_can_see_the_socket(spawn):
    await ask(spawn())
    [address] = warm.folder().glob("*.sock")
    script = (
        f"import socket; s = socket.socket(socket.AF_UNIX); s.connect('{address}'); print(len(s.recv(4)))"
    )
    command = [sys.executable, "-S", "-c", script]
    assert subprocess.check_output(command) == b"4\n"
    assert subprocess.check_output(["bwrap", "--unshare-all", "--ro-bind", "/", "/", *command]) == b"0\n"
