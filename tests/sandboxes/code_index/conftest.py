import pytest

from tests.support.code_index import CodeToolRunner


@pytest.fixture
async def code(tmp_path):
    tools = CodeToolRunner(tmp_path)
    yield tools
    await tools.close()
