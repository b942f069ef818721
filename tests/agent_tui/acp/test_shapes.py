from pathlib import Path

from acp import schema
from hypothesis import given
from hypothesis import strategies as st

from agent_tui.acp.agent import settings_of_servers
from agent_tui.acp.tool_calls import edits
from agent_tui.config.settings import Settings
from agent_tui_sandboxes.files.diffs import unified

ROOT = Path("/project")
# Within three lines of each other, changes form one hunk that holds the whole file.
SHORT_FILES = st.builds(
    lambda lines, end: "\n".join(lines) + end,
    st.lists(st.sampled_from(["x", "", "-- a/x", "++ b/x", "@@ -1,1 +1,1 @@", "\\ y", "z\r"]), max_size=3),
    st.sampled_from(["", "\n"]),
)


@given(SHORT_FILES, SHORT_FILES)
def test_old_and_new_text_come_back_from_a_diff(old, new):
    content, _ = edits(unified("a b", old, new) + unified("/added/c", None, "c"), ["a b", "/added/c"], ROOT)
    changed = [("/project/a b", old, new)] if old != new else []
    assert [(it.path, it.old_text, it.new_text) for it in content] == [*changed, ("/added/c", None, "c")]


def test_each_hunk_is_shown_and_a_file_is_located_at_its_first():
    old = "".join(f"{number}\n" for number in range(1, 41))
    content, locations = edits(unified("a", old, old.replace("0\n", "0!\n")), ["a", "image.png"], ROOT)
    assert len(content) == 4
    assert [(it.path, it.line) for it in locations] == [("/project/a", 7), ("/project/image.png", None)]


def test_the_editors_servers_become_settings():
    servers = [
        schema.McpServerStdio(name="My docs", command="docs", args=["-v"], env=[{"name": "A", "value": "1"}]),
        schema.HttpMcpServer(name="tickets", url="https://a.invalid", headers=[{"name": "B", "value": "2"}]),
        schema.SseMcpServer(name="old", url="https://b.invalid", headers=[]),
    ]
    settings, [notice] = settings_of_servers(servers)
    made = Settings(mcp_servers=settings).mcp_servers
    assert (made["My docs"].args, made["My docs"].env) == (["-v"], {"A": "1"})
    assert made["tickets"].headers == {"B": "2"}
    assert "old is left out" in notice
