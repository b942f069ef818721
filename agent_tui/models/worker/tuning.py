"""Sets litellm up, and turns off work whose results nothing here reads."""

import sys
from typing import Any

import litellm


def _nothing(*arguments: Any, **options: Any) -> None:
    return None


async def _nothing_awaited(*arguments: Any, **options: Any) -> None:
    return None


def _same_messages(messages: Any, *arguments: Any, **options: Any) -> Any:
    return messages


_LOGGING = "litellm.litellm_core_utils.litellm_logging"

# litellm has no options for these. One that a later release moves or renames is simply left to run.
SPARED = (
    # The report for callbacks, of which there are none. It copies the whole history.
    (_LOGGING, "Logging.dispatch_success_handlers", _nothing_awaited),
    # Costs come from our own catalog.
    (_LOGGING, "Logging.response_cost_calculator", _nothing),
    # For files that were uploaded to litellm's proxy. It imports much of that proxy.
    ("litellm.main", "update_messages_with_model_file_ids", _same_messages),
)


def tune() -> None:
    litellm.suppress_debug_info = True
    # A table or a ruler is many equal chunks. The output limit is what ends a real loop.
    litellm.REPEATED_STREAMING_CHUNK_LIMIT = sys.maxsize
    # Its tokenizers take half a second and 100 MB to load. Where a provider counts nothing, we estimate.
    litellm.disable_token_counter = True
    for module, path, stand_in in SPARED:
        owner, name = locate(module, path)
        if hasattr(owner, name):
            setattr(owner, name, stand_in)


def locate(module: str, path: str) -> tuple[object, str]:
    owner_name, _, name = path.rpartition(".")
    loaded = sys.modules.get(module)
    return (getattr(loaded, owner_name, None) if owner_name else loaded), name
