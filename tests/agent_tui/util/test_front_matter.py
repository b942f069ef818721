import pytest

from agent_tui.errors import UsageError
from agent_tui.util import front_matter

MERGES = "a0: &a0 {x: 1}\n" + "\n".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}" for n in range(40))


def test_a_few_aliases_are_read():
    assert front_matter.parse("---\na: &x [1]\nb: *x\nc: 2 * 3\n---\n", "f")[0] == {
        "a": [1],
        "b": [1],
        "c": "2 * 3",
    }


@pytest.mark.parametrize(
    "fields",
    [MERGES, "a: 2026-13-45", "a: !!bool x", "a: !!timestamp x", "a: " + "[" * 1000],
    ids=["aliases that multiply", "an impossible date", "no boolean", "no time", "deep"],
)
def test_absurd_front_matter_is_named(fields):
    with pytest.raises(UsageError, match=r"role\.md: the front matter"):
        front_matter.parse(f"---\n{fields}\n---\n", "role.md")
