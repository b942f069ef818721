import pytest

from agent_tui.core.attachments import load
from agent_tui.errors import UsageError
from agent_tui.models.scripted import call, say
from agent_tui_sessions.events import Checked
from tests.support.engines import opened, run_turn

RUSSIAN = "Ошибка: не удалось открыть файл конфигурации"
BAR = "printf '\\rDownloading [=====>     ] %s' $(seq 3000); echo"
NOISY = f"{BAR}; cat build.log; {BAR}"


async def test_the_users_command_loses_its_progress_bars_and_keeps_its_letters(repo):
    repo.write({"build.log": f"{RUSSIAN}\n".encode("cp1251")})
    async with opened(repo) as engine:
        output = await engine.run_user_command(NOISY, lambda _: None)
    assert RUSSIAN in output and output.count("Downloading") == 2


async def test_a_check_loses_its_progress_bars_and_keeps_its_letters(repo):
    repo.write({"build.log": f"{RUSSIAN}\n".encode("cp1251")})
    replies = [call("write_file", path="a", content="a"), say("Done.")]
    engine = await run_turn(repo, replies, check=NOISY, mode="auto")
    (checked,) = (event for event in engine.state.events if isinstance(event, Checked))
    assert RUSSIAN in checked.output and checked.output.count("Downloading") == 2


async def test_an_attachment_is_found_by_a_lookalike_name_unless_hidden_or_unclear(repo):
    repo.write({"a\u202fb": RUSSIAN.encode("cp1251"), ".env": "A=1", "x\u2013y": "", "x\u2014y": ""})
    async with opened(repo) as engine:
        loaded = load(repo.path / "a b", engine.parts.tool_env)
        for name, message in {".e\u200bnv": "hidden", "x-y": "2 names look like it"}.items():
            with pytest.raises(UsageError, match=message):
                load(repo.path / name, engine.parts.tool_env)
    assert loaded.name == "a\u202fb"
    assert loaded.data.decode().startswith(f"{RUSSIAN}\n[This text is not UTF-8; read as cp1251")
