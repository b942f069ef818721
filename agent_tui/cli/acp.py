"""`agent-tui acp`: serves an editor over the Agent Client Protocol."""

import argparse

from agent_tui.errors import UsageError
from agent_tui.models.client import ModelProcess
from agent_tui.util.extras import require

from .options import add_setting_flags, settings_of


def configure_acp(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "An editor starts this command. The flags hold for every session that it opens."
    add_setting_flags(parser)


def run_acp(arguments: argparse.Namespace) -> int:
    require("acp", "acp")
    if arguments.trust:
        raise UsageError(
            "--trust would trust every repository that the editor opens. "
            "Run `agent-tui` once in the one that you mean, and trust it there."
        )
    # First of all, so that litellm loads while everything else gets ready.
    model = ModelProcess.spawn()
    import asyncio

    from agent_tui.acp.agent import serve_stdio
    from agent_tui.util import logs

    from .stop import registered

    with registered():
        logs.start(debug=bool(arguments.debug))
        return asyncio.run(serve_stdio(settings_of(arguments), model))
