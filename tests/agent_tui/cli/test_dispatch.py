from importlib import import_module

import pytest

from agent_tui.cli.commands import COMMANDS, load
from tests.support.command_line import LOCAL, MODEL


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_and_each_of_its_actions_has_its_functions(name):
    actions = getattr(import_module(f"agent_tui.cli.{COMMANDS[name].module}"), "ACTIONS", {})
    functions = [load(COMMANDS, name, "configure"), load(COMMANDS, name)]
    assert all(map(callable, [*functions, *(load(actions, action) for action in actions)]))


@pytest.mark.parametrize(("typed", "meant"), [("session list", "sessions"), ("docter", "doctor")])
def test_a_mistyped_command_is_not_sent_to_the_model(agent, typed, meant):
    run = agent(*typed.split(), "-p", *MODEL, *LOCAL)
    assert (run.code, run.requests) == (2, [])
    assert f"`agent-tui {meant}`" in run.err


@pytest.mark.parametrize("words", ["fix it", "test it", "session handling is broken"])
def test_a_prompt_that_resembles_a_command_is_sent(agent, words):
    run = agent(*words.split(), "-p", *MODEL, *LOCAL)
    assert run.requests[0].messages[1].text == words


def test_two_dashes_send_anything_as_a_prompt(agent):
    run = agent("-p", *MODEL, *LOCAL, "--", "session", "list")
    assert run.requests[0].messages[1].text == "session list"


@pytest.mark.parametrize(
    ("words", "shown"),
    [("help", "commands:"), ("help undo", "usage: agent-tui undo"), ("version", "agent-tui ")],
)
def test_help_and_version_work_without_dashes(agent, capsys, words, shown):
    with pytest.raises(SystemExit) as ended:
        agent(*words.split())
    assert ended.value.code == 0
    assert shown in capsys.readouterr().out


def test_a_sentence_that_starts_with_a_command_is_told_to_be_quoted(agent, capsys):
    with pytest.raises(SystemExit):
        agent("why", "is", "this", "slow")
    assert 'agent-tui "why is this slow"' in capsys.readouterr().err
