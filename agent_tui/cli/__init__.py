"""The command line: picks the command, and keeps tracebacks away from the user."""

import argparse
import os
import sys
from importlib import import_module
from itertools import takewhile
from typing import NamedTuple


class Entry(NamedTuple):
    """The module offers `configure_NAME(parser)` and `run_NAME(arguments) -> exit code`."""

    module: str
    summary: str


COMMANDS = {
    "demo": Entry("demo", "take a tour on a scratch repository, with no key"),
    "doctor": Entry("doctor", "check the model, keys, sandbox, store and search"),
    "config": Entry("config", "show each setting and where it came from"),
    "login": Entry("login", "keep a provider's key in the system keyring"),
    "permissions": Entry("permissions", "list or revoke standing approvals"),
    "sessions": Entry("sessions", "list, show, search, export, import or delete sessions"),
    "undo": Entry("history", "take back the file changes of the last turn"),
    "redo": Entry("history", "put back what undo took back"),
    "rewind": Entry("history", "return files and conversation to a step"),
    "fork": Entry("history", "copy a session up to a step"),
    "replay": Entry("debug", "rerun a session's steps without a model"),
    "bisect": Entry("debug", "find the step that broke a check"),
    "why": Entry("debug", "show the step that wrote a line"),
    "memory": Entry("memory", "add, search, edit or forget what the agent remembers"),
    "roles": Entry("roles", "list the roles of sub-agents, or draft one"),
    "tools": Entry("tools", "keep, list or drop the tools that the agent wrote"),
    "mcp": Entry("mcp", "add, list or remove MCP servers, or serve the agent as one"),
    "acp": Entry("acp", "speak the Agent Client Protocol to an editor"),
    "stats": Entry("stats", "show spend, outcomes and tool reliability"),
    "eval": Entry("evals", "run a set of tasks, grade them and compare the results"),
    "testbed": Entry("testbed", "serve a scripted provider, or run with seeded faults"),
    "serve": Entry("serve", "run the HTTP service and its dashboard, or manage its keys"),
    "attach": Entry("attach", "open a run of a service in the interface"),
    "queue": Entry("queue", "add, list, cancel or work off queued and scheduled runs"),
    "worker": Entry("worker", "take queued runs from a broker, on any machine"),
    "completion": Entry("completion", "print a completion script for your shell"),
    "stop": Entry("stop", "halt all of your runs"),
}


def main(argv: list[str]) -> int:
    try:
        code = _dispatch(argv)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has gone, as with `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        from .errors import report

        return report(error)
    return code


def _dispatch(argv: list[str]) -> int:
    argv = _as_flags(argv)
    if argv and argv[0] in COMMANDS:
        name, entry = argv[0], COMMANDS[argv[0]]
        module = import_module(f"{__name__}.{entry.module}")
        parser = argparse.ArgumentParser(prog=f"agent-tui {name}", description=entry.summary)
        getattr(module, f"configure_{name}")(parser)
        return int(getattr(module, f"run_{name}")(_parse(parser, argv)))

    from .options import run_parser

    _refuse_mistyped_command(argv)
    arguments = run_parser({name: entry.summary for name, entry in COMMANDS.items()}).parse_intermixed_args(
        argv
    )
    from .run import run

    return run(arguments)


def _parse(parser: argparse.ArgumentParser, argv: list[str]) -> argparse.Namespace:
    arguments, rest = parser.parse_known_args(argv[1:])
    if rest:
        is_sentence = all(word.isalpha() for word in argv)
        hint = f'. If you meant a prompt, quote it: agent-tui "{" ".join(argv)}"' if is_sentence else ""
        parser.error(f"unrecognized arguments: {' '.join(rest)}{hint}")
    return arguments


def _as_flags(argv: list[str]) -> list[str]:
    """`help`, `help COMMAND` and `version` are not meant for a model."""
    if argv in (["help"], ["version"]):
        return [f"--{argv[0]}"]
    if len(argv) == 2 and argv[0] == "help" and argv[1] in COMMANDS:
        return [argv[1], "--help"]
    return argv


def _refuse_mistyped_command(argv: list[str]) -> None:
    """It would be taken for a prompt, and paid for. A longer sentence is one."""
    words = list(takewhile(lambda word: not word.startswith("-"), argv))
    if not 1 <= len(words) <= 2 or not words[0].isalpha():
        return
    from difflib import get_close_matches

    from agent_tui.errors import UsageError

    for name in get_close_matches(words[0], COMMANDS, n=1, cutoff=0.82):
        raise UsageError(
            f"There is no command {words[0]!r}. Did you mean `agent-tui {name}`? "
            "To send it as a prompt, put `--` before it."
        )
