"""The command line: picks the command, and keeps tracebacks away from the user."""

import argparse
import os
import sys
from itertools import takewhile

from .commands import COMMANDS, load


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
        name = argv[0]
        parser = argparse.ArgumentParser(prog=f"agent-tui {name}", description=COMMANDS[name].summary)
        load(COMMANDS, name, "configure")(parser)
        return int(load(COMMANDS, name)(_parse(parser, argv)))

    from .options import run_parser

    _refuse_mistyped_command(argv)
    arguments = run_parser().parse_intermixed_args(argv)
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
    """Turns `help`, `help COMMAND` and `version` into flags, so that they are not sent as a prompt."""
    if argv in (["help"], ["version"]):
        return [f"--{argv[0]}"]
    if len(argv) == 2 and argv[0] == "help" and argv[1] in COMMANDS:
        return [argv[1], "--help"]
    return argv


def _refuse_mistyped_command(argv: list[str]) -> None:
    """Raises if the arguments look like a mistyped command, which would be sent as a paid prompt."""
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
