"""Programs that run other commands, and where in their arguments those commands are."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from .script import HOLE, SPLIT, is_known

SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "ash")
FIND_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")


@dataclass(frozen=True)
class Wrapped:
    """What a wrapper such as `sudo` or `bash -c` runs."""

    commands: list[Sequence[str]] = field(default_factory=list)  # each may start with NAME=VALUE words
    sources: list[str] = field(default_factory=list)  # text that a shell will parse
    # The wrapper itself is harmless, so only what it runs needs approval.
    transparent: bool = False
    covers_command: bool = False  # allowing it, as in `uv run *`, means allowing what it runs
    changes_folder: bool = False


@dataclass(frozen=True)
class _Syntax:
    valued: str = ""  # the options that take a value
    operands: int = 0  # how many words stand between the options and the command
    transparent: bool = False
    notable: str = ""  # the options with which it is no longer transparent


_PREFIXES = {
    "builtin": _Syntax(transparent=True),
    "command": _Syntax(transparent=True),
    "env": _Syntax(
        "-u -C -S -P -a --unset --chdir --split-string --argv0", 0, True, "-C -P -a --chdir --argv0"
    ),
    "exec": _Syntax("-a", 0, True, "-a"),
    "nice": _Syntax("-n --adjustment", transparent=True),
    "nohup": _Syntax(transparent=True),
    "stdbuf": _Syntax("-i -o -e --input --output --error", transparent=True),
    "time": _Syntax("-f -o --format --output", 0, True, "-o --output"),
    "timeout": _Syntax("-s -k --signal --kill-after", 1, True),
    "xargs": _Syntax(
        "-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars "
        "--process-slot-var",
        transparent=True,
        notable="--process-slot-var",
    ),
    "sudo": _Syntax("-u -g -h -p -r -t -C -D -R -T -U --user --group --host --prompt --chdir --chroot"),
    "doas": _Syntax("-u -C"),
    "busybox": _Syntax(),
    "caffeinate": _Syntax("-t -w"),
    "chroot": _Syntax("--userspec --groups", 1),
    "chrt": _Syntax(operands=1),
    "flock": _Syntax("-w -E --timeout --conflict-exit-code", 1),
    "ionice": _Syntax("-c -n --class --classdata"),
    "setsid": _Syntax(),
    "strace": _Syntax("-e -o -p -s -u -E"),
    "taskset": _Syntax(operands=1),
    "unshare": _Syntax(),
    "watch": _Syntax("-n --interval"),
    "npx": _Syntax("-p --package"),
    "uvx": _Syntax("-p --python --from --with"),
    "uv run": _Syntax("-p --python --with --extra --group --project --directory --package --env-file"),
    **dict.fromkeys(["poetry run", "pipenv run", "pdm run", "hatch run", "pipx run"], _Syntax()),
    **dict.fromkeys(["bundle exec", "npm exec", "pnpm exec", "yarn exec"], _Syntax()),
}


def unwrap(program: str, arguments: Sequence[str], stdin: str | None) -> Wrapped | None:
    """What this command runs in turn. `stdin` is the text of its here-document, if it has one."""
    if arguments and f"{program} {arguments[0]}" in _PREFIXES:
        return _prefix(f"{program} {arguments[0]}", arguments[1:])
    if program in _PREFIXES:
        return _prefix(program, arguments)
    if program in SHELLS:
        return _shell(program, arguments, stdin)
    operands = arguments[1:] if arguments and arguments[0] == "--" else arguments
    match program:
        case "eval":
            return Wrapped(sources=[" ".join(operands)], transparent=True)
        case "trap" if len(operands) > 1:
            return Wrapped(sources=[operands[0]])
        case "alias":
            return Wrapped(sources=[word.partition("=")[2] for word in operands])
        case "source" | "." if operands and (not is_known(operands[0][:1]) or operands[0] == "/dev/stdin"):
            return Wrapped(sources=[stdin or SPLIT])
        case "su" | "script" if "-c" in arguments[:-1]:
            return Wrapped(sources=[arguments[arguments.index("-c") + 1]])
        case "find":
            moves = "-execdir" in arguments or "-okdir" in arguments
            return Wrapped(list(_find_commands(arguments)), changes_folder=moves)
    return None


def _prefix(name: str, arguments: Sequence[str]) -> Wrapped | None:
    syntax = _PREFIXES[name]
    options, rest = _split_options(arguments, syntax.valued.split())
    command = list(rest[syntax.operands :])
    if any(SPLIT in word for word in arguments[: len(arguments) - len(command)]):
        return Wrapped([command, [SPLIT]])
    if name == "env" and (split := options.get("-S") or options.get("--split-string")):
        return Wrapped(sources=[" ".join(["env", split, *command])])
    if not command or (name == "command" and options.keys() & {"-v", "-V"}):
        return None
    if name == "watch" or (name == "flock" and command[0] == "-c"):
        return Wrapped(sources=[" ".join(command).removeprefix("-c ")])
    if name == "xargs":
        command = _with_input(command, options)
    plain = syntax.transparent and not options.keys() & set(syntax.notable.split())
    moves = bool(options.keys() & {"-C", "-D", "--chdir", "--directory"})
    return Wrapped([command], transparent=plain, covers_command=not syntax.transparent, changes_folder=moves)


def _split_options(arguments: Sequence[str], valued: Sequence[str]) -> tuple[dict[str, str], Sequence[str]]:
    """The leading options with their values, read as getopt does, and the words after them."""
    options: dict[str, str] = {}
    rest = list(arguments)
    while rest and rest[0].startswith("-"):
        word = rest.pop(0)
        if word == "--":
            break
        if word.startswith("--"):
            name, equals, value = word.partition("=")
            name = next((full for full in valued if full.startswith(name)), name)
            options[name] = rest.pop(0) if name in valued and not equals and rest else value
            continue
        for index, letter in enumerate(word[1:], start=2):
            options[f"-{letter}"] = word[index:]
            if f"-{letter}" in valued:
                options[f"-{letter}"] = word[index:] or (rest.pop(0) if rest else "")
                break
    return options, rest


def _with_input(command: Sequence[str], options: dict[str, str]) -> list[str]:
    for name, value in options.items():
        if name in ("-I", "-J", "-i") or name.startswith("--r"):
            return [word.replace(value or "{}", HOLE) for word in command]
    return [*command, SPLIT]


def _shell(program: str, arguments: Sequence[str], stdin: str | None) -> Wrapped | None:
    rest = list(arguments)
    flags = ""
    # We parse as bash does. Another shell reads these three differently.
    plain = program == "bash" or not re.search(r"\[\[|\$'|&>", " ".join([*arguments, stdin or ""]))
    while rest and rest[0].startswith(("-", "+")):
        word = rest.pop(0)
        if word in ("--version", "--help"):
            return None
        plain = plain and bool(re.fullmatch(r"-[celuvx]*o?", word))
        flags += "" if word.startswith("--") else word
        if re.fullmatch(r"[-+]\w*[oO]\w*|--rcfile|--init-file", word) and rest:
            plain = rest.pop(0) in ("pipefail", "errexit", "nounset") and plain
    if "c" in flags:
        return Wrapped(sources=rest[:1], transparent=plain)
    if not rest or "s" in flags or rest[0] == "/dev/stdin":
        return Wrapped(sources=[SPLIT if stdin is None else stdin], transparent=plain)
    return None if is_known(flags + rest[0][:1]) else Wrapped(sources=[SPLIT])


def _find_commands(arguments: Sequence[str]) -> Iterator[Sequence[str]]:
    command: list[str] | None = None
    for word in arguments:
        if command is None:
            command = [] if word in FIND_ACTIONS else None
        elif word == ";" or (word == "+" and command and command[-1] == f"./{HOLE}"):
            yield command
            command = None
        else:
            # A path that find prints starts with a folder, so it is never taken for an option.
            command.append(f"./{HOLE}" if word == "{}" else word.replace("{}", HOLE))
    if command:
        yield command
