"""The entry point."""

import io
import os
import sys


def main() -> None:
    # `python -m` puts the current folder first, where a repository's own `yaml.py` would replace a library.
    if __name__ == "__main__" and not sys.flags.safe_path and sys.path[0] in ("", os.getcwd()):
        del sys.path[0]

    # Under an ASCII locale, a name or an answer that cannot be encoded must not end the command.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")

    from agent_tui import cli

    sys.exit(cli.main(sys.argv[1:]))


if __name__ == "__main__":
    main()
