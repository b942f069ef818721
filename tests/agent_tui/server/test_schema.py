import os
import shutil
import subprocess
from pathlib import Path

import pytest

from agent_tui.models.scripted import call, say
from agent_tui.server.app import schema_text
from tests.support.service import serving

DOCS = Path(__file__).parents[3] / "docs"
CLIENT = DOCS / "clients" / "typescript"


@pytest.fixture
def client(tmp_path):
    """A copy of the TypeScript client, so that a build leaves nothing in the repository."""
    if not (shutil.which("node") and (CLIENT / "node_modules").is_dir()):
        stop = pytest.fail if os.environ.get("REQUIRE_SANDBOXES") else pytest.skip
        stop("run `npm ci --prefix docs/clients/typescript` first")
    copy = shutil.copytree(CLIENT, tmp_path / "client", ignore=shutil.ignore_patterns("node_modules", "dist"))
    (copy / "node_modules").symlink_to(CLIENT / "node_modules")
    return copy


def run_in(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=170)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_saved_schema_is_current():
    is_current = (DOCS / "openapi.json").read_text() == schema_text()
    assert is_current, "run `agent-tui serve schema > docs/openapi.json`"


def test_the_typescript_types_are_current(client):
    generated = run_in(client, "node_modules/.bin/openapi-typescript", DOCS / "openapi.json")
    is_current = generated == (client / "src" / "schema.ts").read_text()
    assert is_current, "run `npm run generate --prefix docs/clients/typescript`"


def test_the_typescript_client_compiles_and_drives_a_run(client, repo):
    shutil.copy(Path(__file__).with_name("client_walk.ts"), client / "src" / "walk.ts")
    run_in(client, "node_modules/.bin/tsc")
    replies = [call("write_file", path="new.txt", content="héllo\n"), say("Written ✓")]
    with serving(repo, replies) as service:
        said = run_in(client, "node", "dist/walk.js", service.url, service.key)
        [run] = service.client.get("/v1/runs").json()["runs"]
        seqs = [str(event["seq"]) for event in service.log(run["id"])]
    assert said.splitlines() == [
        "refused 403 forbidden",
        "write_file ok",
        ",".join(seqs),
        "done Written ✓",
        "+héllo",
        "refused 404 not_found",
    ]
