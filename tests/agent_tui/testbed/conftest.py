import pytest

from agent_tui.testbed import Testbed


@pytest.fixture(scope="session")
def testbed(tmp_path_factory):
    """One for all, since its model process takes seconds to load."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AGENT_TUI_HOME", str(tmp_path_factory.mktemp("model-home")))
        patch.setenv("AGENT_TUI_KEEP_WARM", "0")
        testbed = Testbed()
    with testbed:
        yield testbed
