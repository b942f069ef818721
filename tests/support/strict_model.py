"""A scripted model that holds requests to the rules that hosted providers do."""

from agent_tui.models.protocol import ModelError, Reply
from agent_tui.models.scripted import ScriptedModel
from agent_tui.models.token_estimates import estimate_input
from agent_tui_sessions.records import Usage


def history_faults(messages):
    faults = []
    waiting = []
    for message in messages:
        if message.role == "tool":
            if not waiting or waiting.pop(0) != message.call:
                faults.append(f"a result for no open call: {message.call}")
        elif waiting:
            faults.append(f"calls without a result: {waiting}")
        if message.role == "assistant":
            waiting = list(message.calls)
    if waiting or messages[-1].role == "assistant":
        faults.append("the history does not end with the user's side")
    if [message.role for message in messages[:2]] != ["system", "user"]:
        faults.append("the history does not begin with the system prompt and the user")
    return faults


class StrictModel(ScriptedModel):
    """Raises on a malformed history, overflows past its window, and summarises without using its script."""

    def __init__(self, replies=(), window=10**9):
        super().__init__(replies)
        self.window = window
        self.overflows = 0
        self.faults = []

    async def complete(self, request, on_delta):
        self.faults += history_faults(request.messages)
        if self.faults:
            raise ModelError("request", "; ".join(self.faults))
        if estimate_input(request) > self.window:
            self.overflows += 1
            raise ModelError("overflow", "The prompt is too long.")
        if not request.tools:
            return Reply(text="The work is under way.", usage=Usage(input_tokens=estimate_input(request)))
        return await super().complete(request, on_delta)
