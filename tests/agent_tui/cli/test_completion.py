import shutil
import subprocess

import pytest

# Each prints what its shell would offer after the line in $LINE.
ASK = {
    "bash": 'source "$SCRIPT"; read -ra COMP_WORDS <<<"$LINE"; [[ $LINE == *" " ]] && COMP_WORDS+=("");'
    'COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _agent_tui; printf "%s\\n" "${COMPREPLY[@]}"',
    "zsh": 'compdef() { :; }; compadd() { print -l -- ${(M)reply:#$words[CURRENT]*}; }; source "$SCRIPT";'
    'words=("${(@s: :)LINE}"); CURRENT=$#words; _agent_tui',
    "fish": 'source "$SCRIPT"; complete -C "$LINE" | string split -f1 \\t',
}
OFFERS = {
    "agent-tui compl": {"completion"},
    "agent-tui --mode ": {"plan", "ask", "edit", "auto"},
    "agent-tui --batch --max-c": {"--max-cost"},
    "agent-tui tools ke": {"keep", "kept"},
    "agent-tui tools list --j": {"--json"},
    "agent-tui completion z": {"zsh"},
}


@pytest.mark.parametrize("shell", ASK)
def test_the_shell_offers_commands_flags_and_choices(agent, tmp_path, shell):
    program = shutil.which(shell) or pytest.skip(f"{shell} is not installed")
    script = tmp_path / "script"
    script.write_text(agent("completion", shell).out)
    for line, expected in OFFERS.items():
        variables = {"SCRIPT": str(script), "LINE": line, "HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}
        run = subprocess.run([program, "-c", ASK[shell]], env=variables, capture_output=True, text=True)
        assert (set(run.stdout.split()), run.stderr) == (expected, ""), line
