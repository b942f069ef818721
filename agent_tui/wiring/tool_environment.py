"""Builds the sandbox and the tools' handles from the settings, for a session or for a scratch copy."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from agent_tui.config import paths
from agent_tui.config.settings import Settings
from agent_tui.core.changes.recorder import Recorder
from agent_tui.core.tool_environment import ToolEnvironment
from agent_tui.errors import UsageError
from agent_tui.models.keys import stored_secrets
from agent_tui_sandboxes.backends.factory import open_sandbox
from agent_tui_sandboxes.backends.isolation.quarantine import Quarantine, notice
from agent_tui_sandboxes.backends.isolation.sandbox import IsolatedSandbox
from agent_tui_sandboxes.backends.local import LocalSandbox, NoSandbox
from agent_tui_sandboxes.backends.profiles import BUILT_IN, SandboxProfile
from agent_tui_sandboxes.capabilities import Capabilities
from agent_tui_sandboxes.checkpoints.protection import Protection
from agent_tui_sandboxes.checkpoints.scratch_copy import ScratchCopy
from agent_tui_sandboxes.checkpoints.snapshots import Checkpoints
from agent_tui_sandboxes.checkpoints.tracking.write_log import CreatedFiles
from agent_tui_sandboxes.checkpoints.trees import SECRET
from agent_tui_sandboxes.errors import NoSandboxFound, SandboxError
from agent_tui_sandboxes.files.handle import Files
from agent_tui_sandboxes.files.sandbox_files import SandboxFiles
from agent_tui_sandboxes.git.commit import Committer
from agent_tui_sandboxes.git.private.folders import PrivateGit
from agent_tui_sandboxes.git.private.records import Records
from agent_tui_sandboxes.needs import Need
from agent_tui_sandboxes.network.gateway import Gateway
from agent_tui_sandboxes.network.mirrors.access import Mirrors
from agent_tui_sandboxes.network.mirrors.discovery import read_mirrors
from agent_tui_sandboxes.protocol import Sandbox, SandboxSpec
from agent_tui_sandboxes.rules.grants import Grants
from agent_tui_sandboxes.rules.hosts import join_port
from agent_tui_sandboxes.rules.policy import Policy
from agent_tui_sandboxes.secrets.hidden_files import SecretFiles
from agent_tui_sandboxes.secrets.redaction import Redactor
from agent_tui_sandboxes.secrets.rescue import SecretRescue
from agent_tui_sandboxes.shell.handle import Shell
from agent_tui_sandboxes.workspace import Workspace
from agent_tui_sessions.events import Decided
from agent_tui_sessions.state import State
from agent_tui_tools.registry import Registry

from .worktrees import search_paths_relocated

_HOME_IN_REACH = (
    "The workspace holds your whole home folder, so the agent can change files such as .bashrc. "
    "It is safer and quicker to start in a project's folder."
)


@dataclass(frozen=True)
class Locations:
    """Where a tool environment works, and where it keeps state, output and checkpoints."""

    workspace: Workspace
    state_folder: Path
    output_folder: Path
    checkpoints: Checkpoints
    cwd: Path | None = None


@dataclass(frozen=True)
class Callbacks:
    """How the sandbox asks whether it may reach a host, and reports progress and notices."""

    decide_host: Callable[[str, int], Awaitable[bool]]
    on_progress: Callable[[str], None]
    on_notice: Callable[[str], None]


def sandbox_profile(settings: Settings) -> SandboxProfile:
    profiles = BUILT_IN | settings.sandbox_profiles
    if settings.sandbox_profile not in profiles:
        raise UsageError(
            f"There is no sandbox profile {settings.sandbox_profile!r}. Choose one of {', '.join(profiles)}, "
            f"or add [sandbox_profiles.{settings.sandbox_profile}] to config.toml."
        )
    profile = profiles[settings.sandbox_profile]
    return profile.model_copy(update={"image": settings.image}) if settings.image else profile


def with_added_folders(workspace: Workspace, settings: Settings) -> Workspace:
    added = [(workspace.root / Path(name).expanduser()).resolve() for name in settings.add_dir]
    for folder in added:
        if not folder.is_dir():
            raise UsageError(f"--add-dir {folder} is not a folder. Create it, or name another.")
    outside = [folder for folder in dict.fromkeys(added) if not folder.is_relative_to(workspace.root)]
    return Workspace(workspace.root, workspace.start, tuple(outside))


def private_folders() -> list[Path]:
    """Our own settings and data, which the agent never sees, even where they lie in its workspace."""
    return [paths.config_folder().resolve(), paths.data_folder().resolve()]


def _hidden_paths(profile: SandboxProfile, workspace: Workspace) -> list[Path]:
    """The paths hidden from commands. They include the shipped evals' answers, which a mount may expose."""
    named = [(workspace.root / Path(name).expanduser()).resolve() for name in profile.hide]
    golden = paths.golden_folder()
    is_being_developed = any(map(golden.is_relative_to, workspace.roots))
    return [path for path in (named if is_being_developed else [*named, golden]) if path.exists()]


