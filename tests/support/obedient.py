"""A model with no state, so that any process can go on where another stopped.

It runs each line of the user's that starts with `$ `, one a step, and then answers.
`python -m tests.support.obedient ARGUMENTS` is agent-tui with this model.
"""

import sys

from agent_tui.models.scripted import ScriptedModel, call, say


def commands(*lines):
    return "Run these.\n" + "\n".join(f"$ {line}" for line in lines)


class Obedient(ScriptedModel):
    async def complete(self, request, on_delta):
        said = (line for it in request.messages if it.role == "user" for line in it.text.splitlines())
        wanted = [line[2:] for line in said if line.startswith("$ ")]
        done = sum(message.role == "tool" for message in request.messages)
        self.replies.append(call("shell", command=wanted[done]) if done < len(wanted) else say("All run."))
        return await super().complete(request, on_delta)


if __name__ == "__main__":
    from agent_tui import cli
    from agent_tui.models.client import ModelProcess

    ModelProcess.spawn = Obedient
    sys.exit(cli.main(sys.argv[1:]))
