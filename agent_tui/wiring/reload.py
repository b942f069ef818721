"""`/reload`: loads changed skills, commands, hooks and plugin tools into an open session, all or none."""

import asyncio

from agent_tui.config.loader import Config
from agent_tui.core.engine import Engine
from agent_tui.errors import UsageError
from agent_tui.extensions.conventions import library, skills
from agent_tui.extensions.conventions.extension import Conventions
from agent_tui.extensions.hooks.extension import Hooks
from agent_tui.extensions.plugins import Plugins, load_tools
from agent_tui.util.units import counted

from .launcher import Launcher

_KEPT = "Nothing was reloaded; the earlier set stays."
_UNTRUSTED = (
    "The repository's hooks are not trusted as they are now. Look them over, and start again with --trust."
)


async def reload(launcher: Launcher, engine: Engine) -> str:
    """Reloads, and returns a summary for the user. Only new problems stop it, not earlier ones."""
    conventions = engine.extension(Conventions)
    hooks = engine.extension(Hooks)
    plugins = engine.extension(Plugins)
    await conventions.ready()
    try:
        config = launcher.config_for(journal=engine.parts.journal)
    except UsageError as error:
        raise UsageError(f"{_KEPT}\n{error}") from error
    found = await library.load(engine.parts.tool_env.files)
    tools = await asyncio.to_thread(load_tools, afresh=True)

    known = [*conventions.library.problems, *plugins.loaded.problems, *_untrusted_hooks(hooks.config)]
    problems = [*found.problems, *tools.problems, *_untrusted_hooks(config)]
    if new := [problem for problem in problems if problem not in known]:
        raise UsageError("\n".join([_KEPT, *new]))
    conventions.library = found
    hooks.config = config
    plugins.swap(tools)

    counts = {
        "instruction file": len((await conventions.standing()).keys() - {skills.SOURCE}),
        "skill": len(found.skills),
        "command": len(found.commands),
        "hook": len(config.settings.hooks),
        "plugin tool": len(tools.tools),
    }
    summary = ", ".join(counted(count, name) for name, count in counts.items())
    return "\n".join([f"Reloaded: {summary}.", *problems])


def _untrusted_hooks(config: Config) -> list[str]:
    """Reports untrusted hooks as a problem: dropping one would let through what it was there to stop."""
    return [_UNTRUSTED] if any(line.startswith("hooks ") for line in config.untrusted) else []
