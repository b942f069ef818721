from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from agent_tui_sandboxes.capabilities import Capabilities
from agent_tui_sandboxes.needs import Need
from agent_tui_sandboxes.workspace import Workspace

ROOT = Path("/project")
EVERYTHING = Capabilities.for_workspace(Workspace(ROOT, ROOT, (Path("/added"),)))
PATHS = ["/", "/added", "/elsewhere", "/project-2", ".", "..", "a", "a/b", "a/../..", "ab"]
HOSTS = ["*", "*.example.org", "*.a.example.org", "a.example.org", "b.a.example.org", "notexample.org"]

paths = st.lists(st.sampled_from(PATHS), max_size=3)
hosts = st.lists(st.sampled_from(HOSTS), max_size=3)
requests = st.fixed_dictionaries(
    {},
    optional={"read": paths, "write": paths, "network": hosts, "exec": st.booleans(), "host": st.booleans()},
)


def rights(capabilities):
    return {
        *(("read", path) for path in PATHS if capabilities.reads(ROOT / path)),
        *(("write", path) for path in PATHS if capabilities.writes(ROOT / path)),
        *(("net", host) for host in HOSTS if capabilities.reaches(host)),
        *(name for name in ("exec", "host") if getattr(capabilities, name)),
    }


@given(requests, requests)
def test_narrowing_leaves_exactly_what_is_both_held_and_asked_for(first, second):
    held, asked = EVERYTHING.narrow(**first), EVERYTHING.narrow(**second)
    assert rights(held.narrow(**second)) == rights(held.within(asked)) == rights(held) & rights(asked)


def test_a_call_gets_no_more_than_it_needs():
    needs = [
        Need("read", "ab"),
        Need("write", "a/b"),
        Need("read", "/elsewhere"),
        Need("net", "a.example.org:80"),
    ]
    granted = {("read", "ab"), ("read", "a/b"), ("write", "a/b"), ("net", "a.example.org")}
    assert rights(EVERYTHING.for_needs(needs)) == granted
    assert rights(EVERYTHING.for_needs([])) == set()
    assert rights(EVERYTHING.for_needs([Need("shell", "ls")])) == rights(EVERYTHING) - {"host"}
    assert not EVERYTHING.read_only().for_needs([Need("host", "ls")]).host
