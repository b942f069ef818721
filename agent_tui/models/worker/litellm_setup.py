"""Sets litellm up, and turns off work whose results nothing here reads."""

import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import litellm


def _nothing(*arguments: Any, **options: Any) -> None:
    return None


async def _nothing_awaited(*arguments: Any, **options: Any) -> None:
    return None


def _same_messages(messages: Any, *arguments: Any, **options: Any) -> Any:
    return messages


_LOGGING = "litellm.litellm_core_utils.litellm_logging"
_STREAMING = "litellm.litellm_core_utils.streaming_handler"

# litellm has no options for these.
SPARED = (
    # The report for callbacks, of which there are none. It copies the whole history.
    (_LOGGING, "Logging.dispatch_success_handlers", _nothing_awaited),
    # Costs come from our own catalog.
    (_LOGGING, "Logging.response_cost_calculator", _nothing),
    (
        "litellm.litellm_core_utils.streaming_chunk_builder_utils",
        "_set_stream_builder_response_cost",
        _nothing,
    ),
    # The whole reply, put together in a thread. We do that as it streams.
    (_STREAMING, "CustomStreamWrapper._async_build_complete_streaming_response", _nothing_awaited),
    # For files that were uploaded to litellm's proxy. It imports much of that proxy.
    ("litellm.main", "update_messages_with_model_file_ids", _same_messages),
)


# With a key, preparing a request for these only computes. Others may wait for credentials or a local server.
_NEVER_WAITING = ("openai/", "anthropic/", "gemini/", "openrouter/", "deepseek/")


class Executor(ThreadPoolExecutor):
    """litellm prepares each request in a thread. Where that cannot block, the trip only delays it."""

    def submit(self, work: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        if not _only_prepares(work):
            return super().submit(work, *arguments, **options)
        future: Future[Any] = Future()
        try:
            future.set_result(work(*arguments, **options))
        except Exception as error:
            future.set_exception(error)
        return future


def _only_prepares(work: object) -> bool:
    """litellm passes `partial(context.run, partial(completion, ...))`."""
    inner = next(iter(getattr(work, "args", ())), None)
    options = getattr(inner, "keywords", {})
    return options.get("acompletion") is True and str(options.get("model")).startswith(_NEVER_WAITING)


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