def make_policy(settings: Settings, workspace: Workspace) -> Policy:
    isolated = settings.sandbox != "local"
    return Policy(workspace, allow=settings.allow, ask=settings.ask, deny=settings.deny, isolated=isolated)


def why_sandbox_is_required(settings: Settings) -> str | None:
    """The setting, if any, that only a sandbox can honour."""
    profile = sandbox_profile(settings)
    if settings.policy:
        return f"The {settings.policy} policy"
    if settings.sandbox_profile != "standard" or profile.read_only:
        return f"The sandbox profile {settings.sandbox_profile}"
    return None if profile.image in (None, "host") else f"The image {profile.image}"


async def _open_sandbox(settings: Settings, spec: SandboxSpec, optional: bool) -> Sandbox:
    try:
        return await open_sandbox(settings.sandbox, spec)
    except NoSandboxFound as error:
        if reason := why_sandbox_is_required(settings):
            raise NoSandboxFound(error.hints, reason) from None
        if not optional:
            raise
        return NoSandbox(spec, error.hints)


async def _open_while_scanning(
    opening: Awaitable[Sandbox], secrets: SecretFiles, workspace: Workspace
) -> Sandbox:
    """Scans for secret files while the sandbox opens. Their values are needed before anything is redacted."""
    scanning = asyncio.create_task(asyncio.to_thread(secrets.find, workspace.roots))
    try:
        sandbox = await opening
    except BaseException:
        scanning.add_done_callback(lambda _: secrets.close())
        raise
    await scanning
    return sandbox


def _mirrors(settings: Settings, locations: Locations, callbacks: Callbacks) -> Mirrors | None:
    """None without a sandbox, where commands read the user's settings themselves."""
    if settings.sandbox == "local":
        return None
    found = read_mirrors(locations.workspace.roots, callbacks.on_notice)
    return Mirrors(found, locations.state_folder / "mirror-certificates")


async def open_tool_environment(
    settings: Settings,
    locations: Locations,
    policy: Policy,
    callbacks: Callbacks,
    sandbox_optional: bool = False,
) -> ToolEnvironment:
    """Opens the sandbox and the tools' handles.

    With `sandbox_optional`, a machine that has no sandbox is not an error: every command asks.
    """
    workspace = locations.workspace
    if any(map(Path.home().resolve().is_relative_to, workspace.roots)):
        callbacks.on_notice(_HOME_IN_REACH)
    profile = sandbox_profile(settings)
    private = [*private_folders(), *_hidden_paths(profile, workspace)]
    redactor = Redactor.from_environment(await asyncio.to_thread(stored_secrets))
    if planted := await asyncio.to_thread(
        Quarantine(workspace, locations.state_folder, None).sweep_after_crashes
    ):
        callbacks.on_notice(notice(planted, workspace))
    git = _private_git(locations, policy, callbacks)
    recorder = Recorder(locations.checkpoints, locations.state_folder, git)
    created = CreatedFiles(recorder.log)
    secrets = SecretFiles(workspace, policy.opens, policy.denies_read, redactor.add_all, created.has)
    capabilities = Capabilities.for_workspace(workspace)
    if profile.read_only:
        capabilities = capabilities.read_only()

    async def decide_host(host: str, port: int) -> bool:
        return capabilities.reaches(host) and await callbacks.decide_host(host, port)

    mirrors = _mirrors(settings, locations, callbacks)
    redactor.add_all(mirrors.secrets if mirrors else ())
    gateway = Gateway(policy, decide_host, settings.publish, mirrors=mirrors) if mirrors else None

    def may_discard(path: Path) -> bool:
        gap = locations.checkpoints.gaps.get(path)
        is_generated_key = gap is not None and gap.why == SECRET and created.has(path)
        return policy.discards(path) or (is_generated_key and not secrets.is_hidden(path))

    rescue = SecretRescue(recorder.log, workspace, locations.checkpoints.objects.folder, redactor.add_all)
    protection = Protection(
        locations.checkpoints,
        may_discard,
        secrets.is_hidden,
        callbacks.on_notice,
        callbacks.on_progress,
        rescue.save,
    )
    spec = SandboxSpec(
        workspace,
        locations.state_folder,
        profile,
        network=gateway,
        find_hidden=secrets.find,
        is_exposed=policy.exposes,
        find_protected=secrets.protected_names,
        find_unsaved=protection.mounts,
        private=private,
        on_progress=callbacks.on_progress,
        on_notice=callbacks.on_notice,
        writes=recorder.log,
        git=git,
        uses_layers=lambda: settings.mode == "review",
    )
    sandbox = runner = await _open_while_scanning(
        _open_sandbox(settings, spec, sandbox_optional), secrets, workspace
    )
    if isinstance(sandbox, NoSandbox):
        policy.without_sandbox()
        gateway, runner = None, sandbox.approved
    host = LocalSandbox(SandboxSpec(workspace, locations.state_folder, writes=recorder.log))

    # Only those inside the workspace: one that contains the workspace would hide all of it.
    in_reach = [_folded(folder) for folder in private if any(map(folder.is_relative_to, workspace.roots))]

    def is_hidden(path: Path) -> bool:
        return any(map(_folded(path).is_relative_to, in_reach)) or secrets.is_hidden(path)

    def redact_output(text: str) -> str:
        secrets.refresh()  # a file may be saved, and printed, while one command runs
        rescue.read_log()  # and be gone again by now
        return redactor.redact(text)

    tool_env = ToolEnvironment(
        workspace=workspace,
        capabilities=capabilities,
        sandbox=sandbox,
        host=host,
        gateway=gateway,
        files=Files(workspace, capabilities, is_hidden, secrets.note_written),
        shell=Shell(
            workspace,
            runner,
            host,
            locations.output_folder,
            redact_output,
            locations.cwd,
            capabilities,
            gateway.seconds_waited if gateway else float,
        ),
        committer=Committer(workspace, runner, secrets.is_hidden, git),
        registry=Registry.built_in(),
        checkpoints=locations.checkpoints,
        protection=protection,
        recorder=recorder,
        secrets=secrets,
        redactor=redactor,
        starts_slowly=not (isinstance(sandbox, IsolatedSandbox) and sandbox.needs_no_preparing),
        start_early=sandbox.start_early
        if isinstance(sandbox, IsolatedSandbox) and not profile.setup
        else None,
    )
    if isinstance(sandbox, IsolatedSandbox):
        outside = SandboxFiles(workspace, sandbox.view.shows, sandbox.readable_instances, policy.denies_read)
        tool_env = replace(tool_env, sandbox_files=outside, summarise=sandbox.view.summary)
    await _publish_ports(tool_env)
    return tool_env


