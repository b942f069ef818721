"""The user's own git repository: where it is, what state it is in, and committing to it."""

from .commit import CommitPlan, Committer
from .layout import current_branch, git_folders
from .state import GitState, git_state

__all__ = ["CommitPlan", "Committer", "GitState", "current_branch", "git_folders", "git_state"]
