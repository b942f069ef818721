import tomllib

import pytest

from agent_tui.config import sources
from agent_tui.errors import UsageError
from agent_tui_sandboxes.util.toml import parse_toml

DOTS = "a." * 40 + "a"


@pytest.mark.parametrize(
    "line",
    [
        f"{DOTS} = 1",
        f"[{DOTS}]",
        f"[[{DOTS}]]",
        f"x = {{ {DOTS} = 1 }}",
        "\"a\" . 'b'\t." * 20 + "c = 1",
        f'x = {{ y = """a"""", z = "#\\"", {DOTS} = 1 }}',
        f"x = {{ y = '''a'''', z = '\\', {DOTS} = 1 }}",
    ],
)
def test_a_key_with_too_many_parts_is_refused_with_its_line(line):
    assert tomllib.loads(line)
    with pytest.raises(ValueError, match="line 3 has over 32 dotted parts"):
        parse_toml(f'first = """\n"""\n{line}\n')


def test_dots_in_strings_comments_and_numbers_are_no_key():
    text = f'a = \'{DOTS}\' # {DOTS}\nb = """\n{DOTS} = 1"""\n"{DOTS}" = [{"1.5, " * 40}]\n'
    assert parse_toml(text) == tomllib.loads(text)


@pytest.mark.parametrize(
    "text",
    ["a." * 30_000 + "a = 1", "a = " + "[" * 30_000, "a = " + "9" * 30_000, "mode = 0x" + "f" * 30_000],
    ids=["long key", "deep list", "long number", "long hexadecimal number"],
)
def test_a_repositorys_absurd_config_is_named(repo, text):
    repo.write({".agent-tui/config.toml": text})
    with pytest.raises(UsageError, match=r"config\.toml"):
        sources.read_repository(repo.path)
