"""Runs tools as the pipeline does, but without the rules and the log, and with commands on the host."""

import json
from dataclasses import replace

import pytest

from agent_tui_sandboxes.backends.local import LocalSandbox
from agent_tui_sandboxes.capabilities import Capabilities
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sandboxes.files.handle import Files
from agent_tui_sandboxes.protocol import SandboxSpec
from agent_tui_sandboxes.secrets.redaction import Redactor
from agent_tui_sandboxes.shell.handle import Shell
from agent_tui_sandboxes.workspace import Workspace
from agent_tui_tools.base import Context, ToolError
from agent_tui_tools.registry import Registry

SECRET = "Zq7-known-secret-4f9c2b81d6"


def files_of(root, added=()):
    """A handle with every capability, from which files called `.env` are hidden."""
    workspace = Workspace(root, root, tuple(added))
    return Files(workspace, Capabilities.for_workspace(workspace), lambda path: path.name == ".env")


class ToolRunner:
    def __init__(self, folder):
        self.root = folder.resolve() / "my project"
        self.root.mkdir(exist_ok=True)
        self.output_folder = folder / "output"
        self.files = files_of(self.root)
        workspace, capabilities = self.files.workspace, self.files.capabilities
        self.sandbox = LocalSandbox(SandboxSpec(workspace, folder / "state"))
        redact = Redactor([SECRET]).redact
        self.shell = Shell(
            workspace, self.sandbox, self.sandbox, self.output_folder, redact, None, capabilities
        )
        self.registry = Registry.built_in()
        self.step = 0
        self.seen = {}
        self.emitted = []

    def write(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, name):
        return (self.root / name).read_bytes()

    def context(self):
        return Context(self.step, self.files, self.shell, None, self.registry, self.seen, self.emitted.append)

    async def prepare(self, name, /, **arguments):
        self.step += 1
        tool = self.registry.parse(name, json.dumps(arguments))
        return tool, await tool.prepare(self.context())

    async def run(self, tool, prepared):
        granted = self.files.capabilities.for_needs(prepared.needs)
        context = replace(
            self.context(), files=self.files.narrowed(granted), shell=self.shell.narrowed(granted)
        )
        result = await tool.run(context, prepared)
        self.seen.update(result.seen)
        return result

    async def call(self, name, /, **arguments):
        return await self.run(*await self.prepare(name, **arguments))

    async def text(self, name, /, **arguments):
        return (await self.call(name, **arguments)).text

    async def error(self, name, /, **arguments):
        with pytest.raises((ToolError, SandboxError)) as caught:
            await self.call(name, **arguments)
        return str(caught.value)

    async def close(self):
        await self.shell.close()
        await self.sandbox.close()
