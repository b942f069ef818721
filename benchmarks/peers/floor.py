"""The least that the parts of a launch or a step can cost: the same work, with none of agent-tui's code."""

import asyncio
import ctypes
import os
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

from agent_tui_sandboxes.files.ripgrep import pattern_options

from .agents import CACHE, KEY, Wire
from .provider import Provider, Script, Step
from .runs import SEARCHED

REQUESTS = 20
_IN_MODIFY = 2
# Dotfiles too, and files with a NUL, which may be UTF-16.
_EVERY_FILE = ("--hidden", "--glob=!.git", "--text", "--max-filesize=20000000")
_LIBRARIES = "import asyncio, sqlite3, docker, pydantic\nclass Settings(pydantic.BaseModel): name: str"


def measure(clone: Path, wire: Wire, provider: Provider) -> dict[str, float]:
    """Milliseconds, by title. Call it after the agents' runs, since `git status` refreshes the index."""

    def command(*words: str) -> float:
        return _timed(lambda: subprocess.run(words, cwd=clone, capture_output=True, check=True))

    def search(ripgrep: Path, *options: str) -> float:
        return median(command(str(ripgrep), "-n", *options, rf"def\s+{name}\(", ".") for name in SEARCHED)

    command("git", "status")
    our_ripgrep = Path(sysconfig.get_path("scripts"), "rg")
    litellm = [sys.executable, "-m", __name__, f"{wire.provider}/{wire.model}", provider.url + wire.path]
    provider.script = Script([Step("command", ("shell", {}), lambda _: True)] * REQUESTS)
    return {
        "Python's start, with pydantic and the Docker SDK": command(sys.executable, "-c", _LIBRARIES),
        "Creating and starting a container": _container(),
        "`git status`": command("git", "status"),
        "Listing and watching each folder, from Python": _walk(clone, stat=False),
        "The same, with one `stat` of each file": _walk(clone, stat=True),
        "ripgrep, as Codex runs it": search(next(CACHE.glob("codex/**/codex-path/rg"))),
        "ripgrep, over the files that agent-tui searches": search(our_ripgrep, *_EVERY_FILE),
        "The same in any encoding, with each folder checked before and after": _checked(clone, our_ripgrep),
        "A request through litellm, of one line and one tool": float(subprocess.check_output(litellm)),
    }


def _timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - began)


def _checked(clone: Path, ripgrep: Path) -> float:
    """One ripgrep with agent-tui's pattern. Both looks at the folders overlap it, which is the best case."""
    folders = [path for path, _, _ in os.walk(clone) if "/.git/" not in f"{path}/"]

    def search(name: str) -> None:
        command = [str(ripgrep), "-n", *_EVERY_FILE, *(pattern_options(rf"def\s+{name}\(") or ()), "."]
        with subprocess.Popen([*command, "--max-columns=1"], cwd=clone, stdout=subprocess.PIPE) as process:
            for path in 2 * folders:
                os.lstat(path)
            assert process.communicate()[0]

    return median(_timed(partial(search, name)) for name in SEARCHED)


def _container() -> float:
    import docker

    with closing(docker.from_env()) as client:
        image = client.images.list("localhost/agent-tui-host-*")[0]  # agent-tui has just run in it
        options = {"volumes": ["/usr:/usr:ro"], "network_mode": "none", "auto_remove": True, "detach": True}
        return _timed(lambda: client.containers.run(image, ["/usr/bin/true"], **options))


def _walk(clone: Path, stat: bool) -> float:
    libc = ctypes.CDLL(None)
    queue = libc.inotify_init1(0)

    def look_at(folder: bytes) -> None:
        libc.inotify_add_watch(queue, folder, _IN_MODIFY)
        for entry in list(os.scandir(folder)):
            if stat:
                entry.stat(follow_symlinks=False)
            if entry.is_dir(follow_symlinks=False) and entry.name != b".git":
                look_at(entry.path)

    try:
        return _timed(lambda: look_at(bytes(clone)))
    finally:
        os.close(queue)


async def _request(model: str, url: str) -> float:
    import litellm

    messages = [{"role": "user", "content": "Go."}]
    options = {
        "tools": [{"type": "function", "function": {"name": "shell", "parameters": {"type": "object"}}}],
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    began = time.perf_counter()
    async for chunk in await litellm.acompletion(model, messages, api_base=url, api_key=KEY, **options):
        if getattr(chunk, "usage", None):  # where agent-tui stops reading too
            break
    return 1000 * (time.perf_counter() - began)


async def _requests(model: str, url: str) -> float:
    return median([await _request(model, url) for _ in range(REQUESTS)])


if __name__ == "__main__":
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    print(asyncio.run(_requests(*sys.argv[1:])))
