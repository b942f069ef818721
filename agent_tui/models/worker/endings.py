"""The reasons for ending a reply that are known to be good. Any other is a fault."""

import re
from collections.abc import Sequence
from typing import Literal

from agent_tui.models.protocol import ModelError
from agent_tui.util.text import one_line

Ending = Literal["stop", "length", "content_filter"]

_KNOWN: dict[Ending, str] = {
    "stop": "stop end_turn stop_sequence eos eos_token complete completed"
    " tool_calls tool_call tool_use function_call",
    "length": "length max_tokens model_length model_context_window_exceeded pause_turn compaction"
    " continuation",
    "content_filter": "content_filter content_filtered refusal guardrail_intervened sensitive error_toxic"
    " safety recitation language blocklist prohibited_content spii escalation"
    " image_safety image_prohibited_content image_recitation",
}
_MEANINGS = {name: ending for ending, names in _KNOWN.items() for name in names.split()}
_NOT_YET = ("null", "none", "finish_reason_unspecified")  # some gateways put these in every earlier chunk
_OUTAGES = ("error", "network_error", "insufficient_system_resource")  # waiting may help
# A router has already sorted the endings of its many providers, so only those that are plainly bad count.
_BAD_UPSTREAM = re.compile("error|malformed|unexpected|too_many|insufficient", re.IGNORECASE)


def ending_of(model: str, stated: Sequence[str], upstream: Sequence[str] = ()) -> Ending:
    """What the provider's reasons mean. Raises ModelError for one that is not known to be good."""
    stated = [*(name for name in stated[:-1] if name.lower() not in _NOT_YET), *stated[-1:]]
    bad = [name for name in stated if name.lower() not in _MEANINGS]
    for name in [*filter(_BAD_UPSTREAM.search, upstream), *bad]:
        message = f"{model}: The reply ended with {one_line(name, 80)!r}, so it was not used."
        raise ModelError("server" if name.lower() in _OUTAGES else "generation", message)
    meanings = [_MEANINGS[name.lower()] for name in stated]
    return next((ending for ending in meanings if ending != "stop"), "stop")
