import pytest

from tests.support.tools import ToolRunner


@pytest.fixture
async def tools(tmp_path):
    tools = ToolRunner(tmp_path)
    yield tools
    await tools.close()
