"""Every way to a model trusts a company's authority once it is named, and names it until then."""

import pytest

from agent_tui.models.client import ModelProcess
from agent_tui.models.protocol import EmbeddingRequest, ModelError
from agent_tui.testbed import Provider
from agent_tui.testbed.provider import MODELS
from tests.support.conversations import Conversation
from tests.support.web import serving

pytestmark = pytest.mark.asyncio(loop_scope="session")

EMBEDDERS = (
    *("openai/any", "azure/any", "mistral/mistral-embed", "gemini/gemini-embedding-001", "ollama/any"),
    *("bedrock/amazon.titan-embed-text-v2:0", "cohere/embed-v4.0", "voyage/any", "llama_cpp/any"),
)


async def check_embedder(model, name, authority):
    with serving() as site:
        with pytest.raises(ModelError) as caught:  # the site has no pages
            await model.complete(EmbeddingRequest(name, ["ibis"], authority.secure(site)), lambda *_: None)
        assert site.hits, caught.value


def over_tls(model, provider, authority):
    authority.secure(provider)
    plain = provider.api_base
    provider.api_base = lambda wire: plain(wire).replace("http:", "https:")
    return Conversation(model, provider)


async def test_every_wire_and_embedder_trusts_the_named_authority(process_environment, authority):
    keys = {f"{name}_API_KEY": "made-up" for name in ("COHERE", "VOYAGE", "MISTRAL")}
    model = ModelProcess.spawn(process_environment | keys | {"NODE_EXTRA_CA_CERTS": str(authority.pem)})
    try:
        for wire in MODELS:
            with Provider() as provider:
                assert (await over_tls(model, provider, authority).ask(wire)).text, wire
        for name in EMBEDDERS:
            await check_embedder(model, name, authority)
    finally:
        await model.close()


@pytest.mark.parametrize("wire", MODELS)
async def test_an_untrusted_certificate_is_named_and_not_retried(model, provider, authority, wire):
    fault = await over_tls(model, provider, authority).fault(wire)
    assert fault.kind == "request" and not provider.requests
    assert "certificate is not trusted" in str(fault) and "SSL_CERT_FILE" in str(fault)
