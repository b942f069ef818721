"""Starts and stops the service, and checks its config beforehand."""

import asyncio
import signal
import socket
import ssl
import sys
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import (
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
    closing,
    nullcontext,
    suppress,
)
from pathlib import Path

import uvicorn

from agent_tui.config import paths
from agent_tui.config.settings import Settings
from agent_tui.errors import UsageError
from agent_tui.models.client import ModelProcess
from agent_tui.models.protocol import Model
from agent_tui.remote.address import is_loopback
from agent_tui.runs.broker import configured_broker, dispatch
from agent_tui.runs.host import Host
from agent_tui.runs.ledger import Ledger
from agent_tui.runs.thread_pool import allow_many_open_files
from agent_tui.util.extras import require
from agent_tui.wiring.stores import chosen_store
from agent_tui.wiring.tool_environment import sandbox_profile, why_sandbox_is_required
from agent_tui_sandboxes.backends.factory import hints_if_no_sandbox
from agent_tui_sandboxes.errors import SandboxError
from agent_tui_sandboxes.git import results
from agent_tui_sandboxes.git.clones import holds_password
from agent_tui_sandboxes.rules.rule import Rule
from agent_tui_sandboxes.workspace import Workspace
from agent_tui_sessions.store import Store

from .app import create_app
from .auth import Issuer, Keys
from .config import Repository, ServerConfig, Tls
from .operator_rules import OperatorRules
from .service import Service

MAX_MESSAGE_BYTES = 1024  # of a WebSocket message from a client; the service ignores them
LAST_ANSWER_SECONDS = 3
# After each write or query, the loop waits this long for a busy thread to give up the GIL. Python's is 5 ms.
SWITCH_SECONDS = 0.0005


class Server:
    """The listening service. Given a model, it executes runs itself; given a broker's URL, workers do."""

    def __init__(self, config: ServerConfig, store: Store, model_or_broker: Model | str) -> None:
        ledger = Ledger(store)
        self._config = config
        self._broker = model_or_broker if isinstance(model_or_broker, str) else None
        self._host = None if isinstance(model_or_broker, str) else Host(ledger, model_or_broker, config.slots)
        self._dispatching = ThreadPoolExecutor(1, "dispatch")  # a broker that hangs holds up no request
        self._stopping = asyncio.Event()
        self._hurrying = asyncio.Event()
        self.service = Service(config, ledger, self._wake)

    def stop(self) -> None:
        """Stops the service. The first call lets the steps in progress finish; a second interrupts them."""
        (self._hurrying if self._stopping.is_set() else self._stopping).set()

    async def serve(self, on_listening: Callable[[str], None]) -> None:
        with _listener(self._config) as listener:
            async with self._http_server(listener) as http_task:
                on_listening(_url(self._config, listener))
                working = asyncio.create_task(self._host.serve() if self._host else self._stopping.wait())
                await _first_of(self._stopping, http_task, working)
                self.service.is_draining = True
                await self._drain()
                self._stopping.set()
                await working

    def _wake(self, run_id: str) -> None:
        if self._host:
            self._host.wake()
        elif self._broker:
            self._dispatching.submit(dispatch, self._broker, run_id)

    async def _drain(self) -> None:
        self._dispatching.shutdown(wait=False, cancel_futures=True)  # workers also poll the ledger
        if self._host:
            draining = asyncio.create_task(self._host.drain(self._config.drain_seconds))
            await _first_of(self._hurrying, draining)
            await asyncio.gather(draining, self._host.drain(0))

    @asynccontextmanager
    async def _http_server(self, listener: socket.socket) -> AsyncIterator[asyncio.Task[None]]:
        tls = self._config.tls
        options = uvicorn.Config(
            create_app(self.service),
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ws_max_size=MAX_MESSAGE_BYTES,
            ws_per_message_deflate=False,
            timeout_graceful_shutdown=LAST_ANSWER_SECONDS,
            ssl_certfile=tls.certificate if tls else None,
            ssl_keyfile=tls.key if tls else None,
        )
        http = _Uvicorn(options)
        http_task = asyncio.create_task(http.serve([listener]))
        try:
            yield http_task
        finally:
            self.service.streams.close()
            http.should_exit = True
            await http_task


