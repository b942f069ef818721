import asyncio
import json
import os
import signal
import sys
from dataclasses import replace

import pytest

from agent_tui.cli import inputs
from agent_tui.models.protocol import ModelError, Reply
from agent_tui.models.scripted import call, say
from agent_tui_sessions.events import parse_event
from agent_tui_sessions.records import Usage
from tests.support.command_line import LOCAL, MODEL
from tests.support.engines import next_approval, opened, together

BATCH = ("--batch", *MODEL, *LOCAL)
JSON = (*BATCH, "--output", "json")
ASKING = ("--batch", *MODEL, "--sandbox", "local", "--output", "json")


def sh(command):
    return call("shell", command=command)


def test_standard_output_is_the_answer_alone_and_cannot_drive_a_terminal(agent):
    run = agent(*BATCH, "Go.", replies=[sh("echo noise"), say("Done \x1b]2;title\x07")])
    assert (run.code, run.out) == (0, "Done \\x1b]2;title\\x07\n")
    assert "echo noise" in run.err


def test_the_result_object_covers_this_run(agent):
    agent(*JSON, "Go.", replies=[sh("touch earlier")])
    usage = Usage(input_tokens=1000, output_tokens=100, cached_tokens=0)
    replies = [replace(it, usage=usage) for it in (sh("touch b a"), sh("rm a"), say("Made."))]
    result = agent(*JSON, "-c", "--deny", "shell(rm *)", "More.", replies=replies).result
    assert (result["status"], result["answer"], result["steps"], result["error"]) == (
        "done",
        "Made.",
        2,
        None,
    )
    assert (result["changed_files"], result["denied"]) == (["a", "b"], ["shell rm a"])
    assert (result["usage"]["input_tokens"], result["cost_usd"]) == (3000, 0.0105)


def test_jsonl_is_the_log_followed_by_the_result(agent, store):
    run = agent(*BATCH, "--output", "jsonl", "Go.", replies=[sh("true")])
    lines = run.out.splitlines()
    assert [parse_event(line) for line in lines[:-1]] == store.events(run.result["session"])
    assert {json.loads(line)["v"] for line in lines} == {1}


def test_an_answer_cut_by_the_output_limit_is_joined(agent):
    assert (
        agent(*BATCH, "Go.", replies=[Reply(text="One, ", finish="length"), say("two.")]).out == "One, two.\n"
    )


def test_a_failure_exits_1_and_says_why_on_standard_error_too(agent):
    run = agent(*JSON, "Go.", replies=[ModelError("auth", "The key is wrong.")])
    assert (run.code, run.result["status"], run.result["error"]) == (1, "failed", "The key is wrong.")
    assert "The key is wrong." in run.err


def test_a_limit_exits_4(agent):
    run = agent(*JSON, "--max-steps", "2", "Go.", replies=[sh("true") for _ in range(5)])
    assert (run.code, run.result["status"], run.result["steps"]) == (4, "limit", 2)


def test_a_paused_call_stays_paused_until_it_is_approved_and_then_runs_once(agent, repo):
    paused = agent(*ASKING, "Go.", replies=[sh("echo once >> log")])
    assert (paused.code, paused.result["status"]) == (3, "paused")
    assert "--approve" in paused.err
    assert agent(*ASKING, "-c").code == 3
    assert agent(*ASKING, "-r", paused.result["session"][:5], "--approve").code == 0
    assert agent(*ASKING, "-c", "--approve").code == 2
    assert repo.read("log") == b"once\n"


def test_a_prompt_beside_reject_is_the_reason(agent, repo):
    agent(*ASKING, "Go.", replies=[sh("touch ran")])
    run = agent(*ASKING, "-c", "--reject", "--mode", "auto", "Not that file.")
    assert "Not that file." in run.requests[0].messages[-1].text
    assert not repo.has("ran")


def test_continuing_a_finished_session_with_no_prompt_repeats_its_answer_for_free(agent):
    agent(*BATCH, "Go.", replies=[say("Seven.")])
    run = agent("--batch", "-c")
    assert (run.code, run.out, run.requests) == (0, "Seven.\n", [])


def test_a_session_is_resumed_in_its_own_folder(agent, repo, tmp_path):
    session = agent(*JSON, "Go.").result["session"]
    os.chdir(tmp_path)
    assert agent("--batch", "-r", session, "More.", replies=[sh("touch here")]).code == 0
    assert repo.has("here")


def test_continue_finds_the_session_of_a_moved_repository(agent, repo, tmp_path):
    session = agent(*JSON, "Go.").result["session"]
    repo.path.rename(tmp_path / "moved")
    assert agent(*JSON, "-c", "More.").result["session"] == session


@pytest.mark.parametrize(
    ("prompt", "piped", "sent"),
    [
        ((), b"Count.\n", "Count."),
        (("-",), "Zähle.".encode("utf-16"), "Zähle."),
        (("Review", "it"), b"+ x\n", "Review it\n\n+ x"),
    ],
)
def test_standard_input_is_or_joins_the_prompt(agent, prompt, piped, sent):
    assert agent(*BATCH, *prompt, stdin=piped).requests[0].messages[1].text == sent


