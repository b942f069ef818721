"""`agent-tui completion`: a script for the user's shell, which shtab generates from the parsers."""

import argparse
import re
from collections.abc import Iterator

import shtab

from .commands import COMMANDS, add_actions, load
from .options import add_run_flags

# The shell offers files for an argument whose placeholder has one of these words.
_PATH_PLACEHOLDER = re.compile("FILE|PATH|FOLDER|SCRIPT|SET|SOURCE|COMMAND")


def configure_completion(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))
    parser.epilog = 'In ~/.bashrc, for example: eval "$(agent-tui completion bash)"'


def run_completion(arguments: argparse.Namespace) -> int:
    parser = whole_parser()
    for _, argument in all_arguments(parser):
        if not argument.choices and _PATH_PLACEHOLDER.search(str(argument.metavar)):
            argument.complete = shtab.FILE  # type: ignore[attr-defined]
    print(shtab.complete(parser, arguments.shell))
    return 0


def whole_parser() -> argparse.ArgumentParser:
    """One parser with every command. PROMPT is left out, since it would take a command's name for a word."""
    parser = argparse.ArgumentParser(prog="agent-tui")
    add_run_flags(parser)
    for name, subparser in add_actions(parser, COMMANDS).items():
        load(COMMANDS, name, "configure")(subparser)
    return parser


def all_arguments(parser: argparse.ArgumentParser) -> Iterator[tuple[str, argparse.Action]]:
    """Each argument of a parser and its sub-parsers, with its command, such as `agent-tui queue add`."""
    for argument in parser._actions:
        yield parser.prog, argument
        if isinstance(argument.choices, dict):
            for subparser in argument.choices.values():
                yield from all_arguments(subparser)
