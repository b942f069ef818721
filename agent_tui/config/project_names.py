"""Names for the projects that are no folder. The store keeps them where it keeps a folder's path."""

from urllib.parse import quote

EVAL_OWNER = "agent-tui:eval"  # of the trials that workers attempt
EVALS = "evals"
_QUEUED = "queue:"
_TRIAL = "eval:"
_REPLAY = "eval:replay:"


def queued_name(owner: str, repository: str) -> str:
    return f"{_QUEUED}{quote(owner, safe='@', errors='replace')}:{repository}"


def trial_name(key: str, is_replay: bool) -> str:
    """Each trial has a project of its own, so that it learns nothing from another."""
    return f"{_REPLAY if is_replay else _TRIAL}{key}"


def is_replay(name: str) -> bool:
    return name.startswith(_REPLAY)


def origin_of(name: str) -> str:
    """Where a person would say that the work was done: a folder, a repository's URL, or EVALS."""
    if name.startswith((_TRIAL, queued_name(EVAL_OWNER, ""))):
        return EVALS
    return name.split(":", 2)[-1] if name.startswith(_QUEUED) else name
