"""An AutoGen agent hands its coding to agent-tui. Run it in a repository: autogen_assistant.py "the task"."""

import asyncio
import os
import sys

from autogen_agentchat.agents import AssistantAgent
from autogen_ext.models.openai import OpenAIChatCompletionClient
from autogen_ext.tools.mcp import McpWorkbench, StdioServerParams


async def main(task: str) -> None:
    coder = StdioServerParams(
        command="agent-tui",
        args=["mcp", "serve", "--max-steps", "50"],
        env=dict(os.environ),
        read_timeout_seconds=1800,  # a task takes far longer than the default allows
    )
    model = OpenAIChatCompletionClient(model="gpt-4o")
    async with McpWorkbench(coder) as workbench:
        lead = AssistantAgent(
            "lead", model, workbench=workbench, max_tool_iterations=5, model_client_stream=True
        )
        result = await lead.run(task=task)
    print(result.messages[-1].to_text())
    await model.close()


asyncio.run(main(sys.argv[1]))