def test_piped_text_in_another_encoding_is_read_and_called_a_guess(agent):
    sent = agent(*BATCH, stdin="Ошибка: файл не найден".encode("cp1251")).requests[0].messages[1].text
    assert sent.startswith(
        "Ошибка: файл не найден\n[This text is not UTF-8; read as cp1251, which is a guess"
    )


def test_a_silent_pipe_is_left_with_a_warning(agent, monkeypatch):
    monkeypatch.setattr(inputs, "SILENCE_SECONDS", 0.01)
    read_end, write_end = os.pipe()
    run = agent(*BATCH, "Go.", stdin=read_end)
    os.close(write_end)
    assert run.code == 0
    assert "silent" in run.err


def test_a_file_can_be_attached(agent):
    assert "# Sample" in agent(*BATCH, "--attach", "README.md", "Look.").requests[0].messages[1].text


def test_an_untrusted_config_is_named_and_trust_is_remembered(agent, repo):
    repo.write({".agent-tui/config.toml": 'mode = "auto"'})
    run = agent(*ASKING, "Go.", replies=[sh("touch ran")])
    assert (run.code, "--trust" in run.err) == (3, True)
    assert agent(*ASKING, "--trust", "Go.", replies=[sh("touch ran")]).code == 0
    assert agent(*ASKING, "Go.", replies=[sh("touch again")]).code == 0


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (("--batch", *LOCAL, "Go."), "ANTHROPIC_API_KEY"),
        (("--batch", *LOCAL, "-m", "openai/gpt-4o", "Go."), "OPENAI_API_KEY"),
        (BATCH, "no prompt"),
        ((*BATCH, "-c"), "without -c"),
        ((*BATCH, "-r", "zz"), "sessions list"),
        ((*BATCH, "-r"), "picker"),
        ((*BATCH, "--approve", "Go."), "-c or -r"),
        ((*BATCH, "--max-steps", "0", "Go."), "--max-steps"),
        ((*BATCH, "--allow", "shell(", "Go."), "--allow"),
        ((*BATCH, "--add-dir", "absent", "Go."), "not a folder"),
        ((*BATCH, "--sandbox-profile", "absent", "Go."), "standard"),
        ((*MODEL, "Go."), "--batch"),
    ],
)
def test_bad_usage_exits_2_with_the_fix_and_nothing_runs(agent, store, arguments, advice):
    run = agent(*arguments)
    assert (run.code, run.out, run.requests, store.sessions()) == (2, "", [], [])
    assert advice in run.err


def test_oversized_input_is_refused(agent):
    run = agent(*BATCH, stdin=b"x" * 3_000_000)
    assert (run.code, "2 MB" in run.err) == (2, True)


def test_the_model_is_picked_from_the_keys_present(agent, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "a-key-0123456789")
    run = agent("--batch", *LOCAL, "Go.")
    assert run.requests[0].model.startswith("gemini/")
    assert run.requests[0].model in run.err


def test_a_fault_of_ours_goes_to_the_log_not_the_terminal(agent, home, monkeypatch):
    monkeypatch.setattr(inputs, "batch_prompt", lambda *_: 1 / 0)
    run = agent(*BATCH, "Go.")
    log = home / "logs" / "agent-tui.log"
    assert (run.code, "Traceback" in run.err, str(log) in run.err) == (1, False, True)
    assert "ZeroDivisionError" in log.read_text()


def test_a_question_from_the_interface_can_be_answered(agent, repo):
    async def leave_a_question():
        question = call("ask_user", question="Which database?", choices=["SQLite", "Postgres"])
        async with opened(repo, [question], mode="auto") as engine:
            engine.send("Set it up.")
            await next_approval(engine)

    asyncio.run(leave_a_question())
    assert "Which database?\n- SQLite\n- Postgres" in agent(*JSON, "-c").err
    assert agent(*JSON, "-c", "--approve").code == 2
    run = agent(*JSON, "-c", "--approve", "Postgres")
    assert [message.text for message in run.requests[0].messages if "Postgres" in message.text] == [
        "The user answered: Postgres"
    ]


def test_a_prompt_beside_approve_survives_the_next_pause(agent):
    agent(*ASKING, "Go.", replies=[together(sh("touch a"), sh("touch b"))])
    assert agent(*ASKING, "-c", "--approve", "Then tidy up.").code == 3
    assert agent(*ASKING, "-c", "--approve").requests[0].messages[-1].text == "Then tidy up."


def test_a_run_under_nohup_outlives_its_terminal(agent):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        assert agent(*JSON, "Go.", replies=[sh(f"kill -HUP {os.getpid()}"), sh("true")]).code == 0
    finally:
        signal.signal(signal.SIGHUP, before)


@pytest.mark.parametrize(("closed", "out"), [("stdout", ""), ("stderr", "Finished.\n")])
def test_a_stream_that_was_closed_from_the_start_is_done_without(agent, monkeypatch, closed, out):
    with monkeypatch.context() as patch:
        patch.setattr(sys, closed, None)
        run = agent(*BATCH, "Go.", replies=[sh("true")])
        getattr(sys, closed).close()
    assert (run.code, run.out) == (0, out)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_under_the_output_is_named(agent, monkeypatch):
    with open("/dev/full", "w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        run = agent(*BATCH, "Go.")
    assert (run.code, "Free some space" in run.err) == (1, True)
