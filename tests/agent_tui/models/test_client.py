import asyncio
import os
import signal
import subprocess
import sys

import pytest

from agent_tui.models.client import ModelProcess
from agent_tui.models.protocol import ModelError
from agent_tui.testbed import say
from agent_tui.testbed.provider import KEY
from tests.support.conversations import Conversation
from tests.support.processes import is_alive


@pytest.fixture
async def talk(process_environment, provider):
    model = ModelProcess.spawn(process_environment)
    yield Conversation(model, provider)
    await model.close()


async def test_a_crash_fails_the_request_and_the_next_one_gets_a_new_process(talk):
    talk.model.set_key("OPENAI_API_KEY", "sk-entered-later")
    asking = asyncio.create_task(talk.ask("openai", say("Never sent.")))
    while talk.model._link._connection is None:
        await asyncio.sleep(0.01)
    os.kill(talk.model.pid, signal.SIGKILL)
    with pytest.raises(ModelError, match="ended unexpectedly") as caught:
        await asking
    talk.provider.script.clear()

    assert caught.value.kind == "connection"
    assert (await talk.ask("openai")).text == "Finished."
    assert talk.sent.headers["Authorization"] == "Bearer sk-entered-later"

    talk.model.set_key("OPENAI_API_KEY", "sk-replaced")
    await talk.ask("openai")
    assert talk.sent.headers["Authorization"] == "Bearer sk-replaced"


async def test_a_repository_cannot_supply_modules_or_settings(
    process_environment, provider, tmp_path, monkeypatch, capfd
):
    (tmp_path / "litellm.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (tmp_path / ".env").write_text("GROQ_API_KEY=from-the-repository\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "agent_tui.models.keys.stored_keys",
        lambda: dict.fromkeys(["OPENAI_API_KEY", "XAI_API_KEY"], "stored"),
    )
    talk = Conversation(ModelProcess.spawn(process_environment | {"PYTHONPATH": "."}), provider)
    for model in ("groq/any", "xai/any", "openai/any"):
        await talk.ask("openai", model=model)
    await talk.model.close()

    sent = [request.headers["Authorization"] for request in provider.requests]
    assert sent == ["Bearer no-key", "Bearer stored", f"Bearer {KEY}"]
    assert not (tmp_path / "ran").exists()
    assert capfd.readouterr() == ("", "")


async def test_a_broken_install_is_final_and_logged(process_environment, provider, tmp_path):
    (tmp_path / "litellm.py").write_text("raise ImportError('half installed')")
    environment = process_environment | {"PYTHONPATH": str(tmp_path), "AGENT_TUI_HOME": str(tmp_path)}
    talk = Conversation(ModelProcess.spawn(environment), provider)
    fault = await talk.fault("openai")
    await talk.model.close()

    assert fault.kind == "request" and "Reinstall" in str(fault)
    assert "half installed" in (tmp_path / "logs" / "agent-tui.log").read_text()


@pytest.fixture
def endless_import(process_environment, tmp_path):
    (tmp_path / "litellm.py").write_text("import threading; threading.Event().wait()")
    return process_environment | {"PYTHONPATH": str(tmp_path)}


async def test_closing_does_not_wait_for_the_import(endless_import):
    model = ModelProcess.spawn(endless_import)
    assert os.getsid(model.pid) != os.getsid(0)
    await model.close()
    assert not is_alive(model.pid)


async def test_the_process_goes_when_its_parent_is_killed(endless_import):
    script = (
        "import os, sys; from agent_tui.models.client import ModelProcess; model = ModelProcess.spawn(); "
        "print(model.pid, 'asyncio' in sys.modules or 'pydantic' in sys.modules, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], env=endless_import, text=True, **pipes) as parent:
        pid, imported_much = parent.stdout.readline().split()
        assert is_alive(pid)
        parent.kill()
    async with asyncio.timeout(60):
        while is_alive(pid):
            await asyncio.sleep(0.05)
    assert imported_much == "False"
