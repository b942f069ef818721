"""Runs the command line, in this process on a scripted model or as a real process on a provider."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass

import pytest

from agent_tui import cli
from agent_tui.models.client import ModelProcess
from agent_tui.models.scripted import ScriptedModel

MODEL = ("--model", "openai/gpt-4o", "--api-base", "http://scripted.invalid")
LOCAL = ("--sandbox", "local", "--mode", "auto")


@dataclass
class Run:
    code: int
    out: str
    err: str
    requests: list

    @property
    def result(self):
        return json.loads(self.out.splitlines()[-1])


@pytest.fixture
def agent(repo, monkeypatch, capsys, tmp_path):
    """`agent(*arguments, replies=..., stdin=...)`, in this process."""
    monkeypatch.chdir(repo.path)
    on_terminate = signal.getsignal(signal.SIGTERM)

    def run(*arguments, replies=(), stdin=b""):
        model = ScriptedModel(replies)
        monkeypatch.setattr(ModelProcess, "spawn", lambda: model)
        source = stdin
        if isinstance(stdin, bytes):
            source = tmp_path / "stdin"
            source.write_bytes(stdin)
        with open(source) as stream:
            monkeypatch.setattr(sys, "stdin", stream)
            code = cli.main(list(arguments))
        return Run(code, *capsys.readouterr(), model.requests)

    yield run
    signal.signal(signal.SIGTERM, on_terminate)


def start(repo, provider, *arguments):
    """The installed program, with litellm and real HTTP."""
    return subprocess.Popen(
        [sys.executable, "-m", "agent_tui", *arguments],
        cwd=repo.path,
        env=os.environ | provider.environment(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    out, err = process.communicate(timeout=150)
    return Run(process.returncode, out, err, [])


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
