import asyncio
import json
import logging
import subprocess
import sys

from agent_tui.models.protocol import ModelError
from agent_tui.models.scripted import call, say
from agent_tui.telemetry.environment import TelemetryConfig
from agent_tui.telemetry.stored import spans_of
from agent_tui.util import logs
from agent_tui_tools.registry import Registry
from tests.support.engines import opened, run_turn

WRITER = """
import logging, sys
from agent_tui.util import logs
logs.MAX_BYTES, logs.OLD_FILES = 20_000, 40
logs.start()
sys.stdin.readline()
for number in range(300):
    logging.getLogger("agent_tui").warning("%s", number)
"""


def lines(pattern="agent-tui.log"):
    files = logs.log_path().parent.glob(pattern)
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def test_a_traceback_is_one_private_line_without_keys_or_control_characters(monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", 'qu"ote-Ünï-12345')
    try:
        raise RuntimeError('\x1b[2J qu"ote-Ünï-12345\n' + "x" * 100_000)
    except RuntimeError as error:
        assert str(logs.log_path()) in logs.unexpected(error)
    (line,) = lines()
    assert line.keys() == {"v", "time", "level", "logger", "pid", "message", "exception"}
    assert "RuntimeError: \x1b[2J [REDACTED:secret]" in line["exception"] and len(line["exception"]) < 21_000
    assert "\x1b" not in logs.log_path().read_text() and logs.log_path().stat().st_mode & 0o077 == 0


async def test_each_line_has_the_session_step_trace_and_secrets_of_its_own_run(repo, monkeypatch):
    meeting = asyncio.Barrier(2)

    async def run(tool, context, prepared):
        await meeting.wait()
        await asyncio.to_thread(
            logging.getLogger("agent_tui_tools").warning, "reading %s", tool.pattern[::-1]
        )
        raise RuntimeError

    monkeypatch.setattr(Registry.built_in().get("glob"), "run", run)
    direct = [call("glob", pattern="1-Terces-tsrif")]
    nested = [
        call("read_file", path="README.md"),
        call("delegate", task="Look."),
        call("glob", pattern="dnoces"),
    ]
    async with opened(repo, direct, mode="auto") as one, opened(repo, nested, mode="auto") as other:
        one.redactor.add("first-secreT-1")
        for engine in (one, other):
            engine.send("Go.")
        await asyncio.gather(one.wait(), other.wait())
    found = {line["message"]: line for line in lines()}
    for engine, text, steps in ((one, "[REDACTED:secret]", (1, None)), (other, "second", (2, 1))):
        line = found[f"reading {text}"]
        assert (line["session"], line["step"], line.get("sub_step")) == (engine.id, *steps)
        assert {span.trace_id for span in spans_of(engine.info, engine.state.log, TelemetryConfig())} == {
            line["trace_id"]
        }


async def test_a_failure_is_logged_without_its_text_unless_debugging(repo):
    await run_turn(repo, [ModelError("auth", "No key for the capybara.")])
    assert [line["message"] for line in lines()] == [
        "A call to openai/gpt-4o failed: auth",
        "The turn ended: failed",
    ]
    await run_turn(repo, [call("read_file", path="capybara"), say()], debug=True)
    assert any(line.get("step") == 1 and "capybara" in line["message"] for line in lines())


def test_processes_that_share_the_file_rotate_it_without_losing_a_line():
    writers = [subprocess.Popen([sys.executable, "-c", WRITER], stdin=subprocess.PIPE) for _ in range(3)]
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    found = [(line["pid"], line["message"]) for line in lines("*")]
    assert len(found) == len(set(found)) == 900
    assert logs.log_path().with_suffix(".log.1").exists()


def test_the_oldest_lines_go(monkeypatch):
    monkeypatch.setattr(logs, "MAX_BYTES", 1000)
    logs.start()
    for number in range(100):
        logging.getLogger("agent_tui").warning("%s", number)
    kept = sorted(int(line["message"]) for line in lines("*"))
    assert kept == list(range(kept[0], 100)) and 70 < kept[0] < 90


def test_a_log_that_cannot_be_written_prints_nothing(home, capsys):
    (home / "logs").write_text("in the way")
    logs.unexpected(RuntimeError())
    assert capsys.readouterr() == ("", "")
