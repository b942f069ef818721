import json
import sysconfig
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_tui_sandboxes.secrets.redaction import MARK, Redactor, count_marks, has_mark, is_secret_name

# Tokens are put together here, so that no scanner takes this file for a leak.
BODY = "Ab3dEf6hIj9kLm2nOp5qRs8tUv1wYz4B7cDe0fGh"
PREFIXES = ["sk-", "sk-proj-", "sk-ant-api03-", "sk-or-v1-", "gsk_", "xai-", "hf_", "AIza", "sk_live_"]
PREFIXES += ["ghp_", "ghs_", "github_pat_11", "glpat-", "npm_", "xoxb-1234-", "hooks.slack.com/services/T0/"]
TOKENS = [prefix + BODY for prefix in PREFIXES]
TOKENS += ["AKIA" + BODY[:16].upper(), f"eyJ{BODY}.eyJ{BODY}.{BODY}"]
HEADER, FOOTER = (f"-----{word} RSA PRIVATE KEY-----" for word in ("BEGIN", "END"))
KEY_LINES = [HEADER, (BODY * 2)[:64], (BODY * 2)[3:67], "Qw7rTy==", FOOTER]
redact = Redactor().redact


@pytest.mark.parametrize("token", TOKENS)
def test_a_token_goes_and_its_surroundings_stay(token):
    for text in ("{}", "key='{}'", "A_KEY={}\r\n", '"line\\n{}"', "\x1b[32m{}\x1b[0m"):
        assert redact(text.format(token)) == text.format(MARK)


def test_only_the_password_of_an_address_goes():
    assert redact("postgres://app:s3cr%40t@db:5432/x") == f"postgres://app:{MARK}@db:5432/x"
    assert redact("redis://:swordfish@cache") == f"redis://:{MARK}@cache"


def test_an_aws_secret_is_known_by_its_label():
    assert redact(f"aws_secret_access_key = {BODY}") == f"aws_secret_access_key = {MARK}"
    assert redact(f'"SecretAccessKey": "{BODY}"') == f'"SecretAccessKey": "{MARK}"'


def test_a_private_key_goes_and_line_numbers_stay():
    numbered = "\n".join(f"{1000 + n}\t{line}" for n, line in enumerate(KEY_LINES))
    assert redact(numbered) == f"1000\t{HEADER}\n1001\t{MARK}\n1002\t{MARK}\n1003\t{MARK}\n1004\t{FOOTER}"


def test_a_private_key_goes_from_json_and_when_cut_short():
    assert json.loads(redact(json.dumps("\n".join(KEY_LINES)))).split("\n") == [HEADER, *[MARK] * 3, FOOTER]
    assert redact("\n".join(KEY_LINES[:2])) == f"{HEADER}\n{MARK}"


@pytest.mark.parametrize("prefix", ["", "    12\t", "deploy/key.txt:3:", "key.txt-3-", "+", "-"])
def test_any_part_of_a_private_key_goes_without_its_header(prefix):
    for lines in (KEY_LINES[1:], KEY_LINES[1:2], KEY_LINES[2:4], KEY_LINES[3:], [(BODY * 2)[:70]]):
        shown = redact("".join(f"{prefix}{line}\n" for line in lines))
        assert not [line for line in lines if line in shown and line != FOOTER]
        assert shown.count("\n") == len(lines)


def test_a_certificate_stays():
    certificate = "\n".join(KEY_LINES).replace("RSA PRIVATE KEY", "CERTIFICATE")
    assert redact(certificate) == certificate


@pytest.mark.parametrize(
    "text",
    ["https://{}@host/a.git", "https://{}:x-oauth-basic@host", "extraheader = AUTHORIZATION: basic {}"],
)
def test_a_token_in_an_address_or_a_header_goes(text):
    assert redact(text.format(BODY)) == text.format(MARK)


@pytest.mark.parametrize(
    "code",
    [
        'password = os.environ["DB_PASSWORD"]',
        "class='sk-fading-circle-with-a-very-long-modifier-name'",
        f"task-{BODY} disk-{BODY}",
        "OPENAI_API_KEY=sk-" + "x" * 40,
        "AKIA" + "IOSFODNN7EXAMPLE",
        "postgres://user:password@localhost postgres://postgres:postgres@db",
        'f"https://{user}:{token}@host" https://x:${TOKEN}@host "ftp://%s:%s@host"',
        "http://localhost:8080/@scope/name git@host:path ssh://git@host:22/x",
        f'if text.startswith("{HEADER}"):\n    parse_the_key_that_follows_the_header_line_above_it(text)',
        '{"Authorization": "Bearer os.environ/COHERE_API_KEY"} Authorization: Bearer ya29.google-oauth...',
        "Authorization: Bearer YOUR_ACCESS_TOKEN_HERE https://firstname.a-long-surname@host/a.git",
        f"sha384-{(BODY * 2)[:64]}\n{'9f' * 32}\n{'src/main/java/com/shop/v2/OrderTotals/' * 2:.64}\n",
        f'HEADER = "{HEADER}"\nFOOTER = "{FOOTER}"\nreturn body\n+ "{FOOTER}"',
        f"integrity sha512-{BODY}{BODY}== commit {'9f' * 20}",
    ],
)
def test_ordinary_code_is_left_alone(code):
    assert redact(code) == code


def test_the_standard_librarys_top_level_has_no_false_hit():
    files = list(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    assert len(files) > 100
    assert [file.name for file in files if has_mark(redact(file.read_text("utf-8", "replace")))] == []


def test_known_keys_come_from_the_environment_and_the_keyring(monkeypatch, tmp_path):
    monkeypatch.setenv("ACME_API_KEY", "k3y-from-env")
    monkeypatch.setenv("DB_PASSWORD", "postgres")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path))
    redactor = Redactor.from_environment(["st0red-key"])
    redactor.add("k3y-from-env-and-longer\n")
    text = f"k3y-from-env st0red-key k3y-from-env-and-longer postgres {tmp_path} {TOKENS[0]}"
    assert redactor.redact_known(text) == f"{MARK} {MARK} {MARK} postgres {tmp_path} {TOKENS[0]}"
    assert count_marks(redactor.redact(text)) == 4


def test_names_of_secret_variables():
    secret = ["OPENAI_API_KEY", "GH_TOKEN", "PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "npm_config__auth"]
    plain = ["PATH", "PWD", "SSH_AUTH_SOCK", "TOKENIZERS_PARALLELISM", "GIT_AUTHOR_NAME", "API_KEY_FILE"]
    assert [name for name in secret + plain if is_secret_name(name)] == secret


@pytest.mark.parametrize(
    "piece",
    [
        "eyJ",
        "-eyJaaaaaaaaa",
        "sk-",
        "://a:",
        HEADER,
        "_ghp_",
        "secretaccesskey ",
        FOOTER,
        "a" * 64,
        "-----BEGIN A-----",
    ],
)
def test_a_megabyte_of_near_misses_is_got_through(piece):
    """A pattern that took quadratic time would run into the suite's timeout."""
    text = piece * (1_000_000 // len(piece))
    assert redact(text) == text


@given(st.lists(st.sampled_from([*TOKENS, *KEY_LINES, "a://b:c0de@d", "word"])), st.sampled_from(" \n,"))
def test_redacting_twice_changes_nothing_more(parts, separator):
    once = redact(separator.join(parts))
    assert redact(once) == once
    assert not any(token in once for token in TOKENS)
