"""Recognises commands that only read. Any in doubt is left out, which just means that the user is asked."""

import re
from collections.abc import Callable, Sequence

from .script import SPLIT, SimpleCommand, is_known, is_local_variable

_WHATEVER_THE_ARGUMENTS = frozenset(
    """: basename cat cd cmp column comm cut df diff dirname du echo egrep expand expr false fgrep fold
    grep head hexdump id jq ls md5sum nl nproc od paste popd printenv ps pushd pwd readlink realpath rev seq
    sha1sum sha256sum sha512sum shasum sleep stat strings tac tail tr true type uname wc which
    whoami""".split()  # noqa: SIM905
)
# The options with which a program writes or runs something.
_UNLESS = {
    "base64": "-o --output",
    "fd": "-x -X --exec --exec-batch",
    "file": "-C --compile",
    "rg": "--pre --hostname-bin",
    "sort": "-o --output --compress-program",
    "tree": "-o -R",
}
_FIND_WRITES = re.compile(r"-(delete|fprint.*|fls)")
_VERSIONED = re.compile(
    r"python[\d.]*|node|npm|git|gcc|g\+\+|clang|make|cargo|rustc|ruby|perl|java|uv|pip3?|bash"
)

_GIT_READS = frozenset(
    """blame cat-file check-ignore count-objects describe diff diff-tree for-each-ref grep log ls-files
    ls-tree merge-base name-rev rev-list rev-parse shortlog show show-ref status""".split()  # noqa: SIM905
)
_GIT_LISTINGS = {
    "branch": r"( (-[arv]+|--all|--remotes|--show-current))*( (-l|--list|--contains|--merged)( [^- ]\S*)*)?",
    "tag": r"( (-l|--list|--contains)( [^- ]\S*)*)?",
    "remote": r"( -v| get-url \S+)?",
    "stash": r" (list|show)( .*)?",
    "worktree": r" list( .*)?",
    "reflog": r"( show( .*)?| -n? ?\d+)?",
    "config": r" (--get|--get-all|--get-regexp|--list|-l)( [^- ]\S*)*",
}

_SED_ADDRESS = r"(?:\d+|\$|/[^/\\\[\n]*/)"
_SED_COMMAND = (
    rf"(?:{_SED_ADDRESS}(?:,\+?{_SED_ADDRESS})?)?(?:[pdq=]|s/(?:[^/\\\[\n]|\\[^\n])*/[^/\\\n]*/[gip\d]*)"
)
_SED_SCRIPT = re.compile(rf"{_SED_COMMAND}(?:; *{_SED_COMMAND})*;?")


def is_read_only(part: SimpleCommand) -> bool:
    program, arguments = part.program, part.arguments
    if part.variables:
        return False
    if program in _WHATEVER_THE_ARGUMENTS:
        return True
    if program == "printf":
        # Both `-v` and `%n` assign to a variable.
        return (
            bool(arguments)
            and is_known(arguments[0])
            and not re.search(r"^-v|%[^a-z%]*[hljzt]*n", arguments[0])
        )
    if any(map(_may_be_any_option, arguments)):
        return False
    if arguments == ("--version",) and _VERSIONED.fullmatch(program):
        return True
    if program in _UNLESS:
        return not _has_option(arguments, _UNLESS[program])
    return program in _CHECKS and _CHECKS[program](arguments)


def git_subcommand(arguments: Sequence[str]) -> Sequence[str]:
    """git's arguments from the subcommand on."""
    while arguments and arguments[0].startswith("-"):
        valued = arguments[0] in ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")
        arguments = arguments[2 if valued else 1 :]
    return arguments


def _may_be_any_option(word: str) -> bool:
    name = word.partition("=")[0] if word.startswith("-") else word[:1]
    return SPLIT in word or not is_known(name)


def _has_option(arguments: Sequence[str], options: str) -> bool:
    """Whether any of the options is given, also as a letter in a cluster or an abbreviated long option."""
    for word in arguments:
        name = word.partition("=")[0]
        for option in options.split():
            if word.startswith("--") and len(name) > 2 and option.startswith(name):
                return True
            if re.match("-[^-]", word) and len(option) == 2 and option[1] in word:
                return True
    return False


def _operands(arguments: Sequence[str]) -> list[str]:
    return [word for word in arguments if word == "-" or not word.startswith("-")]


def _git(arguments: Sequence[str]) -> bool:
    while arguments and arguments[0] in ("-C", "--no-pager", "-P", "--no-optional-locks"):
        arguments = arguments[2 if arguments[0] == "-C" else 1 :]
    if not arguments or _has_option(arguments, "--output --ext-diff --open-files-in-pager --help"):
        return False
    name, rest = arguments[0], arguments[1:]
    if name in _GIT_LISTINGS:
        return bool(re.fullmatch(_GIT_LISTINGS[name], "".join(f" {word}" for word in rest)))
    return name in _GIT_READS and not (name == "grep" and _has_option(rest, "-O"))


def _sed(arguments: Sequence[str]) -> bool:
    operands = _operands(arguments)
    plain_options = all(re.fullmatch("-[nEr]+", word) for word in arguments if word not in operands)
    return plain_options and bool(operands and is_known(operands[0]) and _SED_SCRIPT.fullmatch(operands[0]))


def _awk(arguments: Sequence[str]) -> bool:
    if arguments and arguments[0].startswith("-F"):
        arguments = arguments[2 if arguments[0] == "-F" else 1 :]
    if not arguments or not is_known(arguments[0]) or any(word.startswith("-") for word in arguments):
        return False
    return not re.search(r"system|getline|@|\\\n|(?<!\|)\|(?!\|)|print.*>", arguments[0], re.DOTALL)


def _at_most_one_file(arguments: Sequence[str]) -> bool:
    """Whether the arguments name one file at most. `uniq` would write to a second one."""
    return all(map(is_known, arguments)) and "--" not in arguments and len(_operands(arguments)) <= 1


_CHECKS: dict[str, Callable[[Sequence[str]], bool]] = {
    "awk": _awk,
    "command": lambda arguments: tuple(arguments[:1]) in (("-v",), ("-V",)),
    "date": lambda arguments: all(word.startswith("+") or word in ("-u", "-I", "-R") for word in arguments),
    "env": lambda arguments: not arguments,
    "exit": lambda arguments: True,
    "find": lambda arguments: not any(map(_FIND_WRITES.fullmatch, arguments)),  # -exec is a part of its own
    "git": _git,
    "read": lambda arguments: all(word == "-r" or is_local_variable(word) for word in arguments),
    "sed": _sed,
    "set": lambda arguments: all(re.fullmatch("[-+][eux]*o?|pipefail", word) for word in arguments),
    "test": lambda arguments: "-v" not in arguments,
    "uniq": _at_most_one_file,
}
