"""Separates reasoning in `<think>` tags from the answer, where the server has not."""

import re
from dataclasses import replace

from agent_tui.models.protocol import Reply

TAGS = {"<think>": "</think>", "<thinking>": "</thinking>", "[THINK]": "[/THINK]"}

# Some chat templates write the opening tag themselves, so the reply has only the closing one.
_LONE_CLOSING = re.compile(r"^</think>[ \t]*$", re.MULTILINE)


def split_reasoning(reply: Reply) -> Reply:
    """Only a block at the very start is reasoning. Tags further on are something that the answer is about."""
    text = reply.text.lstrip()
    if opening := next(filter(text.startswith, TAGS), None):
        thought, _, answer = text.removeprefix(opening).partition(TAGS[opening])
    elif (closing := _LONE_CLOSING.search(text)) and _is_plain(text[: closing.start()]):
        thought, answer = text[: closing.start()], text[closing.end() :]
    else:
        return reply
    return replace(reply, text=answer.lstrip(), reasoning=reply.reasoning + thought.strip())


def _is_plain(before: str) -> bool:
    return "<think>" not in before and before.count("```") % 2 == 0
