"""Runs a task in the current folder, and asks on the terminal before each change.

python python_api.py "add a greeting to the README"
"""

import asyncio
import sys

import agent_tui


async def follow(run: agent_tui.Run) -> agent_tui.Result:
    async for event in run.events():
        match event:
            case agent_tui.Text():
                print(event.text, end="", flush=True)
            case agent_tui.ToolFinished():
                print(f"[{event.tool} {event.title}: {event.outcome}]")
            case agent_tui.Approval():
                print(event.diff or event.command or event.text or event.title)
                reply = await asyncio.to_thread(input, "Allow? [y/n/later] ")
                if reply != "later":
                    run.decide(event, approved=reply == "y")
    return await run.result()


async def main(task: str) -> None:
    async with agent_tui.start(task, mode="ask", max_steps=50) as run:
        result = await follow(run)
    # A paused session is on disk, so this could as well happen in another process, days later.
    while result.status == "paused":
        print(f"Resuming {run.session_id}")
        async with agent_tui.resume(run.session_id) as run:
            result = await follow(run)
    print(f"\n{result.status}: {result.error or ', '.join(result.changed_files)}")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
