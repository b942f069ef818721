"""The workspace's secrets: which files are hidden, and which values are redacted."""

from ..secret_names import is_secret_path
from .files import SecretFiles

__all__ = ["SecretFiles", "is_secret_path"]
