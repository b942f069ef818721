import gzip
import hashlib
import json
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from agent_tui_sandboxes.backends.docker.images import Build, read_devcontainer, stock_image
from agent_tui_sandboxes.backends.isolation.dependencies import Dependencies
from agent_tui_sandboxes.errors import SandboxUnavailable
from tests.support.sandboxes import small_root_archive

CONFIG = ".devcontainer/devcontainer.json"
MANIFEST_TYPE = "application/vnd.docker.distribution.manifest.v2+json"


def digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def registry_pages(architecture):
    root = small_root_archive(note=secrets.token_hex(8))  # or the engine has the layer already
    layer = gzip.compress(root, 1)
    rootfs = {"type": "layers", "diff_ids": [digest(root)]}
    config = json.dumps({"architecture": architecture, "os": "linux", "rootfs": rootfs}).encode()

    def entry(kind, content):
        return {
            "mediaType": f"application/vnd.docker.{kind}",
            "size": len(content),
            "digest": digest(content),
        }

    manifest = {
        "schemaVersion": 2,
        "mediaType": MANIFEST_TYPE,
        "config": entry("container.image.v1+json", config),
        "layers": [entry("image.rootfs.diff.tar.gzip", layer)],
    }
    listed = json.dumps(manifest).encode()
    return {"": b"{}", "latest": listed} | {digest(content): content for content in (listed, config, layer)}


@pytest.fixture
def registry(docker_api):
    """A registry on loopback with one image, which the real engine pulls."""
    pages = registry_pages(docker_api.version()["Arch"])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            page = pages.get(self.path.rpartition("/")[2])
            body = page or b'{"errors": [{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}]}'
            self.send_response(200 if page else 404)
            self.send_header("Content-Type", MANIFEST_TYPE if page else "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Docker-Content-Digest", digest(body))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        server.image = f"127.0.0.1:{server.server_port}/small"
        server.pages = pages
        yield server
        server.shutdown()
    for image in docker_api.images(server.image, quiet=True):
        docker_api.remove_image(image, force=True)


@pytest.mark.docker
async def test_an_image_is_pulled_with_progress_and_a_failed_pull_can_be_tried_again(registry, boxes):
    with pytest.raises(SandboxUnavailable, match=r"cannot pull it .*--image"):
        await boxes.open("docker", image=f"{registry.image}:absent")

    box = await boxes.open("docker", image=registry.image)
    manifest = registry.pages.pop("latest")
    with pytest.raises(SandboxUnavailable, match="could not pull"):
        await box.sandbox.start()

    registry.pages["latest"] = manifest
    assert await box.says("test ! -e /usr/bin/env && echo pulled") == "pulled"
    assert any(text.endswith(" MB") for text in box.progress) and box.progress[-1] == ""
    assert registry.image in box.sandbox.missing_program_hint("cargo")


@pytest.mark.docker
async def test_an_image_gets_dependency_folders_of_its_own(boxes, repo, tmp_path):
    repo.write({".venv/for-macos": "", "package.json": "{}", "package-lock.json": "{}"})
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/npm").write_text("#!/bin/sh\nmkdir -p node_modules/for-linux\n")
    (tmp_path / "tools/npm").chmod(0o755)
    box = await boxes.open("docker-vm", mounts=["../tools"], variables=[f"PATH={tmp_path}/tools:/bin"])

    assert await box.says("ls .venv") == ""
    assert not repo.has("node_modules")
    assert await box.sandbox.suggested_setup() == "npm ci"
    await box.says("npm ci")
    assert await box.says("ls node_modules") == "for-linux"
    assert not repo.has("node_modules/for-linux") and repo.has(".venv/for-macos")
    assert await box.sandbox.suggested_setup() is None


def test_the_image_and_the_install_suit_the_project(repo, tmp_path):
    assert stock_image(repo.path).startswith("python:")
    assert Dependencies(repo.path, tmp_path, "image").install_command() is None
    repo.write({"package.json": "{}", "yarn.lock": ""})
    assert stock_image(repo.path).startswith("node:")
    repo.write({"requirements.txt": ""})
    command = Dependencies(repo.path, tmp_path, "image").install_command()
    assert command.endswith("pip install -r requirements.txt && yarn install --frozen-lockfile")


@pytest.mark.docker
async def test_a_devcontainer_is_built_only_when_chosen_and_without_secrets(
    boxes, repo, small_image, docker_api
):
    mark = secrets.token_hex(4)
    repo.write(
        {
            CONFIG: '{"build": {"dockerfile": "Dockerfile", "context": "..", "args": {"WORD": "built"}}}',
            ".devcontainer/Dockerfile": f"FROM {small_image}\nARG WORD\nENV SET=$WORD-{mark}\nCOPY . /copy\n",
            ".dockerignore": "# history\n.git\n.d*\n",
            ".env": "TOKEN=private",
        }
    )
    assert "own toolchains" in (await boxes.open("docker")).sandbox.describe()

    box = await boxes.open("docker", image="devcontainer")
    assert (
        await box.says("echo $SET; ls /copy; test ! -e /copy/.env && test ! -e /copy/.git")
        == f"built-{mark}\nREADME.md"
    )
    await box.sandbox.close()
    [name] = [word for word in box.sandbox.describe().split() if word.startswith("agent-tui-devcontainer")]
    docker_api.remove_image(name, force=True)

    repo.write({".devcontainer/Dockerfile": f"FROM {small_image}\nCOPY absent /\n"})
    with pytest.raises(SandboxUnavailable, match=r"could not build .*absent"):
        await (await boxes.open("docker", image="devcontainer")).sandbox.start()


def test_a_devcontainer_file_may_have_comments_and_last_commas(repo):
    repo.write({CONFIG: '\ufeff// a\r\n{"name": "a \\" // b,}", /* c\n */ "image": "host:5000//x", // d\n}'})
    assert read_devcontainer(repo.path) == "host:5000//x"
    repo.write({CONFIG: '{"dockerFile": "../Dockerfile"}', "Dockerfile": ""})
    assert read_devcontainer(repo.path) == Build(repo.path / "Dockerfile", repo.path / ".devcontainer")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (None, "There is no"),
        ("/*\n*/{oops", "line 2"),
        ("[]", "wrong form"),
        ('{"dockerComposeFile": "compose.yml"}', "Compose"),
        ('{"build": {"dockerfile": "devcontainer.json", "context": "../.."}}', "inside the workspace"),
    ],
)
def test_an_unusable_devcontainer_is_explained(repo, text, problem):
    repo.write({CONFIG: text} if text else {})
    with pytest.raises(SandboxUnavailable, match=problem):
        read_devcontainer(repo.path)


def test_worktrees_do_not_share_a_dependency_folder(tmp_path):
    sources = set()
    for name in ("main", "linked"):
        (tmp_path / name / ".venv").mkdir(parents=True)
        sources |= {mount.source for mount in Dependencies(tmp_path / name, tmp_path, "image").volumes()}
    assert len(sources) == 2
