"""The optional parts of the loop, in the order in which they are heard."""

from agent_tui.core.extension import Extension
from agent_tui.extensions.checks.extension import Checking
from agent_tui.extensions.code.extension import CodeKnowledge
from agent_tui.extensions.conventions.extension import Conventions
from agent_tui.extensions.custom_tools.extension import Toolmaking
from agent_tui.extensions.databases import Databases
from agent_tui.extensions.hooks.extension import Hooks
from agent_tui.extensions.loop_detection.extension import Watching
from agent_tui.extensions.mcp.extension import McpClient
from agent_tui.extensions.memory.extension import Remembering
from agent_tui.extensions.planning.extension import Planning
from agent_tui.extensions.plugins import Plugins
from agent_tui.extensions.small_models.extension import SmallModels
from agent_tui.extensions.tool_usage import Learning
from agent_tui.extensions.web.extension import WebAccess

FOR_EVERY_AGENT: tuple[type[Extension], ...] = (
    Hooks,  # first, so that nothing else acts on a prompt that they block
    Conventions,
    CodeKnowledge,
    Remembering,
    Plugins,
    McpClient,
    WebAccess,
    Databases,
    Watching,
    Learning,
    SmallModels,
)
FOR_THE_MAIN_AGENT: tuple[type[Extension], ...] = (Planning, Toolmaking, Checking)
