from pathlib import Path

from agent_tui_sandboxes.needs import Need
from agent_tui_sandboxes.rules.policy import Policy
from agent_tui_sandboxes.workspace import Workspace

ROOT = Path("/nowhere/my project")


def make_policy(root=ROOT, *, isolated=True, **rules):
    return Policy(Workspace(root, root), isolated=isolated, **rules)


def judge_command(command, mode="ask", *, kind="shell", cwd=None, **settings):
    return make_policy(**settings).judge("shell", [Need(kind, command, cwd)], mode)
