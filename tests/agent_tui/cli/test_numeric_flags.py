import pytest

from agent_tui.cli.options import whole_number


def test_both_ends_of_the_range_are_taken():
    assert [whole_number(1, 8)(text) for text in ("1", "08")] == [1, 8]


@pytest.mark.parametrize(
    "arguments",
    [
        ("sessions", "list", "--limit", "-1"),
        ("memory", "list", "--limit", "\N{SUPERSCRIPT TWO}"),
        ("queue", "list", "--limit", "9" * 5000),
        ("worker", "--slots", "0"),
        ("eval", "run", "--jobs", "1001"),
        ("testbed", "run", "script.toml", "--runs", "1.5"),
        ("testbed", "serve", "script.toml", "--port", "70000"),
    ],
    ids=lambda arguments: " ".join(arguments[:2]),
)
def test_anything_else_is_refused_with_the_range(agent, capsys, arguments):
    with pytest.raises(SystemExit, match="2"):
        agent(*arguments)
    assert "is not a whole number from" in capsys.readouterr().err
