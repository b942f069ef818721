"""A scripted provider and seeded faults, for testing tools and hooks. What is named here is public."""

from .answers import Answer, Tokens, call, fail, say, sh, together
from .provider import Provider
from .provider_requests import Received

__all__ = ["Answer", "Provider", "Received", "Tokens", "call", "fail", "say", "sh", "together"]
