import pytest

from tests.support.code_index import CodeBench


@pytest.fixture
async def code(tmp_path):
    bench = CodeBench(tmp_path)
    yield bench
    await bench.close()
