"""Decides whether a call runs, asks or is refused."""

from .grants import Grants
from .policy import Policy
from .rule import Rule
from .verdict import Verdict

__all__ = ["Grants", "Policy", "Rule", "Verdict"]
