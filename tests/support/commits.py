from agent_tui_sandboxes.backends.local import LocalSandbox
from agent_tui_sandboxes.git.commit import Committer
from agent_tui_sandboxes.protocol import SandboxSpec


async def commit(workspace, paths, message="Change things", branch=None, sandbox=None):
    sandbox = sandbox or LocalSandbox(SandboxSpec(workspace, workspace.root.parent / "state"))
    committer = Committer(workspace, sandbox)
    try:
        return await committer.commit(await committer.plan(paths, message, branch))
    finally:
        await sandbox.close()


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path
