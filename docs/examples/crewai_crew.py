"""A CrewAI crew hands its coding to agent-tui. Run it in a repository: crewai_crew.py "the task"."""

import os
import sys

from crewai import LLM, Agent, Crew, Task
from crewai_tools import MCPServerAdapter
from mcp import StdioServerParameters

coder = StdioServerParameters(
    command="agent-tui", args=["mcp", "serve", "--max-steps", "50"], env=dict(os.environ)
)

# Not `Agent(mcps=...)`, which gives a call 30 seconds and then sends it again.
with MCPServerAdapter(coder) as tools:
    lead = Agent(
        role="Tech lead",
        goal="Get changes made by the coding agent, and report on them",
        backstory="You never write code yourself.",
        llm=LLM("openai/gpt-4o", stream=True),
        tools=tools,
    )
    task = Task(description=sys.argv[1], expected_output="What was changed, and in which files", agent=lead)
    print(Crew(agents=[lead], tasks=[task]).kickoff())
