"""Takes litellm's place in a model process, which then starts in a moment. It replies with what it sees.

The last message may be an order: "hang", or "refuse effort".
"""

import asyncio
import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

from agent_tui.models import warm

provider_list = ["openai"]
sys.modules["litellm.llms.custom_httpx.http_handler"] = SimpleNamespace(
    AsyncHTTPHandler=lambda **_: SimpleNamespace(client=None)
)
warm.IDLE_SECONDS = float(os.environ.get("STAND_IN_IDLE_SECONDS", 120))


class Stream:
    chunks = ()

    def __init__(self, text):
        self.text = text

    async def __aiter__(self):
        delta = SimpleNamespace(model_dump=lambda: {"content": self.text})
        yield SimpleNamespace(choices=[SimpleNamespace(delta=delta, finish_reason="stop")])

    async def aclose(self):
        pass


async def acompletion(messages, reasoning_effort=None, **_):
    order = messages[-1]["content"]
    if order == "refuse effort" and reasoning_effort:
        raise ValueError("This model does not support thinking.")
    if order == "hang":
        flag = Path(os.environ["AGENT_TUI_HOME"], "hanging")
        flag.touch()
        try:
            await asyncio.Event().wait()
        finally:
            flag.unlink()
    return Stream(
        json.dumps({"pid": os.getpid(), "environment": dict(os.environ), "effort": reasoning_effort})
    )
