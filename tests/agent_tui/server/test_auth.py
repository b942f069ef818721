import asyncio
import time
from unittest.mock import Mock

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from agent_tui.config.paths import EVAL_OWNER
from agent_tui.errors import UsageError
from agent_tui.server.auth import Authenticator, Caller, Keys
from agent_tui.server.config import Jwt
from agent_tui.server.errors import Refusal
from agent_tui.testbed import Provider
from agent_tui_sandboxes.secrets.redaction import MARK, Redactor
from tests.support.service import bearer, serving

SECRET = "s" * 64
ISSUER = {"issuer": "https://login.example.org", "audience": "agent-tui"}
SHARED = ISSUER | {"algorithms": ["HS256"], "secret_variable": "JWT_SECRET"}


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setenv("JWT_SECRET", SECRET)


def token(key=SECRET, algorithm="HS256", kid="one", **changes):
    claims = {"iss": ISSUER["issuer"], "aud": "agent-tui", "sub": "carol", "exp": time.time() + 600} | changes
    given = {name: value for name, value in claims.items() if value is not None}
    return jwt.encode(given, key, algorithm, {"kid": kid})


async def test_a_key_is_kept_as_a_hash_and_ends_when_revoked_or_expired(any_store):
    keys = Keys(any_store)
    authenticator = Authenticator(keys, None)
    key, text = keys.create("alice")
    caller = await authenticator.identify(text)
    assert caller.user == "alice"
    assert text.rpartition("_")[2] not in str(any_store.query("SELECT * FROM server_keys"))
    assert Redactor().redact(f"KEY={text}") == f"KEY={MARK}"
    keys.revoke(key.id[:6])
    assert not authenticator.is_still_valid(caller)
    expired = keys.create("alice", expires=time.time() - 1)[1]
    for refused, why in (
        (text, "revoked"),
        (expired, "expired"),
        (text[:-1], "not known"),
        (token(), "not known"),
    ):
        with pytest.raises(Refusal, match=why):
            await authenticator.identify(refused)


@pytest.mark.parametrize(
    "changes",
    [
        {"exp": 1},
        {"exp": None},
        {"exp": float("inf")},
        {"nbf": 2**40},
        {"aud": "other"},
        {"aud": None},
        {"iss": "https://login.example"},
        {"iss": None},
        {"sub": None},
        {"sub": ""},
        {"sub": EVAL_OWNER},
        {"sub": "a\0b"},
        {"key": "t" * 64},
        {"algorithm": "HS512"},
        {"key": None, "algorithm": "none"},
    ],
    ids=str,
)
async def test_a_jwt_is_refused_unless_all_of_it_is_right(store, changes):
    with pytest.raises(Refusal) as refused:
        await Authenticator(Keys(store), Jwt(**SHARED)).identify(token(**changes))
    assert refused.value.code == "unauthorized"


def test_jwts_and_keys_work_side_by_side(repo):
    with serving(repo, jwt=SHARED | {"user_claim": "email"}) as service:
        assert service.client.get("/v1/me", headers=bearer(token(email="c@d"))).json()["user"] == "c@d"
        assert service.client.get("/v1/me", headers=bearer("a.b.c")).status_code == 401
        assert service.client.get("/v1/me").json()["user"] == "alice"


async def test_a_public_key_comes_from_a_file_or_from_the_issuer(store, tmp_path):
    private, other = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    path = tmp_path / "issuer.pem"
    path.write_bytes(private.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo))
    with Provider() as issuer:
        published = jwt.algorithms.ECAlgorithm.to_jwk(private.public_key(), as_dict=True)
        issuer.pages["/jwks"] = {"keys": [published | {"kid": "one"}]}
        for source in ({"public_key": str(path)}, {"jwks_url": f"{issuer.url}/jwks"}):
            authenticator = Authenticator(Keys(store), Jwt(**ISSUER, algorithms=["ES256"], **source))
            assert (await authenticator.identify(token(private, "ES256"))).user == "carol"
            for forged in (token(other, "ES256"), token(other, "ES256", kid="two"), token()):
                with pytest.raises(Refusal, match="refused"):
                    await authenticator.identify(forged)


async def test_an_issuer_out_of_reach_is_not_the_clients_fault(store, closed_address):
    authenticator = Authenticator(
        Keys(store), Jwt(**ISSUER, algorithms=["ES256"], jwks_url=f"{closed_address}/jwks")
    )
    with pytest.raises(Refusal) as refused:
        await authenticator.identify(token())
    assert refused.value.code == "unavailable"


async def test_an_issuer_that_fails_is_asked_once_for_many_requests(store, monkeypatch):
    fetch = Mock(side_effect=jwt.PyJWKClientConnectionError)
    monkeypatch.setattr(jwt.PyJWKClient, "fetch_data", fetch)
    monkeypatch.setattr("agent_tui.server.auth.ISSUER_SECONDS", 600)
    authenticator = Authenticator(
        Keys(store), Jwt(**ISSUER, algorithms=["ES256"], jwks_url="https://login.invalid/")
    )
    refusals = await asyncio.gather(
        *(authenticator.identify(token()) for _ in range(20)), return_exceptions=True
    )
    assert ({refusal.code for refusal in refusals}, fetch.call_count) == ({"unavailable"}, 1)


def test_a_jwt_does_not_outlast_its_expiry_on_a_stream(store):
    authenticator = Authenticator(Keys(store), None)
    assert authenticator.is_still_valid(Caller("carol", expires=time.time() + 600))
    assert not authenticator.is_still_valid(Caller("carol", expires=time.time() - 1))


def test_a_weak_secret_or_a_wrong_key_file_stops_the_start(store, monkeypatch, tmp_path):
    monkeypatch.setenv("JWT_SECRET", "short")
    with pytest.raises(UsageError, match="at least 32 bytes"):
        Authenticator(Keys(store), Jwt(**SHARED))
    (tmp_path / "key").write_text("not a key")
    with pytest.raises(UsageError, match="must hold a public key for RS256"):
        Authenticator(Keys(store), Jwt(**ISSUER, algorithms=["RS256"], public_key=str(tmp_path / "key")))
