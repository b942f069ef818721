"""`agent-tui completion`: a script for the user's shell, generated from the parsers."""

import argparse
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module

from . import COMMANDS
from .options import run_parser

# Each script walks the words so far to a place, such as `/tools/keep`, and offers what that place has.
_BASH = """\
_agent_tui() {
    local place= word words= current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD-1]}
    [[ $current == = ]] && current=
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD-2]}
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
%(walk)s
    done
%(offer)s
    COMPREPLY=($(compgen -W "$words" -- "$current"))
}
complete -o default -F _agent_tui agent-tui"""
_ZSH = """\
#compdef agent-tui
_agent_tui_words() {
    local place= word current=$1 previous=$2 words=
    for word in "${@:3}"; do
%(walk)s
    done
%(offer)s
    reply=(${=words})
}
_agent_tui() {
    local -a reply
    _agent_tui_words "$words[CURRENT]" "$words[CURRENT-1]" "${(@)words[2,CURRENT-1]}"
    compadd -a reply || _files
}
compdef _agent_tui agent-tui"""
_FISH = """\
function __agent_tui_at
    set -l place ''
    for word in (commandline -opc)[2..-1]
        contains -- "$place/$word" %(places)s; or break
        set place "$place/$word"
    end
    test "$place" = "$argv[1]"
end
complete -c agent-tui -e"""


@dataclass(frozen=True)
class Place:
    path: str
    commands: dict[str, str]  # and other words that stand alone, with their summaries
    options: Sequence[argparse.Action]


def configure_completion(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))
    parser.epilog = 'In ~/.bashrc, for example: eval "$(agent-tui completion bash)"'


def run_completion(arguments: argparse.Namespace) -> int:
    places = list(all_places())
    if arguments.shell == "fish":
        print(_fish(places))
    else:
        template = _BASH if arguments.shell == "bash" else _ZSH
        print(template % {"walk": _walk(places), "offer": _offer(places)})
    return 0


def all_places() -> Iterator[Place]:
    summaries = {name: entry.summary for name, entry in COMMANDS.items()}
    yield Place("", summaries, _options(run_parser(summaries)))
    for name, entry in COMMANDS.items():
        parser = argparse.ArgumentParser()
        getattr(import_module(f"{__package__}.{entry.module}"), f"configure_{name}")(parser)
        yield from _places(f"/{name}", parser)


def _places(path: str, parser: argparse.ArgumentParser) -> Iterator[Place]:
    words: dict[str, str] = {}
    for action in parser._actions:
        if not action.option_strings:
            words |= dict.fromkeys(map(str, action.choices or ()), "")
        if isinstance(action, argparse._SubParsersAction):
            words |= {choice.dest: choice.help or "" for choice in action._choices_actions}
            for name, inner in action.choices.items():
                yield from _places(f"{path}/{name}", inner)
    yield Place(path, words, _options(parser))


def _options(parser: argparse.ArgumentParser) -> list[argparse.Action]:
    return [
        action for action in parser._actions if action.option_strings and action.help != argparse.SUPPRESS
    ]


def _choices(option: argparse.Action) -> str:
    return shlex.quote(" ".join(map(str, option.choices or ())))


def _walk(places: Sequence[Place]) -> str:
    paths = "|".join(place.path for place in places if place.path)
    return f'        case "$place/$word" in {paths}) place=$place/$word ;; *) break ;; esac'


def _offer(places: Sequence[Place]) -> str:
    """Where there are no words, the shell offers files."""
    lines = ['    case "$place:$previous:$current" in']
    for place in places:
        for option in (it for it in place.options if it.nargs not in (0, "?")):
            patterns = "|".join(f"{place.path}:{flag}:*" for flag in option.option_strings)
            lines.append(f"        {patterns}) words={_choices(option)} ;;")
        flags = " ".join(flag for option in place.options for flag in option.option_strings)
        lines.append(f"        {place.path}:*:-*) words={shlex.quote(flags)} ;;")
        lines.append(f"        {place.path}:*) words={shlex.quote(' '.join(place.commands))} ;;")
    return "\n".join([*lines, "    esac"])


def _fish(places: Sequence[Place]) -> str:
    lines = [_FISH % {"places": " ".join(place.path for place in places if place.path)}]
    for place in places:
        start = f"complete -c agent-tui -n '__agent_tui_at \"{place.path}\"'"
        lines += [
            f"{start} -f -a {word} -d {shlex.quote(summary)}" for word, summary in place.commands.items()
        ]
        for option in place.options:
            flags = [
                f"-l {it[2:]}" if it.startswith("--") else f"-s {it[1:]}" for it in option.option_strings
            ]
            if option.nargs not in (0, "?"):
                flags.append(f"-x -a {_choices(option)}" if option.choices else "-r")
            lines.append(f"{start} {' '.join(flags)} -d {shlex.quote(option.help or '')}")
    return "\n".join(lines)
