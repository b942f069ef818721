"""The program that runs inside the sandbox. It comes in Python and, for images without that, in Perl."""

from collections.abc import Sequence
from importlib.resources import files

# The source travels in a variable, so that `ps` stays readable and `pkill -f WORD` does not hit the relay.
_LAUNCH = """
if python=$(command -v "$1" || command -v python3); then
    export RELAY="$2"; shift 3; exec "$python" -ISc 'import os; exec(os.environ["RELAY"])' "$@"
fi
export RELAY="$3" LC_ALL=C; shift 3; exec perl -e 'eval $ENV{RELAY}; die $@ if $@' "$@"
"""


def command(python: str | None, ports: Sequence[int]) -> list[str]:
    sources = [files(__name__).joinpath(name).read_text("utf-8") for name in ("relay.py", "relay.pl")]
    return ["/bin/sh", "-c", _LAUNCH, "relay", python or "python3", *sources, *map(str, ports)]
