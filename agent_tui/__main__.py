"""The entry point."""

import os
import sys


def main() -> None:
    # `python -m` puts the current folder first, where a repository's own `yaml.py` would replace a library.
    if __name__ == "__main__" and not sys.flags.safe_path and sys.path[0] in ("", os.getcwd()):
        del sys.path[0]

    from agent_tui import cli

    sys.exit(cli.main(sys.argv[1:]))


if __name__ == "__main__":
    main()
