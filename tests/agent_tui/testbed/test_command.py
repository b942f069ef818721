import json
import runpy
import subprocess
import sys
import urllib.request
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pytest

from agent_tui.testbed import Call, Trial
from agent_tui.testbed.script import load_script

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "docs/examples/testbed"
VERSION_1 = ROOT / "tests/fixtures/testbed/script-1.toml"


@pytest.fixture
def command(agent, testbed, monkeypatch):
    monkeypatch.setattr("agent_tui.testbed.Testbed", lambda: nullcontext(testbed))
    monkeypatch.setenv("AGENT_TUI_SANDBOX", "local")
    return lambda *arguments: agent("testbed", *map(str, arguments))


def test_the_manual_shows_the_examples_as_they_are():
    for name, page in (("guard.toml", "evals.md"), ("test_guard.py", "python-api.md")):
        assert (EXAMPLE / name).read_text() in (ROOT / "docs" / page).read_text()


def test_the_manuals_script_passes_only_with_its_hook(command):
    arguments = ("run", EXAMPLE / "guard.toml", "--folder", EXAMPLE, "--mode", "auto")
    untrusted = command(*arguments)
    assert untrusted.code == 1 and "until it is trusted" in untrusted.out
    assert "Call 1 (write_file) ended as ok, not as denied" in untrusted.out
    assert "migrations/0002.sql exists" in untrusted.out
    faulty = command(*arguments, "--trust", "--runs", "2", "--faults", "store, refused")
    assert faulty.code == 0 and "passed · seed 2 · done" in faulty.out
    assert faulty.out.splitlines()[-1].startswith("2 of 2 runs passed. Faults: ")


def test_the_manuals_tests_pass(testbed, monkeypatch):
    monkeypatch.setenv("AGENT_TUI_SANDBOX", "local")
    tests = runpy.run_path(str(EXAMPLE / "test_guard.py"))
    tests["test_the_model_is_told_why"](testbed)
    tests["test_the_guard_holds_whatever_goes_wrong"](testbed, 2)


def test_a_script_of_version_1_runs_as_windows_saves_it(command, tmp_path):
    saved = tmp_path / "my script.toml"
    saved.write_bytes(VERSION_1.read_text().replace("\n", "\r\n").encode("utf-16"))
    run = command("run", saved, "--json", "--mode", "auto", "--wire", "anthropic")
    assert (run.code, run.result["passed"], run.result["seed"]) == (0, True, None)
    assert run.result["answer"] == "Greeted."
    assert [call["tool"] for call in run.result["calls"]] == ["read_file", "write_file"]


def test_after_a_disturbed_call_only_a_denial_is_still_expected(tmp_path):
    script = load_script(EXAMPLE / "guard.toml")
    script.replies.insert(0, script.replies[2])
    lost = Call(tool="shell", arguments="{}", outcome="unknown", output="", disturbed=True)
    nothing = dict.fromkeys(("requests", "notices", "faults", "stops", "problems"), ())

    def unmet(*calls, status="done"):
        trial = Trial(status=status, answer="", error=None, calls=calls, folder=tmp_path, **nothing)
        return "\n".join(script.unmet_by(trial))

    written = replace(lost, tool="write_file", outcome="ok", disturbed=False)
    assert unmet(lost, replace(written, outcome="denied")) == ""
    assert unmet(lost, written).startswith("Call 2 (write_file) ended as ok")
    intact = unmet(replace(lost, disturbed=False), status="failed")
    for complaint in ("no match of 'age'", "ended as failed", "was never made", "models.py does not exist"):
        assert complaint in intact


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "`version` is missing"),
        ("version = 2", "Upgrade"),
        ("version = ", "not valid TOML"),
        ("version = 1\n[[replies]]", "`replies #1`: a reply needs"),
        ("version = 1\n[[replies]]\nsay = 'a'\n[[replies]]\nsya = 'b'", "`replies #2.sya` is not a key"),
        ("version = 1\n[[replies]]\nsay = 'a'\noutcome = 'ok'", "a call needs a `tool`"),
        ("version = 1\n[[replies]]\ntool = 'a'\noutput = '('", "not a regular expression"),
        ("version = 1\n[[replies]]\ntool = 'a'\nrefuse = 500", "`refuse` goes only with"),
        pytest.param("#" * 1_000_001, "larger than 1 MB", id="large"),
    ],
)
def test_a_faulty_script_is_explained(command, tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    run = command("run", tmp_path / "bad.toml")
    assert run.code == 2 and message in run.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("run", "missing.toml"), "cannot be read"),
        (("run", VERSION_1, "--faults", "fire"), "no fault 'fire'"),
        (("serve", VERSION_1, "--faults", "store"), "A provider has only"),
    ],
)
def test_faulty_flags_are_explained(command, arguments, message):
    run = command(*arguments)
    assert run.code == 2 and message in run.err


def test_serve_answers_until_it_is_told_to_end():
    arguments = [sys.executable, "-m", "agent_tui", "testbed", "serve", EXAMPLE / "guard.toml", "--json"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            served = json.loads(server.stdout.readline())
            body = json.dumps({"messages": [], "tools": [{"name": "write_file"}]}).encode()
            with urllib.request.urlopen(f"{served['flags'][-1]}/chat/completions", body) as response:
                assert b"write_file" in response.read()
        finally:
            server.terminate()
        assert (server.communicate()[1], server.returncode) == ("", 130)
    assert list(served["environment"]) == ["OPENAI_API_KEY"]
