"""What a fault makes of an answer."""

import zlib
from dataclasses import replace

from .answers import Answer, fail
from .faults import Fault

TRICKLE_SECONDS = 0.3
_REFUSALS = {
    "429": ("Rate limit reached for requests per minute.", "rate_limit_exceeded"),
    "500": ("The server had an error.", "server_error"),
    "503": ("The server is overloaded.", "overloaded_error"),
    "401": ("Incorrect API key provided.", "invalid_api_key"),
    "402": ("Insufficient credit.", "insufficient_quota"),
}


def refusal(fault: Fault) -> Answer:
    return fail(int(fault.way), *_REFUSALS[fault.way])


def spoiled(answer: Answer, fault: Fault) -> Answer:
    """For a slow or a cut reply."""
    if fault.way == "trickles":
        return replace(answer, seconds=TRICKLE_SECONDS)
    share = zlib.crc32(fault.place.encode()) % 5 / 4  # from none of the content to all of it
    if fault.way == "stalls":
        return replace(answer, broken="stalled", share=share)
    return replace(answer, broken="dropped" if fault.way == "dropped" else "ended", share=share)