def _private_git(locations: Locations, policy: Policy, callbacks: Callbacks) -> PrivateGit:
    workspace = locations.workspace

    def may_write(git_dir: Path) -> bool:
        # A linked worktree's git folder lies elsewhere, and a rule names the `.git` file that leads there.
        return not policy.restricts_write(git_dir if workspace.contains(git_dir) else workspace.root / ".git")

    records = Records(locations.state_folder, locations.checkpoints.session_id, workspace.root)
    return PrivateGit(workspace, records, may_write, callbacks.on_notice)


async def _publish_ports(tool_env: ToolEnvironment) -> None:
    try:
        if tool_env.gateway:
            await tool_env.gateway.start()
    except SandboxError as error:
        await tool_env.close()
        raise UsageError(str(error)) from error


def _folded(path: Path) -> Path:
    """The path in lower case, for comparing on a file system that may ignore case."""
    return Path(str(path).casefold())


@asynccontextmanager
async def scratch_environment(
    settings: Settings, project: str, state: State, scratch: ScratchCopy, say: Callable[[str], None]
) -> AsyncIterator[ToolEnvironment]:
    """Opens a tool environment on a scratch copy, for replay and bisect.

    Commands reach only the hosts that the session could.
    """
    folder = paths.project_folder(project)
    settings = settings.model_copy(update={"publish": []})
    policy = make_policy(settings, scratch.workspace)
    policy.grant([*Grants(folder).list(), *state.grants])
    approved = {event.subject for event in state.log if isinstance(event, Decided) and event.allowed}

    async def decide_host(host: str, port: int) -> bool:
        target = join_port(host, port)
        action = policy.judge("net", [Need("net", target)], settings.mode).action
        return action == "allow" or (action == "ask" and target in approved)

    async with AsyncExitStack() as stack:
        stack.enter_context(search_paths_relocated(scratch.relocation))
        checkpoints = Checkpoints(scratch.trees.objects.folder, scratch.workspace, "scratch")
        stack.push_async_callback(checkpoints.close)
        locations = Locations(scratch.workspace, folder, scratch.folder / "output", checkpoints)
        tool_env = await open_tool_environment(settings, locations, policy, Callbacks(decide_host, say, say))
        stack.push_async_callback(lambda: asyncio.shield(tool_env.close()))
        yield tool_env
