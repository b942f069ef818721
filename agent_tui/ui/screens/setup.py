"""The set-up for a user who has no model yet."""

import asyncio
from typing import TYPE_CHECKING, Any

from textual.app import App

from agent_tui.models.providers import PROVIDERS, Provider, split

from . import connecting
from .content import GAP, Prose
from .entry import Entry
from .listing import Item
from .picker import Picker
from .question import Interruption, Question

if TYPE_CHECKING:
    from agent_tui.wiring.launcher import Launcher

DEMO: dict[str, Any] = {}  # known by its identity


async def set_up(app: App[Any], launcher: "Launcher", problem: str) -> dict[str, Any] | None:
    """The settings to open a session with, DEMO, or None to quit."""
    explanation = [Prose(("agent-tui needs a model to work with.", "bold")), GAP, Prose((problem, "muted"))]
    answers = [
        Item("key", "Enter an API key", "Anthropic, OpenAI, Gemini, OpenRouter and more"),
        Item("server", "Use a local server", "Ollama, LM Studio or llama.cpp"),
        Item("demo", "Try the demo", "no key: a scripted model on a scratch repository"),
    ]
    while way := await app.push_screen_wait(Interruption("Welcome", explanation, answers, escape="quit")):
        if way == "demo":
            return DEMO
        if settings := await (_with_key if way == "key" else _with_server)(app, launcher):
            return settings
    return None


async def ask_for_key(app: App[Any], launcher: "Launcher", provider: Provider) -> bool:
    """Whether the provider now has a key."""
    explanation = [
        Prose("Paste your key. It is kept in the system keyring, and the sandbox never sees it."),
        Prose((f"Setting {provider.key_variable} does the same.", "muted")),
    ]
    entry = Entry(f"{provider.title} key", explanation, connecting.checked_key, secret=True)
    key = await app.push_screen_wait(entry)
    if key is None:
        return False
    if refusal := await asyncio.to_thread(connecting.keep_key, provider, key):
        answers = [Item(True, "Use it for this run only", "it is written nowhere"), Item(False, "Go back")]
        if not await app.push_screen_wait(Question("No keyring", [Prose(refusal)], answers, escape="back")):
            return False
    connecting.use_key(launcher, provider, key)
    return True


async def _with_key(app: App[Any], launcher: "Launcher") -> dict[str, Any] | None:
    wanted = launcher.settings.model or ""
    names = [provider.name for provider in PROVIDERS]
    index = names.index(split(wanted)[0]) if split(wanted)[0] in names else 0
    items = [Item(provider, provider.title, provider.default_model) for provider in PROVIDERS]
    provider = await app.push_screen_wait(Picker("Provider", items, index=index))
    if provider is None or not await ask_for_key(app, launcher, provider):
        return None
    settings = {"model": wanted if split(wanted)[0] == provider.name else provider.default_model}
    if provider.name != "azure":
        return settings
    explanation = [Prose("The address of your resource. It is saved in your settings, with the model.")]
    entry = Entry(
        "Azure resource", explanation, connecting.checked_url, placeholder="https://NAME.openai.azure.com"
    )
    address = await app.push_screen_wait(entry)
    return _saved(launcher, **settings, api_base=address) if address else None


async def _with_server(app: App[Any], launcher: "Launcher") -> dict[str, Any] | None:
    explanation = [
        Prose("Where does it listen? The address and the model are saved in your settings."),
        Prose((f"The usual ports: {connecting.usual_ports()}.", "muted")),
    ]
    entry = Entry("Local server", explanation, connecting.server_at, placeholder="localhost:11434")
    server = await app.push_screen_wait(entry)
    if server is None:
        return None
    model: str | None = server.models[0]
    if len(server.models) > 1:
        model = await app.push_screen_wait(Picker("Model", [Item(name, name) for name in server.models]))
    return _saved(launcher, model=model, api_base=server.address) if model else None


def _saved(launcher: "Launcher", **settings: str) -> dict[str, Any]:
    for key, value in settings.items():
        launcher.save_setting(key, value)
    return settings
