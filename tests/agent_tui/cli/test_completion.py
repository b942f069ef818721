import os
import shutil
import subprocess
import threading
from contextlib import suppress

import pytest

from agent_tui.cli.completion import all_arguments, whole_parser

# How each shell is started, and what loads the script and makes `agent-tui` record its arguments.
RECORD = 'agent-tui() { echo "$@" >>typed; }'
SHELLS = {
    "bash": ("--norc", f'eval "$(cat script)"; {RECORD}'),
    "zsh": ("-f", f'autoload compinit; compinit -u -D; eval "$(cat script)"; {RECORD}'),
    "fish": ("-N", "cat script | source; function agent-tui; echo $argv >>typed; end"),
}
COMPLETIONS = {
    "compl": "completion",
    "--mode pl": "--mode plan",
    "--batch --max-c": "--batch --max-cost",
    "tools dr": "tools drop",
    "tools list --j": "tools list --json",
    "serve keys cr": "serve keys create",
    "completion z": "completion zsh",
    "--attach no": "--attach notes.md",
    "sessions import no": "sessions import notes.md",
}


def discard_output(terminal):
    with suppress(OSError):
        while os.read(terminal, 4096):
            pass


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_commands_flags_choices_and_files(agent, tmp_path, shell):
    program = shutil.which(shell) or pytest.skip(f"{shell} is not installed")
    flag, setup = SHELLS[shell]
    (tmp_path / "script").write_text(agent("completion", shell).out)
    (tmp_path / "notes.md").touch()
    ours, theirs = os.openpty()
    variables = {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin", "TERM": "dumb"}
    process = subprocess.Popen(
        [program, flag], cwd=tmp_path, env=variables, preexec_fn=lambda: os.login_tty(theirs)
    )
    os.close(theirs)
    threading.Thread(target=discard_output, args=[ours], daemon=True).start()
    try:
        keys = [setup, *(f"agent-tui {start}\t" for start in COMPLETIONS), "exit\n"]
        os.write(ours, "\n".join(keys).encode())
        process.wait(60)
    finally:
        process.kill()
        os.close(ours)
    assert (tmp_path / "typed").read_text().splitlines() == list(COMPLETIONS.values())


def test_no_placeholder_of_a_flag_has_a_colon():
    """zsh would run what follows the colon as a command."""
    flags = [argument for _, argument in all_arguments(whole_parser()) if argument.option_strings]
    assert [flag.metavar for flag in flags if ":" in str(flag.metavar)] == []
