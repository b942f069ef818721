import secrets

import pytest

from tests.support.sandboxes import Boxes, small_root_archive


@pytest.fixture
async def boxes(request, repo, tmp_path, monkeypatch):
    async with Boxes(request, repo, tmp_path, monkeypatch) as opened:
        yield opened


@pytest.fixture(scope="session")
def docker_api():
    from agent_tui_sandboxes.backends.docker.engine import connect

    with connect().api as api:
        yield api


@pytest.fixture(scope="session")
def small_image(docker_api):
    name = f"localhost/agent-tui-test-{secrets.token_hex(6)}"
    docker_api.import_image_from_data(small_root_archive(), name)
    yield name
    docker_api.remove_image(name, force=True)
