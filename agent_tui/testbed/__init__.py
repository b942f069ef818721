"""A scripted provider and seeded faults, for testing tools and hooks. Only the names here are public."""

from .answers import Answer, Tokens, call, fail, say, sh, together
from .faults import Fault, Faults
from .harness import Testbed
from .provider import Provider
from .provider_requests import Received
from .trial import Call, Trial

__all__ = [
    "Answer",
    "Call",
    "Fault",
    "Faults",
    "Provider",
    "Received",
    "Testbed",
    "Tokens",
    "Trial",
    "call",
    "fail",
    "say",
    "sh",
    "together",
]
