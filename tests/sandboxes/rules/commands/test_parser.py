import shlex
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_tui_sandboxes.rules.commands.parser import parse_command
from tests.support.policies import judge_command

SPELLINGS = ["probe", "'probe'", 'pro"be"', "\\probe", "pr\\\nobe", "$'\\x70robe'", "./probe"]
PLACES = ["echo a && {}", "false || {}", "{}; echo a", "echo a\n{}", "echo a | {{ {}; }}", "( {} )"]
PLACES += ["echo $( {} )", 'echo "$( {} )"', "if true; then {}; fi", "for i in 1; do {}; done", "cat <( {} )"]
WRAPPERS = ["bash -c {}", "eval {}", "env A=1 sh -ec {}", "echo a | xargs sh -c {}"]
NOISE = [
    "probe",
    "echo",
    " ",
    " ",
    " ",
    "\n",
    ";",
    "&&",
    "|",
    "'",
    '"',
    "\\",
    "\\\n",
    "`",
    "$(",
    "(",
    ")",
    "#",
]
NOISE += ["${a:-", "{", "}", "$", "a", "=", "-", "<<E", "\nE\n", "<<<", "2>&1", "\t", "!", "[", "]", "eval "]


def nest(commands):
    placed = st.builds(str.format, st.sampled_from(PLACES), commands)
    return placed | st.builds(str.format, st.sampled_from(WRAPPERS), commands.map(shlex.quote))


nested = st.recursive(st.sampled_from(SPELLINGS).map("{} x".format), nest, max_leaves=4)
noise = st.lists(st.sampled_from(NOISE), max_size=8).map("".join)
words = st.text(st.characters(codec="utf-8", min_codepoint=3), max_size=12)


@pytest.fixture(scope="module")
def runs_probe(tmp_path_factory):
    """Asks bash itself. `probe` only leaves a mark, and the few other programs on PATH change nothing."""
    folder = tmp_path_factory.mktemp("programs")
    mark = folder / "mark"
    (folder / "probe").write_text(f"#!/bin/sh\n: > {shlex.quote(str(mark))}\n")
    (folder / "probe").chmod(0o755)
    (folder / "sh").symlink_to(shutil.which("bash"))
    for name in ("bash", "env", "xargs", "cat"):
        (folder / name).symlink_to(shutil.which(name))

    def run(command):
        mark.unlink(missing_ok=True)
        options = {"cwd": folder, "env": {"PATH": str(folder)}, "input": b"", "capture_output": True}
        subprocess.run([folder / "bash", "-c", command], **options)
        return mark.exists()

    return run


@given(nested)
def test_a_denied_program_is_found_however_it_is_spelled_and_nested(runs_probe, command):
    assert runs_probe(command)
    assert judge_command(command, "auto", deny=["shell(probe *)"]).action == "deny"


@settings(max_examples=300)
@given(noise, st.sampled_from(SPELLINGS), noise)
def test_what_passes_a_deny_rule_never_runs_the_program_in_bash(runs_probe, before, program, after):
    command = f"echo {before}{program}{after}"
    if judge_command(command, "auto", deny=["shell(probe *)"]).action == "allow":
        assert not runs_probe(command)


@given(st.lists(words, max_size=5))
def test_quoted_arguments_come_back_unchanged(arguments):
    script = parse_command(shlex.join(["echo", *arguments]))
    assert script.understood and not script.writes
    assert [part.words for part in script.parts] == [("echo", *arguments)]


@given(st.text() | noise, st.sampled_from(["plan", "ask", "edit", "auto"]))
def test_any_text_gets_a_verdict_with_a_reason_and_never_leaves_the_sandbox_unasked(command, mode):
    verdict = judge_command(command, mode, kind="host", allow=["shell"])
    assert verdict.action != "allow" and verdict.rule and verdict.why.endswith(".")


@given(st.sampled_from(["make", "rm", "git", "python3", "./run", "sudo"]), st.lists(words, max_size=3))
def test_an_offered_rule_allows_the_command_that_it_was_offered_for(program, arguments):
    command = shlex.join([program, *arguments])
    if offered := judge_command(command).always_rules:
        assert judge_command(command, allow=offered).action == "allow"
