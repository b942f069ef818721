import pytest

from agent_tui_sandboxes.secrets.detection import MAX_JUDGED_BYTES, is_secret_content, is_secret_file
from agent_tui_sandboxes.secrets.values import evident_secrets, possible_secrets
from tests.sandboxes.secrets.test_redaction import BODY, KEY_LINES

VALUE = "fern-Badger-9120-slate"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("prod-settings", f"# live\nHOST=db\nDB_PASSWORD={VALUE}\n"),
        ("vars.sh", f"export API_TOKEN='{VALUE}'\n"),
        ("config/database.yml", f"production:\n  user: app\n  password: {VALUE}\n"),
        ("app.json", f'{{\n  "clientSecret": "{VALUE}"\n}}'),
        ("one-line.json", f'{{"db":{{"user":"app","password":"{VALUE}"}}}}'),
        ("aws.ini", f"[default]\naws_secret_access_key = {BODY}\n"),
        ("db.txt", f"postgres://app:{VALUE}@db/shop\n"),
        ("gh", f"ghp_{BODY}\n"),
        ("deploy/server.txt", "\n".join(KEY_LINES)),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_keys_and_settings_with_a_secret_are_known_by_content(name, text, encoding, tmp_path):
    (tmp_path / "file").write_text(text, encoding)
    assert is_secret_file(name, tmp_path / "file")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "compose.yml",
            "db:\n  POSTGRES_PASSWORD: postgres\n  API_TOKEN: ${API_TOKEN}\n  SECRET: changeme123",
        ),
        (
            "ci.yml",
            "token: ${{ secrets.GITHUB_TOKEN }}\nkey: cache-v2-linux-x64\npassword_file: /run/secrets/db1",
        ),
        ("package.json", '{\n"registry-auth-token": "5.0.0-beta1",\n"eos_token": "<|end_2|>"\n}'),
        ("de.json", '{\n"password": "Passwort eingeben",\n"nextPageToken": "CiAKGjBpNDd2Nmp2"\n}'),
        ("settings.py", f'PASSWORD = "{VALUE}"'),
        ("run.sh", f"set -e\ncd app\nTOKEN={VALUE}\nmake deploy\n"),
        ("app.log", f"password={VALUE}"),
        ("config.example.yml", f"password: {VALUE}"),
        ("tests/fixtures/user.json", f'{{"password": "{VALUE}"}}'),
        ("large.yml", f"password: {VALUE}\n" + "a: b\n" * MAX_JUDGED_BYTES),
        ("empty", ""),
    ],
    ids=lambda value: value[:20],
)
def test_code_logs_and_stand_ins_are_not(name, text):
    assert not is_secret_content(name, text.encode())


def test_code_gives_up_only_its_quoted_credentials():
    code = f"SECRET_KEY = '{VALUE}'\ntoken = sha256(data2)\ndefine('DB_PASSWORD', '{BODY}');"
    assert evident_secrets(code, is_code=True) == {VALUE, BODY}


def test_a_password_in_xml_is_evident():
    assert evident_secrets(f"<db><host>db-eu-west2</host><password>{VALUE}</password></db>") == {VALUE}


def test_a_secret_file_gives_up_all_but_its_plain_settings():
    plain = "PORT=8080\nDB_NAME=shop_development2\nMODEL=gpt-4o-2024-08-06\nAPI=https://api.shop.test/v2\n"
    plain += "MAIL=ops2@shop.test\nCACHE=/var/cache/shop2\nSETTINGS=shop.settings.development\n"
    secret = f'LOGIN={VALUE} # live\nPASS="two words 4 me"\nHOOK=https://chat.test/hook/{BODY}\n'
    assert possible_secrets(plain + secret) == {VALUE, "two words 4 me", BODY}


@pytest.mark.parametrize(
    "form", ["{}\n", "machine a login b password {}", "db:5432:shop:app:{}", "<password>{}</password>"]
)
def test_other_formats_give_up_their_password(form):
    assert VALUE in possible_secrets(form.format(VALUE))


@pytest.mark.parametrize("piece", ["a", "a=", "token:", "a.", 'key="', "a:", "/a"])
def test_a_file_of_near_misses_is_got_through(piece):
    assert not is_secret_content("settings", piece.encode() * (MAX_JUDGED_BYTES // len(piece)))