class _Uvicorn(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """Leaves signals to us. Uvicorn would close streams at once, before the runs have drained."""
        return nullcontext()


async def serve_until_signalled(config: ServerConfig, announce: Callable[[str, Keys], None]) -> None:
    allow_many_open_files()
    sys.setswitchinterval(SWITCH_SECONDS)
    async with AsyncExitStack() as stack:
        store = stack.enter_context(closing(chosen_store()))
        if broker := configured_broker():
            _check_broker(store)
            server = Server(config, store, broker)
        else:
            model = ModelProcess.spawn()
            stack.push_async_callback(model.close)
            server = Server(config, store, model)

        def stop() -> None:
            server.stop()
            with suppress(OSError):
                print("Shutting down. Unfinished runs go on at the next start.", file=sys.stderr)

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(number, stop)
        await server.serve(lambda url: announce(url, server.service.keys))


def _check_broker(store: Store) -> None:
    require("workers", "celery", "redis")
    if not store.shared:
        raise UsageError("With a `broker`, workers must share the store. Set `store` to a postgresql:// URL.")


def _listener(config: ServerConfig) -> socket.socket:
    family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
    try:
        listener = socket.create_server((config.host, config.port), family=family, backlog=2048)
    except (OSError, UnicodeError, TypeError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise UsageError(
            f"Port {config.port} of {config.host} cannot be opened: {reason}. Change --port or --host."
        ) from error
    # asyncio sets this only on sockets that it made. Without it a frame can wait 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(config: ServerConfig, listener: socket.socket) -> str:
    host = f"[{config.host}]" if ":" in config.host else config.host
    return f"{'https' if config.tls else 'http'}://{host}:{listener.getsockname()[1]}"


async def _first_of(event: asyncio.Event, *tasks: asyncio.Task[object]) -> None:
    waiting = asyncio.create_task(event.wait())
    await asyncio.wait([waiting, *tasks], return_when=asyncio.FIRST_COMPLETED)
    waiting.cancel()


def check_start(config: ServerConfig) -> None:
    """Raises for a config that would otherwise fail only when a client makes a request."""
    for name, repository in config.repositories.items():
        _check_source(name, repository)
        settings = OperatorRules.load(config, repository).settings
        _check_folders(settings)
        if holds_password(settings.api_base or ""):
            raise UsageError(
                "`api_base` holds a password, and clients see it in the log. Use the provider's key."
            )
    if config.jwt:
        Issuer(config.jwt)
    if config.tls:
        _check_tls(config.tls)


def summary(config: ServerConfig) -> list[str]:
    lines = []
    for name, repository in config.repositories.items():
        settings = OperatorRules.load(config, repository).settings
        facts = [
            repository.source,
            settings.model,
            f"{settings.mode} mode",
            settings.sandbox or "docker or bwrap",
        ]
        lines.append(f"{name}: {', '.join(filter(None, facts))}")
    return lines


def warnings(config: ServerConfig) -> list[str]:
    found = []
    if not (config.tls or is_loopback(config.host)):
        found.append("Tokens will cross the network unencrypted. Add [tls], or a proxy that ends TLS.")
    for name, repository in config.repositories.items():
        settings = OperatorRules.load(config, repository).settings
        if settings.sandbox == "local":
            found.append(f"{name} has no sandbox: whoever has a token can run commands on this machine.")
        elif outside_access := _outside_access(settings):
            found.append(f"Every user's runs in {name} can also use {', '.join(outside_access)}.")
    return found + _missing_sandbox(config)


def _missing_sandbox(config: ServerConfig) -> list[str]:
    every = [OperatorRules.load(config, repository).settings for repository in config.repositories.values()]
    unnamed = [it for it in every if not (it.sandbox or it.broker)]  # with a broker, workers do the runs
    hints = (
        hints_if_no_sandbox(Workspace(paths.worktrees_folder(), paths.worktrees_folder()))
        if unnamed
        else None
    )
    if not hints:
        return []
    reason = next(filter(None, map(why_sandbox_is_required, unnamed)), None)
    effect = (
        f"{reason} needs one, so its runs will fail"
        if reason
        else "Runs can read and edit files, but a command runs only under a host(...) rule: "
        "clients cannot approve one"
    )
    return [f"No sandbox was found. {effect}. To get one:\n{hints}"]


def _outside_access(settings: Settings) -> list[str]:
    """What runs can reach outside the sandbox. The operator may have meant it only for their own sessions."""
    variables = sandbox_profile(settings).variables
    return [
        *(f"the rule {rule}" for rule in settings.allow if Rule.parse(rule).kind == "host"),
        *(f"the folder {folder}" for folder in _added_folders(settings)),
        *(f"the variable {entry}" for entry in variables if "=" not in entry),
        *(f"the MCP server {name}" for name in settings.mcp_servers),
        *(f"the database {name}" for name in settings.databases),
    ]


def _added_folders(settings: Settings) -> list[str]:
    return [*settings.add_dir, *sandbox_profile(settings).mounts]


def _check_folders(settings: Settings) -> None:
    worktrees = paths.worktrees_folder()
    for entry in _added_folders(settings):
        folder = Path(entry.removesuffix(":rw").removesuffix(":ro")).expanduser()
        if folder.is_absolute() and worktrees.is_relative_to(folder.resolve()):
            raise UsageError(f"{entry} holds {worktrees}, with all users' files. Give runs a smaller folder.")


def _check_source(name: str, repository: Repository) -> None:
    if holds_password(repository.source):
        raise UsageError(f"The URL of {name} holds a password. Use a credential helper or an SSH key.")
    if repository.is_remote:
        return
    try:
        results.resolve(Path(repository.source), "HEAD")
    except (SandboxError, OSError) as error:
        raise UsageError(
            f"{repository.source} is not the top of a git repository with a commit, so it cannot be served. "
            "Name one with --repository, or in server.toml."
        ) from error


def _check_tls(tls: Tls) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(tls.certificate, tls.key, password="")
    except OSError as error:
        raise UsageError(
            f"{tls.certificate} and {tls.key} must be a certificate and its unencrypted key, as PEM: {error}"
        ) from error
