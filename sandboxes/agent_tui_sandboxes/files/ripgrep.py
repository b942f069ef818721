"""Lets ripgrep rule out files that cannot match. It only saves time: what is shown never comes from it."""

import os
import re
import subprocess

_SECONDS = 10
# Syntax that ripgrep accepts but may read otherwise than we do: class operators, nested classes, flags,
# word and text anchors, counts without a minimum, and lone carriage returns.
_OTHER_MEANING = re.compile(r"\[.*(\[|&&|--|~~)|\(\?(?![:P]|i\))|\\[<>AzZrb]\{|\\[<>AzZr]|\{,|[^\0-\x7f]")
# Files with these bytes may be in another encoding or have other line ends, so they are never ruled out.
_NOT_PLAIN = r"(?-u:[\x00\x80-\xff]|\r)"


def may_match(program: str, pattern: str, paths: list[str]) -> list[str]:
    """Those of `paths` that ripgrep could not rule out."""
    if _OTHER_MEANING.search(pattern):
        return paths
    options = ["--no-config", "--files-without-match", "--null", "--text", "--encoding=none", "--no-messages"]
    command = [program, *options, f"--regexp=(?:{pattern})", f"--regexp={_NOT_PLAIN}", "--", *paths]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, env={}, timeout=_SECONDS
        )
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return paths
    ruled_out = set(os.fsdecode(done.stdout).split("\0"))
    return [path for path in paths if path not in ruled_out]
