"""The one place where concrete parts are chosen and put together."""

from .launcher import Launcher

__all__ = ["Launcher"]
