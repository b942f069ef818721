import pytest

from tests.support.checkpoints import recording


@pytest.fixture
def shadow(home):
    return home / "checkpoints" / "project"


@pytest.fixture
async def recorder(repo, shadow):
    async with recording(shadow, repo.workspace) as recorder:
        yield recorder
