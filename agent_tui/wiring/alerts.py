"""Runs the user's command when a rolling budget is used up."""

import subprocess
import threading

from agent_tui.config import paths
from agent_tui.config.loader import Config
from agent_tui.core.budgets import Overrun
from agent_tui.core.event_bus import Feed
from agent_tui.core.signals import Notice
from agent_tui_sandboxes.git.host_git import host_path
from agent_tui_sandboxes.shell.environment import user_environment
from agent_tui_sandboxes.workspace import Workspace


def run_alert(config: Config, workspace: Workspace, feed: Feed, overrun: Overrun) -> None:
    command = config.settings.budget_alert
    if command is None:
        return
    is_theirs = config.from_repository("budget_alert")
    # The agent may have changed the script since the user trusted it.
    if is_theirs and not config.is_still_trusted():
        feed.publish(
            Notice("The budget alert was not run: it has changed since you trusted this repository.")
        )
        return
    variables = {
        "PATH": host_path(workspace),
        "BUDGET_PROFILE": config.settings.profile,
        "BUDGET_PERIOD": overrun.period,
        "BUDGET_ACTION": overrun.budget.action,
        "BUDGET_LIMIT_USD": f"{overrun.budget.usd:g}",
        "BUDGET_SPENT_USD": f"{overrun.spent:.4f}",
    }
    try:
        # In a session of its own, so that it is delivered even if the run ends at once.
        process = subprocess.Popen(
            ["/bin/sh", "-c", command],
            cwd=config.root if is_theirs else paths.data_folder(),
            env=user_environment() | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except OSError as error:
        feed.publish(Notice(f"The budget alert could not be started: {error.strerror}."))
    else:
        threading.Thread(target=process.wait, daemon=True).start()
