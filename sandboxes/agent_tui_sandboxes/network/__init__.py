"""The only way between a sandbox and the network: a relay inside it, and the gateway on the host."""

from .gateway import Gateway

__all__ = ["Gateway"]
